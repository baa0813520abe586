/* tile_wmma.h: matrix tiles on the WMMA units of gfx11 and gfx12.
 *
 * The instruction computes D += A * B. Lane l brings row l % 16 of A and column l % 16 of B, and
 * gets half of column l % 16 of D. A softmax wants rows in lanes, so everything here is transposed:
 * A is the right tile, and B the left one.
 *
 *          of the 16 depths, a lane brings     value i of D, in half h of the warp, is in row
 *   gfx11  all; both halves bring the same     2 * i + h
 *   gfx12  8; the other half has the rest      i + 8 * h
 *
 * The order of the depths does not matter, as long as A and B agree on it. */
#ifndef KEEL_BACKEND_GPU_KERNELS_TILE_WMMA_H
#define KEEL_BACKEND_GPU_KERNELS_TILE_WMMA_H

#include "backend/gpu/kernels/tile_layout.h"

#define TILE_KEYS_128 32 /* keys of 128 values that attention has registers for at a time */
#define TILE_LOOP UNROLL

#ifdef __GFX11__
#define LANE_DEPTHS 16u
#define WMMA __builtin_amdgcn_wmma_f32_16x16x16_f16_w32
#else
#define LANE_DEPTHS 8u
#define WMMA __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12
#endif

typedef f16 lane_depths __attribute__((vector_size(2 * LANE_DEPTHS)));
typedef float lane_sums __attribute__((vector_size(32)));

typedef union {
    lane_depths depths;
    u32x4 eights[LANE_DEPTHS / 8];
} wmma_operand, tile_right;

INLINE uint32_t first_depth(void) {
    return LANE_DEPTHS == 16 ? 0 : tile_column(0);
}

INLINE wmma_operand load_depths(const f16 *line) {
    wmma_operand t;
    UNROLL
    for (uint32_t i = 0; i < LANE_DEPTHS / 8; i++)
        t.eights[i] = ((const u32x4 *)(line + first_depth()))[i];
    return t;
}

/* From the 8 depths that each half of the warp has. */
INLINE wmma_operand join_depths(u32x4 mine) {
#ifdef __GFX11__
    u32x4 other = other_half_row(mine);
    bool upper = tile_column(0) != 0;
    return (wmma_operand){.eights = {upper ? other : mine, upper ? mine : other}};
#else
    return (wmma_operand){.eights = {mine}};
#endif
}

#ifdef HOLDS_LEFT_TILES
/* Half a row a lane, and joined when it is used: on gfx11 whole rows take twice the registers. */
typedef u32x4 tile_left;

INLINE tile_left tile_load_left(const f16 *p, uint32_t stride) {
    return *(const u32x4 *)(p + tile_row(0) * stride + tile_column(0));
}

INLINE tile_left tile_to_left(const tile_sum *s) {
    return pack_sum(s);
}

INLINE wmma_operand left_operand(tile_left t) {
    return join_depths(t);
}
#else
typedef wmma_operand tile_left;

INLINE tile_left tile_load_left(const f16 *p, uint32_t stride) {
    return load_depths(p + tile_row(0) * stride);
}

INLINE tile_left tile_to_left(const tile_sum *s) {
    return join_depths(pack_sum(s));
}

INLINE wmma_operand left_operand(tile_left t) {
    return t;
}
#endif

/* The column of the right tile that this lane brings. On gfx11 they are dealt out so that the even
 * rows of D, which the lower half of the warp gets, are columns 0 to 7. */
INLINE uint32_t right_column(void) {
    uint32_t row = thread_index() % 16;
    return LANE_DEPTHS == 16 ? row / 2 + row % 2 * 8 : row;
}

/* From memory in which each of the tile's columns is contiguous. */
INLINE tile_right tile_load_columns(const f16 *p, uint32_t stride) {
    return load_depths(p + right_column() * stride);
}

/* From memory in which each of its rows is. These chips have no transposing load from there. */
INLINE tile_right tile_load_rows(const f16 *p, uint32_t stride) {
    const f16 *column = p + first_depth() * stride + right_column();
    tile_right t = {0};
    UNROLL
    for (uint32_t k = 0; k < LANE_DEPTHS; k++)
        t.depths[k] = column[k * stride];
    return t;
}

INLINE void add_product(tile_sum *s, wmma_operand left, wmma_operand right) {
    lane_sums sums = WMMA(right.depths, left.depths, BITS_AS(lane_sums, tile_sum, *s));
    *s = BITS_AS(tile_sum, lane_sums, sums);
}

INLINE void tile_multiply_add(tile_sum *s, tile_left a, tile_right b) {
    add_product(s, left_operand(a), b);
}

INLINE void tile_multiply_own(tile_sum *s, u32x4 left, u32x4 right) {
    wmma_operand dealt = {.eights = {right}};
#ifdef __GFX11__
    uint32_t to_column = thread_index() % WARP ^ right_column();
    UNROLL
    for (uint32_t i = 0; i < 8; i++)
        dealt.eights[i / 4][i % 4] = shuffle_xor_bits(right[i % 4], to_column ^ i / 4 * 16);
#endif
    add_product(s, join_depths(left), dealt);
}

#endif
