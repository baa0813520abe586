/* portable.h: vectors for any processor, in the compiler's own vectors of 16 bytes, which most
 * have. kernel/vector.h says what each operation does. */
#ifndef KEEL_BACKEND_CPU_ISA_PORTABLE_H
#define KEEL_BACKEND_CPU_ISA_PORTABLE_H

#define IN_SET(name) portable_##name
#define LANES 4
#define INT8_VECTORS 2
#define INT8_TOKENS 2
#define FLOAT_VECTORS 2
#define FLOAT_TOKENS 6
#define ATTENTION_VECTORS 2
#define INT8_OFFSET 128
#define HAS_FAST_GATHER 0

#include "backend/cpu/isa/narrow.h"
#include "format/half.h"

typedef int16_t vshort __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t vushort __attribute__((vector_size(VECTOR_BYTES)));

INLINE vunsigned widen_halves(const void *p) {
    uint16_t h[LANES];
    memcpy(h, p, sizeof h);
    return (vunsigned){h[0], h[1], h[2], h[3]};
}

/* As f16_to_float, without branches. */
INLINE vfloat load_f16(const void *p) {
    vunsigned halves = widen_halves(p);
    vint rest = (vint)(halves & 0x7fff);
    vint normal = ((rest << 13) + ((127 - 15) << 23)) | ((rest >= 0x7c00) & 0x7f800000);
    vfloat size = choose(rest < 0x400, to_float(rest) * 0x1p-24f, (vfloat)normal);
    return (vfloat)((vunsigned)size | (halves & 0x8000) << 16);
}

INLINE vfloat load_bf16(const void *p) {
    return (vfloat)(widen_halves(p) << 16);
}

INLINE vfloat load_int8(const void *p) {
    const int8_t *b = p;
    return to_float((vint){b[0], b[1], b[2], b[3]});
}

INLINE vfloat load_int16(const void *p) {
    const int16_t *h = p;
    return to_float((vint){h[0], h[1], h[2], h[3]});
}

INLINE vfloat splat_f16(const void *p) {
    return splat(f16_to_float(*(const uint16_t *)p));
}

INLINE void store_f16(void *p, vfloat v) {
    for (size_t i = 0; i < LANES; i++)
        ((uint16_t *)p)[i] = f16_from_float(v[i]);
}

INLINE void store_int8(void *p, vfloat whole_numbers) {
    vint low_bits = (vint)(whole_numbers + ROUNDER);
    for (size_t i = 0; i < LANES; i++)
        ((uint8_t *)p)[i] = (uint8_t)low_bits[i];
}

INLINE float sum_lanes(vfloat v) {
    return (v[0] + v[2]) + (v[1] + v[3]);
}

INLINE float max_lanes(vfloat v) {
    float even = MAX(v[0], v[2]), odd = MAX(v[1], v[3]);
    return MAX(even, odd);
}

INLINE void transpose(vfloat v[LANES]) {
    vint a = (vint)v[0], b = (vint)v[1], c = (vint)v[2], d = (vint)v[3];
    UNROLL
    for (size_t i = 0; i < LANES; i++)
        v[i] = (vfloat)(vint){a[i], b[i], c[i], d[i]};
}

INLINE vfloat keep(vfloat v) {
    return v;
}

INLINE vfloat load_k_scales(const uint8_t packed[12], uint32_t first) {
    vint numbers = {0};
    UNROLL
    for (uint32_t i = 0; i < LANES; i++)
        numbers[i] =
            (int32_t)(first < 8 ? k_scale(packed, first + i) : k_min(packed, first - 8 + i));
    return to_float(numbers);
}

INLINE vint load_fields(const void *sixteen, vint at, uint32_t bits) {
    const uint8_t *p = sixteen;
    vint fields = {0};
    UNROLL
    for (size_t i = 0; i < LANES; i++)
        fields[i] = (p[at[i] / 8] | p[(at[i] / 8 + 1) % 16] << 8) >> at[i] % 8;
    return fields & ((1 << bits) - 1);
}

INLINE vbytes choose_bytes(uint64_t bits, vbytes yes, vbytes no) {
    const vbytes bit_of = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
    uint32_t low = (uint8_t)bits * 0x01010101u, high = (uint8_t)(bits >> 8) * 0x01010101u;
    vbytes set = (vbytes)(((vbytes)(vunsigned){low, low, high, high} & bit_of) == bit_of);
    return (set & yes) | (~set & no);
}

INLINE vbytes look_up(const int8_t levels[16], uint8_t offset, vbytes places) {
    vbytes found = {0};
    for (size_t i = 0; i < sizeof found; i++)
        found[i] = (uint8_t)levels[places[i]];
    return found + offset;
}

INLINE vbytes move_bits(vbytes v, uint32_t from, uint32_t further, uint32_t to) {
    (void)further;
    return (vbytes)(from > to ? (vunsigned)v >> (from - to) : (vunsigned)v << (to - from));
}

INLINE vbytes codes_from_int8(vbytes v) {
    return v ^ 128;
}

INLINE vint add_neighbours(vshort v) {
    return ((vint)((vunsigned)v << 16) >> 16) + ((vint)v >> 16);
}

INLINE vdot dot_add(vdot sum, vbytes codes, vbytes x, uint32_t bits, uint32_t nth, uint32_t count) {
    vshort even = (vshort)((vushort)codes & 255) * ((vshort)((vushort)x << 8) >> 8);
    vshort odd = (vshort)((vushort)codes >> 8) * ((vshort)x >> 8);
    if (bits == 8)
        return (vdot){.wide = sum.wide + add_neighbours(even) + add_neighbours(odd)};
    vshort narrow = (vshort)sum.narrow + even + odd;
    if ((nth + 1) % (128u >> bits) == 0 || nth + 1 == count)
        return (vdot){.wide = sum.wide + add_neighbours(narrow)};
    return (vdot){sum.wide, (vint)narrow};
}

#endif
