/* Finds and checks a file's tensors, and makes buffers of them or of some of their rows. */
#include "model/builder.h"

#include <inttypes.h>
#include <stdio.h>

#define SHAPE_BYTES 96

const gguf_tensor *find_tensor(const builder *b, const char *name, const char *suffix) {
    char full[NAME_BYTES];
    full_name(b, name, suffix, full);
    return gguf_find_tensor(b->model->file, full);
}

bool has_weight(const builder *b, const char *name) {
    return find_tensor(b, name, ".weight") != NULL;
}

bool any_layer_has(const builder *b, const char *name, const char *suffix) {
    if (b->layer == b->model->layers)
        return find_tensor(b, name, suffix) != NULL;
    builder other = *b;
    for (other.layer = first_layer(b); other.layer < b->model->layers && !b->failed;
         other.layer++) {
        if (find_tensor(&other, name, suffix))
            return true;
    }
    return false;
}

uint32_t weight_axis(const builder *b, const char *name, uint32_t axis) {
    const gguf_tensor *t = find_tensor(b, name, ".weight");
    return t ? (uint32_t)MAX(MIN(t->dims[axis], MAX_DIMENSION), 1) : 1;
}

/* Drops the axes of length 1 from the `first` on: converters differ on where they keep them. */
static void squeeze(uint64_t dims[GGUF_MAX_DIMS], uint32_t first) {
    uint32_t kept = first;
    for (uint32_t i = first; i < GGUF_MAX_DIMS; i++) {
        if (dims[i] != 1)
            dims[kept++] = dims[i];
    }
    while (kept < GGUF_MAX_DIMS)
        dims[kept++] = 1;
}

static void format_shape(const uint64_t dims[GGUF_MAX_DIMS], char out[SHAPE_BYTES]) {
    uint32_t count = GGUF_MAX_DIMS;
    while (count > 1 && dims[count - 1] == 1)
        count--;
    size_t length = 0;
    for (uint32_t i = 0; i < count && length < SHAPE_BYTES; i++)
        length += (size_t)snprintf(out + length, SHAPE_BYTES - length, "%s%" PRIu64, i ? " x " : "",
                                   dims[i]);
}

static void fail_type(builder *b, const gguf_tensor *t) {
    char number[16];
    snprintf(number, sizeof number, "%u", (unsigned)t->type);
    builder_fail(b, ERR_UNSUPPORTED,
                 "the tensor %.*s has the type %s, which keel cannot read; use another "
                 "quantization, such as Q4_K_M or Q8_0",
                 STR_ARG(t->name), dtype_in_files(t->type) ? dtype_name(t->type) : number);
}

static bool check_tensor(builder *b, const gguf_tensor *t, tensor_shape shape, buffer_role role) {
    uint64_t found[GGUF_MAX_DIMS], wanted[GGUF_MAX_DIMS];
    for (uint32_t i = 0; i < GGUF_MAX_DIMS; i++) {
        found[i] = t->dims[i];
        wanted[i] = i < COUNT(shape.axes) ? MAX(shape.axes[i], 1) : 1;
    }
    uint32_t first = role == BUFFER_MATRIX ? 1 : 0; /* a matrix's rows are whole blocks */
    squeeze(found, first);
    squeeze(wanted, first);
    if (memcmp(found, wanted, sizeof found) != 0) {
        char found_text[SHAPE_BYTES], wanted_text[SHAPE_BYTES];
        format_shape(t->dims, found_text);
        format_shape(wanted, wanted_text);
        builder_fail(
            b, ERR_FORMAT,
            "the tensor %.*s has the shape %s, but the metadata implies %s; " CONVERT_AGAIN,
            STR_ARG(t->name), found_text, wanted_text);
    } else if (!dtype_supported(t->type)) {
        fail_type(b, t);
    }
    return !b->failed;
}

bool check_vector(builder *b, const gguf_tensor *t, tensor_shape shape) {
    return check_tensor(b, t, shape, BUFFER_VECTOR);
}

slice all_matrices(const char *name, uint32_t rows, uint32_t matrices) {
    return (slice){name, rows, matrices, {{.run = rows, .stride = rows, .runs = matrices}}};
}

slice all_rows(const char *name, uint32_t rows) {
    return all_matrices(name, rows, 1);
}

slice rows_of_groups(const char *name, uint32_t groups, uint32_t stride, uint32_t first,
                     uint32_t run) {
    return (slice){name, groups * stride, 1, {{first, run, stride, groups}}};
}

uint64_t slice_rows(const slice *s) {
    uint64_t rows = 0;
    for (const row_map *map = s->maps; map < s->maps + MAX_ROW_MAPS; map++)
        rows += (uint64_t)map->run * map->runs;
    return rows;
}

static buffer_id add_tensor(builder *b, const slice *s, const char *suffix, tensor_shape shape,
                            buffer_role role) {
    char full[NAME_BYTES];
    full_name(b, s->name, suffix, full);
    const gguf_tensor *t = gguf_find_tensor(b->model->file, full);
    if (!t) {
        builder_fail(b, ERR_FORMAT, "the tensor %s is missing; " CONVERT_AGAIN, full);
        return NO_BUFFER;
    }
    check_tensor(b, t, shape, role);
    buffer_id id = role == BUFFER_MATRIX ? add_buffer(b, s->name, role, t->type, shape.axes[0])
                                         : add_buffer(b, s->name, role, DTYPE_F32, slice_rows(s));
    if (b->failed)
        return NO_BUFFER;
    memcpy(b->buffers[id].name, full, sizeof full);
    b->buffers[id].rows = role == BUFFER_MATRIX ? slice_rows(s) : 1;
    b->sources[id].tensor = t;
    memcpy(b->sources[id].maps, s->maps, sizeof s->maps);
    return id;
}

buffer_id add_vector(builder *b, const char *name, const char *suffix, tensor_shape shape) {
    slice values = all_matrices(name, shape.axes[0], MAX(shape.axes[1], 1));
    return add_tensor(b, &values, suffix, shape, BUFFER_VECTOR);
}

buffer_id add_norm(builder *b, const char *name, uint32_t width) {
    return add_vector(b, name, ".weight", (tensor_shape){{width}});
}

buffer_id add_matrix(builder *b, slice s, uint32_t width) {
    tensor_shape shape = {{width, s.rows, s.matrices}};
    buffer_id id = add_tensor(b, &s, ".weight", shape, BUFFER_MATRIX);
    const gguf_tensor *scale = find_tensor(b, s.name, ".scale");
    if (scale)
        builder_fail(b, ERR_UNSUPPORTED,
                     "keel cannot apply separate scales such as %.*s; use another quantization, "
                     "such as Q4_K_M or Q8_0",
                     STR_ARG(scale->name));
    return id;
}

buffer_id add_bias(builder *b, slice s) {
    if (b->uneven_biases ? !find_tensor(b, s.name, ".bias") : !any_layer_has(b, s.name, ".bias"))
        return NO_BUFFER;
    return add_tensor(b, &s, ".bias", (tensor_shape){{s.rows, s.matrices}}, BUFFER_VECTOR);
}

project_part add_part(builder *b, slice s, uint32_t width, buffer_id out) {
    buffer_id weight = add_matrix(b, s, width);
    return (project_part){.weight = weight, .bias = add_bias(b, s), .out = out};
}
