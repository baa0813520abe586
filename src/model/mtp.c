/* The two ends of an MTP block. It is one more layer of its architecture, which reads a token and
 * the hidden state that the token was predicted from, and predicts the next. */
#include "model/layers.h"

/* eh_proj takes [embedding, hidden state]. Read as twice as many rows of half the length, its even
 * rows are the matrix for the first, and its odd rows the matrix for the second. */
static buffer_id add_half(builder *b, uint32_t half) {
    uint32_t width = b->model->width;
    buffer_id id = add_matrix(b, all_rows("nextn.eh_proj", width), 2 * width);
    if (b->failed)
        return NO_BUFFER;
    if (width % dtype_block_values(b->buffers[id].type) != 0)
        builder_fail(b, ERR_UNSUPPORTED,
                     "the halves of %s are not whole blocks of its type; use another quantization",
                     b->buffers[id].name);
    b->buffers[id].width = width;
    b->sources[id].maps[0] = (row_map){.first = half, .run = 1, .stride = 2, .runs = width};
    return id;
}

static void project_half(builder *b, buffer_id in, const char *norm, uint32_t half,
                         project_finish finish) {
    op_project project = from_stream(b, norm);
    project.in = in;
    project.finish = finish;
    project.parts[project.n_parts++] = (project_part){add_half(b, half), NO_BUFFER, b->stream};
    add_project(b, &project);
}

/* The block's own copy of a table, if it has one. */
static buffer_id own_table(builder *b, const char *name, buffer_id shared) {
    const model *m = b->model;
    return has_weight(b, name) ? add_matrix(b, all_rows(name, m->n_vocab), m->width) : shared;
}

void add_mtp_input(builder *b) {
    model *m = b->model;
    next_layer(b);
    b->mtp->input = add_rows(b, "previous", m->width);
    b->stream = add_rows(b, "stream", m->width);
    project_half(b, b->mtp->input, "nextn.hnorm", 1, FINISH_STORE);

    op_embed embed = {.table = own_table(b, "nextn.embed_tokens", b->embedding)};
    embed.out = add_rows(b, "embedded", m->width);
    add_op(b, (op){.kind = OP_EMBED, .embed = embed});
    project_half(b, embed.out, "nextn.enorm", 0, FINISH_ADD);
    next_layer(b);
}

void add_mtp_head(builder *b) {
    model *m = b->model;
    next_layer(b);
    op_project head = b->ops[b->mtp->first_op - 1].project;
    buffer_id main_norm = head.norm;
    if (has_weight(b, "nextn.shared_head_norm"))
        head.norm = add_norm(b, "nextn.shared_head_norm", m->width);
    head.in = b->mtp->hidden = b->stream;
    head.parts[0].weight = own_table(b, "nextn.shared_head_head", head.parts[0].weight);
    head.parts[0].out = m->logits = add_rows(b, "logits", m->n_vocab);
    add_project(b, &head);
    if (!b->hidden_before_norm) {
        b->mtp->main_norm = main_norm;
        b->mtp->norm = head.norm;
    }
    next_layer(b);
}
