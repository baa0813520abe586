/* project.h: what the mat-vec and the tiled product share: tasks, the norm and the last step.
 *
 * The norm's weights are applied to the input, but its 1 / rms is applied to the results. So an
 * input is converted in one pass, without waiting for its sum of squares. */
#ifndef KEEL_BACKEND_GPU_KERNELS_PROJECT_H
#define KEEL_BACKEND_GPU_KERNELS_PROJECT_H

#include "backend/gpu/kernels/weights.h"

INLINE uint32_t part_of_task(const project_args *a, uint32_t task) {
    uint32_t part = 0;
    UNROLL
    for (uint32_t i = 1; i < KERNEL_PARTS; i++)
        part += task >= a->parts[i].first_task;
    return part;
}

INLINE uint32_t count_pairs(const project_args *a) {
    return *a->pairs.n_tokens * a->pairs.fan;
}

INLINE float norm_scale(const project_args *a, float squares) {
    return a->norm ? fast_rsqrt(squares / (float)a->width + a->eps) : 1;
}

typedef struct {
    f32x4 low, high;
} eight_floats;

typedef struct {
    eight_floats x, norm;
} fetched_input;

/* Zeros past the end. Waits for no load, so that several can be under way. */
INLINE fetched_input fetch_input(const project_args *a, uint32_t token, uint32_t at) {
    fetched_input f = {{{0}, {0}}, {{0}, {0}}};
    if (at < a->width)
        f.x = *(const eight_floats *)(a->in + (size_t)token * a->width + at);
    if (at < a->width && a->norm)
        f.norm = *(const eight_floats *)(a->norm + at);
    return f;
}

/* Times the norm's weights. Adds the squares from before that. */
INLINE eight_floats normed_input(const project_args *a, fetched_input f, float *squares) {
    if (!a->norm)
        return f.x;
    f32x4 both = f.x.low * f.x.low + f.x.high * f.x.high;
    *squares += (both[0] + both[1]) + (both[2] + both[3]);
    return (eight_floats){f.x.low * f.norm.low, f.x.high * f.norm.high};
}

INLINE eight_floats load_input(const project_args *a, uint32_t token, uint32_t at, float *squares) {
    return normed_input(a, fetch_input(a, token, at), squares);
}

INLINE float largest_magnitude(eight_floats x) {
    float largest = 0;
    UNROLL
    for (uint32_t i = 0; i < 4; i++) {
        largest = __builtin_fmaxf(largest, __builtin_fabsf(x.low[i]));
        largest = __builtin_fmaxf(largest, __builtin_fabsf(x.high[i]));
    }
    return largest;
}

/* Gives each lane one warp's value, or 0, after a barrier; a lanes_ function then finishes a
 * reduction over the block. `spare` is WARP floats of shared memory. */
INLINE float exchange_warps(float value, float *spare, uint32_t threads) {
    if (lane_index() == 0)
        spare[warp_index()] = value;
    barrier();
    return lane_index() < threads / WARP ? spare[lane_index()] : 0;
}

INLINE float gated_activation(const project_args *a, float gate, float up) {
    up = __builtin_fmaxf(-a->limit, __builtin_fminf(up, a->limit));
    if (!a->steep)
        return __builtin_fminf(silu(gate), a->limit) * up;
    gate = __builtin_fminf(gate, a->limit);
    return gate * sigmoid(1.702f * gate) * (up + 1);
}

/* What is at `out`, if the result depends on that. Apart, so that it can be loaded early. */
INLINE float old_result(const project_args *a, const float *out) {
    return a->result == RESULT_ADD || a->result == RESULT_GATED_OUT ? *out : 0;
}

/* For RESULT_GATED, `y` is the finished value. */
INLINE float new_result(const project_args *a, float old, float y) {
    if (a->result == RESULT_RELU_SQUARED)
        return y > 0 ? y * y : 0;
    return a->result == RESULT_GATED_OUT ? gated_activation(a, old, y) : y + old;
}

INLINE void put_result(const project_args *a, float *out, float y) {
    *out = new_result(a, old_result(a, out), y);
}

/* For a kernel that has no barrier of its own before it decodes weights. */
INLINE void provide_grids(const project_args *a, uint32_t threads) {
    if (a->has_small_grid) {
        stage_small_grids(threads);
        barrier();
    }
}

#endif
