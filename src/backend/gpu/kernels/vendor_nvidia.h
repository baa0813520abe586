/* vendor_nvidia.h: lanes.h for PTX, from compute capability 8.0 on. */
#ifndef KEEL_BACKEND_GPU_KERNELS_VENDOR_NVIDIA_H
#define KEEL_BACKEND_GPU_KERNELS_VENDOR_NVIDIA_H

/* clang has no launch bounds in C, so cmake/ptx_bounds.cmake turns this comment into them. It also
 * begins each kernel that is not early with what await_previous does. */
#define ENTRY(name, threads, blocks, type, start)                                                  \
    __asm__("// bounds " #name " " #threads " " #blocks " " #start);                               \
    __attribute__((nvptx_kernel)) void name(const type a)
#define KERNEL(name, threads, blocks, type) ENTRY(name, threads, blocks, type, waits)
#define EARLY_KERNEL(name, threads, blocks, type) ENTRY(name, threads, blocks, type, early)

/* A comment in the PTX, which cuda_overlap.c opens up for compute capability 9.0 and later. */
#define FROM_SM90(instructions) "/*90 " instructions " 90*/"

INLINE void await_previous(void) {
    __asm__ volatile(FROM_SM90("griddepcontrol.wait; griddepcontrol.launch_dependents;")::
                         : "memory");
}

INLINE void prefetch(const void *from, uint32_t bytes) {
    __asm__ volatile(FROM_SM90("cp.async.bulk.prefetch.L2.global [%0], %1;")::"l"(from),
                     "r"(bytes));
}

#define SHARED static __attribute__((address_space(3), loader_uninitialized, aligned(16)))
#define shared_pointer(type, array) ((type *)(array))
#define MATVEC_PASSES 4u
#define NO_UNROLL _Pragma("nounroll")

INLINE uint32_t thread_index(void) {
    return (uint32_t)__nvvm_read_ptx_sreg_tid_x();
}

INLINE uint32_t block_x(void) {
    return (uint32_t)__nvvm_read_ptx_sreg_ctaid_x();
}

INLINE uint32_t block_y(void) {
    return (uint32_t)__nvvm_read_ptx_sreg_ctaid_y();
}

INLINE uint32_t block_z(void) {
    return (uint32_t)__nvvm_read_ptx_sreg_ctaid_z();
}

INLINE uint64_t steady_ticks(void) {
    uint64_t ticks;
    __asm__ volatile("mov.u64 %0, %%globaltimer;" : "=l"(ticks));
    return ticks;
}

INLINE void barrier(void) {
    __syncthreads();
}

INLINE uint32_t shuffle_xor_bits(uint32_t value, uint32_t mask) {
    return (uint32_t)__nvvm_shfl_sync_bfly_i32(~0u, (int)value, (int)mask, 31);
}

INLINE uint32_t afresh(uint32_t value) {
    __asm__ volatile("" : "+r"(value));
    return value;
}

INLINE int32_t dot4(uint32_t a, uint32_t b, int32_t sum) {
    __asm__("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
}

INLINE uint32_t spread_bytes(uint32_t bytes, uint32_t first, uint32_t fill) {
    return (uint32_t)__nvvm_prmt((int)bytes, (int)fill, (int)(0x4140 + first * 0x0101));
}

INLINE uint32_t look_up_at(uint32_t i) {
    return 4 * i;
}

INLINE u32x2 look_up(u32x2 table, uint32_t places) {
    return (u32x2){(uint32_t)__nvvm_prmt((int)table[0], (int)table[1], (int)places),
                   (uint32_t)__nvvm_prmt((int)table[0], (int)table[1], (int)(places >> 16))};
}

INLINE uint32_t sign_masks(uint32_t bytes) {
    __asm__("prmt.b32 %0, %0, 0, 0xba98;" : "+r"(bytes));
    return bytes;
}

INLINE float fast_exp2(float x) {
    return __nvvm_ex2_approx_ftz_f(x);
}

INLINE float fast_log2(float x) {
    return __nvvm_lg2_approx_ftz_f(x);
}

INLINE float fast_rsqrt(float x) {
    return __nvvm_rsqrt_approx_f(x);
}

INLINE float fast_inverse(float x) {
    return __nvvm_rcp_approx_ftz_f(x);
}

INLINE f32x2 turn_sin_cos(float turns) {
    float angle = turns * 6.28318531f;
    return (f32x2){__nvvm_sin_approx_f(angle), __nvvm_cos_approx_f(angle)};
}

INLINE u32x4 load_once(const u32x4 *p) {
    uint32_t x, y, z, w;
    __asm__("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
            : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
            : "l"(p));
    return (u32x4){x, y, z, w};
}

/* Tiles are two m16n8k16 products side by side. */

#define TILE_LANE_ROWS 2
#define TILE_KEYS_128 64
#define TILE_LOOP UNROLL

typedef struct {
    float v[8];
} tile_sum;

typedef struct {
    uint32_t r[4];
} tile_left, tile_right;

INLINE uint32_t tile_slot(uint32_t i) {
    return i / 2 % 2;
}

INLINE uint32_t tile_row(uint32_t slot) {
    return thread_index() % WARP / 4 + 8 * slot;
}

INLINE uint32_t tile_column(uint32_t i) {
    return thread_index() % 4 * 2 + i % 2 + i / 4 * 8;
}

#define TILE_ROW_MASKS {1, 2}

INLINE uint32_t shared_address(const f16 *p) {
    return (uint32_t)(uintptr_t)(const __attribute__((address_space(3))) f16 *)p;
}

#define ROOMY_KERNELS
#define COPIES_BEHIND

INLINE void start_copy(u32x4 *to_shared, const u32x4 *from) {
    __asm__ volatile(
        "cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address((const f16 *)to_shared)),
        "l"(from)
        : "memory");
}

INLINE void finish_copies(void) {
    __asm__ volatile("cp.async.wait_all;" ::: "memory");
}

#define LOAD_MATRICES(form, t, p)                                                                  \
    __asm__ volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];"    \
                     : "=r"((t).r[0]), "=r"((t).r[1]), "=r"((t).r[2]), "=r"((t).r[3])              \
                     : "r"(shared_address(p))                                                      \
                     : "memory")

INLINE tile_left tile_load_left(const f16 *p, uint32_t stride) {
    uint32_t lane = thread_index() % WARP;
    tile_left t;
    LOAD_MATRICES("", t, p + lane % 16 * stride + lane / 16 * 8);
    return t;
}

INLINE tile_right tile_load_columns(const f16 *p, uint32_t stride) {
    uint32_t lane = thread_index() % WARP;
    tile_right t;
    LOAD_MATRICES("", t, p + (lane % 8 + lane / 16 * 8) * stride + lane / 8 % 2 * 8);
    return t;
}

INLINE tile_right tile_load_rows(const f16 *p, uint32_t stride) {
    uint32_t lane = thread_index() % WARP;
    tile_right t;
    LOAD_MATRICES(".trans", t, p + lane % 16 * stride + lane / 16 * 8);
    return t;
}

INLINE tile_left tile_to_left(const tile_sum *s) {
    return (tile_left){{pack_halves(s->v[0], s->v[1]), pack_halves(s->v[2], s->v[3]),
                        pack_halves(s->v[4], s->v[5]), pack_halves(s->v[6], s->v[7])}};
}

INLINE void tile_multiply_add(tile_sum *s, tile_left a, tile_right b) {
    UNROLL
    for (uint32_t half = 0; half < 2; half++) {
        float *v = s->v + 4 * half;
        __asm__ volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, "
                         "{%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                         : "+f"(v[0]), "+f"(v[1]), "+f"(v[2]), "+f"(v[3])
                         : "r"(a.r[0]), "r"(a.r[1]), "r"(a.r[2]), "r"(a.r[3]), "r"(b.r[2 * half]),
                           "r"(b.r[2 * half + 1]));
    }
}

INLINE void tile_multiply_own(tile_sum *s, u32x4 left, u32x4 right) {
    tile_multiply_add(s, (tile_left){{left[0], left[2], left[1], left[3]}},
                      (tile_right){{right[0], right[1], right[2], right[3]}});
}

#endif
