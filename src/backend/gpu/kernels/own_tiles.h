/* own_tiles.h: products in which each lane decodes whole groups of weights, and hands them to the
 * matrix units from its registers. A warp has two tiles of rows: neighbours, or one each of gate
 * and up. Groups past the end of a row are replaced by the last one, and meet the input's padding.
 */
#ifndef KEEL_BACKEND_GPU_KERNELS_OWN_TILES_H
#define KEEL_BACKEND_GPU_KERNELS_OWN_TILES_H

#include "backend/gpu/kernels/tiles.h"

#define ROW_LANES (2u * TILE_LANE_ROWS) /* that share a row of a tile */

typedef struct {
    const part_args *parts[2]; /* of each tile */
    uint32_t first_rows[2];
    uint32_t matrix;
} warp_rows;

/* Those of warp `place`, in a task that has rows for `warps`. */
INLINE warp_rows find_warp_rows(const project_args *a, uint32_t task, uint32_t warps,
                                uint32_t place, uint32_t matrix_index) {
    bool gated = a->result == RESULT_GATED;
    const part_args *part = &a->parts[part_of_task(a, task)];
    uint32_t row =
        ((task - part->first_task) * warps + place) * (gated ? THIN_ROWS / 2 : THIN_ROWS);
    return (warp_rows){.parts = {part, gated ? &a->parts[1] : part},
                       .first_rows = {row, gated ? row : row + THIN_ROWS / 2},
                       .matrix = matrix_index};
}

/* In the stack. Rows past the end are replaced by the last one. */
INLINE uint32_t stack_row(const warp_rows *w, uint32_t row) {
    uint32_t rows = w->parts[0]->rows;
    return w->matrix * rows + least(row, rows - 1);
}

INLINE matrix tile_matrix(const warp_rows *w, uint32_t t) {
    matrix m = w->parts[0]->weight;
    m.data = w->parts[t]->weight.data;
    return m;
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

#endif
