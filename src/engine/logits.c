#include "engine/logits.h"

#include <math.h>
#include <string.h>

/* The loops that touch every logit have fixed lengths and no branches, which lets the compiler
 * vectorise them; each is compiled once for any processor and once for AVX2. */
#define CHUNK 32
#define KERNEL static inline __attribute__((always_inline))
#if defined(__x86_64__)
#define WIDE __attribute__((target("avx2")))
#define HAS_WIDE __builtin_cpu_supports("avx2")
#else
#define WIDE
#define HAS_WIDE false
#endif

/* The first index from `at` on whose logit is above `floor`, or `n`. */
KERNEL uint32_t find_above(const float *logits, size_t at, size_t n, float floor) {
    for (; at + CHUNK <= n; at += CHUNK) {
        const float *chunk = logits + at;
        int32_t any = 0;
#pragma GCC unroll 4
        for (int i = 0; i < CHUNK; i++)
            any |= -(int32_t)(chunk[i] > floor);
        if (any)
            break;
    }
    while (at < n && !(logits[at] > floor))
        at++;
    return (uint32_t)at;
}

WIDE static uint32_t find_above_wide(const float *logits, size_t at, size_t n, float floor) {
    return find_above(logits, at, n, floor);
}

static uint32_t next_above(const float *logits, uint32_t at, uint32_t n, float floor) {
    return HAS_WIDE ? find_above_wide(logits, at, n, floor) : find_above(logits, at, n, floor);
}

/* exp(x) for x <= 0, to a few parts in a million; 0 for NaN and for what would underflow. */
KERNEL float exp_of_negative(float x) {
    const float rounder = 0x1.8p23f; /* Adding it leaves the nearest integer in the low bits. */
    float shifted = x * (float)M_LOG2E + rounder;
    float r = x - (shifted - rounder) * (float)M_LN2;
    float high = 1.0f / 24 + r * (1.0f / 120 + r * (1.0f / 720));
    float y = 1 + r * (1 + r * (0.5f + r * (1.0f / 6 + r * high)));
    uint32_t exponent, bits;
    memcpy(&exponent, &shifted, sizeof exponent);
    memcpy(&bits, &y, sizeof bits);
    bits = (bits + (exponent << 23)) & -(uint32_t)(x > -80);
    memcpy(&y, &bits, sizeof y);
    return y;
}

KERNEL float add_mass(const float *logits, size_t n, float highest, float scale) {
    double sums[CHUNK] = {0}, total = 0;
    size_t at = 0;
    for (; at + CHUNK <= n; at += CHUNK) {
        const float *chunk = logits + at;
        for (int i = 0; i < CHUNK; i++)
            sums[i] += exp_of_negative((chunk[i] - highest) * scale);
    }
    for (; at < n; at++)
        total += exp_of_negative((logits[at] - highest) * scale);
    for (int i = 0; i < CHUNK; i++)
        total += sums[i];
    return (float)total;
}

WIDE static float add_mass_wide(const float *logits, size_t n, float highest, float scale) {
    return add_mass(logits, n, highest, scale);
}

float logits_mass(const float *logits, uint32_t n, float highest, float temperature) {
    float scale = 1 / temperature;
    return HAS_WIDE ? add_mass_wide(logits, n, highest, scale)
                    : add_mass(logits, n, highest, scale);
}

/* `value` if it is above -infinity, else 0. */
KERNEL float finite_part(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits &= -(uint32_t)(value > -INFINITY);
    memcpy(&value, &bits, sizeof value);
    return value;
}

KERNEL logit_moments add_moments(const float *logits, size_t n, float highest) {
    double sums[CHUNK] = {0}, squares[CHUNK] = {0};
    uint32_t counts[CHUNK] = {0};
    logit_moments m = {0};
    size_t at = 0;
    for (; at + CHUNK <= n; at += CHUNK) {
        const float *chunk = logits + at;
        for (int i = 0; i < CHUNK; i++) {
            double below = finite_part(chunk[i] - highest);
            counts[i] += chunk[i] > -INFINITY;
            sums[i] += below;
            squares[i] += below * below;
        }
    }
    for (int i = 0; i < CHUNK; i++) {
        float last = at + (size_t)i < n ? logits[at + (size_t)i] : -INFINITY;
        double below = finite_part(last - highest);
        m.count += counts[i] + (last > -INFINITY);
        m.sum += sums[i] + below;
        m.squares += squares[i] + below * below;
    }
    return m;
}

WIDE static logit_moments add_moments_wide(const float *logits, size_t n, float highest) {
    return add_moments(logits, n, highest);
}

logit_moments logits_moments(const float *logits, uint32_t n, float highest) {
    return HAS_WIDE ? add_moments_wide(logits, n, highest) : add_moments(logits, n, highest);
}

void logits_ban_all(float *logits, uint32_t n) {
    size_t at = 0;
    for (; at + CHUNK <= n; at += CHUNK) {
        for (size_t i = 0; i < CHUNK; i++)
            logits[at + i] = -INFINITY;
    }
    for (; at < n; at++)
        logits[at] = -INFINITY;
}

/* A heap with its worst candidate on top. */

static bool is_worse(candidate a, candidate b) {
    return a.key < b.key || (a.key == b.key && a.token > b.token);
}

static void sift_down(candidate *heap, uint32_t n, uint32_t at, candidate moving) {
    for (uint32_t child = 2 * at + 1; child < n; child = 2 * at + 1) {
        child += child + 1 < n && is_worse(heap[child + 1], heap[child]);
        if (!is_worse(heap[child], moving))
            break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = moving;
}

static void make_heap(candidate *list, uint32_t n) {
    for (uint32_t i = n / 2; i-- > 0;)
        sift_down(list, n, i, list[i]);
}

static void sort_heap(candidate *heap, uint32_t n) {
    for (; n > 1; n--) {
        candidate last = heap[n - 1];
        heap[n - 1] = heap[0];
        sift_down(heap, n - 1, 0, last);
    }
}

uint32_t candidates_top(candidate *list, uint32_t n, uint32_t k) {
    k = MIN(k, n);
    make_heap(list, k);
    for (uint32_t i = k; i < n && k > 0; i++) {
        candidate better = list[i];
        if (is_worse(list[0], better)) {
            list[i] = list[0];
            sift_down(list, k, 0, better);
        }
    }
    sort_heap(list, k);
    return k;
}

static candidate candidate_at(const float *logits, uint32_t i) {
    return (candidate){.token = (token_id)i, .logit = logits[i], .key = logits[i]};
}

/* Once the heap is full, few logits beat its worst, so nearly all the time goes to the scan. */
uint32_t logits_top(const float *logits, uint32_t n, uint32_t k, candidate *out) {
    uint32_t count = 0, at = 0;
    for (; count < k && (at = next_above(logits, at, n, -INFINITY)) < n; at++)
        out[count++] = candidate_at(logits, at);
    if (count == 0)
        return 0;
    make_heap(out, count);
    for (; (at = next_above(logits, at, n, out[0].key)) < n; at++)
        sift_down(out, count, 0, candidate_at(logits, at));
    sort_heap(out, count);
    return count;
}

token_id logits_best(const float *logits, uint32_t n) {
    candidate best;
    return logits_top(logits, n, 1, &best) ? best.token : NO_TOKEN;
}

token_id logits_best_leader(const row_leaders *leaders, uint32_t n) {
    leader best = first_leader(leaders);
    if (best.token < n)
        return (token_id)best.token;
    best = (leader){-INFINITY, NO_LEADER};
    for (uint32_t i = 0; i < LEADER_RANKS * LEADER_COLUMNS; i++) {
        leader next = leaders->ranks[i / LEADER_COLUMNS][i % LEADER_COLUMNS];
        bool wins_tie = next.logit == best.logit && next.token < best.token;
        if (next.token < n && (next.logit > best.logit || wins_tie))
            best = next;
    }
    return best.token < n ? (token_id)best.token : NO_TOKEN;
}

uint32_t logits_above(const float *logits, uint32_t n, float floor, candidate *out) {
    uint32_t count = 0, at = next_above(logits, 0, n, floor);
    while (at < n) {
        /* Where there is one there are often many, so the rest of a chunk is taken in one go. */
        for (uint32_t end = MIN(at + CHUNK, n); at < end; at++) {
            out[count] = candidate_at(logits, at);
            count += logits[at] > floor;
        }
        at = next_above(logits, at, n, floor);
    }
    return count;
}
