/* splits.h: when there are too few queries to fill the GPU, a sequence's pages are split among
 * several blocks, and attend_merge joins their partial sums. This is what the two sides share. */
#ifndef KEEL_BACKEND_GPU_KERNELS_SPLITS_H
#define KEEL_BACKEND_GPU_KERNELS_SPLITS_H

#include "backend/gpu/kernels/lanes.h"

#define NO_SCORE (-1e30f) /* finite, so that a query with no key yet makes no NaN */

/* How a span's pages are split. */
typedef struct {
    uint32_t first_page, pages_each, used;
} split_plan;

INLINE uint32_t first_visible(const attention_args *a, uint32_t pos) {
    return a->window && pos >= a->window ? pos - a->window + 1 : 0;
}

INLINE split_plan plan_splits(const attention_args *a, step_span span) {
    uint32_t first = first_visible(a, span.first_pos) / PAGE_TOKENS;
    uint32_t pages = ceil_div(span.first_pos + span.n_rows, PAGE_TOKENS) - first;
    uint32_t each = ceil_div(pages, a->splits);
    return (split_plan){first, each, ceil_div(pages, each)};
}

INLINE float *find_partial(const attention_args *a, size_t query, uint32_t split) {
    return a->partials + (query * a->splits + split) * (a->values.size + 2);
}

/* What a finished sum is multiplied by. */
INLINE float final_scale(const attention_args *a, uint32_t head, float peak, float total) {
    if (a->sinks)
        total += fast_exp2(a->sinks[head] * LOG2_E - peak);
    return fast_inverse(total);
}

#endif
