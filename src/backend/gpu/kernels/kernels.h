/* kernels.h: what the host and the kernels agree on: names, block sizes and arguments.
 * Every pointer here is a device address. Kernels take their row counts from the step record, so
 * a grid may be larger than a step needs. */
#ifndef KEEL_BACKEND_GPU_KERNELS_KERNELS_H
#define KEEL_BACKEND_GPU_KERNELS_KERNELS_H

#include "backend/cache_code.h"
#include "backend/gpu/codec/dialect.h"
#include "backend/leaders.h"
#include "backend/step.h"
#include "format/blocks.h"

#include <stdbool.h>

#define WARP 32u /* lanes that shuffle together; a wave of 64 holds two such groups */

#define WARP_THREADS 32
#define ROW_THREADS 256
#define GROUPING_THREADS 1024
#define SCAN_THREADS 128
#define MATVEC_THREADS 512
#define MATVEC_BATCH_THREADS 256
#define MATMUL_THREADS 256
#define WIDE_THREADS 128
#define ATTEND_THREADS 128

/* X(source file). Each becomes one module. */
/* clang-format off */
#define GPU_MODULES(X)                                                                             \
    X(rows) X(leaders) X(repack) X(experts) X(to_halves)                                           \
    X(matvec) X(matvec_float) X(matmul) X(matmul_thin) X(matmul_wide) X(matmul_float)              \
    X(cache_store) X(attend) X(attend_merge) X(convolve) X(scan) X(gated_norm)
/* clang-format on */

/* X(name, threads in a block, argument type) */
#define GPU_KERNELS(X)                                                                             \
    X(repack, ROW_THREADS, repack_args)                                                            \
    X(embed, ROW_THREADS, embed_args)                                                              \
    X(gather, ROW_THREADS, gather_args)                                                            \
    X(gate, ROW_THREADS, gate_args)                                                                \
    X(leaders, ROW_THREADS, leaders_args)                                                          \
    X(mark, WARP_THREADS, mark_args)                                                               \
    X(route, ROW_THREADS, experts_args)                                                            \
    X(group_pairs, GROUPING_THREADS, grouping_args)                                                \
    X(sum_experts, ROW_THREADS, experts_args)                                                      \
    X(input_to_bytes, ROW_THREADS, project_args)                                                   \
    X(input_to_halves, ROW_THREADS, project_args)                                                  \
    X(long_input_to_halves, ROW_THREADS, project_args)                                             \
    X(matvec, MATVEC_THREADS, project_args)                                                        \
    X(matvec_batch, MATVEC_BATCH_THREADS, project_args)                                            \
    X(matvec_float, MATVEC_BATCH_THREADS, project_args)                                            \
    X(matmul_thin, MATMUL_THREADS, project_args)                                                   \
    X(matmul_thin_alone, MATMUL_THREADS, project_args)                                             \
    X(matmul_wide, WIDE_THREADS, project_args)                                                     \
    X(matmul_float, MATMUL_THREADS, project_args)                                                  \
    X(matmul_small, MATMUL_THREADS, project_args)                                                  \
    X(matmul_large, MATMUL_THREADS, project_args)                                                  \
    X(cache_store, ATTEND_THREADS, attention_args)                                                 \
    X(attend_64, ATTEND_THREADS, attention_args)                                                   \
    X(attend_64_f16, ATTEND_THREADS, attention_args)                                               \
    X(attend_128, ATTEND_THREADS, attention_args)                                                  \
    X(attend_128_f16, ATTEND_THREADS, attention_args)                                              \
    X(attend_256, ATTEND_THREADS, attention_args)                                                  \
    X(attend_256_f16, ATTEND_THREADS, attention_args)                                              \
    X(attend_latent, ATTEND_THREADS, attention_args)                                               \
    X(attend_latent_f16, ATTEND_THREADS, attention_args)                                           \
    X(attend_merge, ATTEND_THREADS, attention_args)                                                \
    X(convolve, ROW_THREADS, recurrent_args)                                                       \
    X(scan, SCAN_THREADS, recurrent_args)                                                          \
    X(scan_short, SCAN_THREADS, recurrent_args)                                                    \
    X(gated_norm, WARP_THREADS, recurrent_args)

/* A matrix on the device. Float types lie as in the file; the others as codec/forms.h says. */
typedef struct {
    const uint8_t *data;
    uint32_t type;
    uint32_t width, rows;
} matrix;

typedef struct {
    matrix to;
    const uint8_t *blocks; /* part of the matrix, as the file has it */
    uint32_t first_group, n_groups;
} repack_args;

typedef struct {
    const step *step;
    matrix table;
    float *out;
} embed_args;

typedef struct {
    const step *step;
    const float *in;
    float *out;
    uint32_t width;
} gather_args;

typedef struct {
    const uint32_t *n_tokens; /* in the step record */
    float *x;
    const float *gate;
    uint32_t width, gate_width;
} gate_args;

typedef struct {
    uint64_t *ticks;
} mark_args;

typedef struct {
    const float *logits;
    row_leaders *out;
    uint32_t width;
} leaders_args;

/* Experts, and matrices for each head, are a stack of matrices of which every token meets `fan`.
 * Each such meeting is a pair, numbered token * fan + i. Plain products have a fan of one. */
typedef struct {
    const uint32_t *n_tokens; /* in the step record */
    const uint32_t *choices;  /* each pair's matrix; if NULL, i */
    uint32_t fan;
} pairing;

static inline uint32_t matrix_of_pair(pairing p, uint32_t pair) {
    return p.choices ? p.choices[pair] : pair % p.fan;
}

/* Some of the pairs that share a matrix: sorted[first] and on. */
typedef struct {
    uint32_t matrix, first, count;
} pair_run;

#define MAX_MATRICES 1024u

typedef struct {
    pairing pairs;
    uint32_t *sorted;
    pair_run *runs; /* those that are not needed get a count of 0 */
    uint32_t matrices, n_runs, run_length;
} grouping_args;

typedef struct {
    const uint32_t *n_tokens; /* in the step record */
    const float *logits, *bias;
    uint32_t *choices; /* these three have an entry, or a row, for each pair */
    float *weights;
    const float *results;
    float *out;
    uint32_t experts, used, width;
    bool sigmoid, renormalise, add;
    float scale, min_sum;
} experts_args;

#define MATVEC_MAX_WIDTH 32768u /* `matvec` keeps its quantised input in shared memory */
#define MATVEC_BATCH 4u         /* tokens that `matvec_batch` takes through each weight */
#define FLOAT_PASSES 2u         /* loads of a row that a lane of `matvec_float` has in flight */
#define ROW_LOADS 2u            /* of 8 values, that a lane of `input_to_halves` has in flight */
#define LONG_ROW_LOADS 9u       /* likewise for `long_input_to_halves` */
#define MATMUL_SMALL 64u        /* a block's side: this many tokens by this many weight rows */
#define MATMUL_LARGE 128u
#define THIN_TOKENS 16u /* of a block of `matmul_thin` */
#define THIN_ROWS 32u   /* of one of its tasks */
#define WIDE_STEP 32u   /* tokens that `matmul_wide` takes or skips together */
#define FLOAT_SIDE 16u  /* of a block of `matmul_float` */
#define HALVES_PAD 128u /* rows of f16 inputs are padded with zeros to a multiple of this */

typedef enum {
    RESULT_STORE,
    RESULT_ADD,
    RESULT_RELU_SQUARED,
    RESULT_GATED,     /* two parts of one type: out = activation(y0, y1) */
    RESULT_GATED_OUT, /* out = activation(out, y): the second launch, if the types differ */
} result_kind;

#define KERNEL_PARTS 4

typedef struct {
    matrix weight;
    uint32_t rows;       /* of one matrix in the stack */
    uint32_t first_task; /* tasks are numbered through all parts; n_tasks for an unused part */
    const float *bias;
    float *out; /* a row for each pair */
} part_args;

/* Weights to prefetch: each block asks for its own `bytes` of a matrix, from `start` on. */
typedef struct {
    const uint8_t *start;
    uint32_t bytes, matrix_bytes; /* the second is the distance between the matrices of a stack */
} early_range;

#define EARLY_RANGES 8u

typedef struct {
    pairing pairs;
    uint32_t pairs_per_input; /* the fan if a token's pairs share its row of `in`, else 1 */
    uint32_t width;
    const float *in, *norm;
    float eps;
    void *converted; /* the input as bytes or as halves */
    float *scales;   /* for each input row, what its products are to be multiplied by */

    uint32_t result;
    bool steep;          /* the gated activation is FINISH_SWIGLU_STEEP */
    bool has_small_grid; /* some part's type has one (weights.h) */
    bool interleaved;    /* the halves are in the order of own_tiles.h */
    float limit;         /* infinite if there is none */

    uint32_t n_tasks;
    uint32_t blocks;        /* mat-vec: the grid's x, as blocks loop over the tasks */
    uint32_t task_bits;     /* mat-vec and thin tiles: 2 to this many threads share a task */
    uint32_t run_length;    /* tiles: the most pairs of a block */
    const pair_run *runs;   /* tiles: the pairs of each block x, or NULL for a plain product */
    const uint32_t *sorted; /* tiles */
    part_args parts[KERNEL_PARTS];
    early_range early[EARLY_RANGES];
} project_args;

/* One token's input as bytes: two planes of 16 values a group, then a scale and a sum a group. */
static inline uint32_t quantised_input_bytes(uint32_t width) {
    return (width / GROUP * 40 + 15) / 16 * 16;
}

static inline uint32_t padded_halves(uint32_t width) {
    return (width + HALVES_PAD - 1) / HALVES_PAD * HALVES_PAD;
}

/* Keys or values, in the slabs of cache_code.h. */
typedef struct {
    uint8_t *data;
    cache_form form;
    uint32_t size; /* of a head */
    uint32_t slab_bytes;
} cache_args;

#define MAX_HEAD_SIZE 256u
#define LATENT_SIZE 576u /* the widest row of latent attention */
#define LATENT_QUERIES 16u
#define ATTEND_QUERIES 64u /* pairs of token and head that one block takes */
#define ATTEND_VALUES 128u /* a block yields at most this much of a head's result */
#define MAX_SPLITS 64u

typedef struct {
    const step *step;
    const float *q, *k, *v;
    const float *q_latent; /* if set, only the size of `values` counts */
    const float *q_norm, *k_norm, *v_norm, *sinks;
    bool whole_norms; /* q and k are normed over all their heads at once */
    const uint64_t *rope;
    float *out;
    cache_args keys, values;
    uint16_t *queries; /* [row][head][padded_size]: f16, rotated, and scaled for exp2 */
    float *partials;   /* [row][head][split][values.size + 2]: a sum, its peak and its total */
    uint32_t heads, kv_heads, padded_size;
    uint32_t rope_pairs;
    bool rope_adjacent;
    uint32_t window;
    uint32_t splits; /* the most parts that a sequence's keys are cut into */
    float eps, scale, rope_magnitude;
} attention_args;

#define CONV_TAPS 4u
#define CONV_CHUNK 16u     /* rows that one thread of `convolve` takes */
#define SCAN_KEY_SIZE 128u /* the most */
#define SCAN_LANES 8u      /* that share a column of the state */

/* Within a span, time runs over the logged tokens that it commits, and then over its rows. */
typedef struct {
    const step *step;
    const float *x, *z, *dt, *beta; /* no beta: Mamba-2 */
    const float *conv, *conv_bias, *a, *dt_bias, *norm, *skip;
    float *conv_state; /* [slot][tap][channel] */
    float *state;      /* [slot][head][value][key] */
    float *log;
    float *mixed; /* for each time: the convolved x, then each head's decay, then its rate */
    float *out;
    uint32_t channels, mixed_width, taps, held;
    uint32_t q_at, k_at, v_at;
    uint32_t key_heads, value_heads, key_size, value_size;
    uint32_t norm_size;
    bool tiled_heads;
    float eps;
} recurrent_args;

#endif
