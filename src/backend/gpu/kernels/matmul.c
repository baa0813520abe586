/* Products with many tokens, on f16 matrix tiles.
 *
 * A block yields up to `side` tokens (pairs, of one matrix in a stack) by `side` weight rows. For
 * each slice of the width, every thread decodes one group of weights and copies 32 input values
 * into shared memory, while its loads for the next slice are already under way. */
#include "backend/gpu/kernels/tiles.h"

#define SLICE_VALUES (MATMUL_THREADS * GROUP) /* of the weights, and of the input */
#define ROW_PAD 8u                            /* halves, so that rows start in different banks */
#define SHARED_HALVES (SLICE_VALUES + MATMUL_LARGE * ROW_PAD)

/* A warp has two tiles across (32 weight rows), and up to this many down (tokens). */
#define MAX_TILES_DOWN 4u

/* A block's share of the work. Rows, tokens and groups past the end are replaced by the last one:
 * their results are dropped, or their inputs are the zeros that pad a row. */
typedef struct {
    uint32_t side, depth; /* constants: a slice is `side` rows of `depth` values */
    const part_args *part;
    uint32_t first_row;
    pair_run run;
    f16 *weights, *inputs; /* shared */
} work;

INLINE uint32_t stride_of(const work *w) {
    return w->depth + ROW_PAD;
}

INLINE uint32_t warps_across(const work *w) {
    return w->side / 32;
}

INLINE uint32_t tiles_down(const work *w) {
    return w->side / 16 / (MATMUL_THREADS / WARP / warps_across(w));
}

INLINE uint32_t warp_first_token(const work *w) {
    return warp_index() / warps_across(w) * tiles_down(w) * 16;
}

INLINE void multiply_slice(const work *w, tile_sum sums[MAX_TILES_DOWN][2]) {
    uint32_t stride = stride_of(w);
    const f16 *inputs = w->inputs + warp_first_token(w) * stride;
    const f16 *weights = w->weights + warp_index() % warps_across(w) * 32 * stride;
    TILE_LOOP
    for (uint32_t k = 0; k < w->depth; k += 16) {
        tile_right right[2] = {tile_load_columns(weights + k, stride),
                               tile_load_columns(weights + 16 * stride + k, stride)};
        UNROLL
        for (uint32_t i = 0; i < tiles_down(w); i++) {
            tile_left left = tile_load_left(inputs + i * 16 * stride + k, stride);
            tile_multiply_add(&sums[i][0], left, right[0]);
            tile_multiply_add(&sums[i][1], left, right[1]);
        }
    }
}

/* The weight row that is row `r` of the block. If gated, tiles of gate and up alternate, so that
 * a lane ends with both halves of the same results. */
INLINE uint32_t matrix_row(const project_args *a, const work *w, uint32_t r) {
    return w->first_row + (a->result == RESULT_GATED ? r / 32 * 16 + r % 16 : r);
}

INLINE void multiply_all(weight_form form, const project_args *a, const work *w,
                         tile_sum sums[MAX_TILES_DOWN][2]) {
    uint32_t thread = thread_index(), stride = stride_of(w), padded = padded_halves(a->width);
    uint32_t r = thread / 2 % w->side, g = thread % 2 + thread / (2 * w->side) * 2;
    matrix m = w->part->weight;
    if (a->result == RESULT_GATED && r / 16 % 2)
        m.data = a->parts[1].weight.data;
    uint32_t groups = a->width / GROUP, row = least(matrix_row(a, w, r), w->part->rows - 1);
    uint32_t row_start = (w->run.matrix * w->part->rows + row) * groups;

    uint32_t across = w->depth / 8, input_row = thread / across, input_at = thread % across * 8;
    uint32_t sources[4];
    u32x4 inputs[4];
    UNROLL
    for (uint32_t i = 0; i < 4; i++) {
        uint32_t input = pair_at(a, w->run, input_row + i * (w->side / 4)) / a->pairs_per_input;
        sources[i] = (input * padded + input_at) / 8;
        inputs[i] = ((const u32x4 *)a->converted)[sources[i]];
    }
    fetched_group weights = fetch_weights(form, m, row_start + least(g, groups - 1));

    NO_UNROLL
    for (uint32_t k = 0; k < a->width; k += w->depth) {
        u32x4 *decoded = (u32x4 *)(w->weights + r * stride + g * GROUP);
        decode_halves(form, &weights, k / GROUP + g, decoded);
        UNROLL
        for (uint32_t i = 0; i < 4; i++)
            *(u32x4 *)(w->inputs + (input_row + i * (w->side / 4)) * stride + input_at) = inputs[i];
        barrier();

        uint32_t next = k + w->depth < a->width ? k + w->depth : k;
        weights = fetch_weights(form, m, row_start + least(next / GROUP + g, groups - 1));
        UNROLL
        for (uint32_t i = 0; i < 4; i++)
            inputs[i] = ((const u32x4 *)a->converted)[sources[i] + next / 8];
        if (warp_first_token(w) < w->run.count)
            multiply_slice(w, sums);
        barrier();
    }
}

/* The row of a lane's value `i` in a warp's tile `t`. If gated, the two tiles have the same. */
INLINE uint32_t result_row(const project_args *a, const work *w, uint32_t t, uint32_t i) {
    return matrix_row(a, w, warp_index() % warps_across(w) * 32 + t * 16) + tile_column(i);
}

/* Puts away one pair's results from a warp's two tiles. All loads come before the first store, or
 * each would have to wait for the store before it. */
INLINE void finish_pair(const project_args *a, const work *w, const tile_sum tiles[2],
                        uint32_t slot, uint32_t pair) {
    uint32_t rows = w->part->rows, base = w->run.matrix * rows;
    bool gated = a->result == RESULT_GATED;
    float scale = a->scales[pair / a->pairs_per_input], y[2][8], old[2][8];
    float *out = w->part->out + (size_t)pair * rows;
    UNROLL
    for (uint32_t n = 0; n < 16; n++) {
        uint32_t t = n / 8, i = n % 8, row = least(result_row(a, w, t, i), rows - 1);
        if (tile_slot(i) != slot)
            continue;
        const float *bias = gated ? a->parts[t].bias : w->part->bias;
        y[t][i] = tiles[t].v[i] * scale + (bias ? bias[base + row] : 0);
        old[t][i] = old_result(a, out + row);
    }
    UNROLL
    for (uint32_t n = 0; n < 16; n++) {
        uint32_t t = n / 8, i = n % 8, row = result_row(a, w, t, i);
        if (tile_slot(i) != slot || row >= rows || (gated && t == 1))
            continue;
        out[row] =
            gated ? gated_activation(a, y[0][i], y[1][i]) : new_result(a, old[t][i], y[t][i]);
    }
}

/* Blocks that share weights are neighbours (x), so that they find them in the cache. */
INLINE void matmul(const project_args *a, uint32_t side, f16 *shared) {
    const part_args *part = &a->parts[part_of_task(a, block_y())];
    uint32_t task_rows = a->result == RESULT_GATED ? side / 2 : side;
    work w = {.side = side,
              .depth = SLICE_VALUES / side,
              .part = part,
              .first_row = (block_y() - part->first_task) * task_rows,
              .run = find_run(a, side),
              .weights = shared,
              .inputs = shared + SHARED_HALVES};
    if (w.run.count == 0)
        return;

    provide_grids(a, MATMUL_THREADS);
    tile_sum sums[MAX_TILES_DOWN][2] = {0};
#define MULTIPLY(type, ...)                                                                        \
    case type:                                                                                     \
        multiply_all((weight_form){type, __VA_ARGS__}, a, &w, sums);                               \
        break;
    switch (part->weight.type) {
        TILE_TYPES(MULTIPLY)
    default:
        break;
    }

    UNROLL
    for (uint32_t i = 0; i < tiles_down(&w); i++) {
        UNROLL
        for (uint32_t slot = 0; slot < TILE_LANE_ROWS; slot++) {
            uint32_t token = warp_first_token(&w) + i * 16 + tile_row(slot);
            if (token < w.run.count)
                finish_pair(a, &w, sums[i], slot, pair_at(a, w.run, token));
        }
    }
}

KERNEL(matmul_small, MATMUL_THREADS, 2, project_args) {
    SHARED f16 shared[2 * SHARED_HALVES];
    matmul(&a, MATMUL_SMALL, shared_pointer(f16, shared));
}

KERNEL(matmul_large, MATMUL_THREADS, 2, project_args) {
    SHARED f16 shared[2 * SHARED_HALVES];
    matmul(&a, MATMUL_LARGE, shared_pointer(f16, shared));
}
