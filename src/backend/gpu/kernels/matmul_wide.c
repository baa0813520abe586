/* Products with many tokens, on chips that have the registers for it (ROOMY_KERNELS). Only the
 * input passes through shared memory, and a run may have any length: so a grid can be fitted to the
 * GPU, and an expert's weights are decoded once.
 *
 * A task is the rows of a block's four warps. Each has all the tokens of the run, and skips the
 * tiles that a short one leaves empty. A turn is four groups deep, and has two stages: each takes
 * half of every group, while the next is copied.
 *
 * Grid: runs of pairs, and tasks. */
#include "backend/gpu/kernels/own_tiles.h"

#define WARPS (WIDE_THREADS / WARP)
#define TOKEN_TILES (MATMUL_LARGE / 16)
#define TURN_GROUPS 4u
#define STAGE_PIECES 8u /* of 16 bytes, for each token */

typedef struct {
    u32x4 stages[2][MATMUL_LARGE][STAGE_PIECES];
    uint32_t sources[MATMUL_LARGE], pairs[MATMUL_LARGE];
    float scales[MATMUL_LARGE];
} block_memory;

typedef struct {
    warp_rows rows;
    uint32_t tokens;
    block_memory *shared;
} work;

/* Of a tile, a lane has two items in each turn: a group of two rows, or two groups of one. */

INLINE uint32_t item_row(uint32_t item) {
    return tile_row(item % TILE_LANE_ROWS);
}

INLINE uint32_t item_group(uint32_t item) {
    return place_in_row() + item / TILE_LANE_ROWS * ROW_LANES;
}

/* A piece of each item makes two operands. */
INLINE u32x4 operand(u32x4 first, u32x4 second, uint32_t n) {
    if (TILE_LANE_ROWS == 1)
        return n == 0 ? first : second;
    return (u32x4){first[2 * n], first[2 * n + 1], second[2 * n], second[2 * n + 1]};
}

/* Odd tokens have their halves swapped, so that neighbours are read from different banks. */
INLINE u32x4 *staged(const work *w, uint32_t stage, uint32_t token, uint32_t piece) {
    return &w->shared->stages[stage % 2][token][piece ^ token % 2 * TURN_GROUPS];
}

INLINE void copy_stage(const project_args *a, const work *w, uint32_t stage) {
    uint32_t piece = thread_index() % STAGE_PIECES, token = thread_index() / STAGE_PIECES;
    uint32_t group = stage / 2 * TURN_GROUPS + piece % TURN_GROUPS;
    const u32x4 *from =
        (const u32x4 *)a->converted + interleaved_piece(group, stage % 2 * 2 + piece / TURN_GROUPS);
    UNROLL
    for (uint32_t first = 0; first < MATMUL_LARGE; first += WIDE_THREADS / STAGE_PIECES) {
        if (first < w->tokens)
            start_copy(staged(w, stage, token, piece) + first * STAGE_PIECES,
                       from + w->shared->sources[first + token]);
    }
}

/* The stage's two pieces of each item. */
typedef struct {
    u32x4 pieces[2][2][2]; /* tile, item, piece */
} stage_weights;

typedef struct {
    u32x4 items[2];
} input_piece;

INLINE input_piece load_piece(const work *w, uint32_t stage, uint32_t tile, uint32_t piece) {
    input_piece p;
    UNROLL
    for (uint32_t item = 0; item < 2; item++) {
        const u32x4 *first =
            staged(w, stage, item_row(item), piece * TURN_GROUPS + item_group(item));
        p.items[item] = first[tile * 16 * STAGE_PIECES];
    }
    return p;
}

INLINE void multiply_piece(const stage_weights *weights, uint32_t piece, input_piece inputs,
                           tile_sum sums[2]) {
    UNROLL
    for (uint32_t i = 0; i < 4; i++) {
        uint32_t n = i / 2, t = i % 2;
        u32x4 left = operand(weights->pieces[t][0][piece], weights->pieces[t][1][piece], n);
        tile_multiply_own(&sums[t], left, operand(inputs.items[0], inputs.items[1], n));
    }
}

/* Each piece is loaded while the one before it is multiplied. */
INLINE void multiply_stage(const work *w, uint32_t stage, const stage_weights *weights,
                           tile_sum sums[TOKEN_TILES][2]) {
    input_piece first = load_piece(w, stage, 0, 0);
    UNROLL
    for (uint32_t tile = 0; tile < TOKEN_TILES; tile++) {
        if (tile * 16 % WIDE_STEP == 0 && tile > 0 && tile * 16 >= w->tokens)
            return;
        input_piece second = load_piece(w, stage, tile, 1);
        multiply_piece(weights, 0, first, sums[tile]);
        if (tile + 1 < TOKEN_TILES)
            first = load_piece(w, stage, tile + 1, 0);
        multiply_piece(weights, 1, second, sums[tile]);
    }
}

INLINE fetched_group fetch_item(weight_form form, const project_args *a, const work *w, uint32_t i,
                                uint32_t first_group) {
    uint32_t groups = a->width / GROUP, t = i / 2;
    uint32_t row = stack_row(&w->rows, w->rows.first_rows[t] + item_row(i % 2));
    uint32_t group = least(first_group + item_group(i % 2), groups - 1);
    return fetch_weights(form, tile_matrix(&w->rows, t), row * groups + group);
}

INLINE void multiply(weight_form form, const project_args *a, const work *w,
                     tile_sum sums[TOKEN_TILES][2]) {
    uint32_t turns = ceil_div(a->width, TURN_GROUPS * GROUP);
    fetched_group fetched[4];
    UNROLL
    for (uint32_t i = 0; i < 4; i++)
        fetched[i] = fetch_item(form, a, w, i, 0);
    NO_UNROLL
    for (uint32_t turn = 0; turn < turns; turn++) {
        UNROLL
        for (uint32_t half = 0; half < 2; half++) {
            stage_weights weights;
            UNROLL
            for (uint32_t i = 0; i < 4; i++) {
                u32x4 pieces[4];
                decode_halves(form, &fetched[i], turn * TURN_GROUPS + item_group(i % 2), pieces);
                weights.pieces[i / 2][i % 2][0] = pieces[2 * half];
                weights.pieces[i / 2][i % 2][1] = pieces[2 * half + 1];
            }
            finish_copies();
            barrier(); /* This stage is there, and every warp is done with the one before. */
            if (half == 0 || turn + 1 < turns)
                copy_stage(a, w, 2 * turn + half + 1);
            UNROLL
            for (uint32_t i = 0; half == 1 && i < 4; i++)
                fetched[i] = fetch_item(form, a, w, i, (turn + 1) * TURN_GROUPS);
            multiply_stage(w, half, &weights, sums);
        }
    }
}

/* Puts away 16 tokens. All loads come before the first store, or each would wait for one. */
INLINE void finish_tokens(const project_args *a, const work *w, uint32_t first,
                          const tile_sum tiles[2], const float biases[2][TILE_LANE_ROWS]) {
    const part_args *part = w->rows.parts[0];
    bool gated = a->result == RESULT_GATED;
    bool wanted[16];
    float *places[16], y[16], olds[16];
    UNROLL
    for (uint32_t n = 0; n < 16; n++) {
        uint32_t t = n / 8, slot = tile_slot(n % 8), token = first + tile_column(n % 8);
        uint32_t row = w->rows.first_rows[t] + tile_row(slot);
        y[n] = tiles[t].v[n % 8] * w->shared->scales[token] + biases[t][slot];
        places[n] = part->out + (size_t)w->shared->pairs[token] * part->rows + row;
        wanted[n] = token < w->tokens && row < part->rows && !(gated && t == 1);
        olds[n] = wanted[n] ? old_result(a, places[n]) : 0;
    }
    UNROLL
    for (uint32_t n = 0; n < 16; n++) {
        float result =
            gated && n < 8 ? gated_activation(a, y[n], y[n + 8]) : new_result(a, olds[n], y[n]);
        if (wanted[n])
            *places[n] = result;
    }
}

INLINE void finish(const project_args *a, const work *w, tile_sum sums[TOKEN_TILES][2]) {
    float biases[2][TILE_LANE_ROWS];
    UNROLL
    for (uint32_t i = 0; i < 2 * TILE_LANE_ROWS; i++) {
        uint32_t t = i / TILE_LANE_ROWS, slot = i % TILE_LANE_ROWS;
        const float *bias = w->rows.parts[t]->bias;
        biases[t][slot] =
            bias ? bias[stack_row(&w->rows, w->rows.first_rows[t] + tile_row(slot))] : 0;
    }
    UNROLL
    for (uint32_t tile = 0; tile < TOKEN_TILES; tile++) {
        if (tile * 16 < w->tokens)
            finish_tokens(a, w, tile * 16, sums[tile], biases);
    }
}

_Static_assert(WIDE_THREADS == MATMUL_LARGE, "a thread looks up a token");

KERNEL(matmul_wide, WIDE_THREADS, 2, project_args) {
#ifndef ROOMY_KERNELS
    __builtin_trap(); /* It is never launched there. This spares the compiler the rest. */
#endif
    SHARED block_memory memory;
    pair_run run = find_run(&a, a.run_length);
    if (run.count == 0)
        return;
    work w = {find_warp_rows(&a, block_y(), WARPS, warp_index(), run.matrix), run.count,
              shared_pointer(block_memory, &memory)};
    uint32_t me = thread_index(), pair = pair_at(&a, run, me), input = pair / a.pairs_per_input;
    w.shared->pairs[me] = pair;
    w.shared->sources[me] = interleaved_row(&a, input);
    w.shared->scales[me] = a.scales[input];
    if (a.has_small_grid)
        stage_small_grids(WIDE_THREADS);
    barrier();
    copy_stage(&a, &w, 0);

    tile_sum sums[TOKEN_TILES][2] = {0};
#define MULTIPLY(type, ...)                                                                        \
    case type:                                                                                     \
        multiply((weight_form){type, __VA_ARGS__}, &a, &w, sums);                                  \
        break;
    switch (w.rows.parts[0]->weight.type) {
        TILE_TYPES(MULTIPLY)
    default:
        break;
    }
    finish(&a, &w, sums);
}
