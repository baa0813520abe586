/* draft_choice.h: which draft a sequence gets, and how long it is.
 *
 * Every token of a draft costs a little, and pays only if all before it are right too. The chances
 * are learnt from the sequence itself. The costs are estimates and no clock is read, so a request
 * that runs alone takes the same steps every time. */
#ifndef KEEL_ENGINE_DRAFT_CHOICE_H
#define KEEL_ENGINE_DRAFT_CHOICE_H

#include "text/tokenizer.h"

#define LONGEST_MATCH 32 /* a longer one is no better a sign */
#define MATCH_KINDS 7

/* As shares of a step without drafts. */
typedef struct {
    float first; /* of having a draft at all */
    float token; /* of each token in it */
} draft_cost;

typedef struct {
    uint32_t length;
    float speed; /* expected, and 1 without a draft */
} draft_choice;

typedef struct {
    float hits, tries; /* the older, the less they count */
} tally;

/* What one sequence has shown so far. It starts zeroed. */
typedef struct {
    tally by_match[MATCH_KINDS];
    tally network;
    uint32_t rest, rested; /* steps that a network which misses must sit out, and has */
} draft_record;

/* An earlier passage that ends as the text does now. */
typedef struct {
    uint32_t next;   /* the position after it */
    uint32_t length; /* 0 if there is none */
} text_match;

/* The longest, and of those the latest, that has `least` tokens or more. */
text_match find_match(token_list text, uint32_t least);

draft_choice choose_from_match(const draft_record *r, text_match match, draft_cost cost,
                               uint32_t most);

/* `text` has grown by `n` tokens since the match was found, with a draft or without. */
void learn_from_match(draft_record *r, text_match match, token_list text, uint32_t n);

/* Call it once a step. A network that has been missing is tried again ever more rarely. */
draft_choice choose_from_network(draft_record *r, draft_cost cost, uint32_t most);

void learn_from_network(draft_record *r, uint32_t drafted, uint32_t accepted);

#endif
