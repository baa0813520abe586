/* Appends a draft model or an MTP block to a model's program, as a second network. */
#include "model/builder.h"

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

static void append_network(const builder *first, builder *second) {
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
    second->describe(second);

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
    TRY(begin_model(file, rope, m, &b, d));
    TRY(begin_model(draft_file, rope, &second, &draft, d));
    bool only_mtp =
        block_has(&draft, m->layers, "nextn.eh_proj") && !block_has(&draft, 0, "attn_norm");
    b.feeds_mtp = options->mtp || only_mtp;
    if (b.feeds_mtp)
        TRY(begin_mtp(&draft, m));
    TRY(describe_model(&b, second.layers - first_layer(&draft) + 1));
    append_network(&b, &draft);
    if (draft.failed) {
        model_free(m);
        return d->code;
    }
    place_network(&b, &draft, options);
    return OK;
}
