/* tile_dot.h: matrix tiles for chips without matrix units, built on dot products of f16 pairs. */
#ifndef KEEL_BACKEND_GPU_KERNELS_TILE_DOT_H
#define KEEL_BACKEND_GPU_KERNELS_TILE_DOT_H

#include "backend/gpu/kernels/tile_layout.h"

#define TILE_KEYS_128 32    /* keys of 128 values that attention has registers for at a time */
#define TILE_LOOP NO_UNROLL /* for loops over tiles: one product is already a lot of code */

typedef struct {
    u32x4 half_row; /* the same columns as the lane has of a sum */
} tile_left;

/* Stays in shared memory until it is used. */
typedef struct {
    const f16 *at;
    uint32_t stride;
    bool by_rows;
} tile_right;

INLINE tile_left tile_load_left(const f16 *p, uint32_t stride) {
    return (tile_left){*(const u32x4 *)(p + tile_row(0) * stride + tile_column(0))};
}

/* From memory in which each of the tile's columns is contiguous. */
INLINE tile_right tile_load_columns(const f16 *p, uint32_t stride) {
    return (tile_right){p, stride, false};
}

/* From memory in which each of its rows is. */
INLINE tile_right tile_load_rows(const f16 *p, uint32_t stride) {
    return (tile_right){p, stride, true};
}

INLINE tile_left tile_to_left(const tile_sum *s) {
    return (tile_left){pack_sum(s)};
}

/* Adds the products of the 8 left values `a`, which start at depth `k`. */
INLINE void tile_add_half(tile_sum *s, u32x4 a, uint32_t k, tile_right b) {
    UNROLL
    for (uint32_t n = 0; n < 8; n++) {
        uint32_t at =
            b.by_rows ? (k + n) * b.stride + tile_column(0) : tile_column(n) * b.stride + k;
        u32x4 line = *(const u32x4 *)(b.at + at);
        UNROLL
        for (uint32_t i = 0; i < 4; i++) {
            if (b.by_rows) {
                float left = n % 2 ? high_half(a[n / 2]) : low_half(a[n / 2]);
                s->v[2 * i] += left * low_half(line[i]);
                s->v[2 * i + 1] += left * high_half(line[i]);
            } else {
                s->v[n] = dot2(a[i], line[i], s->v[n]);
            }
        }
    }
}

INLINE void tile_multiply_add(tile_sum *s, tile_left a, tile_right b) {
    u32x4 other = other_half_row(a.half_row);
    tile_add_half(s, a.half_row, tile_column(0), b);
    tile_add_half(s, other, tile_column(0) ^ 8, b);
    finish_tile();
}

INLINE void tile_multiply_own(tile_sum *s, u32x4 left, u32x4 right) {
    u32x4 other = other_half_row(left);
    UNROLL
    for (uint32_t n = 0; n < 8; n++) {
        uint32_t to_column = tile_row(0) ^ tile_column(n);
        UNROLL
        for (uint32_t i = 0; i < 4; i++) {
            s->v[n] = dot2(left[i], shuffle_xor_bits(right[i], to_column), s->v[n]);
            s->v[n] = dot2(other[i], shuffle_xor_bits(right[i], to_column ^ 16), s->v[n]);
        }
    }
    finish_tile();
}

#endif
