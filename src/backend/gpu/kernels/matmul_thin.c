/* Products with up to THIN_TOKENS tokens for each matrix: several users, drafts, or a prompt over
 * many experts. Too many for dot products, and too few to pay for a trip through shared memory.
 *
 * So each lane decodes whole groups of weights, and hands them to the matrix units from its
 * registers, beside the same groups of the input. A task is two tiles of rows: neighbours, or one
 * each of gate and up. Where tasks are few, several warps share the width of one.
 *
 * Grid: runs of pairs, and runs of tasks. */
#include "backend/gpu/kernels/tiles.h"

#define WARPS (MATMUL_THREADS / WARP)
#define ROW_LANES (2u * TILE_LANE_ROWS) /* that share a row of a tile */
#define SUMS_STRIDE (THIN_ROWS + 1)

typedef struct {
    const part_args *parts[2]; /* of each tile */
    uint32_t first_rows[2];
    pair_run run;
    uint32_t warps, place; /* that share the task, and this one's number among them */
    bool wanted;           /* warps past the last task repeat it, and drop the result */
} work;

INLINE work find_work(const project_args *a) {
    uint32_t wanted = (block_y() * MATMUL_THREADS + thread_index()) >> a->task_bits;
    uint32_t task = least(wanted, a->n_tasks - 1), warps = (1u << a->task_bits) / WARP;
    bool gated = a->result == RESULT_GATED;
    const part_args *part = &a->parts[part_of_task(a, task)];
    uint32_t row = (task - part->first_task) * (gated ? THIN_ROWS / 2 : THIN_ROWS);
    return (work){.parts = {part, gated ? &a->parts[1] : part},
                  .first_rows = {row, gated ? row : row + THIN_ROWS / 2},
                  .run = find_run(a, THIN_TOKENS),
                  .warps = warps,
                  .place = warp_index() & (warps - 1),
                  .wanted = task == wanted};
}

/* In the stack. Rows past the end are replaced by the last one. */
INLINE uint32_t stack_row(const work *w, uint32_t row) {
    uint32_t rows = w->parts[0]->rows;
    return w->run.matrix * rows + least(row, rows - 1);
}

/* This lane's number among those that share its rows. */
INLINE uint32_t place_in_row(void) {
    const uint32_t masks[] = TILE_ROW_MASKS;
    uint32_t place = 0;
    UNROLL
    for (uint32_t i = 0; i < sizeof masks / sizeof *masks; i++)
        place |= lane_index() & masks[i] ? 1u << i : 0;
    return place;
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

/* Groups past the end of a row are replaced by the last one, and meet the input's padding. */
INLINE void multiply(weight_form form, const project_args *a, const work *w,
                     const uint32_t *sources, tile_sum sums[2]) {
    uint32_t groups = a->width / GROUP, first = w->place * ROW_LANES, place = place_in_row();
    matrix matrices[2] = {w->parts[0]->weight, w->parts[0]->weight};
    matrices[1].data = w->parts[1]->weight.data;
    uint32_t starts[2][TILE_LANE_ROWS];
    fetched_group fetched[2][TILE_LANE_ROWS];
    UNROLL
    for (uint32_t i = 0; i < 2 * TILE_LANE_ROWS; i++) {
        uint32_t t = i / TILE_LANE_ROWS, slot = i % TILE_LANE_ROWS;
        starts[t][slot] = stack_row(w, w->first_rows[t] + tile_row(slot)) * groups;
        fetched[t][slot] =
            fetch_weights(form, matrices[t], starts[t][slot] + least(first + place, groups - 1));
    }
    await_previous();
    NO_UNROLL
    for (; first < groups; first += w->warps * ROW_LANES) {
        uint32_t g = first + place, next = least(g + w->warps * ROW_LANES, groups - 1);
        lane_groups inputs, weights;
        UNROLL
        for (uint32_t i = 0; i < 4 * TILE_LANE_ROWS; i++)
            inputs.pieces[i / 4][i % 4] =
                ((const u32x4 *)a->converted + sources[i / 4] + interleaved_piece(g, 0))[i % 4 * 4];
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
    bool second = lane_index() >= THIN_ROWS / 2, gated = a->result == RESULT_GATED;
    uint32_t row = (second ? w->first_rows[1] : w->first_rows[0]) + lane_index() % (THIN_ROWS / 2);
    uint32_t rows = w->parts[0]->rows, pair = pair_at(a, w->run, lane_index());
    const float *biases = second ? w->parts[1]->bias : w->parts[0]->bias;
    float bias = biases ? biases[stack_row(w, row)] : 0;
    float scale = a->scales[pair / a->pairs_per_input];
    float *out = w->parts[0]->out + least(row, rows - 1);

    float olds[THIN_TOKENS];
    UNROLL
    for (uint32_t i = 0; i < THIN_TOKENS; i++) {
        uint32_t token = w->place + i * w->warps;
        if (token < w->run.count)
            olds[i] =
                old_result(a, out + (size_t)shuffle_xor_bits(pair, lane_index() ^ token) * rows);
    }
    UNROLL
    for (uint32_t i = 0; i < THIN_TOKENS; i++) {
        uint32_t token = w->place + i * w->warps;
        if (token >= w->run.count)
            continue;
        float y = 0;
        NO_UNROLL
        for (uint32_t warp = 0; warp < w->warps; warp++)
            y += sums[(warp * THIN_TOKENS + token) * SUMS_STRIDE + lane_index()];
        y = y * from_lane(scale, token) + bias;
        if (gated)
            y = gated_activation(a, y, shuffle_xor(y, THIN_ROWS / 2));
        size_t at = (size_t)shuffle_xor_bits(pair, lane_index() ^ token) * rows;
        if (row < rows && !(gated && second))
            out[at] = new_result(a, olds[i], y);
    }
}

EARLY_KERNEL(matmul_thin, MATMUL_THREADS, 2, project_args) {
#ifdef NO_MATRIX_UNITS
    __builtin_trap(); /* See CHOICE_NO_THIN. This spares the compiler the rest. */
#endif
    SHARED float memory[WARPS * THIN_TOKENS * SUMS_STRIDE];
    provide_grids(&a, MATMUL_THREADS);
    if (a.runs)
        await_previous();
    work w = find_work(&a);
    if (w.run.count == 0) {
        await_previous();
        return;
    }
    uint32_t sources[TILE_LANE_ROWS];
    UNROLL
    for (uint32_t slot = 0; slot < TILE_LANE_ROWS; slot++)
        sources[slot] =
            pair_at(&a, w.run, tile_row(slot)) / a.pairs_per_input * (padded_halves(a.width) / 8);

    tile_sum sums[2] = {0};
#define MULTIPLY(type, ...)                                                                        \
    case type:                                                                                     \
        multiply((weight_form){type, __VA_ARGS__}, &a, &w, sources, sums);                         \
        break;
    switch (w.parts[0]->weight.type) {
        TILE_TYPES(MULTIPLY)
    default:
        break;
    }

    float *mine = shared_pointer(float, memory) + warp_index() * THIN_TOKENS * SUMS_STRIDE;
    UNROLL
    for (uint32_t i = 0; i < 16; i++) {
        uint32_t row = i / 8 * 16 + tile_row(tile_slot(i % 8));
        mine[tile_column(i % 8) * SUMS_STRIDE + row] = sums[i / 8].v[i % 8];
    }
    barrier();
    if (w.wanted)
        finish(&a, &w, mine - w.place * THIN_TOKENS * SUMS_STRIDE);
}
