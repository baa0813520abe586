/* vendor_host.h: the kernels' vendor header for the CPU. It uses the same tiles as AMD chips do. */
#ifndef KEEL_TESTS_EMULATOR_VENDOR_HOST_H
#define KEEL_TESTS_EMULATOR_VENDOR_HOST_H

#include "emulator/lanes.h"

#include <math.h>
#include <time.h>

/* NOLINTBEGIN(misc-use-internal-linkage): driver.c declares and calls each kernel. */
#define KERNEL(name, threads, blocks, type)                                                        \
    static void name##_body(type a);                                                               \
    emulated_kernel emulated_##name;                                                               \
    void emulated_##name(const void *args) {                                                       \
        name##_body(*(const type *)args);                                                          \
    }                                                                                              \
    static void name##_body(const type a)
/* NOLINTEND(misc-use-internal-linkage) */

#define SHARED static __attribute__((aligned(16)))
#define shared_pointer(type, array) ((type *)(array))
#define MATVEC_PASSES 4u
#define NO_UNROLL
#define ROOMY_KERNELS

INLINE uint32_t thread_index(void) {
    return emulated_self.thread;
}

INLINE uint32_t block_x(void) {
    return emulated_self.block[0];
}

INLINE uint32_t block_y(void) {
    return emulated_self.block[1];
}

INLINE uint32_t block_z(void) {
    return emulated_self.block[2];
}

/* Tens of nanoseconds, so that the host must find the rate out. */
INLINE uint64_t steady_ticks(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 100000000 + (uint64_t)now.tv_nsec / 10;
}

INLINE void barrier(void) {
    emulate_barrier();
}

INLINE uint32_t shuffle_xor_bits(uint32_t value, uint32_t mask) {
    return emulate_shuffle(value, thread_index() ^ mask);
}

/* Keeps what is computed from a value inside its loop, where hoisting would take too many
 * registers. */
INLINE uint32_t afresh(uint32_t value) {
    return value;
}

INLINE int32_t dot4(uint32_t a, uint32_t b, int32_t sum) {
    for (uint32_t at = 0; at < 32; at += 8)
        sum += (int8_t)(a >> at) * (int8_t)(b >> at);
    return sum;
}

INLINE float dot2(uint32_t a, uint32_t b, float sum) {
    return sum + low_half(a) * low_half(b) + high_half(a) * high_half(b);
}

/* Bytes `first` and `first + 1`, each in the low half of a 16-bit word under `fill`. */
INLINE uint32_t spread_bytes(uint32_t bytes, uint32_t first, uint32_t fill) {
    uint32_t low = bytes >> (8 * first) & 0xff, high = bytes >> (8 * first + 8) & 0xff;
    return low | fill << 8 | high << 16 | fill << 24;
}

/* Which nibble has place `i` for look_up, as a shift. Each vendor has its own order. */
INLINE uint32_t look_up_at(uint32_t i) {
    return i % 4 * 8 + i / 4 * 4;
}

/* Eight bytes from a table of eight. No nibble of `places` is above 7. */
INLINE u32x2 look_up(u32x2 table, uint32_t places) {
    uint64_t entries = (uint64_t)table[1] << 32 | table[0];
    u32x2 out = {0, 0};
    for (uint32_t i = 0; i < 8; i++)
        out[i / 4] |= (uint32_t)(entries >> 8 * (places >> look_up_at(i) & 15) & 0xff) << i % 4 * 8;
    return out;
}

/* Fills each byte with its top bit. */
INLINE uint32_t sign_masks(uint32_t bytes) {
    return (bytes >> 7 & 0x01010101u) * 0xff;
}

INLINE float fast_exp2(float x) {
    return exp2f(x);
}

INLINE float fast_log2(float x) {
    return log2f(x);
}

INLINE float fast_rsqrt(float x) {
    return 1 / sqrtf(x);
}

INLINE float fast_inverse(float x) {
    return 1 / x;
}

INLINE f32x2 turn_sin_cos(float turns) {
    return (f32x2){sinf(turns * 2 * (float)M_PI), cosf(turns * 2 * (float)M_PI)};
}

/* For weights, which are read once and should not push anything out of a cache. */
INLINE u32x4 load_once(const u32x4 *p) {
    return *p;
}

INLINE void finish_tile(void) {
}

#include "backend/gpu/kernels/tile_dot.h"

#endif
