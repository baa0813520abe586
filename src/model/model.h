/* model.h: turns a file's header into a program. Building reads no tensor data, and names a missing
 * tensor, a wrong shape or an unknown type before any device is touched. A model borrows its file,
 * never changes once it is built, and any thread may use it. */
#ifndef KEEL_MODEL_MODEL_H
#define KEEL_MODEL_MODEL_H

#include "backend/program.h"
#include "base/carver.h"
#include "base/draft_options.h"
#include "base/rope_options.h"
#include "format/gguf.h"

/* How a RoPE table's frequencies follow from the file. */
typedef struct {
    double base;
    double factor;              /* positions are stretched by this much; 1 for no scaling */
    double ramp_from, ramp_to;  /* YaRN: pairs before the ramp are not stretched, later ones are */
    double extrapolation;       /* how far those before it are spared: 1 for YaRN, else 0 */
    const gguf_tensor *divisor; /* optional: one more factor for each pair */
} rope_recipe;

/* `runs` runs of `run` rows of a tensor, which begin `stride` rows apart, from row `first` on.
 * Stacked matrices count as one. For a vector, each value counts as a row. */
typedef struct {
    uint32_t first, run, stride, runs;
} row_map;

#define MAX_ROW_MAPS 3

/* Where the contents of a matrix or a vector come from. */
typedef struct {
    const gguf_tensor *tensor;  /* NULL for a RoPE table */
    row_map maps[MAX_ROW_MAPS]; /* one after another; those left over are empty */
    rope_recipe rope;
} buffer_source;

/* A network that drafts tokens: the program's last ops and buffers. See plan_drafts. */
typedef struct {
    const gguf *file; /* NULL if there is none */
    uint32_t first_op, host_before, host_experts_before;
    buffer_id first_buffer;
    buffer_id logits;
    uint32_t n_vocab;

    /* Of an MTP block alone. Its input for a token is the hidden state that predicted it: the main
     * network's last stream or its own, times the norm that goes with it if there is one. */
    buffer_id input;
    buffer_id main_hidden, main_norm;
    buffer_id hidden, norm;
    uint32_t main_writer; /* the last op that writes main_hidden */
} draft_network;

typedef struct {
    const gguf *file;
    char architecture[32];
    uint32_t layers; /* without the head, and without blocks for drafting tokens */
    uint32_t width;
    uint32_t n_vocab;
    uint32_t trained_context; /* or as far as the user stretches it with YaRN */

    /* The planner fills in its limits, the types of its caches, and the rows of all but weights. */
    program program;
    const buffer_source *sources; /* by buffer id */
    buffer_id logits;
    draft_network draft;

    carver memory;
} model;

bool model_has_architecture(str name); /* as in general.architecture */

/* After a failure there is nothing to free. */
MUST_USE status model_build(const gguf *file, const rope_options *rope, model *m, diag *d);

/* The same, with the draft model or the MTP block of `draft_file`, which may be `file` itself. */
MUST_USE status model_build_drafting(const gguf *file, const gguf *draft_file,
                                     const rope_options *rope, const draft_options *options,
                                     model *m, diag *d);

void model_free(model *m); /* takes a zeroed one too */

static inline uint32_t model_main_ops(const model *m) {
    return m->draft.file ? m->draft.first_op : m->program.n_ops;
}

static inline const gguf *model_file_of(const model *m, buffer_id id) {
    return m->draft.file && id >= m->draft.first_buffer ? m->draft.file : m->file;
}

/* Reads any range of the bytes of a BUFFER_MATRIX, whose rows are each as the file has them. */
MUST_USE status model_read_matrix(const model *m, buffer_id id, uint64_t offset, void *out,
                                  size_t bytes, diag *d);

/* Reads or computes a BUFFER_VECTOR into `out`, which has buffer_bytes of room. */
MUST_USE status model_read_vector(const model *m, buffer_id id, void *out, diag *d);

/* The first tensor of the file that the program does not use, or NULL; and how many there are. */
const gguf_tensor *model_unused_tensor(const model *m, size_t *count);

/* The bytes of weights that an op reads for one token. Of the experts, only the chosen count. */
uint64_t model_op_bytes(const model *m, const op *o);

/* The same for several tokens, on average if each chooses its experts at random. */
double model_batch_bytes(const model *m, const op *o, uint32_t tokens);

#endif
