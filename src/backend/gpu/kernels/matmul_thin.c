/* Products with up to THIN_TOKENS tokens for each matrix: several users, drafts, or a prompt over
 * many experts. Too many for dot products, and too few to pay for a trip through shared memory.
 *
 * A task is one warp's rows. Where tasks are few, several warps share the width of one.
 *
 * Grid: runs of pairs, and runs of tasks. */
#include "backend/gpu/kernels/own_tiles.h"

#define WARPS (MATMUL_THREADS / WARP)
#define SUMS_STRIDE (THIN_ROWS + 1)
#define TOKENS_AT_ONCE 4u /* whose old results are loaded together */

typedef struct {
    warp_rows rows;
    pair_run run;
    uint32_t warps, place; /* that share the task, and this one's number among them */
    bool wanted;           /* warps past the last task repeat it, and drop the result */
} work;

INLINE work find_work(const project_args *a) {
    uint32_t wanted = (block_y() * MATMUL_THREADS + thread_index()) >> a->task_bits;
    uint32_t task = least(wanted, a->n_tasks - 1), warps = (1u << a->task_bits) / WARP;
    pair_run run = find_run(a, THIN_TOKENS);
    return (work){.rows = find_warp_rows(a, task, 1, 0, run.matrix),
                  .run = run,
                  .warps = warps,
                  .place = warp_index() & (warps - 1),
                  .wanted = task == wanted};
}

/* A group of 32 halves for each slot. */
typedef struct {
    u32x4 pieces[TILE_LANE_ROWS][4];
} lane_groups;

INLINE u32x4 operand(const lane_groups *g, uint32_t n) {
    uint32_t each = 4 / TILE_LANE_ROWS;
    u32x4 words;
    UNROLL
    for (uint32_t i = 0; i < 4; i++) {
        uint32_t word = n * each + i % each;
        words[i] = g->pieces[i / each][word / 4][word % 4];
    }
    return words;
}

INLINE lane_groups fetch_inputs(const project_args *a, const uint32_t *sources, uint32_t group) {
    lane_groups inputs;
    UNROLL
    for (uint32_t i = 0; i < 4 * TILE_LANE_ROWS; i++)
        inputs.pieces[i / 4][i % 4] = ((const u32x4 *)a->converted + sources[i / 4] +
                                       interleaved_piece(group, 0))[interleaved_piece(0, i % 4)];
    return inputs;
}

INLINE void multiply(weight_form form, const project_args *a, const work *w,
                     const uint32_t *sources, tile_sum sums[2]) {
    uint32_t groups = a->width / GROUP, first = w->place * ROW_LANES, place = place_in_row();
    uint32_t stride = w->warps * ROW_LANES, starts[2][TILE_LANE_ROWS];
    matrix matrices[2] = {tile_matrix(&w->rows, 0), tile_matrix(&w->rows, 1)};
    fetched_group fetched[2][TILE_LANE_ROWS];
    UNROLL
    for (uint32_t i = 0; i < 2 * TILE_LANE_ROWS; i++) {
        uint32_t t = i / TILE_LANE_ROWS, slot = i % TILE_LANE_ROWS;
        starts[t][slot] = stack_row(&w->rows, w->rows.first_rows[t] + tile_row(slot)) * groups;
        fetched[t][slot] =
            fetch_weights(form, matrices[t], starts[t][slot] + least(first + place, groups - 1));
    }
    await_previous();
    NO_UNROLL
    for (; first < groups; first += stride) {
        uint32_t g = first + place, next = least(g + stride, groups - 1);
        lane_groups inputs = fetch_inputs(a, sources, g), weights;
        UNROLL
        for (uint32_t t = 0; t < 2; t++) {
            UNROLL
            for (uint32_t slot = 0; slot < TILE_LANE_ROWS; slot++) {
                decode_halves(form, &fetched[t][slot], g, weights.pieces[slot]);
                fetched[t][slot] = fetch_weights(form, matrices[t], starts[t][slot] + next);
            }
            UNROLL
            for (uint32_t n = 0; n < 4 * TILE_LANE_ROWS; n++)
                tile_multiply_own(&sums[t], operand(&weights, n), operand(&inputs, n));
        }
    }
}

/* A lane takes a row, and the warps of the task take turns at the tokens. `sums` is the first's. */
INLINE void finish(const project_args *a, const work *w, const float *sums) {
    const warp_rows *r = &w->rows;
    bool second = lane_index() >= THIN_ROWS / 2, gated = a->result == RESULT_GATED;
    uint32_t row = (second ? r->first_rows[1] : r->first_rows[0]) + lane_index() % (THIN_ROWS / 2);
    uint32_t rows = r->parts[0]->rows, pair = pair_at(a, w->run, lane_index());
    const float *biases = second ? r->parts[1]->bias : r->parts[0]->bias;
    float bias = biases ? biases[stack_row(r, row)] : 0;
    float scale = a->scales[pair / a->pairs_per_input];
    float *out = r->parts[0]->out + least(row, rows - 1);

    NO_UNROLL
    for (uint32_t first = w->place; first < w->run.count; first += TOKENS_AT_ONCE * w->warps) {
        uint32_t tokens[TOKENS_AT_ONCE];
        float *places[TOKENS_AT_ONCE], olds[TOKENS_AT_ONCE], y[TOKENS_AT_ONCE] = {0};
        UNROLL
        for (uint32_t i = 0; i < TOKENS_AT_ONCE; i++) {
            tokens[i] = first + i * w->warps < w->run.count ? first + i * w->warps : first;
            places[i] = out + (size_t)shuffle_xor_bits(pair, lane_index() ^ tokens[i]) * rows;
            olds[i] = old_result(a, places[i]);
        }
        NO_UNROLL
        for (uint32_t warp = 0; warp < w->warps; warp++) {
            UNROLL
            for (uint32_t i = 0; i < TOKENS_AT_ONCE; i++)
                y[i] += sums[(warp * THIN_TOKENS + tokens[i]) * SUMS_STRIDE + lane_index()];
        }
        UNROLL
        for (uint32_t i = 0; i < TOKENS_AT_ONCE; i++) {
            y[i] = y[i] * from_lane(scale, tokens[i]) + bias;
            if (gated)
                y[i] = gated_activation(a, y[i], shuffle_xor(y[i], THIN_ROWS / 2));
            if (row < rows && !(gated && second) && (i == 0 || tokens[i] != first))
                *places[i] = new_result(a, olds[i], y[i]);
        }
    }
}

INLINE void multiply_thin(const project_args *a, float *shared) {
    provide_grids(a, MATMUL_THREADS);
    if (a->runs)
        await_previous();
    work w = find_work(a);
    if (w.run.count == 0) {
        await_previous();
        return;
    }
    uint32_t sources[TILE_LANE_ROWS];
    UNROLL
    for (uint32_t slot = 0; slot < TILE_LANE_ROWS; slot++)
        sources[slot] = interleaved_row(a, pair_at(a, w.run, tile_row(slot)) / a->pairs_per_input);

    tile_sum sums[2] = {0};
#define MULTIPLY(type, ...)                                                                        \
    case type:                                                                                     \
        multiply((weight_form){type, __VA_ARGS__}, a, &w, sources, sums);                          \
        break;
    switch (w.rows.parts[0]->weight.type) {
        TILE_TYPES(MULTIPLY)
    default:
        break;
    }

    float *mine = shared + warp_index() * THIN_TOKENS * SUMS_STRIDE;
    UNROLL
    for (uint32_t i = 0; i < 16; i++) {
        uint32_t row = i / 8 * 16 + tile_row(tile_slot(i % 8));
        mine[tile_column(i % 8) * SUMS_STRIDE + row] = sums[i / 8].v[i % 8];
    }
    barrier();
    if (w.wanted)
        finish(a, &w, mine - w.place * THIN_TOKENS * SUMS_STRIDE);
}

/* A kernel that a chip never launches traps, which spares the compiler the rest. */
EARLY_KERNEL(matmul_thin, MATMUL_THREADS, 2, project_args) {
#ifdef NO_MATRIX_UNITS
    __builtin_trap();
#endif
    SHARED float memory[WARPS * THIN_TOKENS * SUMS_STRIDE];
    multiply_thin(&a, shared_pointer(float, memory));
}

/* For when a block has its unit, and so twice the registers, to itself. */
EARLY_KERNEL(matmul_thin_alone, MATMUL_THREADS, 1, project_args) {
#ifndef ROOMY_KERNELS
    __builtin_trap();
#endif
    SHARED float memory[WARPS * THIN_TOKENS * SUMS_STRIDE];
    multiply_thin(&a, shared_pointer(float, memory));
}
