/* vendor_amd.h: lanes.h for Radeon GPUs, from gfx906 on. A wave is one warp, except on gfx906,
 * where it is two. */
#ifndef KEEL_BACKEND_GPU_KERNELS_VENDOR_AMD_H
#define KEEL_BACKEND_GPU_KERNELS_VENDOR_AMD_H

#define KERNEL(name, threads, blocks, type)                                                        \
    __attribute__((amdgpu_kernel, visibility("protected"),                                         \
                   amdgpu_flat_work_group_size(threads, threads))) void                            \
    name(const type a)

#define SHARED static __attribute__((address_space(3), loader_uninitialized, aligned(16)))
#define shared_pointer(type, array) ((type *)(array))
#define MATVEC_PASSES 2u
#define NO_UNROLL _Pragma("nounroll")

INLINE uint32_t thread_index(void) {
    return __builtin_amdgcn_workitem_id_x();
}

INLINE uint32_t block_x(void) {
    return __builtin_amdgcn_workgroup_id_x();
}

INLINE uint32_t block_y(void) {
    return __builtin_amdgcn_workgroup_id_y();
}

INLINE uint32_t block_z(void) {
    return __builtin_amdgcn_workgroup_id_z();
}

INLINE uint64_t steady_ticks(void) {
    return __builtin_readsteadycounter();
}

/* Orders shared memory alone, which is all that threads of a block exchange through. */
INLINE void barrier(void) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup", "local");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup", "local");
}

/* Moves within 16 lanes, which take one ordinary instruction. */
#define SWAP_ONES 0xb1
#define SWAP_TWOS 0x4e
#define REVERSE_FOURS 0x1b
#define REVERSE_EIGHTS 0x141
#define ROTATE_BY_EIGHT 0x128
#define MOVE_LANES(value, how) __builtin_amdgcn_update_dpp(0, value, how, 0xf, 0xf, true)

/* The general way goes through the unit for shared memory, and has to be waited for. */
INLINE uint32_t shuffle_xor_bits(uint32_t value, uint32_t mask) {
    switch (__builtin_constant_p(mask) ? mask : 0) {
    case 1:
        return (uint32_t)MOVE_LANES((int)value, SWAP_ONES);
    case 2:
        return (uint32_t)MOVE_LANES((int)value, SWAP_TWOS);
    case 4:
        return (uint32_t)MOVE_LANES(MOVE_LANES((int)value, REVERSE_EIGHTS), REVERSE_FOURS);
    case 8:
        return (uint32_t)MOVE_LANES((int)value, ROTATE_BY_EIGHT);
#ifndef __GFX9__
    case 16:
        return __builtin_amdgcn_permlanex16(value, value, 0x76543210, 0xfedcba98, false, false);
#endif
    default: {
        uint32_t lane = thread_index() % __builtin_amdgcn_wavefrontsize();
        return (uint32_t)__builtin_amdgcn_ds_bpermute((int)((lane ^ mask) * 4), (int)value);
    }
    }
}

INLINE uint32_t afresh(uint32_t value) {
    __asm__ volatile("" : "+v"(value));
    return value;
}

INLINE int32_t dot4(uint32_t a, uint32_t b, int32_t sum) {
#if defined(__GFX11__) || defined(__GFX12__)
    return __builtin_amdgcn_sudot4(true, (int)a, true, (int)b, sum, false);
#else
    return __builtin_amdgcn_sdot4((int)a, (int)b, sum, false);
#endif
}

INLINE float dot2(uint32_t a, uint32_t b, float sum) {
    return __builtin_amdgcn_fdot2(as_halves(a), as_halves(b), sum, false);
}

INLINE uint32_t spread_bytes(uint32_t bytes, uint32_t first, uint32_t fill) {
    return __builtin_amdgcn_perm(fill, bytes, 0x04010400 + first * 0x00010001);
}

INLINE uint32_t look_up_at(uint32_t i) {
    return i % 4 * 8 + i / 4 * 4;
}

INLINE u32x2 look_up(u32x2 table, uint32_t places) {
    return (u32x2){__builtin_amdgcn_perm(table[1], table[0], places & 0x07070707u),
                   __builtin_amdgcn_perm(table[1], table[0], places >> 4 & 0x07070707u)};
}

/* Selectors 8 to 11 spread the signs of the odd bytes. */
INLINE uint32_t sign_masks(uint32_t bytes) {
    return __builtin_amdgcn_perm(bytes << 8, bytes, 0x090b080a);
}

INLINE float fast_exp2(float x) {
    return __builtin_amdgcn_exp2f(x);
}

INLINE float fast_log2(float x) {
    return __builtin_amdgcn_logf(x);
}

INLINE float fast_rsqrt(float x) {
    return __builtin_amdgcn_rsqf(x);
}

INLINE float fast_inverse(float x) {
    return __builtin_amdgcn_rcpf(x);
}

INLINE f32x2 turn_sin_cos(float turns) {
    return (f32x2){__builtin_amdgcn_sinf(turns), __builtin_amdgcn_cosf(turns)};
}

INLINE u32x4 load_once(const u32x4 *p) {
    return __builtin_nontemporal_load(p);
}

/* Without this the scheduler starts the loads of many tiles at once, and runs out of registers. */
INLINE void finish_tile(void) {
    __builtin_amdgcn_sched_barrier(0);
}

#if defined(__GFX11__) || defined(__GFX12__)
#include "backend/gpu/kernels/tile_wmma.h"
#else
#define NO_MATRIX_UNITS
#include "backend/gpu/kernels/tile_dot.h"
#endif

#endif
