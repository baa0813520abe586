/* tiles.h: what the products on f16 matrix tiles share: their runs of pairs, and weights as f16. */
#ifndef KEEL_BACKEND_GPU_KERNELS_TILES_H
#define KEEL_BACKEND_GPU_KERNELS_TILES_H

#include "backend/gpu/kernels/project.h"

#define TILE_TYPES(X) QUANTISED_TYPES(X) X(DTYPE_F16, .bits = 16) X(DTYPE_BF16, .bits = 16)

/* That of block x. */
INLINE pair_run find_run(const project_args *a, uint32_t side) {
    if (a->runs)
        return a->runs[block_x()];
    uint32_t n_tokens = count_pairs(a), first = least(block_x() * side, n_tokens);
    return (pair_run){0, first, least(n_tokens - first, side)};
}

/* The pair that is token `i` of a run, or its last. */
INLINE uint32_t pair_at(const project_args *a, pair_run run, uint32_t i) {
    uint32_t at = run.first + least(i, run.count - 1);
    return a->runs ? a->sorted[at] : at;
}

/* Interleaved inputs, in pieces of 16 bytes. A cache line has the same piece of four groups of two
 * rows, which is what eight neighbouring lanes read. These two add up to values 8 * i and on. */

INLINE uint32_t interleaved_row(const project_args *a, uint32_t row) {
    return row / 2 * (padded_halves(a->width) / 4) + row % 2 * 4;
}

INLINE uint32_t interleaved_piece(uint32_t group, uint32_t i) {
    return (group / 4 * 4 + i) * 8 + group % 4;
}

/* Weights of 16 bits need no decoding, only copying. */
typedef struct {
    packed_group packed;
    u32x4 halves[4];
} fetched_group;

INLINE fetched_group fetch_weights(weight_form form, matrix m, uint32_t group) {
    fetched_group g = {0};
    if (form.bits == 16) {
        UNROLL
        for (uint32_t i = 0; i < 4; i++)
            g.halves[i] = ((const GLOBAL u32x4 *)m.data)[(size_t)group * 4 + i];
    } else {
        g.packed = fetch_group(form, find_planes(form, m), group);
    }
    return g;
}

INLINE u32x4 bfloats_to_halves(u32x4 bits) {
    UNROLL
    for (uint32_t i = 0; i < 4; i++) {
        f32x2 pair = float_pair(DTYPE_BF16, bits[i]);
        bits[i] = pack_halves(pair[0], pair[1]);
    }
    return bits;
}

INLINE void decode_halves(weight_form form, const fetched_group *g, uint32_t group, u32x4 *out) {
    if (form.bits == 16) {
        UNROLL
        for (uint32_t i = 0; i < 4; i++)
            out[i] = form.type == DTYPE_F16 ? g->halves[i] : bfloats_to_halves(g->halves[i]);
        return;
    }
    weight_group w = decode_group(form, g->packed, group);
    UNROLL
    for (uint32_t i = 0; i < 4; i++) {
        u32x2 low =
            bytes_to_halves(w.codes[2 * i], code_unit(form), w.scale[i / 2], w.offset[i / 2]);
        u32x2 high =
            bytes_to_halves(w.codes[2 * i + 1], code_unit(form), w.scale[i / 2], w.offset[i / 2]);
        out[i] = (u32x4){low[0], low[1], high[0], high[1]};
    }
}

#endif
