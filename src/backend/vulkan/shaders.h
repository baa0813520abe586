/* shaders.h: the shaders in this build, and the constants that make a pipeline of one. */
#ifndef KEEL_BACKEND_VULKAN_SHADERS_H
#define KEEL_BACKEND_VULKAN_SHADERS_H

#include "backend/vulkan/shaders/args.h"

/* X(name), for shaders/NAME.comp */
#define PLAIN_SHADERS(X)                                                                           \
    X(repack)                                                                                      \
    X(embed)                                                                                       \
    X(gather)                                                                                      \
    X(gate)                                                                                        \
    X(leaders)                                                                                     \
    X(to_bytes)                                                                                    \
    X(to_halves)                                                                                   \
    X(matvec)                                                                                      \
    X(matvec_float)                                                                                \
    X(matmul_dot)                                                                                  \
    X(matmul_float)                                                                                \
    X(route)                                                                                       \
    X(group_pairs)                                                                                 \
    X(sum_experts)                                                                                 \
    X(cache_store)                                                                                 \
    X(attend_plain)                                                                                \
    X(attend_merge)                                                                                \
    X(convolve)                                                                                    \
    X(scan)                                                                                        \
    X(gated_norm)

/* These are in the build only if KEEL_VULKAN_MATRICES is 1. */
#define MATRIX_SHADERS(X) X(matmul_coop) X(attend_coop)

typedef enum {
#define X(name) SHADER_##name,
    PLAIN_SHADERS(X) MATRIX_SHADERS(X)
#undef X
} shader_id;

/* The device supplies `subgroup`, `lanes` and `tile`. */
typedef struct {
    shader_id shader;
#define X(id, name, unused) uint32_t name;
    SHADER_CONSTANTS(X)
#undef X
} vulkan_kernel;

#endif
