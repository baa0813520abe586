/* kernels.h: what a set of CPU kernels does, and the list of sets. A kernel works on the calling
 * thread and in the memory that it is given; the ops of ops.h share out the work. */
#ifndef KEEL_BACKEND_CPU_KERNELS_H
#define KEEL_BACKEND_CPU_KERNELS_H

#include "backend/cpu/cache_view.h"
#include "backend/program.h"
#include "base/diag.h"

#include <stdalign.h>

#define CACHE_LINE 64u
#define LOG2_E 1.44269504f

/* Rows of weights and of activations are handled in chunks of this many values. Kernels read a
 * row's last chunk whole and ignore the excess, so a matrix is followed by some spare bytes. */
#define CHUNK 256u
#define MATRIX_SLACK_BYTES 256u

/* Activations for quantised weights: eight groups of 32, each scale * code. */
typedef struct {
    alignas(CACHE_LINE) int8_t codes[CHUNK];
    float factors[16];  /* the scales, and then the sum of each group's values */
    int32_t total[8];   /* of each group's codes, negated */
    int16_t halves[16]; /* of each 16 codes, negated */
} int8_chunk;

/* Activations for float weights. */
typedef struct {
    alignas(CACHE_LINE) float values[CHUNK];
} float_chunk;

/* One token's activations, to be normed if there is a `norm`, and cut into zero-padded chunks. */
typedef struct {
    const float *x, *norm;
    float eps;
    uint32_t width;
    int8_chunk *int8s;   /* optional */
    float_chunk *floats; /* optional */
    size_t stride;       /* in chunks, from one of this token's to its next */
} input_row;

#define TILE_ROWS 64u                                   /* the most rows of a tiled product */
#define PANEL_BYTES (sizeof(float) * TILE_ROWS * CHUNK) /* its working memory */

/* y[t * y_stride + r] = row r of the weights times token t. */
typedef struct {
    const uint8_t *weights;
    size_t row_bytes;
    uint32_t n_rows, width;
    const void *x; /* chunk c of token t is number c * x_stride + t */
    size_t x_stride;
    uint32_t n_tokens;
    float *y; /* aligned; a tiled product may fill all TILE_ROWS values of a token */
    size_t y_stride;
    void *panel;
} product;

typedef struct {
    void (*by_rows)(const product *p);
    void (*by_tiles)(const product *p);
    uint32_t few_tokens; /* up to here, unpacking weights into tiles does not pay */
} product_kernels;

/* Adds the biases to the first `n` results of each token, and sends them to `out`. */
typedef struct {
    project_finish finish;
    float limit;
    const float *y[2], *bias[2]; /* the second of each is for a gated finish; biases are optional */
    size_t y_stride;
    float *out;
    size_t out_stride;
    uint32_t n, n_tokens;
} product_end;

/* The width of a head in the op's `q` and `k`, which in latent attention are only the end of one.
 */
static inline uint32_t own_key_size(const op_attention *a) {
    return a->q_latent ? a->key_size - a->value_size : a->key_size;
}

/* One token's q, k and v, to be normed and rotated in place, and its k and v then stored. */
typedef struct {
    const op_attention *op;
    float *q, *k, *v;
    const float *q_norm, *k_norm, *v_norm; /* optional */
    uint32_t q_norm_width, k_norm_width;
    const uint64_t *turns;
    uint32_t pairs; /* 0 without RoPE */
    uint32_t pos, cell;
    const cache_view *keys, *values;
    float *scratch; /* key_size */
} attention_row;

#define TILE_QUERIES 48u

/* A softmax under way: each query's weights so far are 2^(score - largest). */
typedef struct {
    float largest[TILE_QUERIES];
    float total[TILE_QUERIES]; /* of the weights */
    float sums[];              /* [query][dimension], of the weighted values */
} softmax_state;

/* Queries of one sequence that share a KV head. Query i attends to positions first[i] up to but
 * not including end[i], which may be none; neither falls as i rises. */
typedef struct {
    const cache_view *keys, *values;
    uint32_t kv_head;
    const uint32_t *pages;          /* from the one with position first[0] on */
    uint8_t *key_page, *value_page; /* room for a page in its working type, where it needs that */
    const float *queries; /* [query][dimension], scaled so that scores are powers of two */
    uint32_t n_queries;
    uint32_t first[TILE_QUERIES], end[TILE_QUERIES];
    softmax_state *state; /* the result */
} attention_tile;

/* Consecutive tokens of one sequence at a recurrent layer. */
typedef struct {
    uint32_t n;
    float *x;
    const float *dt, *beta;
    size_t x_stride, gate_stride;
    const float *z; /* with `out`: whole rows, or NULL if only the state is to move on */
    float *out;
} token_run;

#define STRIP_CHANNELS 256u

/* Channels `first` to `first + n` of a convolution. */
typedef struct {
    const float *weights, *bias; /* of all channels; the bias is optional */
    uint32_t taps, first, n;
    float *history; /* of these channels: [taps - 1][n], the oldest first */
} conv_strip;

/* One value head of a recurrent layer. */
typedef struct {
    const op_recurrent *op;
    uint32_t number;
    recurrent_offsets at; /* of its own q, k and v */
    float a, dt_bias, skip;
    const float *norm;
    float *state, *scratch;
} recurrent_head;

#define BLOCK_VECTORS 2    /* the width of a block of a state's columns */
#define STRETCH_TOKENS 64u /* that pass over one part of a state before the next */

static inline uint64_t head_scratch_floats(const op_recurrent *r) {
    return STRETCH_TOKENS * (2 * (uint64_t)r->key_size + r->value_size);
}

typedef struct {
    uint32_t lanes; /* the floats in a vector */
    void (*prepare_input)(const input_row *row);
    const product_kernels *products; /* by dtype */
    void (*end_product)(const product_end *end);
    void (*prepare_attention)(const attention_row *row);
    void (*attend)(const attention_tile *tile);
    void (*rotate)(const cache_view *cache, float *head, bool back);   /* as cache_rotate */
    void (*convolve)(const conv_strip *strip, const token_run *run);   /* in place, with silu */
    void (*advance)(const recurrent_head *head, const token_run *run); /* all but Mamba-2's norm */
    void (*norm)(float *x, const float *weights, uint32_t n, float eps);
    void (*gate)(float *x, uint32_t n, const float *gates, uint32_t n_gates); /* as op_gate */
    void (*add_scaled)(float *sums, const float *x, float scale, uint32_t n);
} cpu_kernels;

extern const cpu_kernels portable_kernels, avx2_kernels, avx512_kernels, neon_kernels;

typedef struct {
    const char *name; /* as KEEL_CPU takes it */
    bool (*runs_here)(void);
    const cpu_kernels *kernels;
} kernel_set;

/* The sets of this build, the best first. */
extern const kernel_set kernel_sets[];
extern const size_t n_kernel_sets;

/* The best set that runs here and is not above the one that the variable KEEL_CPU names. */
MUST_USE status choose_kernel_set(const kernel_set **chosen, diag *d);

#endif
