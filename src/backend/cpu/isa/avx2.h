/* avx2.h: vectors for AVX2 with FMA and F16C. kernel/vector.h says what each operation does. */
#ifndef KEEL_BACKEND_CPU_ISA_AVX2_H
#define KEEL_BACKEND_CPU_ISA_AVX2_H

#define IN_SET(name) avx2_##name
#define LANES 8
#define INT8_VECTORS 2
#define INT8_TOKENS 4
#define FLOAT_VECTORS 2
#define FLOAT_TOKENS 6
#define ATTENTION_VECTORS 2
#define INT8_OFFSET 0
#define HAS_FAST_GATHER 0

#include "backend/cpu/isa/x86.h"

INLINE vint pick_bytes(const void *sixteen, vint indexes) {
    return (vint)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_128(sixteen)),
                                     (__m256i)indexes);
}

INLINE vfloat pick_lanes(vfloat v, vint indexes) {
    return _mm256_permutevar8x32_ps(v, (__m256i)indexes);
}

INLINE vint shift_down(vint v, vint counts) {
    return (vint)_mm256_srlv_epi32((__m256i)v, (__m256i)counts);
}

INLINE vfloat load_f16(const void *p) {
    return _mm256_cvtph_ps(load_128(p));
}

INLINE vfloat load_bf16(const void *p) {
    return (vfloat)_mm256_slli_epi32(_mm256_cvtepu16_epi32(load_128(p)), 16);
}

INLINE vfloat load_int8(const void *p) {
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadu_si64(p)));
}

INLINE vfloat load_int16(const void *p) {
    return _mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(load_128(p)));
}

INLINE vfloat splat_f16(const void *p) {
    return _mm256_cvtph_ps(_mm_set1_epi16(load_16(p)));
}

INLINE __m128i load_four_words(const uint32_t *const places[4]) {
    __m128i words = _mm_cvtsi32_si128((int)*places[0]);
    words = _mm_insert_epi32(words, (int)*places[1], 1);
    words = _mm_insert_epi32(words, (int)*places[2], 2);
    return _mm_insert_epi32(words, (int)*places[3], 3);
}

/* On Zen an insert from memory is one operation, where a broadcast and a blend are two. */
INLINE vint load_words(const uint32_t *const places[LANES]) {
    return (vint)_mm256_set_m128i(load_four_words(places + 4), load_four_words(places));
}

INLINE void store_f16(void *p, vfloat v) {
    _mm_storeu_si128(p, _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}

INLINE void store_int8(void *p, vfloat whole_numbers) {
    __m256i wide = _mm256_cvtps_epi32(whole_numbers);
    __m128i half = _mm_packs_epi32(_mm256_castsi256_si128(wide), _mm256_extracti128_si256(wide, 1));
    _mm_storeu_si64(p, _mm_packs_epi16(half, half));
}

INLINE vfloat larger(vfloat a, vfloat b) {
    return _mm256_max_ps(a, b);
}

INLINE float sum_lanes(vfloat v) {
    return sum_256(v);
}

INLINE float max_lanes(vfloat v) {
    __m128 four = _mm_max_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1));
    __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
    return _mm_max_ps(two, _mm_movehdup_ps(two))[0];
}

INLINE void transpose(vfloat v[LANES]) {
    vfloat quads[LANES];
    UNROLL
    for (size_t i = 0; i < LANES; i += 4) {
        vfloat a = _mm256_unpacklo_ps(v[i], v[i + 1]), b = _mm256_unpacklo_ps(v[i + 2], v[i + 3]);
        vfloat c = _mm256_unpackhi_ps(v[i], v[i + 1]), d = _mm256_unpackhi_ps(v[i + 2], v[i + 3]);
        quads[i] = _mm256_shuffle_ps(a, b, 0x44);
        quads[i + 1] = _mm256_shuffle_ps(a, b, 0xee);
        quads[i + 2] = _mm256_shuffle_ps(c, d, 0x44);
        quads[i + 3] = _mm256_shuffle_ps(c, d, 0xee);
    }
    UNROLL
    for (size_t i = 0; i < 4; i++) {
        v[i] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x20);
        v[i + 4] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
    }
}

INLINE vfloat gather_f16(const void *blocks, size_t stride, size_t second, uint32_t first) {
    const uint8_t *p = (const uint8_t *)blocks + first / 8 * second;
    if (stride == 0)
        return splat_f16(p);
    /* Each load starts so much earlier that its half lands in its own lane. */
    size_t gap = stride - 2;
    __m128i a = _mm_blend_epi16(load_128(p), load_128(p + gap), 0x02);
    __m128i b = _mm_blend_epi16(load_128(p + 2 * gap), load_128(p + 3 * gap), 0x08);
    __m128i c = _mm_blend_epi16(load_128(p + 4 * gap), load_128(p + 5 * gap), 0x20);
    __m128i d = _mm_blend_epi16(load_128(p + 6 * gap), load_128(p + 7 * gap), 0x80);
    return _mm256_cvtph_ps(_mm_blend_epi32(_mm_blend_epi32(a, b, 2), _mm_blend_epi32(c, d, 8), 12));
}

INLINE vfloat load_twice(const float eight[8], uint32_t first) {
    return pick_lanes(load_f32(eight), (lane_numbers() + (int32_t)first) >> 1);
}

/* A vector is exactly one run, so there is no second. */

INLINE vbytes load_runs(const uint8_t *p, size_t stride, uint32_t at) {
    (void)stride, (void)at;
    return load_bytes(p);
}

INLINE vbytes load_nibbles(const uint8_t *p, size_t stride, uint32_t at) {
    (void)stride, (void)at;
    __m256i twice = _mm256_broadcastsi128_si256(load_128(p));
    return (vbytes)_mm256_srlv_epi64(twice, _mm256_setr_epi64x(0, 0, 4, 4)) & 15;
}

#define BIT_OF_BYTE _mm256_set1_epi64x((int64_t)0x8040201008040201)

/* Byte i has only bit i of the word, at its place in its own byte. */
INLINE __m256i single_bits(vint word) {
    const int64_t each = 0x0101010101010101;
    __m256i byte_of = _mm256_setr_epi64x(0, each, 2 * each, 3 * each);
    return _mm256_shuffle_epi8((__m256i)word, byte_of) & BIT_OF_BYTE;
}

INLINE vbytes add_fifth_bits(vbytes codes, const uint8_t *p, size_t stride, uint32_t at) {
    (void)stride, (void)at;
    /* Takes the sign of each masked byte; only the top bit makes that negative. */
    __m256i sixteens = _mm256_set1_epi64x((int64_t)0xf010101010101010);
    return codes | (vbytes)_mm256_sign_epi8(sixteens, single_bits(splat_int32(p)));
}

INLINE vbytes choose_bytes(uint64_t bits, vbytes yes, vbytes no) {
    __m256i set = _mm256_cmpeq_epi8(single_bits((int32_t)bits + (vint){0}), BIT_OF_BYTE);
    return (vbytes)_mm256_blendv_epi8((__m256i)no, (__m256i)yes, set);
}

INLINE vbytes move_bits(vbytes v, uint32_t from, uint32_t further, uint32_t to) {
    (void)further;
    if (from > to)
        return (vbytes)_mm256_srli_epi32((__m256i)v, (int)(from - to));
    return from == to ? v : (vbytes)_mm256_slli_epi32((__m256i)v, (int)(to - from));
}

/* Two products of full unsigned bytes could overflow 16 bits, so 8-bit codes stay signed. */
INLINE vbytes codes_from_int8(vbytes v) {
    return v;
}

INLINE vdot dot_add(vdot sum, vbytes codes, vbytes x, uint32_t bits, uint32_t nth, uint32_t count) {
    __m256i a = (__m256i)codes, b = (__m256i)x;
    if (bits == 8) {
        b = _mm256_sign_epi8(b, a);
        a = _mm256_abs_epi8(a);
    }
    uint32_t fitting = bits == 8 ? 1 : 128u >> bits; /* additions that 16 bits can hold */
    __m256i pairs = _mm256_maddubs_epi16(a, b);
    if (nth % fitting != 0)
        pairs = _mm256_add_epi16(pairs, (__m256i)sum.narrow);
    /* The empty statements keep the compiler from putting off additions, which costs registers. */
    if ((nth + 1) % fitting == 0 || nth + 1 == count) {
        sum.wide += (vint)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
        __asm__("" : "+x"(sum.wide));
    } else {
        sum.narrow = (vint)pairs;
        __asm__("" : "+x"(sum.narrow));
    }
    return sum;
}

#endif
