/* program.h: the op set. A model is a flat list of coarse ops over named buffers; back ends
 * implement the ops and know no architecture. backend/reference says exactly what each op does. */
#ifndef KEEL_BACKEND_PROGRAM_H
#define KEEL_BACKEND_PROGRAM_H

#include "backend/step.h"
#include "base/diag.h"
#include "format/dtype.h"

/* An index into program.buffers. Entry 0 is unused, so a field that is left out means "none". */
typedef uint32_t buffer_id;
#define NO_BUFFER 0u

typedef enum {
    BUFFER_MATRIX, /* weights of any type, which a back end may rearrange as they are written */
    BUFFER_VECTOR, /* one row of constants, kept as written: norms and biases (F32), RoPE (I64) */
    BUFFER_ROWS,   /* F32 activations, one row a token; they last for one step */
    BUFFER_CACHE,  /* keys or values, one row a cell; the order within a page is the back end's */
    BUFFER_STATE,  /* F32 state that outlives a step, one row a slot, in the back end's order */
    BUFFER_LOG,    /* F32 inputs of tokens that may be taken back: limits.held rows a slot */
} buffer_role;

typedef struct {
    char name[64];
    buffer_role role;
    dtype type;
    uint32_t width; /* values in a row */
    uint64_t rows;
} buffer;

/* out[r] = table[token of row r] */
typedef struct {
    buffer_id table, out;
} op_embed;

/* out[i] = in[output row i]. The ops after it work on those rows alone. */
typedef struct {
    buffer_id in, out;
} op_gather;

#define MAX_PARTS 4

/* The two gated finishes take two parts of one shape and with one `out`. With a limit c, y1 is
 * first clamped to [-c, c]. */
typedef enum {
    FINISH_STORE,        /* out = y, for each part */
    FINISH_ADD,          /* out += y, for each part: the residual connection */
    FINISH_SWIGLU,       /* out = min(silu(y0), c) * y1 */
    FINISH_SWIGLU_STEEP, /* g = min(y0, c); out = g * sigmoid(1.702 g) * (y1 + 1) */
    FINISH_RELU_SQUARED, /* out = max(y, 0)^2, for each part */
} project_finish;

static inline bool finish_is_gated(project_finish finish) {
    return finish == FINISH_SWIGLU || finish == FINISH_SWIGLU_STEEP;
}

typedef struct {
    buffer_id weight;
    buffer_id bias; /* optional */
    buffer_id out;  /* never the op's input */
} project_part;

/* Matrix products that share an input: y = weight x + bias for each part, where x is `in`, or
 * norm * in / sqrt(mean(in^2) + eps) if there is a norm. Parts may differ in type. */
typedef struct {
    buffer_id in;
    buffer_id norm; /* optional */
    float eps;
    uint32_t n_parts;
    project_part parts[MAX_PARTS];
    project_finish finish;
    float limit; /* of the gated finishes; 0 for none */
} op_project;

/* A matrix for each head. `in` and `out` are `heads` equal slices, and the weight's rows are
 * `heads` equal matrices: out[h] = weight[h] in[h]. */
typedef struct {
    buffer_id in, weight, out;
    uint32_t heads;
} op_head_project;

/* x *= sigmoid(gate). The gate has one value for each of its equal runs of x: for each value, for
 * each head, or one for the whole row. */
typedef struct {
    buffer_id x, gate;
} op_gate;

#define MAX_EXPERTS 1024
#define MAX_EXPERTS_USED 32
#define MIN_WEIGHT_SUM 1e-20f /* scores can all underflow, and must not give 0 / 0 */

/* Scores are softmax(logits) or sigmoid(logits). The `used` experts with the highest score + bias
 * are chosen, the lower number winning a tie. Their weights are their scores without that bias,
 * divided by the sum of those if `renormalise`, times `scale`. */
typedef struct {
    buffer_id logits; /* rows, `experts` wide */
    buffer_id bias;   /* optional */
    uint32_t experts, used;
    bool sigmoid, renormalise;
    float scale;
} expert_router;

/* The rows of `weight` and the values of `bias` are those of all experts, one after another. */
typedef struct {
    buffer_id weight;
    buffer_id bias; /* optional */
} expert_part;

/* A mixture of experts: the weighted sum of down(activation(gate x, up x)) over each row's chosen
 * experts, where x is `in`, normed as in op_project. `in` and `out` may be one buffer. */
typedef struct {
    buffer_id in, out;
    buffer_id norm; /* optional */
    float eps;
    expert_router router;
    expert_part gate, up, down; /* they may differ in type */
    project_finish activation;  /* a gated finish, or FINISH_RELU_SQUARED of `up` with no `gate` */
    float limit;
    bool add; /* out += the sum, instead of out = the sum */
} op_experts;

typedef enum {
    ROPE_ADJACENT, /* pair i is dimensions (2i, 2i + 1) */
    ROPE_HALF,     /* pair i is dimensions (i, i + pairs) */
} rope_pairing;

/* `table` has one number a pair: the fraction of a turn that it moves per position, times 2^64.
 * Multiplying by the position wraps exactly, so angles stay precise at any depth with no doubles
 * on the device. Frequency scaling of every kind is folded into the table. */
typedef struct {
    buffer_id table; /* optional; dimensions past twice its width are left alone */
    rope_pairing pairing;
    float magnitude; /* multiplies cos and sin */
} rope_settings;

/* Causal attention. Norms each head of q and k, rotates them, stores k and v in each row's cell,
 * then lets each row attend to its own sequence. Query head h reads KV head h / (heads / kv_heads).
 * With a window, the caches are in the window pool. The op may overwrite its inputs.
 * cache_code.h says how each type of cache holds a head.
 *
 * Latent attention has a `q_latent`, one KV head and no `v_cache`. Its `q` and `k` are only the
 * rotated parts, key_size - value_size wide. A cell holds one row, [rms(v) * v_norm, k], whose
 * first value_size values are also the value; a head's query is [q_latent, q]. */
typedef struct {
    buffer_id q, k, v, out;
    buffer_id k_cache, v_cache;
    buffer_id q_norm, k_norm;   /* optional RMS weights, one head wide, or as wide as all of q and
                                   of k to norm all heads as one; none in latent attention */
    buffer_id q_latent, v_norm; /* latent attention alone */
    buffer_id sinks; /* optional: one logit a head that joins the softmax with no value */
    float eps;
    rope_settings rope;
    uint32_t heads, kv_heads;
    uint32_t key_size, value_size; /* of one head */
    uint32_t window;               /* admits keys with query pos - key pos < window; 0 admits all */
    float scale;                   /* multiplies the scores */
} op_attention;

#define MAX_CONV_TAPS 4

typedef enum { RECURRENT_DELTA, RECURRENT_MAMBA2 } recurrent_rule;

/* A layer whose memory is a matrix S (key_size by value_size) for each value head.
 *
 * `x` passes a causal convolution over time, channel by channel, and silu. It then holds q and k,
 * key_heads * key_size each, and v, value_heads * value_size. For each value head, with
 * dt = softplus(dt + dt_bias) and S *= exp(a * dt):
 *
 *   delta rule  x is [q, k, v]. Heads of q and k are divided by sqrt(sum of squares + eps), q also
 *               by sqrt(key_size). S += k (sigmoid(beta) (v - S'k))'; y = S'q;
 *               out = rms(y) * norm * silu(z), by head, with one head's worth of `norm`.
 *   Mamba-2     x is [v, k, q]. S += k (dt v)'; y = S'q + skip v;
 *               out = rms(y * silu(z)) * norm, in key_heads groups, with `norm` as wide as `out`.
 *
 * The op may overwrite its inputs. step_span says how tokens are taken back. */
typedef struct {
    recurrent_rule rule;
    buffer_id x, z, dt, out;
    buffer_id beta;      /* delta rule alone */
    buffer_id conv;      /* `taps` values for each channel, the oldest token's first */
    buffer_id conv_bias; /* optional */
    buffer_id a, dt_bias, norm;
    buffer_id skip;       /* Mamba-2 alone */
    buffer_id conv_state; /* taps - 1 inputs of each channel */
    buffer_id state;      /* value_heads * key_size * value_size */
    buffer_id log;        /* a row has room for x, dt and beta: channels + 2 * value_heads */
    float eps;
    uint32_t taps; /* 2 to MAX_CONV_TAPS */
    uint32_t key_heads, value_heads, key_size, value_size;
    bool tiled_heads; /* value head h reads key head h % key_heads, not h / (their ratio) */
} op_recurrent;

static inline uint32_t recurrent_channels(const op_recurrent *r) {
    return 2 * r->key_heads * r->key_size + r->value_heads * r->value_size;
}

/* Where q, k and v begin among the channels. */
typedef struct {
    uint32_t q, k, v;
} recurrent_offsets;

recurrent_offsets recurrent_layout(const op_recurrent *r);

typedef enum {
    OP_EMBED,
    OP_GATHER,
    OP_PROJECT,
    OP_HEAD_PROJECT,
    OP_GATE,
    OP_EXPERTS,
    OP_ATTENTION,
    OP_RECURRENT,
} op_kind;

typedef struct {
    op_kind kind;
    uint32_t layer;    /* for placement: the embedding counts as the first, the head as one more */
    bool outputs_only; /* works on step.n_outputs rows instead of step.n_rows */
    union {
        op_embed embed;
        op_gather gather;
        op_project project;
        op_head_project head_project;
        op_gate gate;
        op_experts experts;
        op_attention attention;
        op_recurrent recurrent;
    };
} op;

typedef struct {
    const buffer *buffers;
    uint32_t n_buffers;
    const op *ops;
    uint32_t n_ops;
    step_limits limits;
    uint64_t step_scores; /* about the most pairs of a row and a key in a step; 0 if not known */
} program;

static inline uint32_t op_rows(const op *o, const step *s) {
    return o->outputs_only ? s->n_outputs : s->n_rows;
}

static inline uint32_t op_max_rows(const op *o, const step_limits *limits) {
    return o->outputs_only ? limits->outputs : limits->rows;
}

static inline bool buffer_is_weight(const buffer *b) {
    return b->role == BUFFER_MATRIX || b->role == BUFFER_VECTOR;
}

/* Sizes as a file has them; a back end may pad a matrix (backend.buffer_bytes). Both saturate. */
uint64_t buffer_row_bytes(const buffer *b);
uint64_t buffer_bytes(const buffer *b);

/* How an op uses a buffer: what the planner needs to cut a program and to share memory. */
typedef struct {
    buffer_id id;
    bool reads, writes;
} buffer_use;

#define MAX_USES 20

/* Lists the buffers that `o` names, and returns how many. One may appear twice. */
uint32_t op_uses(const op *o, buffer_use uses[MAX_USES]);

#endif
