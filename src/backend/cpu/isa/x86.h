/* x86.h: the operations of vector.h that AVX2 and AVX-512 share. */
#ifndef KEEL_BACKEND_CPU_ISA_X86_H
#define KEEL_BACKEND_CPU_ISA_X86_H

#include "backend/cpu/isa/picking.h"

#include <immintrin.h>

INLINE vfloat pick_lanes(vfloat v, vint indexes); /* of the including file's width */

INLINE int16_t load_16(const void *p) {
    int16_t x;
    memcpy(&x, p, sizeof x);
    return x;
}

INLINE __m128i load_128(const void *p) {
    return _mm_loadu_si128(p);
}

INLINE __m256i load_256(const void *p) {
    return _mm256_loadu_si256(p);
}

INLINE float sum_256(__m256 v) {
    __m128 four = _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1);
    __m128 two = four + _mm_movehl_ps(four, four);
    return (two + _mm_movehdup_ps(two))[0];
}

INLINE vfloat keep(vfloat v) {
    __asm__("" : "+v"(v));
    return v;
}

INLINE vbytes look_up(const int8_t levels[16], uint8_t offset, vbytes places) {
    __m128i raised = _mm_add_epi8(load_128(levels), _mm_set1_epi8((char)offset));
    return (vbytes)pick_bytes(&raised, (vint)places);
}

INLINE vfloat spread(const vfloat *factors, uint32_t group_size, uint32_t at) {
    if (group_size == VECTOR_BYTES) {
        /* A load needs no arithmetic unit, but compilers would turn it into a shuffle. */
        vfloat all;
        __asm__("vbroadcastss %1, %0" : "=v"(all) : "m"(((const float *)factors)[at / group_size]));
        return all;
    }
    vint groups = (lane_numbers() * 4 + (int32_t)at) >> __builtin_ctz(group_size);
    return pick_lanes(factors[at / group_size / LANES], groups);
}

#endif
