#version 460
// The scan over time, with the state in registers from the first token to the last. Its columns do
// not depend on each other; SCAN_LANES lanes hold one. Grid: runs of columns, value heads, spans.
#include "common.glsl"

ARGUMENTS(scan_args);

#include "recurrent.glsl"

#define QUADS (SCAN_KEY_SIZE / SCAN_LANES / 4)

// A lane's share of a vector over the keys.
struct key_share {
    vec4 quads[QUADS];
};

uint quad_at(uint i) {
    return i * SCAN_LANES + thread_index() % SCAN_LANES;
}

bool has_quad(uint i) {
    return 4 * quad_at(i) < KEY_SIZE;
}

key_share load_share(uint64_t from) {
    key_share s;
    UNROLL
    for (uint i = 0; i < QUADS; i++)
        s.quads[i] = has_quad(i) ? float_quads(from).at[quad_at(i)] : vec4(0);
    return s;
}

void store_share(key_share s, uint64_t to) {
    UNROLL
    for (uint i = 0; i < QUADS; i++) {
        if (has_quad(i))
            out_float_quads(to).at[quad_at(i)] = s.quads[i];
    }
}

// This lane's part of the product.
float dot_shares(key_share x, key_share y) {
    vec4 sum = vec4(0);
    UNROLL
    for (uint i = 0; i < QUADS; i++)
        sum = fma(x.quads[i], y.quads[i], sum);
    return sum_of(sum);
}

// A workgroup takes this many columns, and tokens in chunks of as many. Those pass through shared
// memory, where each is put by the lanes of one column while the next chunk is on its way.
const uint COLUMNS = THREADS / SCAN_LANES, LANE_VALUES = COLUMNS / SCAN_LANES;

shared vec4 staged_q[COLUMNS][SCAN_KEY_SIZE / 4], staged_k[COLUMNS][SCAN_KEY_SIZE / 4];
shared float staged_v[COLUMNS][COLUMNS], results[COLUMNS][THREADS];
shared vec2 decay_and_rate[COLUMNS];

key_share next_q, next_k;
float next_v[LANE_VALUES];
vec2 next_factors;

// This lane's column among the workgroup's, and its token in a chunk.
uint own() {
    return thread_index() / SCAN_LANES;
}

// Of the workgroup's columns, those that a lane fetches and finishes for its token.
uint lane_column(uint i) {
    return thread_index() % SCAN_LANES + i * SCAN_LANES;
}

void fetch_token(uint time, uint key_head) {
    uint64_t row = mixed_row(time);
    uint head = gl_WorkGroupID.y;
    next_q = load_share(row + (a.q_at + key_head * KEY_SIZE) * 4);
    next_k = load_share(row + (a.k_at + key_head * KEY_SIZE) * 4);
    next_factors =
        vec2(floats(row).at[a.channels + head], floats(row).at[a.channels + a.value_heads + head]);
    UNROLL
    for (uint i = 0; i < LANE_VALUES; i++) {
        uint column = min(gl_WorkGroupID.x * COLUMNS + lane_column(i), a.value_size - 1);
        next_v[i] = floats(row).at[a.v_at + head * a.value_size + column];
    }
}

void stage_token() {
    float k_scale = 1, q_scale = 1;
    if (a.delta != 0) {
        k_scale = inversesqrt(lanes_sum(dot_shares(next_k, next_k), SCAN_LANES) + a.eps);
        q_scale =
            inversesqrt((lanes_sum(dot_shares(next_q, next_q), SCAN_LANES) + a.eps) * KEY_SIZE);
    }
    UNROLL
    for (uint i = 0; i < QUADS; i++) {
        staged_q[own()][quad_at(i)] = next_q.quads[i] * q_scale;
        staged_k[own()][quad_at(i)] = next_k.quads[i] * k_scale;
    }
    UNROLL
    for (uint i = 0; i < LANE_VALUES; i++)
        staged_v[own()][lane_column(i)] = next_v[i];
    if (lane_column(0) == 0)
        decay_and_rate[own()] = next_factors;
}

// Takes token `t` of the chunk into one column. Its result is added up later, off this long chain.
void advance(uint t, inout key_share state) {
    key_share q, k;
    UNROLL
    for (uint i = 0; i < QUADS; i++) {
        k.quads[i] = staged_k[t][quad_at(i)];
        q.quads[i] = staged_q[t][quad_at(i)];
    }
    float decay = decay_and_rate[t].x, change = staged_v[t][own()];
    if (a.delta != 0)
        change -= decay * lanes_sum(dot_shares(state, k), SCAN_LANES);
    change *= decay_and_rate[t].y;
    UNROLL
    for (uint i = 0; i < QUADS; i++)
        state.quads[i] = state.quads[i] * decay + k.quads[i] * change;
    results[t][thread_index()] = dot_shares(state, q);
}

void finish_token(uint first, float skip) {
    UNROLL
    for (uint i = 0; i < LANE_VALUES; i++) {
        uint place = lane_column(i), column = gl_WorkGroupID.x * COLUMNS + place;
        float y = skip * staged_v[own()][place];
        UNROLL
        for (uint lane = 0; lane < SCAN_LANES; lane++)
            y += results[own()][place * SCAN_LANES + lane];
        if (column < a.value_size)
            out_floats(a.y).at[first + column] = y;
    }
}

void main() {
    if (!find_span())
        return;
    uint head = gl_WorkGroupID.y, column = gl_WorkGroupID.x * COLUMNS + own();
    uint key_head = a.tiled_heads != 0 ? head % a.key_heads : head / (a.value_heads / a.key_heads);
    uint width = a.value_heads * a.value_size, first = head * a.value_size;
    bool wanted = column < a.value_size;
    uint64_t stored = a.state + (span.slot * width + first + (wanted ? column : 0)) * KEY_SIZE * 4;
    uint end = span.commit + span.n_rows, kept = end - span.hold;
    fetch_token(min(own(), end - 1), key_head);
    key_share state;
    UNROLL
    for (uint i = 0; i < QUADS; i++) {
        bool known = wanted && has_quad(i) && !starts_afresh();
        state.quads[i] = known ? out_float_quads(stored).at[quad_at(i)] : vec4(0);
    }
    float skip = optional_value(a.skip, head);

    NO_UNROLL
    for (uint begin = 0; begin < end; begin += COLUMNS) {
        stage_token();
        barrier();
        uint mine = begin + own();
        if (mine + COLUMNS < end)
            fetch_token(mine + COLUMNS, key_head);
        NO_UNROLL
        for (uint time = begin; time < min(begin + COLUMNS, end); time++) {
            if (time == kept && wanted)
                store_share(state, stored);
            advance(time - begin, state);
        }
        barrier();
        if (mine >= span.commit && mine < end)
            finish_token((span.first_row + mine - span.commit) * width + first, skip);
    }
    if (kept == end && wanted)
        store_share(state, stored);
}
