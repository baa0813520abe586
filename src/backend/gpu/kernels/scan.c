/* The scan over time, with the state in registers from the first token to the last. */
#include "backend/gpu/kernels/recurrent.h"

#define KEY_QUADS (SCAN_KEY_SIZE / SCAN_LANES / 4) /* each lane's share of a column */

/* A lane's share of a vector over the keys. */
typedef struct {
    f32x4 quads[KEY_QUADS];
} key_share;

INLINE uint32_t quad_at(uint32_t i) {
    return (i * SCAN_LANES + thread_index() % SCAN_LANES) * 4;
}

INLINE key_share load_share(const recurrent_args *a, const float *from, bool zero) {
    key_share s;
    UNROLL
    for (uint32_t i = 0; i < KEY_QUADS; i++) {
        s.quads[i] = (f32x4){0, 0, 0, 0};
        if (!zero && quad_at(i) < a->key_size)
            s.quads[i] = *(const f32x4 *)(from + quad_at(i));
    }
    return s;
}

INLINE void store_share(const recurrent_args *a, const key_share *s, float *to) {
    UNROLL
    for (uint32_t i = 0; i < KEY_QUADS; i++) {
        if (quad_at(i) < a->key_size)
            *(f32x4 *)(to + quad_at(i)) = s->quads[i];
    }
}

/* This lane's part of the product. */
INLINE float dot_shares(const key_share *x, const key_share *y) {
    f32x4 sum = {0, 0, 0, 0};
    UNROLL
    for (uint32_t i = 0; i < KEY_QUADS; i++)
        sum += x->quads[i] * y->quads[i];
    return (sum[0] + sum[1]) + (sum[2] + sum[3]);
}

/* A block takes this many columns of the state, and tokens in chunks of as many. Those pass through
 * shared memory, where each is put by the lanes of one column while the next chunk is on its way.
 */
#define COLUMNS (SCAN_THREADS / SCAN_LANES)
#define LANE_VALUES (COLUMNS / SCAN_LANES)

typedef struct {
    key_share q, k;
    float v[LANE_VALUES], decay, rate;
} fetched_token;

typedef struct {
    f32x4 q[SCAN_KEY_SIZE / 4], k[SCAN_KEY_SIZE / 4]; /* normed, under the delta rule */
    f32x4 results[SCAN_THREADS / 4];                  /* each lane's part */
    float v[COLUMNS];
    f32x2 decay_and_rate;
} staged_token;

/* Of the block's columns, those that a lane fetches and finishes for its token. */
INLINE uint32_t lane_column(uint32_t i) {
    return thread_index() % SCAN_LANES + i * SCAN_LANES;
}

INLINE fetched_token fetch_token(const recurrent_args *a, const float *row, uint32_t key_head) {
    uint32_t head = block_y();
    fetched_token t = {.q = load_share(a, row + a->q_at + key_head * a->key_size, false),
                       .k = load_share(a, row + a->k_at + key_head * a->key_size, false),
                       .decay = row[a->channels + head],
                       .rate = row[a->channels + a->value_heads + head]};
    UNROLL
    for (uint32_t i = 0; i < LANE_VALUES; i++) {
        uint32_t column = least(block_x() * COLUMNS + lane_column(i), a->value_size - 1);
        t.v[i] = row[a->v_at + head * a->value_size + column];
    }
    return t;
}

INLINE void stage_token(const recurrent_args *a, const fetched_token *t, staged_token *out) {
    float k_scale = 1, q_scale = 1;
    if (a->beta) {
        float k_squares = lanes_sum(dot_shares(&t->k, &t->k), SCAN_LANES);
        float q_squares = lanes_sum(dot_shares(&t->q, &t->q), SCAN_LANES);
        k_scale = fast_rsqrt(k_squares + a->eps);
        q_scale = fast_rsqrt((q_squares + a->eps) * (float)a->key_size);
    }
    UNROLL
    for (uint32_t i = 0; i < KEY_QUADS; i++) {
        out->q[quad_at(i) / 4] = t->q.quads[i] * q_scale;
        out->k[quad_at(i) / 4] = t->k.quads[i] * k_scale;
    }
    UNROLL
    for (uint32_t i = 0; i < LANE_VALUES; i++)
        out->v[lane_column(i)] = t->v[i];
    if (lane_column(0) == 0)
        out->decay_and_rate = (f32x2){t->decay, t->rate};
}

/* Takes a token into one column of the state. Its result is added up later, off this long chain. */
INLINE void advance(const recurrent_args *a, staged_token *t, key_share *state) {
    key_share q, k;
    UNROLL
    for (uint32_t i = 0; i < KEY_QUADS; i++) {
        k.quads[i] = t->k[quad_at(i) / 4];
        q.quads[i] = t->q[quad_at(i) / 4];
    }
    float decay = t->decay_and_rate[0], change = t->v[thread_index() / SCAN_LANES];
    if (a->beta)
        change -= decay * lanes_sum(dot_shares(state, &k), SCAN_LANES);
    change *= t->decay_and_rate[1];
    UNROLL
    for (uint32_t i = 0; i < KEY_QUADS; i++)
        state->quads[i] = state->quads[i] * decay + k.quads[i] * change;
    ((float *)t->results)[thread_index()] = dot_shares(state, &q);
}

_Static_assert(SCAN_LANES == 8, "a column's parts are two quads");

INLINE void finish_token(const recurrent_args *a, const staged_token *t, float skip, float *out) {
    UNROLL
    for (uint32_t i = 0; i < LANE_VALUES; i++) {
        uint32_t own = lane_column(i), column = block_x() * COLUMNS + own;
        f32x4 parts = t->results[2 * own] + t->results[2 * own + 1];
        if (column < a->value_size)
            out[column] = (parts[0] + parts[1]) + (parts[2] + parts[3]) + skip * t->v[own];
    }
}

/* Columns of the state do not depend on each other; SCAN_LANES lanes hold one.
 * Grid: runs of columns, value heads, spans. */
INLINE void scan_columns(const recurrent_args *a, bool is_short, staged_token *chunk) {
    if (block_z() >= a->step->n_spans)
        return;
    step_span span = step_spans(a->step)[block_z()];
    uint32_t head = block_y(), own = thread_index() / SCAN_LANES;
    uint32_t key_head =
        a->tiled_heads ? head % a->key_heads : head / (a->value_heads / a->key_heads);
    uint32_t column = block_x() * COLUMNS + own;
    size_t width = a->value_heads * a->value_size, first = head * a->value_size;
    bool wanted = column < a->value_size;
    float *stored = a->state + (span.slot * width + first + (wanted ? column : 0)) * a->key_size;
    key_share state = load_share(a, stored, starts_afresh(&span) || !wanted);
    float skip = a->skip ? a->skip[head] : 0;
    await_previous();

    uint32_t end = span.commit + span.n_rows, kept = end - span.hold;
    bool has_tokens = !is_short || warp_index() * (WARP / SCAN_LANES) < end;
    fetched_token next = {0};
    if (has_tokens)
        next = fetch_token(a, mixed_row(a, &span, least(own, end - 1)), key_head);
    NO_UNROLL
    for (uint32_t begin = 0; begin < end; begin += COLUMNS) {
        if (has_tokens)
            stage_token(a, &next, &chunk[own]);
        barrier();
        uint32_t mine = begin + own;
        if (mine + COLUMNS < end)
            next = fetch_token(a, mixed_row(a, &span, mine + COLUMNS), key_head);
        NO_UNROLL
        for (uint32_t time = begin; time < least(begin + COLUMNS, end); time++) {
            if (time == kept && wanted)
                store_share(a, &state, stored);
            advance(a, &chunk[time - begin], &state);
        }
        barrier();
        if (mine >= span.commit && mine < end)
            finish_token(a, &chunk[own], skip,
                         a->out + (span.first_row + mine - span.commit) * width + first);
    }
    if (kept == end && wanted)
        store_share(a, &state, stored);
}

EARLY_KERNEL(scan, SCAN_THREADS, 3, recurrent_args) {
    SHARED staged_token memory[COLUMNS];
    scan_columns(&a, false, shared_pointer(staged_token, memory));
}

/* With few tokens the time goes to moving the state. So more blocks share a unit, and warps that
 * have no token stage none. */
EARLY_KERNEL(scan_short, SCAN_THREADS, 4, recurrent_args) {
    SHARED staged_token memory[COLUMNS];
    scan_columns(&a, true, shared_pointer(staged_token, memory));
}
