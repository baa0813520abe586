/* tasks.h: how mat-vecs share out a matrix. A task is two rows: neighbours, or one each of gate and
 * up. It goes to a whole warp, or to part of one if rows are short, and those lanes stride along
 * both rows. */
#ifndef KEEL_BACKEND_GPU_KERNELS_TASKS_H
#define KEEL_BACKEND_GPU_KERNELS_TASKS_H

#include "backend/gpu/kernels/project.h"

typedef struct {
    matrix weights[2]; /* of one type and shape */
    const float *biases[2];
    uint32_t rows[2]; /* in the stack */
    float *out;       /* the first row's result for pair 0 */
    uint32_t out_width;
    bool wanted; /* lanes past the last task repeat it, and drop the result */
} row_pair;

INLINE uint32_t task_lanes(const project_args *a) {
    return 1u << a->task_bits;
}

/* The tasks of a warp are a run, from first_task on and every task_stride. Consecutive runs go to
 * different blocks, so that a short matrix still uses every unit. */
INLINE uint32_t first_task(const project_args *a) {
    return (warp_index() * a->blocks + block_x()) * WARP >> a->task_bits;
}

INLINE uint32_t task_stride(const project_args *a, uint32_t threads) {
    return a->blocks * threads >> a->task_bits;
}

INLINE uint32_t task_lane(const project_args *a) {
    return thread_index() & (task_lanes(a) - 1);
}

/* In kernels where block y is a token's pair and block z the token. */
typedef struct {
    uint32_t number, input;
} block_pair;

INLINE block_pair find_pair(const project_args *a) {
    uint32_t pair = block_z() * a->pairs.fan + block_y();
    return (block_pair){pair, a->pairs_per_input == 1 ? pair : block_z()};
}

INLINE uint32_t find_matrix(const project_args *a, block_pair pair) {
    return a->pairs.choices ? a->pairs.choices[pair.number] : block_y();
}

/* By the last warp, which has the least of a short input to round. */
INLINE void prefetch_weights(const project_args *a, block_pair pair, uint32_t threads) {
    uint32_t i = threads - 1 - thread_index();
    if (i >= EARLY_RANGES || a->early[i].bytes == 0 || pair.number >= count_pairs(a))
        return;
    early_range range = a->early[i];
    size_t at = (size_t)find_matrix(a, pair) * range.matrix_bytes + block_x() * range.bytes;
    prefetch(range.start + at, range.bytes);
}

INLINE row_pair find_rows(const project_args *a, uint32_t warp_task, uint32_t matrix_index) {
    uint32_t wanted = warp_task + (lane_index() >> a->task_bits);
    uint32_t task = least(wanted, a->n_tasks - 1);
    bool gated = a->result == RESULT_GATED;
    const part_args *first = &a->parts[part_of_task(a, task)], *second = first + gated;
    uint32_t row = gated ? task : 2 * (task - first->first_task), base = matrix_index * first->rows;
    /* NOLINTBEGIN(clang-analyzer-security.ArrayBound): a gated task's part is the first of two */
    row_pair pair = {.weights = {first->weight, first->weight},
                     .biases = {first->bias, second->bias},
                     .rows = {base + row, base + least(row + !gated, first->rows - 1)},
                     .out = first->out + row,
                     .out_width = first->rows,
                     .wanted = task == wanted};
    pair.weights[1].data = second->weight.data;
    /* NOLINTEND(clang-analyzer-security.ArrayBound) */
    return pair;
}

/* Adds up over the lanes of a task that differ in `first_mask` and the bits above. */
INLINE float task_sum(const project_args *a, float value, uint32_t first_mask) {
    for (uint32_t mask = first_mask; mask < least(task_lanes(a), WARP); mask *= 2)
        value += shuffle_xor(value, mask);
    return value;
}

/* Where a lane's result goes, and what that needs from memory, which is asked for before the
 * weights. Even lanes have the first row and odd lanes the second. */
typedef struct {
    float *out; /* NULL in lanes that write nothing */
    float bias, old;
} result_place;

INLINE result_place find_place(const project_args *a, row_pair rows, uint32_t pair) {
    bool second = lane_index() % 2;
    const float *bias = second ? rows.biases[1] : rows.biases[0];
    result_place place = {.bias = bias ? bias[second ? rows.rows[1] : rows.rows[0]] : 0};
    if (rows.wanted && task_lane(a) <= rows.rows[1] - rows.rows[0]) {
        place.out = rows.out + (size_t)pair * rows.out_width + second;
        place.old = old_result(a, place.out);
    }
    return place;
}

/* `sums` are each lane's shares of the two rows' products with one input. */
INLINE void finish_rows(const project_args *a, result_place place, f32x2 sums, float scale) {
    bool second = lane_index() % 2;
    float y = (second ? sums[1] : sums[0]) + shuffle_xor(second ? sums[0] : sums[1], 1);
    y = task_sum(a, y, 2) * scale + place.bias;
    if (a->result == RESULT_GATED)
        y = gated_activation(a, y, shuffle_xor(y, 1));
    if (place.out)
        *place.out = new_result(a, place.old, y);
}

#endif
