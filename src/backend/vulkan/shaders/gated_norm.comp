#version 460
// The end of a recurrent layer, in place. x is a run of values that are normed together, and y the
// row. Under the delta rule a thread has one value, which it loads once.
#include "common.glsl"

ARGUMENTS(gated_norm_args);

uint first = gl_WorkGroupID.x * a.size, start = (gl_WorkGroupID.y * a.width + first) * 4;

// What is squared for the norm, and the result before the norm's scale.
vec2 load_value(uint i) {
    float y = out_floats(a.y + start).at[i], gated = y * silu(floats(a.z + start).at[i]);
    return vec2(a.delta != 0 ? y : gated, gated * floats(a.norm).at[a.delta != 0 ? i : first + i]);
}

void main() {
    vec2 mine = thread_index() < a.size ? load_value(thread_index()) : vec2(0);
    if (gl_WorkGroupID.y >= COUNT_OF(a))
        return;
    float squares = mine.x * mine.x;
    for (uint i = THREADS + thread_index(); i < a.size; i += THREADS) {
        float value = load_value(i).x;
        squares += value * value;
    }
    float scale = inversesqrt(workgroup_sum(squares) / a.size + a.eps);
    for (uint i = thread_index(); i < a.size; i += THREADS)
        out_floats(a.y + start).at[i] = (i < THREADS ? mine : load_value(i)).y * scale;
}
