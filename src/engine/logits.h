/* logits.h: passes over a whole row of logits, which lie between one step and the next and so must
 * be fast. All of them treat NaN as -infinity: such a token is never chosen. */
#ifndef KEEL_ENGINE_LOGITS_H
#define KEEL_ENGINE_LOGITS_H

#include "backend/leaders.h"
#include "text/tokenizer.h"

typedef struct {
    token_id token;
    float logit;
    float key; /* what it is sorted by: the logit, unless a sampler sets another */
} candidate;

/* The first of the highest, or NO_TOKEN if none is above -infinity. */
token_id logits_best(const float *logits, uint32_t n);

/* Likewise from a row's leaders. The row may be wider than `n`, and that padding may lead. */
token_id logits_best_leader(const row_leaders *leaders, uint32_t n);

/* The `k` highest or fewer, sorted. Returns how many. */
uint32_t logits_top(const float *logits, uint32_t n, uint32_t k, candidate *out);

/* All that are above `floor`, in the order of their ids. Returns how many. */
uint32_t logits_above(const float *logits, uint32_t n, float floor, candidate *out);

/* The sum of exp((logit - highest) / temperature). */
float logits_mass(const float *logits, uint32_t n, float highest, float temperature);

/* Of logit - highest, over the logits above -infinity. */
typedef struct {
    uint32_t count;
    double sum, squares;
} logit_moments;

logit_moments logits_moments(const float *logits, uint32_t n, float highest);

void logits_ban_all(float *logits, uint32_t n);

/* Brings the `k` highest keys or fewer to the front, sorted, and equal keys by rising id. Returns
 * how many. Unlike qsort, it never allocates. */
uint32_t candidates_top(candidate *list, uint32_t n, uint32_t k);

#endif
