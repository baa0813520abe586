#include "model/layers.h"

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

static const architecture *architecture_named(str name) {
    for (size_t i = 0; i < COUNT(architectures); i++) {
        if (str_is(name, architectures[i].name))
            return &architectures[i];
    }
    return NULL;
}

bool model_has_architecture(str name) {
    return architecture_named(name) != NULL;
}

static status find_architecture(const gguf *file, const architecture **found, diag *d) {
    str name;
    if (!gguf_string(gguf_find(file, "general.architecture"), &name))
        return fail(
            d, ERR_FORMAT,
            "%s names no architecture; use a model's file, or its first part if it is split",
            gguf_path(file));
    *found = architecture_named(name);
    if (*found)
        return OK;
    char known[256] = "";
    for (size_t i = 0; i < COUNT(architectures); i++) {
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

bool block_has(const builder *b, uint32_t block, const char *weight) {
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

status begin_model(const gguf *file, const rope_options *rope, model *m, builder *b, diag *d) {
    *m = (model){.file = file};
    *b = (builder){.model = m, .rope = rope, .error = d};
    const architecture *arch = NULL;
    TRY(find_architecture(file, &arch, d));
    b->describe = arch->describe;
    snprintf(m->architecture, sizeof m->architecture, "%s", arch->name);
    refuse_other_kinds(b);
    m->layers = count_layers(b);
    b->layer = m->layers;
    m->width = key_count(b, "embedding_length", REQUIRED, MAX_DIMENSION);
    m->trained_context = key_count(b, "context_length", REQUIRED, UINT32_MAX);
    b->eps = read_eps(b);
    return b->failed ? d->code : OK;
}

status describe_model(builder *b, uint32_t more_layers) {
    model *m = b->model;
    b->max_buffers = (m->layers + 1 + more_layers) * LAYER_BUFFERS;
    b->max_ops = (m->layers + 1 + more_layers) * LAYER_OPS;
    carve_lists(b);
    TRY(carver_commit(&m->memory, b->error));
    carve_lists(b);
    m->program = (program){.buffers = b->buffers, .n_buffers = NO_BUFFER + 1, .ops = b->ops};
    m->sources = b->sources;

    b->describe(b);
    if (!b->failed)
        return OK;
    model_free(m);
    return b->error->code;
}

status model_build(const gguf *file, const rope_options *rope, model *m, diag *d) {
    builder b;
    TRY(begin_model(file, rope, m, &b, d));
    return describe_model(&b, 0);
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
