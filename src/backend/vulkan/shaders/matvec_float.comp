#version 460
// Float weights of any width, in full precision, with a few tokens. Workgroup y is the pair.
// Where tasks are few, as in a router, `task_lanes` may also be the whole workgroup.
#include "common.glsl"

#include "tasks.glsl"

vec2 multiply_quads(uint row, uvec2 starts, inout float squares) {
    vec2 sums = vec2(0);
    uint stride = a.task_lanes * 4;
    for (uint first = task_lane() * 4; first < a.width; first += PASSES * stride) {
        UNROLL
        for (uint i = 0; i < PASSES; i++) {
            // Past the end, load the last values and ignore them: a branch would serialise loads.
            uint at = min(first + i * stride, a.width - 4);
            float more_squares = 0;
            vec4 x = load_quad(row, at, more_squares);
            vec2 more = vec2(dot(x, float_weights(a.weights, (starts.x + at) / 4)),
                             dot(x, float_weights(a.second_weights, (starts.y + at) / 4)));
            bool wanted = first + i * stride < a.width;
            sums += wanted ? more : vec2(0);
            squares += wanted ? more_squares : 0;
        }
    }
    return sums;
}

vec2 multiply_values(uint row, uvec2 starts, inout float squares) {
    vec2 sums = vec2(0);
    for (uint at = task_lane(); at < a.width; at += a.task_lanes) {
        vec2 weights = vec2(float_weight(a.weights, starts.x + at),
                            float_weight(a.second_weights, starts.y + at));
        sums += weights * load_value(row, at, squares);
    }
    return sums;
}

shared vec3 subgroup_shares[THREADS / SUBGROUP];

vec3 workgroup_sums(vec3 shares) {
    shares = subgroupAdd(shares);
    if (subgroupElect())
        subgroup_shares[gl_SubgroupID] = shares;
    barrier();
    vec3 sums = vec3(0);
    for (uint i = 0; i < THREADS / SUBGROUP; i++)
        sums += subgroup_shares[i];
    barrier();
    return sums;
}

void main() {
    // A router's loads do not wait to learn if the step has its token.
    uint pair = gl_WorkGroupID.y, row = pair / a.pairs_per_input, n_pairs = count_pairs();
    if (a.matrices > 1 && pair >= n_pairs)
        return;
    bool wide = a.task_lanes == THREADS;
    uint matrix = a.matrices > 1 ? matrix_of_pair(pair) : 0;
    uint first = wide ? gl_WorkGroupID.x : first_task();
    for (uint task = first; task < count_tasks(); task += task_stride()) {
        uvec2 rows = task_rows(task), starts = (matrix * a.rows + rows) * a.width;
        result_terms terms = task_terms(matrix, pair, rows);
        float squares = 0;
        vec2 shares = a.width % 4 == 0 ? multiply_quads(row, starts, squares)
                                       : multiply_values(row, starts, squares);
        vec3 sums = wide ? workgroup_sums(vec3(shares, squares))
                         : vec3(task_sum(shares), task_sum(vec2(squares)).x);
        if (pair < n_pairs)
            finish_task(pair, rows, sums.xy * norm_scale(sums.z), terms);
    }
}
