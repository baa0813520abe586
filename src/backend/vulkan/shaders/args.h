/* args.h: what the host and the shaders agree on. Both C and GLSL.
 *
 * A uint64_t is a device address, and 0 stands for an optional buffer that is left out. Shaders
 * read how many rows a step has from `count`, in the step record, so a grid may be too large. */
#ifndef KEEL_BACKEND_VULKAN_SHADERS_ARGS_H
#define KEEL_BACKEND_VULKAN_SHADERS_ARGS_H

#include "backend/gpu/codec/dialect.h"

/* X(constant_id, the host's name, the shaders' name). A shader's pipelines differ in these. */
#define SHADER_CONSTANTS(X)                                                                        \
    X(0, threads, THREADS)                                                                         \
    X(1, subgroup, SUBGROUP)                                                                       \
    X(2, lanes, LANES)   /* of a warp: the part of a subgroup that shuffles together */            \
    X(3, tile, TILE)     /* the side of a cooperative matrix */                                    \
    X(4, tokens, TOKENS) /* or queries, that a workgroup takes */                                  \
    X(5, staged_groups, STAGED_GROUPS)                                                             \
    X(6, type, TYPE) /* these six are a weight_form */                                             \
    X(7, codes, CODES)                                                                             \
    X(8, bits, BITS)                                                                               \
    X(9, scales, SCALES)                                                                           \
    X(10, own_bytes, OWN_BYTES)                                                                    \
    X(11, block_bytes, BLOCK_BYTES)                                                                \
    X(12, grid_values, GRID_VALUES)                                                                \
    X(13, grid_bits, GRID_BITS)                                                                    \
    X(14, grid_unit, GRID_UNIT) /* a float's bits */                                               \
    X(15, key_kind, KEY_KIND)   /* these four are a cache_form */                                  \
    X(16, key_bits, KEY_BITS)                                                                      \
    X(17, key_block, KEY_BLOCK)                                                                    \
    X(18, key_span, KEY_SPAN)                                                                      \
    X(19, key_size, KEY_SIZE)                                                                      \
    X(20, value_kind, VALUE_KIND)                                                                  \
    X(21, value_bits, VALUE_BITS)                                                                  \
    X(22, value_block, VALUE_BLOCK)                                                                \
    X(23, value_span, VALUE_SPAN)                                                                  \
    X(24, value_size, VALUE_SIZE)                                                                  \
    X(25, value_row, VALUE_ROW) /* in the cache: the key's size, if the value is part of it */     \
    X(26, passes, PASSES)       /* loads of each row that a lane of a mat-vec has in flight */

#define WORKGROUP_SIZE_ID 100

/* A repacking map says how to make each word of each group of a block. Its entries are pairs of
 * words. Entry g * MAP_WORDS + w is (its first term, its value for a block of zeros), and its terms
 * end where the next entry's begin. A term is (mask, byte | turn << 16): that byte of the block,
 * rotated left and masked, is xored in. */
#define MAP_WORDS 13u

STRUCT(repack_args) {
    uint64_t matrix, blocks, map;
    uint32_t matrix_groups, first_group, n_groups;
};

STRUCT(embed_args) {
    uint64_t count, rows, matrix, levels, y;
    uint32_t width, matrix_rows;
};

STRUCT(gather_args) {
    uint64_t count, chosen, x, y;
    uint32_t width;
};

STRUCT(leaders_args) {
    uint64_t logits, leaders;
    uint32_t width;
};

STRUCT(gate_args) {
    uint64_t count, x, gate;
    uint32_t width, gate_width;
};

#define RESULT_STORE 0u
#define RESULT_ADD 1u
#define RESULT_RELU_SQUARED 2u
#define RESULT_GATED 3u     /* of two matrices of one type: y = activation(first, second) */
#define RESULT_GATED_OUT 4u /* y = activation(y, first): the second launch, if the types differ */
#define RESULT_STEEP 8u     /* joins either of those two: FINISH_SWIGLU_STEEP */

#define MATVEC_BATCH 4u /* tokens that a mat-vec takes through each weight, if not one */
#define TILE_ROWS 128u  /* of weights, in a workgroup of the products that sum in registers */
#define SLICE 64u       /* values of a row that tiles take at a time */
#define GROUP_BYTES 40u /* of an input that is rounded to bytes */

/* Experts, and matrices for each head, are a stack of `matrices`, of which every token meets `fan`.
 * Each such meeting is a pair, numbered token * fan + i, and has a row of `y`. */
STRUCT(product_args) {
    uint64_t count;
    uint64_t choices; /* mat-vec: each pair's matrix, or 0 for i. Tiles: the pairs, sorted */
    uint64_t runs;    /* tiles: for each workgroup (matrix, first in `choices`, count, unused) */
    uint64_t x;
    uint64_t norm; /* or, if `x` is converted, what each row's products are multiplied by */
    uint64_t weights, second_weights, bias, second_bias;
    uint64_t levels; /* the type's table, if it has one */
    uint64_t y;
    uint32_t width, rows, matrices; /* `rows` of one matrix */
    uint32_t fan, pairs_per_input;
    uint32_t result;
    uint32_t workgroups, task_lanes; /* mat-vec: the grid's x, and the lanes that share a task */
    float eps, limit;
};

STRUCT(convert_args) {
    uint64_t count, x, norm, converted, scales;
    uint32_t width, rows_per_token;
    float eps;
};

#define MAX_MATRICES 1024u
#define MAX_CHOICES 32u

STRUCT(grouping_args) {
    uint64_t count, choices, sorted, runs;
    uint32_t fan, matrices, n_runs, run_length;
};

STRUCT(route_args) {
    uint64_t count, logits, bias, choices, weights;
    uint32_t experts, used, sigmoid, renormalise;
    float scale, min_sum;
};

STRUCT(sum_args) {
    uint64_t count, weights, results, y;
    uint32_t width, used, add;
};

#define ATTEND_THREADS 128u
#define MERGE_THREADS 256u /* and the most parts that a sequence's keys are cut into */

/* One of q, k and v. A head is its `lead_size` values of `lead`, and then the rest from `x`. */
STRUCT(store_args) {
    uint64_t count, rows;
    uint64_t lead, lead_norm, x, norm, rope;
    uint64_t y; /* a cache, or the queries: [row][head][whole slices] of f16, scaled for exp2 */
    uint32_t heads, lead_size, slab_bytes, whole_norm, rope_pairs, rope_adjacent, windowed,
        is_query;
    float eps, rope_magnitude, scale;
};

STRUCT(attend_args) {
    uint64_t count, rows, spans, pages; /* `count` is of spans, but for the merge */
    uint64_t queries, keys, values, sinks;
    uint64_t partials; /* [row][head][split][quads]: a sum, and a quad with its peak and total */
    uint64_t y;
    uint32_t heads, kv_heads, window, splits;
    uint32_t key_slab_bytes, value_slab_bytes;
};

#define CONV_TAPS 4u
#define CONV_CHUNK 16u     /* rows that one thread of the convolution takes */
#define SCAN_KEY_SIZE 128u /* the most */
#define SCAN_LANES 8u      /* that share a column of the state */

/* Within a span, time runs over the logged tokens that it commits, and then over its rows. `mixed`
 * has for each time the convolved x, then each head's decay, then its rate. */
STRUCT(convolve_args) {
    uint64_t count, spans, x, dt, beta, conv, conv_bias, a, dt_bias;
    uint64_t history; /* [slot][channel][tap] */
    uint64_t held_inputs, mixed;
    uint32_t channels, heads, mixed_width, taps, held;
};

STRUCT(scan_args) {
    uint64_t count, spans, mixed, skip;
    uint64_t state; /* [slot][head][value][key] */
    uint64_t y;
    uint32_t channels, mixed_width, held, q_at, k_at, v_at;
    uint32_t key_heads, value_heads, value_size, tiled_heads, delta;
    float eps;
};

STRUCT(gated_norm_args) {
    uint64_t count, y, z, norm;
    uint32_t width, size, delta;
    float eps;
};

#endif
