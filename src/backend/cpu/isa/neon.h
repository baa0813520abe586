/* neon.h: vectors for 64-bit Arm with the dot product instructions. kernel/vector.h says what each
 * operation does. */
#ifndef KEEL_BACKEND_CPU_ISA_NEON_H
#define KEEL_BACKEND_CPU_ISA_NEON_H

#define IN_SET(name) neon_##name
#define LANES 4
#define INT8_VECTORS 2
#define INT8_TOKENS 4
#define FLOAT_VECTORS 4
#define FLOAT_TOKENS 6
#define ATTENTION_VECTORS 4
#define INT8_OFFSET 0
#define HAS_FAST_GATHER 0

#include "backend/cpu/isa/narrow.h"
#include "backend/cpu/isa/picking.h"

#include <arm_neon.h>

INLINE vfloat load_f16(const void *p) {
    return (vfloat)vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(p)));
}

INLINE vfloat load_bf16(const void *p) {
    return (vfloat)vshll_n_u16(vreinterpret_u16_u8(vld1_u8(p)), 16);
}

INLINE vfloat load_int8(const void *p) {
    int8x8_t bytes = vget_low_s8((int8x16_t)splat_int32(p));
    return to_float((vint)vmovl_s16(vget_low_s16(vmovl_s8(bytes))));
}

INLINE vfloat load_int16(const void *p) {
    return to_float((vint)vmovl_s16(vreinterpret_s16_u8(vld1_u8(p))));
}

INLINE vfloat splat_f16(const void *p) {
    uint16_t half;
    memcpy(&half, p, sizeof half);
    return (vfloat)vcvt_f32_f16(vreinterpret_f16_u16(vdup_n_u16(half)));
}

INLINE void store_f16(void *p, vfloat v) {
    vst1_u8(p, vreinterpret_u8_f16(vcvt_f16_f32((float32x4_t)v)));
}

INLINE void store_int8(void *p, vfloat whole_numbers) {
    int16x4_t halves = vqmovn_s32(vcvtnq_s32_f32((float32x4_t)whole_numbers));
    int8x8_t bytes = vqmovn_s16(vcombine_s16(halves, halves));
    memcpy(p, &bytes, LANES);
}

INLINE float sum_lanes(vfloat v) {
    return vaddvq_f32((float32x4_t)v);
}

INLINE float max_lanes(vfloat v) {
    return vmaxvq_f32((float32x4_t)v);
}

INLINE void transpose(vfloat v[LANES]) {
    uint32x4x2_t upper = vtrnq_u32((uint32x4_t)v[0], (uint32x4_t)v[1]);
    uint32x4x2_t lower = vtrnq_u32((uint32x4_t)v[2], (uint32x4_t)v[3]);
    UNROLL
    for (size_t i = 0; i < 2; i++) {
        v[i] = (vfloat)vtrn1q_u64((uint64x2_t)upper.val[i], (uint64x2_t)lower.val[i]);
        v[i + 2] = (vfloat)vtrn2q_u64((uint64x2_t)upper.val[i], (uint64x2_t)lower.val[i]);
    }
}

INLINE vfloat keep(vfloat v) {
    __asm__("" : "+w"(v));
    return v;
}

INLINE vint pick_bytes(const void *sixteen, vint indexes) {
    return (vint)vqtbl1q_u8(vld1q_u8(sixteen), (uint8x16_t)indexes);
}

INLINE vint shift_down(vint v, vint counts) {
    return (vint)vshlq_u32((uint32x4_t)v, (int32x4_t)-counts);
}

INLINE vbytes look_up(const int8_t levels[16], uint8_t offset, vbytes places) {
    return (vbytes)vqtbl1q_u8((uint8x16_t)(load_bytes(levels) + offset), (uint8x16_t)places);
}

INLINE vbytes choose_bytes(uint64_t bits, vbytes yes, vbytes no) {
    uint8x16_t each = vcombine_u8(vdup_n_u8((uint8_t)bits), vdup_n_u8((uint8_t)(bits >> 8)));
    uint8x16_t set = vtstq_u8(each, (uint8x16_t)vdupq_n_u64(0x8040201008040201));
    return (vbytes)vbslq_u8(set, (uint8x16_t)yes, (uint8x16_t)no);
}

/* Bytes shift on their own here, so the compiler can often leave out the caller's mask. */
INLINE vbytes move_bits(vbytes v, uint32_t from, uint32_t further, uint32_t to) {
    (void)further;
    return from > to ? v >> (uint8_t)(from - to) : v << (uint8_t)(to - from);
}

/* Both sides of a product are signed. Codes of fewer than 8 bits read the same either way. */
INLINE vbytes codes_from_int8(vbytes v) {
    return v;
}

INLINE vdot dot_add(vdot sum, vbytes codes, vbytes x, uint32_t bits, uint32_t nth, uint32_t count) {
    (void)bits, (void)nth, (void)count;
    sum.wide = (vint)vdotq_s32((int32x4_t)sum.wide, (int8x16_t)codes, (int8x16_t)x);
    return sum;
}

#endif
