// How mat-vecs share out a matrix. A task is two rows: neighbours, or one each of gate and up. It
// goes to a whole warp, or to part of one if rows are short, and those lanes stride along both.
#include "product.glsl"

uint count_tasks() {
    return is_gated() ? a.rows : ceil_div(a.rows, 2);
}

// Consecutive warps' tasks go to different workgroups, so that a short matrix uses every unit.
uint first_task() {
    uint warp = thread_index() / LANES * a.workgroups + gl_WorkGroupID.x;
    return (warp * LANES + thread_index() % LANES) >> findLSB(a.task_lanes);
}

uint task_stride() {
    return a.workgroups * THREADS >> findLSB(a.task_lanes);
}

uint task_lane() {
    return thread_index() & (a.task_lanes - 1);
}

uvec2 task_rows(uint task) {
    return is_gated() ? uvec2(task) : uvec2(2 * task, min(2 * task + 1, a.rows - 1));
}

uint matrix_of_pair(uint pair) {
    return optional_word(a.choices, pair, pair % a.fan);
}

vec2 task_sum(vec2 shares) {
    for (uint mask = 1; mask < a.task_lanes; mask *= 2)
        shares += subgroupShuffleXor(shares, mask);
    return shares;
}

// A task's first lane finishes its first row, and the next its second.
result_terms task_terms(uint matrix, uint pair, uvec2 rows) {
    return load_terms(matrix, pair, task_lane() == 0 ? rows.x : rows.y);
}

void finish_task(uint pair, uvec2 rows, vec2 products, result_terms terms) {
    if (task_lane() <= rows.y - rows.x)
        store_result(pair, rows.x + task_lane(), task_lane() == 0 ? products : products.yx, terms);
}
