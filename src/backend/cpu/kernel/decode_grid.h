/* decode_grid.h: the decoders of the types in format/grids.h. */
#ifndef KEEL_BACKEND_CPU_KERNEL_DECODE_GRID_H
#define KEEL_BACKEND_CPU_KERNEL_DECODE_GRID_H

#include "backend/cpu/kernel/decode.h"
#include "format/grids.h"

typedef uint64_t vlong __attribute__((vector_size(VECTOR_BYTES)));

#if HAS_FAST_GATHER
/* IQ3 has twice as many points to find, so their numbers are worked out a vector at a time. */
INLINE vint iq3_points(dtype type, const void *block, uint32_t first) {
    const block_iq3_s *b = block; /* IQ3_XXS begins alike */
    vint numbers = load_fields(b->qs + first, lane_numbers() * 8, 8);
    if (type == DTYPE_IQ3_S)
        numbers |= load_fields(b->qh, lane_numbers() + (int32_t)first, 1) << 8;
    return gather_words(grid_of(type).points, numbers);
}
#else
/* Point i in the low nibbles, and point 256 + i in the high ones. */
static const _Alignas(64) uint32_t iq3_s_pairs[256] = {IQ3_S_PAIRS};

/* IQ3_S's ninth bits choose among nibbles, a vector at a time, and so stay out of the addresses. */
INLINE vint iq3_points(dtype type, const void *block, uint32_t first) {
    const block_iq3_s *b = block; /* IQ3_XXS begins alike */
    const uint32_t *table = type == DTYPE_IQ3_S ? iq3_s_pairs : iq3_xxs_points, *points[LANES];
    UNROLL
    for (uint32_t i = 0; i < LANES; i++)
        points[i] = table + b->qs[first + i];
    if (type != DTYPE_IQ3_S)
        return load_words(points);
    vint ninth_bits = load_fields(b->qh, lane_numbers() + (int32_t)first, 1);
    return load_words(points) >> 4 * ninth_bits & 0x0f0f0f0f;
}
#endif

INLINE vbytes grid_levels(dtype type, const void *block, uint32_t at) {
    point_grid grid = grid_of(type);
    if (grid.values == 4)
        return (vbytes)iq3_points(type, block, at / 4);
    vlong eights = {0};
    UNROLL
    for (uint32_t i = 0; i < LANES / 2; i++)
        eights[i] = load_u64(grid.points + 2 * (size_t)grid_point(type, block, at / 8 + i));
    return (vbytes)eights;
}

/* Signs are worked out for 64 values at a time. These are the steps for those that lack a bit. */

INLINE uint64_t add_eighth_signs(uint64_t sevens) {
    uint64_t parity = sevens ^ sevens << 4;
    parity ^= parity << 2;
    parity ^= parity << 1;
    return sevens | (parity & 0x8080808080808080);
}

/* Two words that each begin with four times seven bits. */
INLINE uint64_t sevens_of_words(const uint8_t *first, const uint8_t *second) {
    uint64_t both = four_bytes(first) | (uint64_t)four_bytes(second) << 32;
    both = (both & 0x00003fff00003fff) | (both << 2 & 0x3fff00003fff0000);
    return (both & 0x007f007f007f007f) | (both << 1 & 0x7f007f007f007f00);
}

INLINE uint64_t sevens_of_points(const uint16_t four[4]) {
    uint64_t sevens = load_u64(four) >> 9 & 0x007f007f007f007f;
    sevens = (sevens | sevens >> 8) & 0x0000ffff0000ffff;
    return (uint32_t)(sevens | sevens >> 16);
}

INLINE uint64_t sixty_four_signs(dtype type, const void *block, size_t run) {
    if (type == DTYPE_IQ2_S)
        return load_u64(((const block_iq2_s *)block)->signs + run);
    if (type == DTYPE_IQ3_S)
        return load_u64(((const block_iq3_s *)block)->signs + run);
    if (type == DTYPE_IQ2_XS) {
        const uint16_t *qs = ((const block_iq2_xs *)block)->qs + run;
        return add_eighth_signs(sevens_of_points(qs) | sevens_of_points(qs + 4) << 32);
    }
    if (type == DTYPE_IQ3_XXS) {
        const uint8_t *signs = ((const block_iq3_xxs *)block)->signs + run;
        return add_eighth_signs(sevens_of_words(signs, signs + 4));
    }
    const block_iq2_xxs *b = block;
    return add_eighth_signs(
        sevens_of_words(b->groups[run / 4].signs, b->groups[run / 4 + 1].signs));
}

INLINE vbytes grid_codes(dtype type, const void *block, uint32_t at, uint8_t offset) {
    vbytes levels = grid_levels(type, block, at);
    if (type != DTYPE_IQ1_S && type != DTYPE_IQ1_M) {
        uint64_t signs = sixty_four_signs(type, block, at / 64 * 8) >> at % 64;
        return choose_bytes(signs, offset - levels, offset + levels);
    }
    /* Each lane's sign, from a window of 16 bytes. */
    vint value = lane_numbers() * 4 + (int32_t)at;
    vint sign = type == DTYPE_IQ1_S
                    ? load_fields(((const block_iq1_s *)block)->qh, (value >> 5) * 16 + 15, 1)
                    : load_fields(((const block_iq1_m *)block)->qh, (value >> 3) * 4 + 3, 1);
    return (vbytes)((vint)levels << 3 | ((sign - 1) & 0x02020202));
}

/* Each window of 16 bytes ends where the block does. */
INLINE vint grid_steps(dtype type, const void *block, uint32_t bytes, uint32_t first) {
    const uint8_t *last = (const uint8_t *)block + bytes - 16;
    vint number = lane_numbers() + (int32_t)first, group = number & 7;
    switch (type) {
    case DTYPE_IQ1_S:
        return load_fields(last, group * 16 + 12, 3);
    case DTYPE_IQ1_M:
        return load_fields(last, 64 + (number >> 2) * 16 + (number & 3) * 3, 3);
    case DTYPE_IQ2_XS:
    case DTYPE_IQ2_S:
        return load_fields(last, 64 + number * 4, 4);
    case DTYPE_IQ3_S:
        return load_fields(last, 96 + group * 4, 4);
    default:
        break;
    }
    uint64_t steps = 0;
    UNROLL
    for (uint32_t g = 0; g < 8; g++)
        steps |= (uint64_t)grid_step(type, block, 2 * g) << 4 * g;
    return fields_of(steps, group * 4, 4);
}

INLINE vfloat grid_factors(dtype type, const void *block, uint32_t bytes, uint32_t first) {
    uint16_t d = grid_d(type, block);
    vint steps = grid_steps(type, block, bytes, first);
    return to_float(2 * steps + 1) * (splat_f16(&d) * grid_of(type).unit);
}

#define GRID_DECODER(name, type, code_bits, group_size, code_offset)                               \
    INLINE vbytes name##_codes(const void *chunk, uint32_t at) {                                   \
        return grid_codes(type, chunk, at, code_offset);                                           \
    }                                                                                              \
    INLINE vfloat name##_factors(const void *chunk, uint32_t first) {                              \
        return grid_factors(type, chunk, sizeof(block_##name), first);                             \
    }                                                                                              \
    static const decoder name##_decoder = {.chunk_bytes = sizeof(block_##name),                    \
                                           .bits = (code_bits),                                    \
                                           .group = (group_size),                                  \
                                           .offset = (code_offset),                                \
                                           .codes = name##_codes,                                  \
                                           .factors = name##_factors}

GRID_DECODER(iq1_s, DTYPE_IQ1_S, 5, 32, 9);
GRID_DECODER(iq1_m, DTYPE_IQ1_M, 5, 16, 9);
GRID_DECODER(iq2_xxs, DTYPE_IQ2_XXS, 7, 32, 64);
GRID_DECODER(iq2_xs, DTYPE_IQ2_XS, 7, 16, 64);
GRID_DECODER(iq2_s, DTYPE_IQ2_S, 7, 16, 64);
GRID_DECODER(iq3_xxs, DTYPE_IQ3_XXS, 7, 32, 64);
GRID_DECODER(iq3_s, DTYPE_IQ3_S, 5, 32, 16);

#endif
