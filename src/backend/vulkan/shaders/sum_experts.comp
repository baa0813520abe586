#version 460
// The weighted sum of each token's experts. Workgroup y is the token.
#include "common.glsl"

ARGUMENTS(sum_args);

void main() {
    uint token = gl_WorkGroupID.y, i = gl_GlobalInvocationID.x, n_tokens = COUNT_OF(a);
    if (i >= a.width)
        return;
    float sum = a.add != 0 ? out_floats(a.y).at[token * a.width + i] : 0;
    for (uint first = 0; first < a.used; first += 4) {
        UNROLL
        for (uint k = 0; k < 4; k++) { // with no branch, so that four loads are in flight
            uint pair = token * a.used + min(first + k, a.used - 1);
            float part = floats(a.weights).at[pair] * floats(a.results).at[pair * a.width + i];
            sum += first + k < a.used ? part : 0;
        }
    }
    if (token < n_tokens) // only now, so that no load has waited to learn it
        out_floats(a.y).at[token * a.width + i] = sum;
}
