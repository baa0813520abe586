/* Plain products of F32 weights with many tokens, in full precision: a router, in a prompt.
 *
 * A block yields FLOAT_SIDE tokens by as many rows. The lanes of a warp stride along the width with
 * WARP sums each, and in the end each lane has the total of one.
 *
 * Grid: runs of tokens, and tasks. */
#include "backend/gpu/kernels/project.h"

#define WARP_ROWS 8u
#define WARP_TOKENS (WARP / WARP_ROWS)
#define WARPS_ACROSS (FLOAT_SIDE / WARP_ROWS)

/* Halves the sums of each lane in every round, by trading one half for the other's. */
INLINE float total_of_own(float sums[WARP]) {
    UNROLL
    for (uint32_t half = WARP / 2; half > 0; half /= 2) {
        bool upper = lane_index() & half;
        UNROLL
        for (uint32_t i = 0; i < half; i++) {
            float low = sums[i], high = sums[i + half];
            sums[i] = (upper ? high : low) + shuffle_xor(upper ? low : high, half);
        }
    }
    return sums[0];
}

INLINE float add_dot(f32x4 x, f32x4 y, float sum) {
    return x[3] * y[3] + (x[2] * y[2] + (x[1] * y[1] + (x[0] * y[0] + sum)));
}

KERNEL(matmul_float, MATMUL_THREADS, 2, project_args) {
    const part_args *part = &a.parts[part_of_task(&a, block_y())];
    uint32_t first_row =
        (block_y() - part->first_task) * FLOAT_SIDE + warp_index() % WARPS_ACROSS * WARP_ROWS;
    uint32_t first_token = block_x() * FLOAT_SIDE + warp_index() / WARPS_ACROSS * WARP_TOKENS;
    uint32_t n_tokens = count_pairs(&a), quads = a.width / 4;
    if (first_token >= n_tokens || first_row >= part->rows)
        return;

    float sums[WARP] = {0}, squares[WARP_TOKENS] = {0};
    for (uint32_t at = lane_index(); at < quads; at += WARP) {
        f32x4 norm = a.norm ? ((const f32x4 *)a.norm)[at] : (f32x4){1, 1, 1, 1};
        f32x4 x[WARP_TOKENS], weights[WARP_ROWS];
        UNROLL
        for (uint32_t t = 0; t < WARP_TOKENS; t++)
            x[t] = ((const f32x4 *)a.in)[(size_t)least(first_token + t, n_tokens - 1) * quads + at];
        UNROLL
        for (uint32_t r = 0; r < WARP_ROWS; r++) {
            size_t row = least(first_row + r, part->rows - 1);
            weights[r] = ((const f32x4 *)part->weight.data)[row * quads + at];
        }
        UNROLL
        for (uint32_t t = 0; t < WARP_TOKENS; t++) {
            squares[t] = add_dot(x[t], x[t], squares[t]);
            UNROLL
            for (uint32_t r = 0; r < WARP_ROWS; r++)
                sums[t * WARP_ROWS + r] = add_dot(x[t] * norm, weights[r], sums[t * WARP_ROWS + r]);
        }
    }

    float own_squares = 0;
    UNROLL
    for (uint32_t t = 0; t < WARP_TOKENS; t++) {
        float total = lanes_sum(squares[t], WARP);
        own_squares = t == lane_index() / WARP_ROWS ? total : own_squares;
    }
    float y = total_of_own(sums) * norm_scale(&a, own_squares);
    size_t row = first_row + lane_index() % WARP_ROWS,
           token = first_token + lane_index() / WARP_ROWS;
    if (row < part->rows && token < n_tokens)
        put_result(&a, part->out + token * part->rows + row, part->bias ? y + part->bias[row] : y);
}
