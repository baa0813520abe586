#include "model/builder.h"

#include <assert.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#define MAX_BUFFER_WIDTH (1u << 28) /* so that a row's bytes fit 32 bits */

void builder_fail(builder *b, status code, const char *format, ...) {
    if (b->failed)
        return;
    char text[sizeof b->error->text];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    diag_set(b->error, code, "%s: %s", gguf_path(b->model->file), text);
    b->failed = true;
}

void check_multiple(builder *b, uint32_t count, const char *what, uint32_t groups,
                    const char *among) {
    if (count % groups != 0)
        builder_fail(b, ERR_FORMAT, "%u %s cannot be shared evenly among %u %s; " CONVERT_AGAIN,
                     count, what, groups, among);
}

bool next_layer(builder *b) {
    b->layer = b->layer < b->model->layers ? b->layer + 1 : first_layer(b);
    return b->layer < b->model->layers;
}

void full_name(const builder *b, const char *name, const char *suffix, char out[NAME_BYTES]) {
    if (b->layer < b->model->layers)
        snprintf(out, NAME_BYTES, "blk.%u.%s%s", b->layer, name, suffix);
    else
        snprintf(out, NAME_BYTES, "%s%s", name, suffix);
}

buffer_id add_buffer(builder *b, const char *name, buffer_role role, dtype type, uint64_t width) {
    buffer added = {.role = role, .type = type, .width = (uint32_t)width, .rows = 1};
    full_name(b, name, "", added.name);
    if (width > MAX_BUFFER_WIDTH)
        builder_fail(b, ERR_UNSUPPORTED,
                     "%s would hold %" PRIu64 " values, but the limit is %u; use another model",
                     added.name, width, MAX_BUFFER_WIDTH);
    if (b->failed)
        return NO_BUFFER;
    assert(b->model->program.n_buffers < b->max_buffers);
    buffer_id id = b->model->program.n_buffers++;
    b->buffers[id] = added;
    return id;
}

buffer_id add_rows(builder *b, const char *name, uint32_t width) {
    return add_buffer(b, name, BUFFER_ROWS, DTYPE_F32, width);
}

void add_op(builder *b, op o) {
    if (b->failed)
        return;
    assert(b->model->program.n_ops < b->max_ops);
    o.layer = o.kind == OP_EMBED ? 0 : b->layer;
    o.outputs_only = b->outputs_only;
    b->ops[b->model->program.n_ops++] = o;
}
