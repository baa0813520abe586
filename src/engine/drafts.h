/* drafts.h: speculation. A slot's step may carry a draft: guesses at the tokens that come next.
 * Every row is sampled as it would be alone, and the next row is used only if its guess was the
 * token drawn. So drafts change how many steps an answer takes, and nothing else.
 *
 * A draft lies in its slot's tokens, after the known ones. Only the scheduler's thread is here. */
#ifndef KEEL_ENGINE_DRAFTS_H
#define KEEL_ENGINE_DRAFTS_H

#include "engine/draft_choice.h"
#include "engine/pipeline.h"

/* The network's working memory on the host. */
typedef struct {
    step *step;
    float *logits;

    /* For an MTP block: hidden states. */
    float *input;  /* for its step */
    float *kept;   /* from the main network's last step */
    float *hidden; /* from its own last step */
    float *rings;  /* each slot's latest from the main network, `ring_rows` of them by position */
    float *main_norm, *norm;
} draft_memory;

typedef struct {
    const model *model;
    uint32_t ngram_most, network_most; /* 0 for a kind that is off */
    draft_options options;
    draft_cost row_cost;
    float pass_cost; /* of one step of the network */

    bool windowed, recurrent; /* the network is */
    uint32_t patience;        /* it catches up once it is this many tokens behind */
    uint32_t ring_rows;
    draft_memory memory;
} drafter;

/* A slot's draft in the step being run. */
typedef struct {
    uint32_t length;
    bool by_network;
    text_match match;
    uint32_t output; /* its row in the network's last step */
} draft;

#endif
