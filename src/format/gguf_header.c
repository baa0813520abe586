/* A GGUF header does not state its length. So we parse the start of the file, and whenever that
 * proves too short we read more and parse again. */
#include "format/gguf_header.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are copied as they are stored");

#define MAX_ENTRIES (1u << 20) /* of each kind */
#define MIN_VALUE_BYTES 13     /* an empty key, a type and one byte */
#define MIN_TENSOR_BYTES 24    /* an empty name, a rank, a type and an offset */

typedef struct {
    const input_file *file;
    const char *bytes;
    size_t length;
    size_t at;
    uint64_t wanted; /* if not 0, parsing stopped for lack of this many bytes in all */
} cursor;

void gguf_set_damaged(const input_file *f, diag *d, const char *format, ...) {
    char cause[256];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    diag_set(d, ERR_FORMAT, "%s is damaged: %s; download it again", f->path, cause);
}

static status expect(cursor *c, uint64_t bytes) {
    if (bytes <= c->length - c->at)
        return OK;
    c->wanted = sat_add(c->at, bytes);
    return ERR_FORMAT;
}

static status take(cursor *c, uint64_t bytes, str *out) {
    TRY(expect(c, bytes));
    *out = (str){c->bytes + c->at, bytes};
    c->at += bytes;
    return OK;
}

static status take_number(cursor *c, void *out, size_t bytes) {
    str raw;
    TRY(take(c, bytes, &raw));
    memcpy(out, raw.data, bytes);
    return OK;
}

static status take_string(cursor *c, str *out) {
    uint64_t length;
    TRY(take_number(c, &length, sizeof length));
    return take(c, length, out);
}

static status take_strings(cursor *c, uint64_t count, str *out) {
    TRY(expect(c, sat_mul(count, sizeof(uint64_t))));
    size_t start = c->at;
    for (uint64_t i = 0; i < count; i++)
        TRY(take_string(c, out));
    *out = (str){c->bytes + start, c->at - start};
    return OK;
}

static status parse_value(cursor *c, gguf_value *v, diag *d) {
    uint32_t type;
    TRY(take_string(c, &v->key));
    TRY(take_number(c, &type, sizeof type));
    v->is_array = type == GGUF_ARRAY;
    v->count = 1;
    if (v->is_array) {
        TRY(take_number(c, &type, sizeof type));
        TRY(take_number(c, &v->count, sizeof v->count));
    }
    if (type == GGUF_ARRAY)
        return fail(d, ERR_UNSUPPORTED,
                    "%s: key %.*s is an array of arrays, which keel does not read; use another "
                    "conversion of the model",
                    c->file->path, NAME_ARG(v->key));
    if (type > GGUF_F64)
        return gguf_damaged(c->file, d, "key %.*s has value type %u", NAME_ARG(v->key), type);
    v->type = (gguf_type)type;
    if (type == GGUF_STRING)
        return take_strings(c, v->count, &v->items);
    return take(c, sat_mul(v->count, gguf_item_bytes(type)), &v->items);
}

static status measure_tensor(const input_file *f, gguf_tensor *t, diag *d) {
    uint64_t values = 1;
    for (uint32_t i = 0; i < GGUF_MAX_DIMS; i++)
        values = sat_mul(values, t->dims[i]);
    if (values == 0 || values > INT64_MAX)
        return gguf_damaged(f, d, "tensor %.*s has an impossible shape", NAME_ARG(t->name));
    if (!dtype_in_files(t->type)) /* It matters only to those who need this tensor. */
        return OK;
    if (t->dims[0] % dtype_block_values(t->type) != 0)
        return gguf_damaged(f, d,
                            "tensor %.*s has rows of %" PRIu64 " values, but %s comes in blocks "
                            "of %u",
                            NAME_ARG(t->name), t->dims[0], dtype_name(t->type),
                            dtype_block_values(t->type));
    t->bytes = dtype_bytes(t->type, values);
    return OK;
}

static status parse_tensor(cursor *c, gguf_tensor *t, diag *d) {
    *t = (gguf_tensor){.dims = {1, 1, 1, 1}};
    TRY(take_string(c, &t->name));
    TRY(take_number(c, &t->n_dims, sizeof t->n_dims));
    if (t->n_dims > GGUF_MAX_DIMS)
        return gguf_damaged(c->file, d, "tensor %.*s has %u dimensions", NAME_ARG(t->name),
                            t->n_dims);
    uint32_t type;
    TRY(take_number(c, t->dims, t->n_dims * sizeof t->dims[0]));
    TRY(take_number(c, &type, sizeof type));
    TRY(take_number(c, &t->offset, sizeof t->offset));
    t->type = (dtype)type;
    return measure_tensor(c->file, t, d);
}

static status out_of_memory(const input_file *f, diag *d) {
    return fail(d, ERR_MEMORY, "no memory for the header of %s; close other programs", f->path);
}

static status parse_counts(cursor *c, gguf_header *h, diag *d) {
    struct {
        uint32_t magic, version;
        uint64_t tensors, values;
    } start;
    TRY(take_number(c, &start, sizeof start));
    if (start.tensors > MAX_ENTRIES || start.values > MAX_ENTRIES)
        return gguf_damaged(c->file, d, "it claims %" PRIu64 " tensors and %" PRIu64 " keys",
                            start.tensors, start.values);
    TRY(expect(c, start.values * MIN_VALUE_BYTES + start.tensors * MIN_TENSOR_BYTES));
    h->n_values = start.values;
    h->n_tensors = start.tensors;
    free(h->values);
    free(h->tensors);
    h->values = calloc(h->n_values + 1, sizeof *h->values);
    h->tensors = calloc(h->n_tensors + 1, sizeof *h->tensors);
    return h->values && h->tensors ? OK : out_of_memory(c->file, d);
}

static status parse(cursor *c, gguf_header *h, diag *d) {
    TRY(parse_counts(c, h, d));
    for (size_t i = 0; i < h->n_values; i++)
        TRY(parse_value(c, &h->values[i], d));
    for (size_t i = 0; i < h->n_tensors; i++)
        TRY(parse_tensor(c, &h->tensors[i], d));
    return OK;
}

/* Makes h->bytes hold the first `length` bytes of the file. */
static status hold(const input_file *f, gguf_header *h, size_t length, diag *d) {
    char *bytes = realloc(h->bytes, length);
    if (!bytes)
        return out_of_memory(f, d);
    size_t held = MIN(h->length, length);
    h->bytes = bytes;
    h->length = length;
    return input_read(f, held, bytes + held, length - held, d);
}

static status check_wanted(const input_file *f, uint64_t wanted, diag *d) {
    if (wanted > GGUF_MAX_HEADER)
        return gguf_damaged(f, d, "a length in its header is impossibly large");
    if (wanted > f->size)
        return fail(d, ERR_FORMAT,
                    "%s is truncated: it ends inside its header, so at least %" PRIu64
                    " bytes are missing; download it again",
                    f->path, wanted - f->size);
    return OK;
}

status gguf_header_read(const input_file *f, gguf_header *h, diag *d) {
    uint64_t limit = MIN(f->size, GGUF_MAX_HEADER);
    uint64_t length = 256 * KIB;
    for (;;) {
        TRY(hold(f, h, MIN(length, limit), d));
        cursor c = {.file = f, .bytes = h->bytes, .length = h->length};
        status result = parse(&c, h, d);
        if (c.wanted) {
            TRY(check_wanted(f, c.wanted, d));
            length = MAX(c.wanted, 2 * length);
        } else if (result == OK && c.at < h->length) {
            length = c.at; /* Give back the excess. That may move the bytes, so parse once more. */
        } else {
            return result;
        }
    }
}

status gguf_header_measure(const input_file *f, uint64_t held, uint64_t *needed, diag *d) {
    gguf_header h = {0};
    status result = hold(f, &h, held, d);
    cursor c = {.file = f, .bytes = h.bytes, .length = h.length};
    if (result == OK)
        result = parse(&c, &h, d);
    gguf_header_free(&h);
    *needed = MAX(c.wanted, c.at);
    return c.wanted ? check_wanted(f, c.wanted, d) : result;
}

void gguf_header_free(gguf_header *h) {
    free(h->bytes);
    free(h->values);
    free(h->tensors);
    *h = (gguf_header){0};
}
