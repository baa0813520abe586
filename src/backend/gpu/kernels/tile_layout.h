/* tile_layout.h: where a sum's values lie on every AMD chip, with matrix units or without.
 *
 * A tile is 16 by 16, spread over a warp: sum (F32) += left (f16) * right (f16). Left and right are
 * opaque. Of a sum, each lane holds v[0..7]; v[i] is in column tile_column(i) of row
 * tile_row(tile_slot(i)), where slots count up to TILE_LANE_ROWS. The lanes that share a row
 * differ in the bits TILE_ROW_MASKS. Tiles load from shared memory, with rows 16-byte aligned.
 *
 * tile_multiply_own takes its operands from registers instead. For each slot in turn, a lane brings
 * 8 / TILE_LANE_ROWS values of row tile_row(slot) of the left, and those at the same depths of that
 * column of the right. The lanes that share a row bring different depths. */
#ifndef KEEL_BACKEND_GPU_KERNELS_TILE_LAYOUT_H
#define KEEL_BACKEND_GPU_KERNELS_TILE_LAYOUT_H

#define TILE_LANE_ROWS 1
#define TILE_ROW_MASKS {16}

typedef struct {
    float v[8];
} tile_sum;

INLINE uint32_t tile_slot(uint32_t i) {
    (void)i;
    return 0;
}

INLINE uint32_t tile_row(uint32_t slot) {
    (void)slot;
    return thread_index() % 16;
}

INLINE uint32_t tile_column(uint32_t i) {
    return thread_index() / 16 % 2 * 8 + i;
}

/* The lane's eight values of a sum, as f16. */
INLINE u32x4 pack_sum(const tile_sum *s) {
    return (u32x4){pack_halves(s->v[0], s->v[1]), pack_halves(s->v[2], s->v[3]),
                   pack_halves(s->v[4], s->v[5]), pack_halves(s->v[6], s->v[7])};
}

/* What the lane with the other half of the row has. */
INLINE u32x4 other_half_row(u32x4 mine) {
    u32x4 other;
    UNROLL
    for (uint32_t i = 0; i < 4; i++)
        other[i] = shuffle_xor_bits(mine[i], 16);
    return other;
}

#endif
