/* vector.h: the vectors that the kernels are written in, and the few operations on them that an
 * instruction set must supply. A file under isa/ defines these, includes this header, and supplies
 * the operations:
 *
 *   IN_SET(name)                the name with the set's own prefix
 *   LANES                       floats in a vector: 4, 8 or 16
 *   INT8_VECTORS, INT8_TOKENS   the block of results that an int8 tile keeps in registers
 *   FLOAT_VECTORS, FLOAT_TOKENS the same for a float tile
 *   ATTENTION_VECTORS           likewise, for each of six queries
 *   INT8_OFFSET                 what codes_from_int8 adds
 *   HAS_FAST_GATHER             1 if one instruction beats a load for each lane
 */
#ifndef KEEL_BACKEND_CPU_KERNEL_VECTOR_H
#define KEEL_BACKEND_CPU_KERNEL_VECTOR_H

#include "backend/cpu/kernels.h"

#include <string.h>

/* A sanitizer adds checks to every copy of an access, and would take minutes over them. */
#ifdef COMPACT_KERNELS
#define INLINE static inline
#define UNROLL
#define NO_UNROLL
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")
#define NO_UNROLL _Pragma("GCC unroll 1")
#endif

#define VECTOR_BYTES (4 * LANES)

typedef float vfloat __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t vint __attribute__((vector_size(VECTOR_BYTES)));
typedef uint8_t vbytes __attribute__((vector_size(VECTOR_BYTES)));

/* No load or store needs alignment. */

INLINE vfloat load_f16(const void *p);
INLINE vfloat load_bf16(const void *p);
INLINE vfloat load_int8(const void *p);
INLINE vfloat load_int16(const void *p);
INLINE vfloat splat_f16(const void *p);
#if HAS_FAST_GATHER
INLINE vint gather_words(const uint32_t *table, vint numbers);
#else
INLINE vint load_words(const uint32_t *const places[LANES]);
#endif
INLINE void store_f16(void *p, vfloat v);
INLINE void store_int8(void *p, vfloat whole_numbers);

INLINE vfloat larger(vfloat a, vfloat b); /* b if either is NaN */
INLINE float sum_lanes(vfloat v);
INLINE float max_lanes(vfloat v);
INLINE void transpose(vfloat v[LANES]); /* keeps any bits */

/* Says that `v` is worth a register; compilers otherwise load it again for each use. */
INLINE vfloat keep(vfloat v);

/* A chunk has 16 factors. These yield a vector of them, from number `first` on. */

/* Factor i is the f16 at byte i % 8 * stride + i / 8 * second of eight blocks. */
INLINE vfloat gather_f16(const void *blocks, size_t stride, size_t second, uint32_t first);

/* The scales and then the minimums of a Q4_K or Q5_K block. */
INLINE vfloat load_k_scales(const uint8_t packed[12], uint32_t first);

/* Factor i is eight[i / 2]. */
INLINE vfloat load_twice(const float eight[8], uint32_t first);

/* Each lane gets up to nine `bits` of 16 bytes, from its bit number `at` on. */
INLINE vint load_fields(const void *sixteen, vint at, uint32_t bits);

/* The rest yield a vector for the values of a chunk from number `at` on, a byte for each. Runs of
 * 32 values lie `stride` bytes apart, and `p` is the run that holds value `at`. */

/* Value i of a run is byte i. */
INLINE vbytes load_runs(const uint8_t *p, size_t stride, uint32_t at);

/* Value i of a run is in byte i % 16: the low nibbles, and then the high. */
INLINE vbytes load_nibbles(const uint8_t *p, size_t stride, uint32_t at);

/* Adds 16 to value i of a run if bit i is set. */
INLINE vbytes add_fifth_bits(vbytes codes, const uint8_t *p, size_t stride, uint32_t at);

/* Each byte gets the level at its place, plus `offset`. */
INLINE vbytes look_up(const int8_t levels[16], uint8_t offset, vbytes places);

/* Byte i is from `yes` if bit i is set. */
INLINE vbytes choose_bytes(uint64_t bits, vbytes yes, vbytes no);

/* Moves bit `from` of each byte to bit `to`; in a vector's second run, bit `from + further`. Bits
 * of neighbouring bytes come along, for the caller to mask. */
INLINE vbytes move_bits(vbytes v, uint32_t from, uint32_t further, uint32_t to);

/* Each lane covers four values, and gets the factor of their group. */
INLINE vfloat spread(const vfloat *factors, uint32_t group_size, uint32_t at);

/* Turns signed bytes into the 8-bit codes that dot_add takes. */
INLINE vbytes codes_from_int8(vbytes v);

/* Sums of products of bytes, four to a lane. Some processors add faster in 16 bits, for as long as
 * those cannot overflow. */
typedef struct {
    vint wide, narrow;
} vdot;

/* Addition number `nth` of `count`, after the last of which the sum is in `wide`. The codes have
 * `bits` bits, and `x` is signed and not -128. */
INLINE vdot dot_add(vdot sum, vbytes codes, vbytes x, uint32_t bits, uint32_t nth, uint32_t count);

INLINE vfloat load_f32(const void *p) {
    vfloat v;
    memcpy(&v, p, sizeof v);
    return v;
}

INLINE void store_f32(void *p, vfloat v) {
    memcpy(p, &v, sizeof v);
}

/* The first `n` lanes, or all; the rest are zero. */
INLINE vfloat load_some(const float *p, size_t n) {
    if (n >= LANES)
        return load_f32(p);
    vfloat v = {0};
    memcpy(&v, p, n * sizeof *p);
    return v;
}

INLINE void store_some(float *p, vfloat v, size_t n) {
    if (n >= LANES)
        store_f32(p, v);
    else
        memcpy(p, &v, n * sizeof *p);
}

INLINE uint64_t load_u64(const void *p) {
    uint64_t x;
    memcpy(&x, p, sizeof x);
    return x;
}

/* As load_fields. A vector stays in a register, where an array would pass through memory. */
INLINE vint fields_of(uint64_t word, vint at, uint32_t bits) {
    uint64_t sixteen __attribute__((vector_size(16))) = {word, 0};
    return load_fields(&sixteen, at, bits);
}

INLINE vbytes load_bytes(const void *p) {
    return (vbytes)load_f32(p);
}

/* Subtracting zero changes no value, not even -0, so it costs nothing. */
INLINE vfloat splat(float x) {
    return x - (vfloat){0};
}

INLINE vint splat_int32(const void *p) {
    int32_t x;
    memcpy(&x, p, sizeof x);
    return x + (vint){0};
}

INLINE vfloat to_float(vint v) {
    return __builtin_convertvector(v, vfloat);
}

INLINE vint lane_numbers(void) {
#if LANES == 16
    return (vint){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
#elif LANES == 8
    return (vint){0, 1, 2, 3, 4, 5, 6, 7};
#else
    return (vint){0, 1, 2, 3};
#endif
}

/* `mask` is the result of a comparison. */
INLINE vfloat choose(vint mask, vfloat yes, vfloat no) {
    return (vfloat)((mask & (vint)yes) | (~mask & (vint)no));
}

INLINE vfloat magnitude(vfloat v) {
    return (vfloat)((vint)v & INT32_MAX);
}

/* Adding this leaves a small float's nearest whole number in its low bits. */
#define ROUNDER 0x1.8p23f

/* Within 2e-7 of 2^x. Below 2^-100 it is zero, which keeps slow subnormals out of later sums. */
INLINE vfloat power_of_two(vfloat x) {
    vfloat bounded = -larger(splat(-126), -larger(splat(-126), x));
    vfloat rounded = bounded + ROUNDER;
    vfloat y = (bounded - (rounded - ROUNDER)) * 0.693147181f;
    vfloat series = y * (1.0f / 720) + 1.0f / 120;
    series = series * y + 1.0f / 24;
    series = series * y + 1.0f / 6;
    series = series * y + 1.0f / 2;
    series = series * y + 1;
    series = series * y + 1;
    vfloat whole = (vfloat)((((vint)rounded + 127) & 255) << 23);
    return choose(x < -100, splat(0), series * whole);
}

/* What is fetched ahead may lie outside any object, so its address is worked out as a number. */
INLINE const void *address_past(const void *p, size_t offset) {
    return (const void *)((uintptr_t)p + offset); /* NOLINT(performance-no-int-to-ptr) */
}

/* Asks for memory that is about to be read. */
INLINE void prefetch(const void *p, size_t offset, size_t bytes) {
    UNROLL
    for (size_t i = 0; i < bytes; i += CACHE_LINE)
        __builtin_prefetch(address_past(p, offset + i), 0, 3);
}

/* The same for memory that is needed later, and would crowd the first-level cache until then. */
INLINE void prefetch_far(const void *p, size_t offset, size_t bytes) {
    UNROLL
    for (size_t i = 0; i < bytes; i += CACHE_LINE)
        __builtin_prefetch(address_past(p, offset + i), 0, 2);
}

#endif
