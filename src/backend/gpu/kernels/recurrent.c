/* Recurrent layers in three launches: what needs no state matrix, for all tokens at once; the scan
 * over time, with the state in registers from the first token to the last; and the gated norm. */
#include "backend/gpu/kernels/lanes.h"

#define HISTORY (CONV_TAPS - 1)
#define KEY_QUADS (SCAN_KEY_SIZE / SCAN_LANES / 4) /* each lane's share of a column */

INLINE float *mixed_row(const recurrent_args *a, const step_span *span, uint32_t time) {
    return a->mixed + (size_t)(span->first_row + block_z() * a->held + time) * a->mixed_width;
}

INLINE bool starts_afresh(const step_span *span) {
    return span->first_pos == span->commit;
}

/* One of a token's inputs over time: a channel of x, a head's dt, or its beta. */
typedef struct {
    const float *rows;
    uint32_t row_stride;
    float *log, *history; /* no history for dt and beta */
    uint32_t log_stride;
} input_track;

INLINE input_track find_track(const recurrent_args *a, const step_span *span, uint32_t index) {
    input_track t = {.log_stride = a->channels + 2 * a->value_heads};
    t.log = a->log + (size_t)span->slot * a->held * t.log_stride + index;
    if (index < a->channels) {
        t.row_stride = a->channels;
        t.rows = a->x + index;
        t.history = a->conv_state + (size_t)span->slot * (a->taps - 1) * a->channels + index;
    } else {
        bool is_beta = a->beta && index >= a->channels + a->value_heads;
        t.row_stride = a->value_heads;
        t.rows = (is_beta ? a->beta : a->dt) + (index - a->channels) % a->value_heads;
    }
    t.rows += (size_t)span->first_row * t.row_stride;
    return t;
}

/* Times before 0 are in the stored history. */
INLINE float input_at(const recurrent_args *a, const step_span *span, const input_track *t,
                      int32_t time) {
    if (time >= (int32_t)span->commit)
        return t->rows[(size_t)((uint32_t)time - span->commit) * t->row_stride];
    if (time >= 0)
        return t->log[(uint32_t)time * t->log_stride];
    int32_t tap = time + (int32_t)a->taps - 1;
    return t->history && tap >= 0 && !starts_afresh(span) ? t->history[tap * a->channels] : 0;
}

/* The fast logarithm is too coarse near 1, where a short series takes over. */
INLINE float softplus(float x) {
    float e = fast_exp(-__builtin_fabsf(x));
    float series = e * (1 - e * (1.0f / 2 - e * (1.0f / 3 - e * (1.0f / 4 - e * (1.0f / 5)))));
    return __builtin_fmaxf(x, 0) + (e < 0.0625f ? series : fast_log2(1 + e) * (1 / LOG2_E));
}

/* A head's decay, or the rate at which it writes to its state. */
INLINE float head_factor(const recurrent_args *a, uint32_t index, float input, float dt_bias,
                         float decay) {
    float dt = softplus(input + dt_bias);
    if (index < a->channels + a->value_heads)
        return fast_exp(decay * dt);
    return a->beta ? sigmoid(input) : dt;
}

/* The first chunk starts from the history, and so needs the kernel before only for its rows. */
INLINE void mix_inputs(const recurrent_args *a, const step_span *span, const input_track *t,
                       uint32_t index, uint32_t begin, uint32_t end) {
    if (begin > 0)
        await_previous();
    float weights[CONV_TAPS], window[CONV_TAPS];
    UNROLL
    for (uint32_t i = 0; i < CONV_TAPS; i++) {
        bool used = t->history && i + a->taps >= CONV_TAPS;
        weights[i] = used ? a->conv[index * a->taps + i + a->taps - CONV_TAPS] : 0;
        window[i] = i == 0 ? 0 : input_at(a, span, t, (int32_t)(begin + i) - (int32_t)CONV_TAPS);
    }
    float bias = t->history && a->conv_bias ? a->conv_bias[index] : 0, decay = 0;
    if (!t->history) {
        uint32_t head = (index - a->channels) % a->value_heads;
        bias = a->dt_bias[head];
        decay = a->a[head];
    }
    await_previous();
    for (uint32_t time = begin; time < end; time++) {
        float sum = bias;
        UNROLL
        for (uint32_t i = 0; i < CONV_TAPS; i++) {
            window[i] = i < HISTORY ? window[i + 1] : input_at(a, span, t, (int32_t)time);
            sum += weights[i] * window[i];
        }
        mixed_row(a, span, time)[index] =
            t->history ? silu(sum) : head_factor(a, index, window[HISTORY], bias, decay);
    }
}

INLINE void remember_inputs(const recurrent_args *a, const step_span *span, const input_track *t) {
    uint32_t kept = span->commit + span->n_rows - span->hold;
    float history[HISTORY];
    UNROLL
    for (uint32_t i = 0; i < HISTORY; i++) {
        bool used = t->history && i < a->taps - 1;
        history[i] = used ? input_at(a, span, t, (int32_t)(kept + i + 1 - a->taps)) : 0;
    }
    UNROLL
    for (uint32_t i = 0; i < HISTORY; i++) {
        if (t->history && i < a->taps - 1)
            t->history[i * a->channels] = history[i];
    }
    for (uint32_t i = 0; i < span->hold; i++)
        t->log[i * t->log_stride] = input_at(a, span, t, (int32_t)(kept + i));
}

/* A thread takes one input through CONV_CHUNK rows. Only the first chunk reads the history and the
 * log, so it also replaces them. Grid: inputs, chunks, spans. */
EARLY_KERNEL(convolve, ROW_THREADS, 1, recurrent_args) {
    uint32_t index = block_x() * ROW_THREADS + thread_index(), first = block_y() * CONV_CHUNK;
    if (block_z() >= a.step->n_spans || index >= a.channels + 2 * a.value_heads)
        return;
    step_span span = step_spans(a.step)[block_z()];
    if (first >= span.n_rows)
        return;
    input_track track = find_track(&a, &span, index);
    uint32_t end = span.commit + least(first + CONV_CHUNK, span.n_rows);
    mix_inputs(&a, &span, &track, index, first == 0 ? 0 : span.commit + first, end);
    if (first == 0)
        remember_inputs(&a, &span, &track);
}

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
EARLY_KERNEL(scan, SCAN_THREADS, 3, recurrent_args) {
    SHARED staged_token memory[COLUMNS];
    if (block_z() >= a.step->n_spans)
        return;
    staged_token *chunk = shared_pointer(staged_token, memory);
    step_span span = step_spans(a.step)[block_z()];
    uint32_t head = block_y(), own = thread_index() / SCAN_LANES;
    uint32_t key_head = a.tiled_heads ? head % a.key_heads : head / (a.value_heads / a.key_heads);
    uint32_t column = block_x() * COLUMNS + own;
    size_t width = a.value_heads * a.value_size, first = head * a.value_size;
    bool wanted = column < a.value_size;
    float *stored = a.state + (span.slot * width + first + (wanted ? column : 0)) * a.key_size;
    key_share state = load_share(&a, stored, starts_afresh(&span) || !wanted);
    float skip = a.skip ? a.skip[head] : 0;
    await_previous();

    uint32_t end = span.commit + span.n_rows, kept = end - span.hold;
    fetched_token next = fetch_token(&a, mixed_row(&a, &span, least(own, end - 1)), key_head);
    NO_UNROLL
    for (uint32_t begin = 0; begin < end; begin += COLUMNS) {
        stage_token(&a, &next, &chunk[own]);
        barrier();
        uint32_t mine = begin + own;
        if (mine + COLUMNS < end)
            next = fetch_token(&a, mixed_row(&a, &span, mine + COLUMNS), key_head);
        NO_UNROLL
        for (uint32_t time = begin; time < least(begin + COLUMNS, end); time++) {
            if (time == kept && wanted)
                store_share(&a, &state, stored);
            advance(&a, &chunk[time - begin], &state);
        }
        barrier();
        if (mine >= span.commit && mine < end)
            finish_token(&a, &chunk[own], skip,
                         a.out + (span.first_row + mine - span.commit) * width + first);
    }
    if (kept == end && wanted)
        store_share(&a, &state, stored);
}

#define NORM_LOADS 4u /* that a lane has in flight */

/* Values `first` and on of a run. Past its end, y is zero. */
typedef struct {
    float y[NORM_LOADS], z[NORM_LOADS], norm[NORM_LOADS];
} norm_piece;

INLINE norm_piece load_piece(const recurrent_args *a, size_t run, uint32_t first) {
    const float *norm = a->beta ? a->norm : a->norm + block_x() * a->norm_size;
    norm_piece p;
    UNROLL
    for (uint32_t i = 0; i < NORM_LOADS; i++) {
        uint32_t at = first + i * WARP + lane_index();
        bool inside = at < a->norm_size;
        p.y[i] = inside ? a->out[run + at] : 0;
        p.z[i] = inside ? a->z[run + at] : 0;
        p.norm[i] = inside ? norm[at] : 0;
    }
    return p;
}

INLINE float piece_squares(const recurrent_args *a, norm_piece p) {
    float squares = 0;
    UNROLL
    for (uint32_t i = 0; i < NORM_LOADS; i++) {
        float value = a->beta ? p.y[i] : p.y[i] * silu(p.z[i]);
        squares += value * value;
    }
    return squares;
}

INLINE void store_piece(const recurrent_args *a, size_t run, uint32_t first, norm_piece p,
                        float scale) {
    UNROLL
    for (uint32_t i = 0; i < NORM_LOADS; i++) {
        uint32_t at = first + i * WARP + lane_index();
        if (at < a->norm_size)
            a->out[run + at] = p.y[i] * scale * p.norm[i] * silu(p.z[i]);
    }
}

/* In place, a warp for each run that is normed together. Block y is the row. */
EARLY_KERNEL(gated_norm, WARP_THREADS, 1, recurrent_args) {
    if (block_y() >= a.step->n_rows)
        return;
    await_previous();
    size_t run = (size_t)block_y() * a.value_heads * a.value_size + block_x() * a.norm_size;
    uint32_t stride = NORM_LOADS * WARP;
    norm_piece first = load_piece(&a, run, 0); /* which is all, under the delta rule */
    float squares = piece_squares(&a, first);
    for (uint32_t at = stride; at < a.norm_size; at += stride)
        squares += piece_squares(&a, load_piece(&a, run, at));
    float scale = fast_rsqrt(lanes_sum(squares, WARP) / (float)a.norm_size + a.eps);
    store_piece(&a, run, 0, first, scale);
    for (uint32_t at = stride; at < a.norm_size; at += stride)
        store_piece(&a, run, at, load_piece(&a, run, at), scale);
}
