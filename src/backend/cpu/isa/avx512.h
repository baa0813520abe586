/* avx512.h: vectors for AVX-512 with VNNI. kernel/vector.h says what each operation does. */
#ifndef KEEL_BACKEND_CPU_ISA_AVX512_H
#define KEEL_BACKEND_CPU_ISA_AVX512_H

#define IN_SET(name) avx512_##name
#define LANES 16
#define INT8_VECTORS 4
#define INT8_TOKENS 3
#define FLOAT_VECTORS 2
#define FLOAT_TOKENS 12
#define ATTENTION_VECTORS 4
#define INT8_OFFSET 128
#define HAS_FAST_GATHER 1

#include "backend/cpu/isa/x86.h"

INLINE vint pick_bytes(const void *sixteen, vint indexes) {
    return (vint)_mm512_shuffle_epi8(_mm512_broadcast_i32x4(load_128(sixteen)), (__m512i)indexes);
}

INLINE vfloat pick_lanes(vfloat v, vint indexes) {
    return _mm512_permutexvar_ps((__m512i)indexes, v);
}

INLINE vint shift_down(vint v, vint counts) {
    return (vint)_mm512_srlv_epi32((__m512i)v, (__m512i)counts);
}

INLINE vfloat load_f16(const void *p) {
    return _mm512_cvtph_ps(load_256(p));
}

INLINE vfloat load_bf16(const void *p) {
    return (vfloat)_mm512_slli_epi32(_mm512_cvtepu16_epi32(load_256(p)), 16);
}

INLINE vfloat load_int8(const void *p) {
    return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(load_128(p)));
}

INLINE vfloat load_int16(const void *p) {
    return _mm512_cvtepi32_ps(_mm512_cvtepi16_epi32(load_256(p)));
}

INLINE vfloat splat_f16(const void *p) {
    return _mm512_cvtph_ps(_mm256_set1_epi16(load_16(p)));
}

INLINE vint gather_words(const uint32_t *table, vint numbers) {
    return (vint)_mm512_i32gather_epi32((__m512i)numbers, table, sizeof *table);
}

INLINE void store_f16(void *p, vfloat v) {
    _mm256_storeu_si256(p, _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}

INLINE void store_int8(void *p, vfloat whole_numbers) {
    _mm_storeu_si128(p, _mm512_cvtepi32_epi8(_mm512_cvtps_epi32(whole_numbers)));
}

INLINE vfloat larger(vfloat a, vfloat b) {
    return _mm512_max_ps(a, b);
}

INLINE float sum_lanes(vfloat v) {
    return sum_256(_mm512_castps512_ps256(v) + _mm512_extractf32x8_ps(v, 1));
}

INLINE float max_lanes(vfloat v) {
    return _mm512_reduce_max_ps(v);
}

INLINE void transpose(vfloat v[LANES]) {
    vfloat quads[LANES];
    UNROLL
    for (size_t i = 0; i < LANES; i += 4) {
        vfloat a = _mm512_unpacklo_ps(v[i], v[i + 1]), b = _mm512_unpacklo_ps(v[i + 2], v[i + 3]);
        vfloat c = _mm512_unpackhi_ps(v[i], v[i + 1]), d = _mm512_unpackhi_ps(v[i + 2], v[i + 3]);
        quads[i] = _mm512_shuffle_ps(a, b, 0x44);
        quads[i + 1] = _mm512_shuffle_ps(a, b, 0xee);
        quads[i + 2] = _mm512_shuffle_ps(c, d, 0x44);
        quads[i + 3] = _mm512_shuffle_ps(c, d, 0xee);
    }
    UNROLL
    for (size_t i = 0; i < 4; i++) {
        vfloat a = _mm512_shuffle_f32x4(quads[i], quads[i + 4], 0x88);
        vfloat b = _mm512_shuffle_f32x4(quads[i + 8], quads[i + 12], 0x88);
        vfloat c = _mm512_shuffle_f32x4(quads[i], quads[i + 4], 0xdd);
        vfloat d = _mm512_shuffle_f32x4(quads[i + 8], quads[i + 12], 0xdd);
        v[i] = _mm512_shuffle_f32x4(a, b, 0x88);
        v[i + 4] = _mm512_shuffle_f32x4(c, d, 0x88);
        v[i + 8] = _mm512_shuffle_f32x4(a, b, 0xdd);
        v[i + 12] = _mm512_shuffle_f32x4(c, d, 0xdd);
    }
}

/* Replaces each of `indexes` that `lanes` names with that half of the 128 bytes at `p`. */
INLINE __m512i pick_halves(const uint8_t *p, __m512i indexes, __mmask32 lanes) {
    return _mm512_mask2_permutex2var_epi16(_mm512_loadu_si512(p), indexes, lanes,
                                           _mm512_loadu_si512(p + 64));
}

INLINE vfloat gather_f16(const void *blocks, size_t stride, size_t second, uint32_t first) {
    (void)first;
    if (stride == 0 && second == 0)
        return splat_f16(blocks);
    typedef int16_t halves __attribute__((vector_size(64)));
    const halves block = {0, 1, 2, 3, 4, 5, 6, 7, 0, 1, 2, 3, 4, 5, 6, 7};
    const halves is_second = {0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1};
    halves at = block * (int16_t)stride + is_second * (int16_t)second;
    if (stride == 0) {
        __m256i bytes = _mm512_castsi512_si256((__m512i)(at * 0x101 + 0x100));
        __m256i start = _mm256_broadcastsi128_si256(load_128(blocks));
        return _mm512_cvtph_ps(_mm256_shuffle_epi8(start, bytes));
    }
    /* The first 128 bytes have four blocks' halves, and the last 128 (or nearly) the others'. */
    size_t later = MIN(4 * stride, 8 * stride - 128);
    __m512i picks = (__m512i)((at - ((block >= 4) & (int16_t)later)) >> 1);
    picks = pick_halves(blocks, picks, 0x0f0f);
    picks = pick_halves((const uint8_t *)blocks + later, picks, 0xf0f0);
    return _mm512_cvtph_ps(_mm512_castsi512_si256(picks));
}

INLINE vfloat load_twice(const float eight[8], uint32_t first) {
    (void)first;
    return pick_lanes(_mm512_castps256_ps512(_mm256_loadu_ps(eight)), lane_numbers() >> 1);
}

/* A vector is two whole runs. */

INLINE vbytes load_runs(const uint8_t *p, size_t stride, uint32_t at) {
    (void)at;
    if (stride == 0)
        return (vbytes)_mm512_broadcast_i64x4(load_256(p));
    return (vbytes)_mm512_inserti64x4(_mm512_castsi256_si512(load_256(p)), load_256(p + stride), 1);
}

INLINE vbytes load_nibbles(const uint8_t *p, size_t stride, uint32_t at) {
    (void)at;
    __m512i first = _mm512_broadcast_i32x4(load_128(p));
    __m512i both = _mm512_mask_broadcast_i32x4(first, 0xff00, load_128(p + stride));
    return (vbytes)_mm512_srlv_epi64(both, _mm512_setr_epi64(0, 0, 4, 4, 0, 0, 4, 4)) & 15;
}

INLINE vbytes add_fifth_bits(vbytes codes, const uint8_t *p, size_t stride, uint32_t at) {
    (void)at;
    uint32_t first, second;
    memcpy(&first, p, sizeof first);
    memcpy(&second, p + stride, sizeof second);
    __mmask64 bits = (uint64_t)second << 32 | first;
    return (vbytes)_mm512_mask_add_epi8((__m512i)codes, bits, (__m512i)codes, _mm512_set1_epi8(16));
}

INLINE vbytes choose_bytes(uint64_t bits, vbytes yes, vbytes no) {
    return (vbytes)_mm512_mask_blend_epi8(bits, (__m512i)no, (__m512i)yes);
}

INLINE vbytes move_bits(vbytes v, uint32_t from, uint32_t further, uint32_t to) {
    if (from == to && further == 0)
        return v;
    vint counts = (int32_t)from - (int32_t)to + (lane_numbers() >> 3) * (int32_t)further;
    return (vbytes)_mm512_rorv_epi32((__m512i)v, (__m512i)counts);
}

INLINE vbytes codes_from_int8(vbytes v) {
    return v ^ 128;
}

INLINE vdot dot_add(vdot sum, vbytes codes, vbytes x, uint32_t bits, uint32_t nth, uint32_t count) {
    (void)bits, (void)nth, (void)count;
    sum.wide = (vint)_mm512_dpbusd_epi32((__m512i)sum.wide, (__m512i)codes, (__m512i)x);
    return sum;
}

#endif
