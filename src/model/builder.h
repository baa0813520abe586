/* builder.h: what sublayers and architectures read a file and write a program with.
 *
 * The first error sticks: later calls do nothing and return harmless values, so a description
 * reads straight through, and model_build checks once at the end. */
#ifndef KEEL_MODEL_BUILDER_H
#define KEEL_MODEL_BUILDER_H

#include "model/model.h"

#define MAX_DIMENSION (1u << 24) /* of any row, so that sums of a few fit 32 bits */
#define MAX_HEADS 4096
#define MAX_HEAD_SIZE 4096
#define REQUIRED 0 /* as a fallback: the key must be there */

#define CONVERT_AGAIN "download or convert the model again"

typedef struct builder {
    model *model;
    void (*describe)(struct builder *b); /* the architecture's */
    const rope_options *rope;
    diag *error;
    bool failed;

    buffer *buffers;
    buffer_source *sources;
    op *ops;
    uint32_t max_buffers, max_ops;

    uint32_t layer;      /* the one being described; model->layers outside the layers */
    bool outputs_only;   /* the gather has happened */
    bool uneven_biases;  /* a layer may lack a bias that others have */
    float eps;           /* of the RMS norms */
    buffer_id embedding; /* the table, which a head without weights of its own shares */
    buffer_id stream;    /* the residual stream */

    bool feeds_mtp;     /* an MTP block will need every row of the last stream */
    draft_network *mtp; /* set while that block is described, as a model's last and only layer */
    bool hidden_before_norm; /* it takes streams that have not passed their last norm */
} builder;

/* Reads what every architecture has. `*b` is then ready for describe_model. */
MUST_USE status begin_model(const gguf *file, const rope_options *rope, model *m, builder *b,
                            diag *d);

/* Writes the program, and leaves room for `more_layers` of a second network. */
MUST_USE status describe_model(builder *b, uint32_t more_layers);

/* Whether the file has blk.BLOCK.WEIGHT.weight. */
bool block_has(const builder *b, uint32_t block, const char *weight);

void builder_fail(builder *b, status code, const char *format, ...) PRINTF_LIKE(3, 4);

/* Fails unless `count` of the things called `what` can be shared evenly among `groups`. */
void check_multiple(builder *b, uint32_t count, const char *what, uint32_t groups,
                    const char *among);

static inline uint32_t first_layer(const builder *b) {
    return b->mtp ? b->model->layers - 1 : 0;
}

/* Enters the first layer, or the next; false once they are all described. */
bool next_layer(builder *b);

/* Buffers that are not weights, and ops. Inside a layer, names are given without "blk.N.". */

#define NAME_BYTES sizeof(((buffer *)NULL)->name)

void full_name(const builder *b, const char *name, const char *suffix, char out[NAME_BYTES]);
buffer_id add_buffer(builder *b, const char *name, buffer_role role, dtype type, uint64_t width);
buffer_id add_rows(builder *b, const char *name, uint32_t width);
void add_op(builder *b, op o);

/* Metadata (keys.c). Keys are given without the architecture's prefix. A key may hold a list with
 * a value for each layer: inside a layer that layer's is read, and outside they must be alike. */

const gguf_value *find_key(const builder *b, const char *key);
uint32_t key_count(builder *b, const char *key, uint32_t fallback, uint32_t most); /* from 1 */
uint32_t key_count_or_zero(builder *b, const char *key, uint32_t most); /* 0 if absent, too */
bool key_flag(builder *b, const char *key, bool fallback);
double key_real(builder *b, const char *key, double fallback); /* above 0 */
double key_real_or_zero(builder *b, const char *key);

/* The least and the greatest of a key's whole numbers; both are -1 if it has none. */
typedef struct {
    int64_t least, greatest;
} key_range;

key_range key_extremes(const builder *b, const char *key);

/* Tensors (tensors.c). */

const gguf_tensor *find_tensor(const builder *b, const char *name, const char *suffix);
bool has_weight(const builder *b, const char *name);

/* For a tensor that models may do without: if one layer has it, another that lacks it is damaged.
 */
bool any_layer_has(const builder *b, const char *name, const char *suffix);

/* The length of an axis of a weight, for sizes that files need not state. It is 1 if the weight is
 * missing, which adding it then reports. */
uint32_t weight_axis(const builder *b, const char *name, uint32_t axis);

/* A tensor's axes, the fastest first. Those that are left out have the length 1. */
typedef struct {
    uint32_t axes[3];
} tensor_shape;

/* Fails, and gives false, unless `t` has this shape and a type that can be decoded. */
bool check_vector(builder *b, const gguf_tensor *t, tensor_shape shape);

/* All of a tensor as one row of F32. */
buffer_id add_vector(builder *b, const char *name, const char *suffix, tensor_shape shape);
buffer_id add_norm(builder *b, const char *name, uint32_t width);

/* Some rows of the weight `name`, which is `matrices` matrices of `rows` rows each. */
typedef struct {
    const char *name;
    uint32_t rows, matrices;
    row_map maps[MAX_ROW_MAPS];
} slice;

slice all_rows(const char *name, uint32_t rows);
slice all_matrices(const char *name, uint32_t rows, uint32_t matrices);

/* Of a matrix that is `groups` groups of `stride` rows: `run` rows of each, from its `first`. */
slice rows_of_groups(const char *name, uint32_t groups, uint32_t stride, uint32_t first,
                     uint32_t run);

uint64_t slice_rows(const slice *s);
buffer_id add_matrix(builder *b, slice s, uint32_t width);
buffer_id add_bias(builder *b, slice s); /* NO_BUFFER if the model has none */

/* The matrix, with its bias if the file has one, writing to `out`. */
project_part add_part(builder *b, slice s, uint32_t width, buffer_id out);

/* RoPE (rope.c). Call these outside the layers. */

typedef struct {
    rope_pairing pairing;
    uint32_t dimensions; /* those that are rotated */
    uint32_t divisors;   /* the length that rope_freqs may have, besides one for each pair */
    double base;         /* 0 for the file's */
    bool smooth_ramp;    /* the ends of YaRN's ramp are not rounded to whole pairs */
    bool unit_magnitude; /* YaRN leaves the length of q and k alone */
    bool for_window;     /* the user's base and factor, which are for long contexts, do not apply */
    bool unscaled;       /* nor do the file's factor and rope_freqs */
} rope_style;

uint32_t read_rotated_dimensions(builder *b, uint32_t head_size);
rope_settings add_rope(builder *b, rope_style style);

/* `divisors` is NULL if the recipe has none. */
void rope_fill_table(const rope_recipe *recipe, const float *divisors, uint32_t pairs,
                     uint64_t *table);

#endif
