#version 460
// Quantised products with a few tokens, where speed is the rate at which weights are read.
//
// With one token, workgroup y is the pair, and rounds its input for itself, which costs less than
// another launch. With more, it takes that many tokens of a plain product, after to_bytes.
#include "common.glsl"

#include "tasks.glsl"

#include "bytes.glsl"

const bool STAGED = TOKENS == 1;

shared uvec4 staged_codes[2 * STAGED_GROUPS];
shared vec2 staged_scales[STAGED_GROUPS];

void put_bytes(uint group, uint side, uvec4 codes, vec2 scale_and_sum) {
    staged_codes[side * STAGED_GROUPS + group] = codes;
    if (side == 0)
        staged_scales[group] = scale_and_sum;
}

uint64_t inputs[TOKENS];
vec2 sums[TOKENS];

void add_groups(packed_group first, packed_group second, uint g, bool wanted) {
    weight_group w[2] = {decode_group(FORM, first, g), decode_group(FORM, second, g)};
    UNROLL
    for (uint t = 0; t < TOKENS; t++) {
        word_quads codes = word_quads(inputs[t]);
        uvec4 low = STAGED ? staged_codes[g] : codes.at[g];
        uvec4 high = STAGED ? staged_codes[STAGED_GROUPS + g] : codes.at[a.width / GROUP + g];
        vec2 scale = STAGED ? staged_scales[g] : float_pairs(inputs[t] + a.width).at[g];
        scale = wanted ? scale : vec2(0);
        sums[t] +=
            vec2(dot_group(FORM, w[0], low, high, scale), dot_group(FORM, w[1], low, high, scale));
    }
}

packed_group fetched[PASSES], second[PASSES];

// Past the end of a row, loads its last group: a branch would serialise the loads.
void fetch_round(uint matrix, uint task, uint first) {
    uint groups = a.width / GROUP;
    uvec2 starts = (matrix * a.rows + task_rows(task)) * groups;
    UNROLL
    for (uint i = 0; i < PASSES; i++) {
        uvec2 at = starts + min(first + task_lane() + i * a.task_lanes, groups - 1);
        fetched[i] = fetch_group(a.weights, stack_groups(), at.x);
        second[i] = fetch_group(a.second_weights, stack_groups(), at.y);
    }
}

// The task's first round has been fetched. So is the next task's, before this one is added up.
void multiply_rows(uint matrix, uint task) {
    uint groups = a.width / GROUP, stride = PASSES * a.task_lanes;
    UNROLL
    for (uint t = 0; t < TOKENS; t++)
        sums[t] = vec2(0);
    NO_UNROLL
    for (uint first = 0; first < groups; first += stride) {
        UNROLL
        for (uint i = 0; i < PASSES; i++) {
            uint g = first + task_lane() + i * a.task_lanes;
            add_groups(fetched[i], second[i], min(g, groups - 1), g < groups);
        }
        bool last = first + stride >= groups;
        uint next = last ? task + task_stride() : task;
        if (next < count_tasks())
            fetch_round(matrix, next, last ? 0 : first + stride);
    }
}

void main() {
    // These loads overlap with the input's, since nothing waits to learn if the step has the pair.
    uint first = gl_WorkGroupID.y * TOKENS, n_pairs = count_pairs();
    uint matrix = matrix_of_pair(first);
    float scale = STAGED ? round_input(first / a.pairs_per_input) : 0;
    if (first >= n_pairs || first_task() >= count_tasks())
        return;
    fetch_round(matrix, first_task(), 0);
    UNROLL
    for (uint t = 0; t < TOKENS; t++)
        inputs[t] = byte_row(a.x, min(first + t, n_pairs - 1));

    for (uint task = first_task(); task < count_tasks(); task += task_stride()) {
        uvec2 rows = task_rows(task);
        result_terms terms = task_terms(matrix, first, rows);
        multiply_rows(matrix, task);
        UNROLL
        for (uint t = 0; t < TOKENS; t++) {
            if (first + t >= n_pairs)
                continue;
            vec2 products = task_sum(sums[t]) * (STAGED ? scale : floats(a.norm).at[first + t]);
            finish_task(first + t, rows, products,
                        t == 0 ? terms : task_terms(matrix, first + t, rows));
        }
    }
}
