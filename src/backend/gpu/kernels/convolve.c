/* The part of a recurrent layer that needs no state matrix, for all tokens at once. */
#include "backend/gpu/kernels/recurrent.h"

#define HISTORY (CONV_TAPS - 1)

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
