/* sampler.h: from a row of logits to a token. A sampler is only working memory, which one thread
 * uses for any number of sequences; all that a sequence keeps is its tokens, a sampler_state and
 * its place in a grammar. */
#ifndef KEEL_ENGINE_SAMPLER_H
#define KEEL_ENGINE_SAMPLER_H

#include "backend/leaders.h"
#include "engine/draw.h"
#include "text/matcher.h"

typedef struct {
    const tokenizer *tokenizer;
    uint32_t n_tokens;
    token_list endings;
    candidate *candidates;
    shortlist drawn_from;  /* for the last token; its keys are weights */
    uint32_t *counts;      /* by token; all zero between calls */
    float *copy, *scratch; /* rows of logits */
    matcher *matcher;
    bool is_cornered; /* the last NO_TOKEN was because the grammar could not go on */
} sampler;

void sampler_carve(sampler *s, carver *c, const tokenizer *t);
void sampler_init(sampler *s); /* once its memory is there */

/* Changes `logits`, and moves the constraint on. `history` is the prompt and all that followed it.
 * Every id in it and in the biases is below n_tokens. Gives NO_TOKEN if every logit is NaN or
 * -infinity. */
token_id sampler_pick(sampler *s, const sampling *settings, token_list history,
                      sampler_state *state, float *logits);

/* Whether only a few of the highest logits can matter, and nothing raises any other. */
bool sampler_takes_leaders(const sampling *settings);

/* Does just what sampler_pick would with the whole row; or, if the rest of the row could matter,
 * changes nothing and gives false. */
bool sampler_pick_leader(sampler *s, const sampling *settings, token_list history,
                         sampler_state *state, const row_leaders *leaders, token_id *token);

typedef struct {
    token_logprob chosen;
    uint32_t n_top;
    token_logprob top[MAX_TOP_LOGPROBS];
} sampled;

/* The same, with the log-probabilities of that token and of the `n_top` likeliest. */
void sampler_pick_scored(sampler *s, const sampling *settings, token_list history,
                         sampler_state *state, const float *logits, uint32_t n_top, sampled *out);

#endif
