#include "model/layers.h"

#include <math.h>
#include <stdio.h>

#define MAX_LAYERS 1024
#define LAYER_BUFFERS 64 /* more than any architecture's layer has */
#define LAYER_OPS 16

typedef struct {
    const char *name;
    void (*describe)(builder *b);
} architecture;

static const architecture architectures[] = {
    {"llama", describe_llama},           {"qwen2", describe_qwen2},
    {"qwen3", describe_qwen3},           {"qwen3moe", describe_qwen3moe},
    {"qwen3next", describe_qwen3next},   {"qwen35", describe_qwen35},
    {"qwen35moe", describe_qwen35moe},   {"gpt-oss", describe_gpt_oss},
    {"minimax-m2", describe_minimax_m2}, {"step35", describe_step35},
    {"glm4moe", describe_glm4moe},       {"deepseek2", describe_deepseek2},
    {"nemotron_h", describe_nemotron_h}, {"nemotron_h_moe", describe_nemotron_h},
};

static status find_architecture(const gguf *file, const architecture **found, diag *d) {
    str name;
    if (!gguf_string(gguf_find(file, "general.architecture"), &name))
        return fail(
            d, ERR_FORMAT,
            "%s names no architecture; use a model's file, or its first part if it is split",
            gguf_path(file));
    char known[256] = "";
    for (size_t i = 0; i < COUNT(architectures); i++) {
        if (str_is(name, architectures[i].name)) {
            *found = &architectures[i];
            return OK;
        }
        size_t length = strlen(known);
        snprintf(known + length, sizeof known - length, "%s%s", i ? ", " : "",
                 architectures[i].name);
    }
    name.length = MIN(name.length, 64);
    return fail(d, ERR_UNSUPPORTED, "%s: unknown model architecture: '%.*s'; use one of %s",
                gguf_path(file), STR_ARG(name), known);
}

/* Files that name a known architecture, but that would give wrong answers if they were run. */
static void refuse_other_kinds(builder *b) {
    const gguf *file = b->model->file;
    int64_t value = 0;
    if (gguf_find(file, "adapter.type"))
        builder_fail(b, ERR_UNSUPPORTED, "this is an adapter; merge it into its model first");
    if (gguf_find(file, "prism.hadamard.version"))
        builder_fail(b, ERR_UNSUPPORTED,
                     "its weights are stored under a Hadamard rotation, which keel cannot undo; "
                     "use another quantization");
    if (gguf_int(find_key(b, "attention.causal"), 0, &value) && !value)
        builder_fail(b, ERR_UNSUPPORTED,
                     "this model's attention is not causal; use a model that generates text");
}

static bool block_has(const builder *b, uint32_t block, const char *weight) {
    char name[NAME_BYTES];
    snprintf(name, sizeof name, "blk.%u.%s.weight", block, weight);
    return gguf_find_tensor(b->model->file, name) != NULL;
}

/* The last blocks may be for drafting tokens ahead. Files declare such blocks and leave them out,
 * or keep the declaration once they are pruned, so the tensors have the last word. */
static uint32_t count_layers(builder *b) {
    uint32_t layers = key_count(b, "block_count", REQUIRED, MAX_LAYERS);
    uint32_t declared = layers - key_count_or_zero(b, "nextn_predict_layers", layers - 1);
    for (; layers > 1; layers--) {
        uint32_t last = layers - 1;
        bool drafts = block_has(b, last, "nextn.eh_proj") || block_has(b, last, "nextn.enorm");
        bool left_out = last >= declared && !block_has(b, last, "attn_norm");
        if (!drafts && !left_out)
            break;
    }
    return layers;
}

static float read_eps(builder *b) {
    const char *usual = "attention.layer_norm_rms_epsilon", *other = "attention.layer_norm_epsilon";
    return (float)key_real(b, !find_key(b, usual) && find_key(b, other) ? other : usual, REQUIRED);
}

static void carve_lists(builder *b) {
    carver *c = &b->model->memory;
    b->buffers = carve(c, b->max_buffers, sizeof *b->buffers);
    b->sources = carve(c, b->max_buffers, sizeof *b->sources);
    b->ops = carve(c, b->max_ops, sizeof *b->ops);
}

/* Reads what every architecture has. `*b` is then ready to describe `m`, once it has its lists. */
static status begin_model(const gguf *file, const rope_options *rope, model *m, builder *b,
                          const architecture **arch, diag *d) {
    *m = (model){.file = file};
    *b = (builder){.model = m, .rope = rope, .error = d};
    TRY(find_architecture(file, arch, d));
    snprintf(m->architecture, sizeof m->architecture, "%s", (*arch)->name);
    refuse_other_kinds(b);
    m->layers = count_layers(b);
    b->layer = m->layers;
    m->width = key_count(b, "embedding_length", REQUIRED, MAX_DIMENSION);
    m->trained_context = key_count(b, "context_length", REQUIRED, UINT32_MAX);
    b->eps = read_eps(b);
    return b->failed ? d->code : OK;
}

/* Leaves room for `more_layers` of a second network. */
static status describe_model(builder *b, const architecture *arch, uint32_t more_layers) {
    model *m = b->model;
    b->max_buffers = (m->layers + 1 + more_layers) * LAYER_BUFFERS;
    b->max_ops = (m->layers + 1 + more_layers) * LAYER_OPS;
    carve_lists(b);
    TRY(carver_commit(&m->memory, b->error));
    carve_lists(b);
    m->program = (program){.buffers = b->buffers, .n_buffers = NO_BUFFER + 1, .ops = b->ops};
    m->sources = b->sources;

    arch->describe(b);
    if (!b->failed)
        return OK;
    model_free(m);
    return b->error->code;
}

status model_build(const gguf *file, const rope_options *rope, model *m, diag *d) {
    builder b;
    const architecture *arch = NULL;
    TRY(begin_model(file, rope, m, &b, &arch, d));
    return describe_model(&b, arch, 0);
}

/* Draft networks */

static status begin_mtp(builder *draft, model *main_model) {
    model *m = draft->model;
    if (strcmp(m->architecture, main_model->architecture) != 0 || m->width != main_model->width)
        builder_fail(draft, ERR_INPUT, "it is for another model; use this model's own MTP file");
    if (!block_has(draft, main_model->layers, "nextn.eh_proj"))
        builder_fail(draft, ERR_INPUT,
                     "it has no MTP layers; use a file that was converted with them");
    draft->layer = m->layers = main_model->layers + 1;
    draft->mtp = &main_model->draft;
    return draft->failed ? draft->error->code : OK;
}

static void append_network(const builder *first, builder *second, const architecture *arch) {
    model *m = first->model;
    m->draft.file = second->model->file;
    m->draft.first_op = m->program.n_ops;
    m->draft.first_buffer = m->program.n_buffers;

    second->buffers = first->buffers;
    second->sources = first->sources;
    second->ops = first->ops;
    second->max_buffers = first->max_buffers;
    second->max_ops = first->max_ops;
    second->embedding = first->embedding;
    second->model->program = m->program;
    second->model->n_vocab = m->n_vocab;
    arch->describe(second);

    m->program = second->model->program;
    m->draft.logits = second->model->logits;
    m->draft.n_vocab = second->model->n_vocab;
}

/* Turns the user's counts of layers into ops, which then count as part of the main head. */
static void place_network(const builder *b, const builder *draft, const draft_options *options) {
    model *m = b->model;
    for (uint32_t i = m->draft.first_op; i < m->program.n_ops; i++) {
        op *o = &b->ops[i];
        if (!draft->mtp && (uint64_t)o->layer + options->gpu_layers <= draft->model->layers)
            m->draft.host_before = i + 1;
        if (o->kind == OP_EXPERTS && o->layer - first_layer(draft) < options->host_expert_layers)
            m->draft.host_experts_before = i + 1;
        bool shares_table = o->kind == OP_EMBED && o->embed.table == b->embedding;
        o->layer = shares_table ? 0 : m->layers;
    }
}

status model_build_drafting(const gguf *file, const gguf *draft_file, const rope_options *rope,
                            const draft_options *options, model *m, diag *d) {
    builder b, draft;
    model second;
    const architecture *arch = NULL, *draft_arch = NULL;
    TRY(begin_model(file, rope, m, &b, &arch, d));
    TRY(begin_model(draft_file, rope, &second, &draft, &draft_arch, d));
    bool only_mtp =
        block_has(&draft, m->layers, "nextn.eh_proj") && !block_has(&draft, 0, "attn_norm");
    b.feeds_mtp = options->mtp || only_mtp;
    if (b.feeds_mtp)
        TRY(begin_mtp(&draft, m));
    TRY(describe_model(&b, arch, second.layers - first_layer(&draft) + 1));
    append_network(&b, &draft, draft_arch);
    if (draft.failed) {
        model_free(m);
        return d->code;
    }
    place_network(&b, &draft, options);
    return OK;
}

void model_free(model *m) {
    carver_free(&m->memory);
}

static bool uses_tensor(const model *m, const gguf_tensor *t) {
    for (buffer_id id = 1; id < m->program.n_buffers; id++) {
        if (m->sources[id].tensor == t || m->sources[id].rope.divisor == t)
            return true;
    }
    return false;
}

const gguf_tensor *model_unused_tensor(const model *m, size_t *count) {
    size_t n_tensors = 0;
    const gguf_tensor *tensors = gguf_tensors(m->file, &n_tensors), *first = NULL;
    *count = 0;
    for (size_t i = 0; i < n_tensors; i++) {
        if (!uses_tensor(m, &tensors[i]) && ++*count == 1)
            first = &tensors[i];
    }
    return first;
}

/* The part of a weight that `tokens` read on their way through `o`. */
static double bytes_read(const op *o, buffer_id id, const buffer *b, uint32_t tokens) {
    if (o->kind == OP_EMBED)
        return (double)buffer_row_bytes(b) * tokens;
    const op_experts *e = &o->experts;
    if (o->kind != OP_EXPERTS || id == e->norm || id == e->router.bias)
        return (double)buffer_bytes(b);
    double never_chosen = pow(1 - (double)e->router.used / e->router.experts, tokens);
    return (double)buffer_bytes(b) * (1 - never_chosen);
}

double model_batch_bytes(const model *m, const op *o, uint32_t tokens) {
    double bytes = 0;
    buffer_use uses[MAX_USES];
    for (uint32_t n = op_uses(o, uses); n-- > 0;) {
        buffer_id id = uses[n].id;
        if (m->sources[id].tensor)
            bytes += bytes_read(o, id, &m->program.buffers[id], tokens);
    }
    return bytes;
}

uint64_t model_op_bytes(const model *m, const op *o) {
    return (uint64_t)round(model_batch_bytes(m, o, 1));
}
