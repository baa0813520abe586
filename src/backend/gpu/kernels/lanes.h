/* lanes.h: the language that kernels are written in: plain C, and one small header a vendor.
 *
 * A vendor header defines:
 *   KERNEL(name, threads, blocks, type)  an entry point with argument `a`, compiled so that
 *                                        `blocks` blocks fit on a compute unit where that applies
 *   SHARED, shared_pointer(type, array)  a block's shared memory, and a plain pointer to it
 *   thread_index, block_x/y/z, barrier, shuffle_xor_bits, afresh
 *   dot4, spread_bytes, look_up, look_up_at, sign_masks
 *   fast_exp2, fast_log2, fast_rsqrt, fast_inverse, turn_sin_cos, load_once
 *   steady_ticks   a clock of any fixed rate, the same on all compute units
 *   MATVEC_PASSES  the groups of a row that a lane has registers to keep in flight
 *   matrix tiles (see tile_layout.h, and tile_dot.h, which any chip can use)
 *
 * Where a kernel can start while the one before it still runs, the header also defines:
 *   EARLY_KERNEL    as KERNEL, but every thread must call await_previous. Until then it may not
 *                   write, nor read what the kernel before it writes
 *   prefetch        asks the cache for some 16-byte pieces of memory, and does not wait
 *
 * Where kernels that take 255 registers a lane are of use, it defines ROOMY_KERNELS. Where it can
 * copy to shared memory in the background, it defines COPIES_BEHIND, start_copy and finish_copies.
 *
 * Every lane of a warp takes part in a shuffle or a tile operation, and every thread that has not
 * returned takes part in a barrier. */
#ifndef KEEL_BACKEND_GPU_KERNELS_LANES_H
#define KEEL_BACKEND_GPU_KERNELS_LANES_H

#include "backend/gpu/kernels/kernels.h"

#include <stddef.h>

#define LOG2_E 1.44269504f

typedef _Float16 f16;
typedef f16 f16x2 __attribute__((vector_size(4)));
typedef uint32_t u32x2 __attribute__((vector_size(8)));
typedef uint32_t u32x4 __attribute__((vector_size(16)));
typedef float f32x2 __attribute__((vector_size(8)));
typedef float f32x4 __attribute__((vector_size(16)));

#define BITS_AS(to, from, value)                                                                   \
    ((union {                                                                                      \
         from in;                                                                                  \
         to out;                                                                                   \
     }){.in = (value)}                                                                             \
         .out)

INLINE float as_float(uint32_t bits) {
    return BITS_AS(float, uint32_t, bits);
}

INLINE uint32_t as_bits(float value) {
    return BITS_AS(uint32_t, float, value);
}

INLINE f16x2 as_halves(uint32_t bits) {
    return BITS_AS(f16x2, uint32_t, bits);
}

INLINE uint32_t halves_bits(f16x2 value) {
    return BITS_AS(uint32_t, f16x2, value);
}

INLINE uint32_t pack_halves(float low, float high) {
    return halves_bits((f16x2){(f16)low, (f16)high});
}

INLINE float low_half(uint32_t bits) {
    return (float)as_halves(bits)[0];
}

INLINE float high_half(uint32_t bits) {
    return (float)as_halves(bits)[1];
}

INLINE uint32_t least(uint32_t a, uint32_t b) {
    return a < b ? a : b;
}

INLINE uint32_t ceil_div(uint32_t a, uint32_t b) {
    return (a + b - 1) / b;
}

#ifdef __NVPTX__
#include "backend/gpu/kernels/vendor_nvidia.h"
#elif defined(__AMDGCN__)
#include "backend/gpu/kernels/vendor_amd.h"
#elif defined(EMULATED_FAMILY)
#include "emulator/vendor_amd_host.h"
#else
#include "emulator/vendor_host.h"
#endif

/* For a pointer that the compiler cannot tell from one to shared memory, and so would load slowly.
 */
#if defined(__NVPTX__) || defined(__AMDGCN__)
#define GLOBAL __attribute__((address_space(1)))
#else
#define GLOBAL
#endif

#ifndef EARLY_KERNEL
#define EARLY_KERNEL KERNEL

INLINE void await_previous(void) {
}

INLINE void prefetch(const void *from, uint32_t bytes) {
    (void)from;
    (void)bytes;
}
#endif

#ifndef COPIES_BEHIND
INLINE void start_copy(u32x4 *to_shared, const u32x4 *from) {
    *to_shared = *from;
}

INLINE void finish_copies(void) {
}
#endif

INLINE uint32_t lane_index(void) {
    return thread_index() % WARP;
}

INLINE uint32_t warp_index(void) {
    return thread_index() / WARP;
}

/* What lane `from` has. */
INLINE float from_lane(float value, uint32_t from) {
    return as_float(shuffle_xor_bits(as_bits(value), lane_index() ^ from));
}

INLINE float shuffle_xor(float value, uint32_t mask) {
    return as_float(shuffle_xor_bits(as_bits(value), mask));
}

/* Both give every lane the result for its aligned run of `lanes` lanes. */
INLINE float lanes_sum(float value, uint32_t lanes) {
    UNROLL
    for (uint32_t mask = 1; mask < lanes; mask *= 2)
        value += shuffle_xor(value, mask);
    return value;
}

INLINE float lanes_max(float value, uint32_t lanes) {
    UNROLL
    for (uint32_t mask = 1; mask < lanes; mask *= 2)
        value = __builtin_fmaxf(value, shuffle_xor(value, mask));
    return value;
}

INLINE float fast_exp(float x) {
    return fast_exp2(x * LOG2_E);
}

INLINE float sigmoid(float x) {
    return fast_inverse(1 + fast_exp(-x));
}

INLINE float silu(float x) {
    return x * sigmoid(x);
}

/* Four signed bytes to four halves: (byte * unit) * scale + offset, where unit is a power of two.
 * A byte under the exponent 0x64 reads as 1024 + byte, so no conversion instruction is needed. */
INLINE u32x2 bytes_to_halves(uint32_t bytes, float unit, float scale, float offset) {
    f16x2 times = as_halves(pack_halves(unit, unit));
    f16x2 less = as_halves(pack_halves(-1152 * unit, -1152 * unit));
    f16x2 scales = as_halves(pack_halves(scale, scale));
    f16x2 offsets = as_halves(pack_halves(offset, offset));
    uint32_t biased = bytes ^ 0x80808080u;
    f16x2 low = as_halves(spread_bytes(biased, 0, 0x64)) * times + less;
    f16x2 high = as_halves(spread_bytes(biased, 2, 0x64)) * times + less;
    return (u32x2){halves_bits(low * scales + offsets), halves_bits(high * scales + offsets)};
}

#endif
