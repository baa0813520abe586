/* Products of float weights with a few tokens, in full precision. */
#include "backend/gpu/kernels/tasks.h"

/* Eight weights as they were loaded. Those of 16 bits fill only `low`. */
INLINE eight_floats fetch_eight(uint32_t type, const uint8_t *data, size_t at) {
    if (type == DTYPE_F32)
        return *(const eight_floats *)((const float *)data + at);
    return (eight_floats){.low = (f32x4)load_once((const u32x4 *)((const uint16_t *)data + at))};
}

INLINE float dot_eight(uint32_t type, eight_floats w, eight_floats x) {
    if (type != DTYPE_F32) {
        u32x4 bits = (u32x4)w.low;
        f32x2 p[4] = {float_pair(type, bits[0]), float_pair(type, bits[1]),
                      float_pair(type, bits[2]), float_pair(type, bits[3])};
        w.low = (f32x4){p[0][0], p[0][1], p[1][0], p[1][1]};
        w.high = (f32x4){p[2][0], p[2][1], p[3][0], p[3][1]};
    }
    f32x4 products = w.low * x.low + w.high * x.high;
    return (products[0] + products[1]) + (products[2] + products[3]);
}

INLINE f32x2 dot_float_rows(const project_args *a, uint32_t type, row_pair pair, uint32_t token,
                            float *squares) {
    const uint8_t *data[2] = {pair.weights[0].data, pair.weights[1].data};
    size_t start[2] = {(size_t)pair.rows[0] * a->width, (size_t)pair.rows[1] * a->width};
    f32x2 sums = {0, 0};
    if (a->width % 8 == 0) {
        uint32_t stride = task_lanes(a) * 8;
        NO_UNROLL
        for (uint32_t first = task_lane(a) * 8; first < a->width; first += FLOAT_PASSES * stride) {
            fetched_input inputs[FLOAT_PASSES];
            eight_floats weights[FLOAT_PASSES][2];
            UNROLL
            for (uint32_t i = 0; i < FLOAT_PASSES; i++) {
                /* Past the end, the input is zero. */
                uint32_t at = least(first + i * stride, a->width - 8);
                inputs[i] = fetch_input(a, token, first + i * stride);
                weights[i][0] = fetch_eight(type, data[0], start[0] + at);
                weights[i][1] = fetch_eight(type, data[1], start[1] + at);
            }
            UNROLL
            for (uint32_t i = 0; i < FLOAT_PASSES; i++) {
                eight_floats x = normed_input(a, inputs[i], squares);
                sums +=
                    (f32x2){dot_eight(type, weights[i][0], x), dot_eight(type, weights[i][1], x)};
            }
        }
        return sums;
    }
    for (uint32_t at = task_lane(a); at < a->width; at += task_lanes(a)) {
        float x = a->in[(size_t)token * a->width + at];
        *squares += x * x;
        x *= a->norm ? a->norm[at] : 1;
        sums[0] += x * float_weight(type, data[0], start[0] + at);
        sums[1] += x * float_weight(type, data[1], start[1] + at);
    }
    return sums;
}

/* For any width. Where tasks are few, as in a router, each has a whole block, since every round of
 * loads costs a trip to memory. */
EARLY_KERNEL(matvec_float, MATVEC_BATCH_THREADS, 2, project_args) {
    SHARED float spare[3 * WARP];
    block_pair pair = find_pair(&a);
    uint32_t n_pairs = count_pairs(&a);
    prefetch_weights(&a, pair, MATVEC_BATCH_THREADS);
    await_previous();
    if (pair.number >= n_pairs)
        return;
    bool whole_block = task_lanes(&a) > WARP;
    uint32_t stride = task_stride(&a, MATVEC_BATCH_THREADS);
    for (uint32_t task = whole_block ? block_x() : first_task(&a); task < a.n_tasks;
         task += stride) {
        row_pair rows = find_rows(&a, task, find_matrix(&a, pair));
        result_place place = find_place(&a, rows, pair.number);
        float squares = 0;
        f32x2 sums;
        if (rows.weights[0].type == DTYPE_F32)
            sums = dot_float_rows(&a, DTYPE_F32, rows, pair.input, &squares);
        else if (rows.weights[0].type == DTYPE_F16)
            sums = dot_float_rows(&a, DTYPE_F16, rows, pair.input, &squares);
        else
            sums = dot_float_rows(&a, DTYPE_BF16, rows, pair.input, &squares);
        if (whole_block) { /* It has no other task, so `spare` is used once. */
            float *exchange = shared_pointer(float, spare);
            f32x4 shares = {sums[0], sums[1], squares};
            UNROLL
            for (uint32_t i = 0; i < 3; i++)
                shares[i] = exchange_warps(lanes_sum(shares[i], WARP), exchange + i * WARP,
                                           MATVEC_BATCH_THREADS);
            sums = (f32x2){shares[0], shares[1]};
            squares = shares[2];
        }
        finish_rows(&a, place, sums, norm_scale(&a, task_sum(&a, squares, 1)));
    }
}
