/* narrow.h: the operations of vector.h that the sets with vectors of 16 bytes share. */
#ifndef KEEL_BACKEND_CPU_ISA_NARROW_H
#define KEEL_BACKEND_CPU_ISA_NARROW_H

#include "backend/cpu/kernel/vector.h"

typedef uint32_t vunsigned __attribute__((vector_size(VECTOR_BYTES)));

INLINE vint load_words(const uint32_t *const places[LANES]) {
    return (vint)(vunsigned){*places[0], *places[1], *places[2], *places[3]};
}

INLINE vfloat larger(vfloat a, vfloat b) {
    return choose(a > b, a, b);
}

INLINE vfloat gather_f16(const void *blocks, size_t stride, size_t second, uint32_t first) {
    const uint8_t *p = (const uint8_t *)blocks + first % 8 * stride + first / 8 * second;
    uint16_t halves[LANES];
    UNROLL
    for (size_t i = 0; i < LANES; i++)
        memcpy(&halves[i], p + i * stride, sizeof *halves);
    return load_f16(halves);
}

INLINE vfloat load_twice(const float eight[8], uint32_t first) {
    const float *two = eight + first / 2;
    return (vfloat){two[0], two[0], two[1], two[1]};
}

/* A vector is half a run, so there is no second. */

INLINE vbytes load_runs(const uint8_t *p, size_t stride, uint32_t at) {
    (void)stride;
    return load_bytes(p + at % 32);
}

INLINE vbytes load_nibbles(const uint8_t *p, size_t stride, uint32_t at) {
    (void)stride;
    return move_bits(load_bytes(p), at % 32 / 4, 0, 0) & 15;
}

INLINE vbytes add_fifth_bits(vbytes codes, const uint8_t *p, size_t stride, uint32_t at) {
    (void)stride;
    return codes |
           choose_bytes(p[at % 32 / 8] | p[at % 32 / 8 + 1] << 8, 16 + (vbytes){0}, (vbytes){0});
}

INLINE vfloat spread(const vfloat *factors, uint32_t group_size, uint32_t at) {
    return splat(factors[at / group_size / LANES][at / group_size % LANES]);
}

#endif
