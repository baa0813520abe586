/* What a mixture of experts needs beside its products: choosing, sorting, and the weighted sum. */
#include "backend/gpu/kernels/lanes.h"

typedef struct {
    float peak, inverse_total;
} softmax_terms;

/* Each warp finds them for itself. */
INLINE softmax_terms find_softmax(const float *logits, uint32_t n) {
    float peak = -__builtin_inff(), total = 0;
    for (uint32_t e = lane_index(); e < n; e += WARP)
        peak = __builtin_fmaxf(peak, logits[e]);
    peak = lanes_max(peak, WARP);
    for (uint32_t e = lane_index(); e < n; e += WARP)
        total += fast_exp(logits[e] - peak);
    return (softmax_terms){peak, fast_inverse(lanes_sum(total, WARP))};
}

INLINE float score_of(const experts_args *a, softmax_terms terms, float logit) {
    return a->sigmoid ? sigmoid(logit) : fast_exp(logit - terms.peak) * terms.inverse_total;
}

/* Orders as the number does, above 0. It also gives NaN a place, so that every rank is taken. */
INLINE uint32_t key_of(float value) {
    uint32_t bits = as_bits(value);
    return (bits > 0x80000000u ? ~bits : bits | 0x80000000u) | (bits == ~0u);
}

#define RANK_RUN 32u /* keys that are compared between two looks at the rank */

/* How many experts beat this one, or at least `used`. Of equals, the lower number wins. */
INLINE uint32_t rank_of(const experts_args *a, const uint32_t *keys, uint32_t e) {
    uint32_t key = keys[e], rank = 0;
    for (uint32_t first = 0; first < a->experts && rank < a->used; first += RANK_RUN) {
        uint32_t bar = first + RANK_RUN <= e ? key - 1 : key;
        UNROLL
        for (uint32_t i = 0; i < RANK_RUN / 4; i++) {
            u32x4 four = ((const u32x4 *)(keys + first))[i];
            rank += (four[0] > bar) + (four[1] > bar) + (four[2] > bar) + (four[3] > bar);
        }
    }
    UNROLL
    for (uint32_t i = 0; i < RANK_RUN; i++)
        rank += i < e % RANK_RUN && keys[e / RANK_RUN * RANK_RUN + i] == key;
    return rank;
}

/* One block a token: every expert counts those that beat it. */
EARLY_KERNEL(route, ROW_THREADS, 1, experts_args) {
    SHARED float logits[MAX_MATRICES];
    SHARED uint32_t keys[MAX_MATRICES], chosen[WARP];
    uint32_t token = block_x(), n_tokens = *a.n_tokens, me = thread_index();
    await_previous();
    if (token >= n_tokens)
        return;
    for (uint32_t e = me; e < a.experts; e += ROW_THREADS)
        logits[e] = a.logits[(size_t)token * a.experts + e];
    barrier();
    softmax_terms terms = find_softmax(shared_pointer(float, logits), a.experts);
    for (uint32_t e = me; e < ceil_div(a.experts, RANK_RUN) * RANK_RUN; e += ROW_THREADS)
        keys[e] =
            e < a.experts ? key_of(score_of(&a, terms, logits[e]) + (a.bias ? a.bias[e] : 0)) : 0;
    barrier();
    for (uint32_t e = me; e < a.experts; e += ROW_THREADS) {
        uint32_t rank = rank_of(&a, shared_pointer(uint32_t, keys), e);
        if (rank < a.used)
            chosen[rank] = e;
    }
    barrier();
    if (me >= WARP)
        return;
    float weight = me < a.used ? score_of(&a, terms, logits[chosen[me]]) : 0;
    if (a.renormalise)
        weight /= __builtin_fmaxf(lanes_sum(weight, WARP), a.min_sum);
    if (me < a.used) {
        a.choices[token * a.used + me] = chosen[me];
        a.weights[token * a.used + me] = weight * a.scale;
    }
}

_Static_assert(GROUPING_THREADS == MAX_MATRICES, "a thread takes a matrix");

/* The sum of this lane's value and those of the lanes before it. */
INLINE uint32_t running_sum(uint32_t value) {
    uint32_t run = value;
    UNROLL
    for (uint32_t mask = 1; mask < WARP; mask *= 2) {
        uint32_t other = shuffle_xor_bits(run, mask);
        value += lane_index() & mask ? other : 0;
        run += other;
    }
    return value;
}

/* Likewise for the block. `spare` is WARP words of shared memory. */
INLINE uint32_t block_running_sum(uint32_t value, uint32_t *spare) {
    value = running_sum(value);
    if (lane_index() == WARP - 1)
        spare[warp_index()] = value;
    barrier();
    uint32_t earlier = running_sum(lane_index() < warp_index() ? spare[lane_index()] : 0);
    return value + shuffle_xor_bits(earlier, lane_index() ^ (WARP - 1));
}

/* A counting sort of the pairs by matrix, in one block. The order within a matrix varies from run
 * to run, but no result depends on it. */
KERNEL(group_pairs, GROUPING_THREADS, 1, grouping_args) {
    SHARED uint32_t memory[MAX_MATRICES + 2 * WARP + 1];
    uint32_t *counts = shared_pointer(uint32_t, memory), *spare = counts + MAX_MATRICES;
    uint32_t *used_runs = spare + 2 * WARP;
    uint32_t n_pairs = *a.pairs.n_tokens * a.pairs.fan, me = thread_index();
    counts[me] = 0;
    barrier();
    for (uint32_t pair = me; pair < n_pairs; pair += GROUPING_THREADS)
        __atomic_fetch_add(&counts[matrix_of_pair(a.pairs, pair)], 1, __ATOMIC_RELAXED);
    barrier();

    uint32_t count = counts[me], runs = ceil_div(count, a.run_length);
    uint32_t first = block_running_sum(count, spare) - count;
    uint32_t run = block_running_sum(runs, spare + WARP) - runs;
    for (uint32_t done = 0; done < count; done += a.run_length)
        a.runs[run++] = (pair_run){me, first + done, least(count - done, a.run_length)};
    counts[me] = first;
    if (me == GROUPING_THREADS - 1)
        *used_runs = run;
    barrier();

    for (uint32_t pair = me; pair < n_pairs; pair += GROUPING_THREADS) {
        uint32_t *next = &counts[matrix_of_pair(a.pairs, pair)];
        a.sorted[__atomic_fetch_add(next, 1, __ATOMIC_RELAXED)] = pair;
    }
    for (uint32_t i = *used_runs + me; i < a.n_runs; i += GROUPING_THREADS)
        a.runs[i] = (pair_run){0, 0, 0};
}

/* Block y is the token. */
KERNEL(sum_experts, ROW_THREADS, 1, experts_args) {
    size_t token = block_y();
    uint32_t i = block_x() * ROW_THREADS + thread_index();
    if (token >= *a.n_tokens || i >= a.width)
        return;
    float sum = a.add ? a.out[token * a.width + i] : 0;
    for (size_t pair = token * a.used; pair < (token + 1) * a.used; pair++)
        sum += a.weights[pair] * a.results[pair * a.width + i];
    a.out[token * a.width + i] = sum;
}
