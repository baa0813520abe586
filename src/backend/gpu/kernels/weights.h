/* weights.h: fetching and storing the planes of codec/forms.h, and what codec/decode.h needs. */
#ifndef KEEL_BACKEND_GPU_KERNELS_WEIGHTS_H
#define KEEL_BACKEND_GPU_KERNELS_WEIGHTS_H

#include "backend/gpu/codec/forms.h"
#include "backend/gpu/kernels/lanes.h"

INLINE u32x2 level_codes(weight_form form, uint32_t places) {
    const uint8_t *levels = (const uint8_t *)(form.type == DTYPE_MXFP4 ? mxfp4_levels : iq4_levels);
    uint32_t low_bits = places & 0x77777777u;
    u32x2 early = look_up((u32x2){four_bytes(levels), four_bytes(levels + 4)}, low_bits);
    u32x2 late = look_up((u32x2){four_bytes(levels + 8), four_bytes(levels + 12)}, low_bits);
    u32x2 is_late = {sign_masks(places), sign_masks(places << 4)};
    return (late & is_late) | (early & ~is_late);
}

/* The grids with four values to a point are small, and are looked up twice as often as the others.
 * So a kernel that meets such a type first copies them to shared memory, and passes a barrier. */
#define IQ3_S_COUNT (sizeof iq3_s_points / sizeof *iq3_s_points)
#define IQ3_XXS_COUNT (sizeof iq3_xxs_points / sizeof *iq3_xxs_points)

SHARED uint32_t small_grids[IQ3_S_COUNT + IQ3_XXS_COUNT];

INLINE void stage_grid(const uint32_t *points, uint32_t count, uint32_t at, uint32_t threads) {
    UNROLL
    for (uint32_t first = 0; first < count; first += threads) {
        uint32_t i = (first + thread_index()) % count; /* Spare threads repeat others' work. */
        small_grids[at + i] = points[i];
    }
}

INLINE void stage_small_grids(uint32_t threads) {
    stage_grid(iq3_s_points, IQ3_S_COUNT, 0, threads);
    stage_grid(iq3_xxs_points, IQ3_XXS_COUNT, IQ3_S_COUNT, threads);
}

INLINE uint32_t four_levels(weight_form form, uint32_t point) {
    return small_grids[(form.type == DTYPE_IQ3_S ? 0 : IQ3_S_COUNT) + point];
}

INLINE u32x2 eight_levels(weight_form form, uint32_t point) {
    return ((const u32x2 *)grid_of(form.type).points)[point];
}

#include "backend/gpu/codec/decode.h"

/* The planes of one kind of bytes, which has `count` records. */
typedef struct {
    uint8_t *first;
    size_t count;
} plane_set;

typedef struct {
    plane_set own, block;
} weight_planes;

INLINE weight_planes find_planes(weight_form form, matrix m) {
    size_t groups = (size_t)m.rows * (m.width / GROUP);
    uint8_t *data = (uint8_t *)m.data;
    return (weight_planes){{data, groups}, {data + groups * form.own_bytes, groups / 8}};
}

INLINE void *plane_at(plane_set p, uint32_t start) {
    return p.first + p.count * start;
}

/* `once` says that no other lane wants it. */
INLINE void fetch_record(plane_set p, uint32_t bytes, uint32_t i, bool once, uint32_t *words) {
    UNROLL
    for (uint32_t at = 0; at + 16 <= bytes; at += 16) {
        const u32x4 *from = (const u32x4 *)plane_at(p, at) + i;
        u32x4 piece = once ? load_once(from) : *(const GLOBAL u32x4 *)from;
        UNROLL
        for (uint32_t w = 0; w < 4; w++)
            words[at / 4 + w] = piece[w];
    }
    uint32_t eight = piece_start(bytes, 8), four = piece_start(bytes, 4);
    uint32_t last = piece_start(bytes, 2);
    if (bytes & 8) {
        u32x2 piece = ((const GLOBAL u32x2 *)plane_at(p, eight))[i];
        words[eight / 4] = piece[0];
        words[eight / 4 + 1] = piece[1];
    }
    if (bytes & 4)
        words[four / 4] = ((const GLOBAL uint32_t *)plane_at(p, four))[i];
    if (bytes & 2)
        words[last / 4] = ((const GLOBAL uint16_t *)plane_at(p, last))[i];
    else if (bytes & 1)
        words[last / 4] = ((const GLOBAL uint8_t *)plane_at(p, last))[i];
}

INLINE void store_record(plane_set p, uint32_t bytes, uint32_t i, const uint32_t *words) {
    UNROLL
    for (uint32_t at = 0; at + 16 <= bytes; at += 16) {
        const uint32_t *w = words + at / 4;
        ((u32x4 *)plane_at(p, at))[i] = (u32x4){w[0], w[1], w[2], w[3]};
    }
    uint32_t eight = piece_start(bytes, 8), four = piece_start(bytes, 4);
    uint32_t last = piece_start(bytes, 2);
    if (bytes & 8)
        ((u32x2 *)plane_at(p, eight))[i] = (u32x2){words[eight / 4], words[eight / 4 + 1]};
    if (bytes & 4)
        ((uint32_t *)plane_at(p, four))[i] = words[four / 4];
    if (bytes & 2)
        ((uint16_t *)plane_at(p, last))[i] = (uint16_t)words[last / 4];
    else if (bytes & 1)
        ((uint8_t *)plane_at(p, last))[i] = (uint8_t)words[last / 4];
}

INLINE packed_group fetch_group(weight_form form, weight_planes p, uint32_t group) {
    packed_group g = {{0}, {0}};
    fetch_record(p.own, form.own_bytes, group, true, g.own);
    fetch_record(p.block, form.block_bytes, group / 8, false, g.block);
    return g;
}

/* Value `i` of a matrix of a float type. */
INLINE float float_weight(uint32_t type, const uint8_t *data, size_t i) {
    if (type == DTYPE_F32)
        return ((const float *)data)[i];
    uint32_t bits = ((const uint16_t *)data)[i];
    return type == DTYPE_F16 ? low_half(bits) : as_float(bits << 16);
}

/* Two neighbouring values of a 16-bit type. */
INLINE f32x2 float_pair(uint32_t type, uint32_t bits) {
    if (type == DTYPE_F16)
        return (f32x2){low_half(bits), high_half(bits)};
    return (f32x2){as_float(bits << 16), as_float(bits & 0xffff0000u)};
}

#endif
