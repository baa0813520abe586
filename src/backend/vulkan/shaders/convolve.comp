#version 460
// The part of a recurrent layer that needs no state matrix. A thread takes one of a token's inputs
// (a channel of x, a head's dt, or its beta) through CONV_CHUNK rows. Only the first chunk reads
// the history and the held inputs, so it also replaces them. Grid: inputs, chunks, spans.
#include "common.glsl"

ARGUMENTS(convolve_args);

#include "recurrent.glsl"

#define INDEX gl_GlobalInvocationID.x

bool is_channel() {
    return INDEX < a.channels;
}

uint history_at(uint tap) {
    return (span.slot * a.channels + INDEX) * (a.taps - 1) + tap;
}

uint held_at(uint i) {
    return (span.slot * a.held + i) * (a.channels + 2 * a.heads) + INDEX;
}

floats my_rows;
uint row_stride;

void find_rows() {
    bool is_beta = INDEX >= a.channels + a.heads;
    uint64_t rows = is_channel() ? a.x : is_beta ? a.beta : a.dt;
    uint column = is_channel() ? INDEX : (INDEX - a.channels) % a.heads;
    row_stride = is_channel() ? a.channels : a.heads;
    my_rows = floats(rows + (span.first_row * row_stride + column) * 4);
}

// Times before 0 are in the stored history.
float input_at(int time) {
    if (time >= int(span.commit))
        return my_rows.at[(time - span.commit) * row_stride];
    if (time >= 0)
        return out_floats(a.held_inputs).at[held_at(time)];
    int tap = time + int(a.taps) - 1;
    bool stored = is_channel() && tap >= 0 && !starts_afresh();
    return stored ? out_floats(a.history).at[history_at(tap)] : 0;
}

// The logarithm is too coarse near 1, where a short series takes over.
float softplus(float x) {
    float e = exp(-abs(x));
    float series = e * (1 - e * (1.0 / 2 - e * (1.0 / 3 - e * (1.0 / 4 - e * (1.0 / 5)))));
    return max(x, 0) + (e < 0.0625 ? series : log(1 + e));
}

// A head's decay, and the rate at which it writes to its state: by its beta, or else by its dt.
void put_factors(out_floats mixed, float x) {
    if (INDEX >= a.channels + a.heads) {
        mixed.at[INDEX] = sigmoid(x);
        return;
    }
    float dt = softplus(x + floats(a.dt_bias).at[INDEX - a.channels]);
    mixed.at[INDEX] = exp(floats(a.a).at[INDEX - a.channels] * dt);
    if (a.beta == 0)
        mixed.at[INDEX + a.heads] = dt;
}

void mix_inputs(uint begin, uint end) {
    vec4 weights, window;
    UNROLL
    for (uint i = 0; i < CONV_TAPS; i++) {
        bool used = is_channel() && i + a.taps >= CONV_TAPS;
        weights[i] = used ? floats(a.conv).at[(INDEX + 1) * a.taps + i - CONV_TAPS] : 0;
        window[i] = i == 0 ? 0 : input_at(int(begin + i - CONV_TAPS));
    }
    float bias = is_channel() ? optional_value(a.conv_bias, INDEX) : 0;
    for (uint time = begin; time < end; time++) {
        window = vec4(window.yzw, input_at(int(time)));
        out_floats mixed = out_floats(mixed_row(time));
        if (is_channel())
            mixed.at[INDEX] = silu(add_dot(weights, window, bias));
        else
            put_factors(mixed, window.w);
    }
}

void remember_inputs() {
    uint kept = span.commit + span.n_rows - span.hold;
    vec3 history; // loaded whole, or each load would wait for the store before it
    UNROLL
    for (uint i = 0; i < CONV_TAPS - 1; i++)
        history[i] = input_at(int(kept + min(i, a.taps - 2) + 1 - a.taps));
    UNROLL
    for (uint i = 0; i < CONV_TAPS - 1; i++) {
        if (is_channel() && i < a.taps - 1)
            out_floats(a.history).at[history_at(i)] = history[i];
    }
    for (uint i = 0; i < span.hold; i++)
        out_floats(a.held_inputs).at[held_at(i)] = input_at(int(kept + i));
}

void main() {
    uint first = gl_WorkGroupID.y * CONV_CHUNK;
    uint n_inputs = a.channels + (a.beta != 0 ? 2 : 1) * a.heads;
    if (!find_span() || INDEX >= n_inputs || first >= span.n_rows)
        return;
    find_rows();
    uint end = span.commit + min(first + CONV_CHUNK, span.n_rows);
    mix_inputs(first == 0 ? 0 : span.commit + first, end);
    if (first == 0)
        remember_inputs();
}
