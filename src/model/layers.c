/* The two ends of a model, and the steps that all sublayers take. */
#include "model/layers.h"

#include <assert.h>

op_project from_stream(builder *b, const char *norm) {
    return (op_project){.in = b->stream, .norm = add_norm(b, norm, b->model->width), .eps = b->eps};
}

buffer_id add_output(builder *b, op_project *project, const char *name, slice weight) {
    assert(project->n_parts < MAX_PARTS);
    buffer_id out = add_rows(b, name, (uint32_t)slice_rows(&weight));
    project->parts[project->n_parts++] = add_part(b, weight, b->buffers[project->in].width, out);
    return out;
}

void add_project(builder *b, const op_project *project) {
    add_op(b, (op){.kind = OP_PROJECT, .project = *project});
}

void add_gate(builder *b, buffer_id x, buffer_id gate) {
    if (gate)
        add_op(b, (op){.kind = OP_GATE, .gate = {.x = x, .gate = gate}});
}

void add_to_stream(builder *b, const char *weight, buffer_id in) {
    op_project project = {.in = in, .n_parts = 1, .finish = FINISH_ADD};
    project.parts[0] =
        add_part(b, all_rows(weight, b->model->width), b->buffers[in].width, b->stream);
    add_project(b, &project);
}

void add_embedding(builder *b) {
    if (b->mtp) {
        add_mtp_input(b);
        return;
    }
    model *m = b->model;
    m->n_vocab = weight_axis(b, "token_embd", 1);
    b->embedding = add_matrix(b, all_rows("token_embd", m->n_vocab), m->width);
    b->stream = add_rows(b, "stream", m->width);
    add_op(b, (op){.kind = OP_EMBED, .embed = {.table = b->embedding, .out = b->stream}});
}

static void gather_outputs(builder *b) {
    buffer_id every_row = b->stream;
    b->stream = add_rows(b, "outputs", b->model->width);
    b->outputs_only = true;
    add_op(b, (op){.kind = OP_GATHER, .gather = {.in = every_row, .out = b->stream}});
}

void add_gather(builder *b) {
    if (!b->feeds_mtp)
        gather_outputs(b);
}

void end_mixing(builder *b) {
    if (b->layer + 1 == b->model->layers)
        add_gather(b);
}

void add_head(builder *b) {
    if (b->mtp) {
        add_mtp_head(b);
        return;
    }
    model *m = b->model;
    if (b->feeds_mtp) {
        m->draft.main_hidden = b->stream;
        m->draft.main_writer = m->program.n_ops - 1;
        gather_outputs(b);
    }
    op_project head = from_stream(b, "output_norm");
    if (has_weight(b, "output")) {
        m->logits = add_output(b, &head, "logits", all_rows("output", m->n_vocab));
    } else {
        m->logits = add_rows(b, "logits", m->n_vocab);
        head.parts[head.n_parts++] = (project_part){.weight = b->embedding, .out = m->logits};
    }
    add_project(b, &head);
}

void add_dense_model(builder *b, const attention_shape *shape) {
    if (key_real_or_zero(b, "expert_count") > 0)
        builder_fail(b, ERR_UNSUPPORTED,
                     "this %s model is a mixture of experts, which keel runs only in other "
                     "architectures; use a dense model",
                     b->model->architecture);
    b->uneven_biases = true; /* merged and steered models are like that */
    add_embedding(b);
    while (next_layer(b)) {
        add_attention(b, shape);
        end_mixing(b);
        add_feed_forward(b, swiglu_after("ffn_norm"));
    }
    add_head(b);
}
