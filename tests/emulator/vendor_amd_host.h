/* vendor_amd_host.h: the real vendor_amd.h and its tiles on the CPU, over emulated builtins.
 * EMULATED_FAMILY is 9, 10, 11 or 12. */
#ifndef KEEL_TESTS_EMULATOR_VENDOR_AMD_HOST_H
#define KEEL_TESTS_EMULATOR_VENDOR_AMD_HOST_H

#include "base/clock.h"
#include "emulator/amd_instructions.h"
#include "emulator/lanes.h"

#include <math.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the compiler's names */
#if EMULATED_FAMILY == 9
#define __GFX9__
#elif EMULATED_FAMILY == 10
#define __GFX10__
#elif EMULATED_FAMILY == 11
#define __GFX11__
#else
#define __GFX12__
#endif

#define __builtin_amdgcn_wavefrontsize() (EMULATED_FAMILY == 9 ? 64u : 32u)
#define __builtin_amdgcn_workitem_id_x() emulated_self.thread
#define __builtin_amdgcn_workgroup_id_x() emulated_self.block[0]
#define __builtin_amdgcn_workgroup_id_y() emulated_self.block[1]
#define __builtin_amdgcn_workgroup_id_z() emulated_self.block[2]
#define __builtin_amdgcn_s_barrier() emulate_barrier()
#define __builtin_amdgcn_fence(order, scope, memory) (void)0
#define __builtin_amdgcn_sched_barrier(mask) (void)0
#define __builtin_readsteadycounter() (clock_now() / 10) /* 100 MHz */
#define __builtin_nontemporal_load(p) (*(p))

/* So that a shuffle goes the short way in some blocks, and the general way in others. */
#define __builtin_constant_p(mask) (emulated_self.block[0] % 2 == 0 && amd_is_uniform(mask))
#define __builtin_amdgcn_ds_bpermute(address, value)                                               \
    amd_bpermute(__builtin_amdgcn_wavefrontsize(), address, value)
#define __builtin_amdgcn_update_dpp(old, value, control, rows, banks, bound) amd_dpp(value, control)
#define __builtin_amdgcn_permlanex16(old, value, first, last, inactive, bound)                     \
    amd_permlanex16(value, first, last)

#define __builtin_amdgcn_perm amd_perm
#define __builtin_amdgcn_sdot4(a, b, sum, clamp) dot_bytes(true, a, true, b, sum)
#define __builtin_amdgcn_sudot4(a_signed, a, b_signed, b, sum, clamp)                              \
    dot_bytes(a_signed, a, b_signed, b, sum)
#define __builtin_amdgcn_fdot2(a, b, sum, clamp) amd_dot2(halves_bits(a), halves_bits(b), sum)

#define EMULATED_WMMA(instruction, a, b, c)                                                        \
    __extension__({                                                                                \
        __typeof__(c) result = (c);                                                                \
        instruction(&(a), &(b), (float *)&result);                                                 \
        result;                                                                                    \
    })
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, c) EMULATED_WMMA(amd_wmma_gfx11, a, b, c)
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(a, b, c)                                  \
    EMULATED_WMMA(amd_wmma_gfx12, a, b, c)

#define __builtin_amdgcn_exp2f exp2f
#define __builtin_amdgcn_logf log2f
#define __builtin_amdgcn_rsqf(x) (1 / sqrtf(x))
#define __builtin_amdgcn_rcpf(x) (1 / (x))
#define __builtin_amdgcn_sinf(turns) sinf((turns) * 2 * (float)M_PI)
#define __builtin_amdgcn_cosf(turns) cosf((turns) * 2 * (float)M_PI)
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static inline int32_t dot_bytes(bool a_signed, int32_t a, bool b_signed, int32_t b, int32_t sum) {
    for (uint32_t at = 0; at < 32; at += 8)
        sum += (a_signed ? (int8_t)(a >> at) : (uint8_t)(a >> at)) *
               (b_signed ? (int8_t)(b >> at) : (uint8_t)(b >> at));
    return sum;
}

/* Its assembly names AMD's registers. */
#define afresh afresh_on_a_chip
#include "backend/gpu/kernels/vendor_amd.h"
#undef afresh
#define afresh(value) (value)

#undef KERNEL
#undef SHARED
#undef NO_UNROLL
#define ENTRY_POINT(family, name) ENTRY_POINT_OF(family, name)
#define ENTRY_POINT_OF(family, name) gfx##family##_##name
#define KERNEL(name, threads, blocks, type)                                                        \
    static void name##_body(type a);                                                               \
    emulated_kernel ENTRY_POINT(EMULATED_FAMILY, name);                                            \
    void ENTRY_POINT(EMULATED_FAMILY, name)(const void *args) {                                    \
        name##_body(*(const type *)args);                                                          \
    }                                                                                              \
    static void name##_body(const type a)
#define SHARED static __attribute__((aligned(16)))
#define NO_UNROLL

#endif
