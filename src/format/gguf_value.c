/* Reads the items of a metadata entry. */
#include "format/gguf_header.h"

#include <assert.h>

size_t gguf_item_bytes(uint32_t type) {
    static const uint8_t sizes[] = {
        [GGUF_U8] = 1,  [GGUF_I8] = 1,  [GGUF_BOOL] = 1, [GGUF_U16] = 2,
        [GGUF_I16] = 2, [GGUF_U32] = 4, [GGUF_I32] = 4,  [GGUF_F32] = 4,
        [GGUF_U64] = 8, [GGUF_I64] = 8, [GGUF_F64] = 8,
    };
    return type < COUNT(sizes) ? sizes[type] : 0;
}

typedef union {
    uint64_t u64;
    int64_t i64;
    int32_t i32;
    int16_t i16;
    float f32;
    double f64;
} number;

static bool read_number(const gguf_value *v, uint64_t i, number *out) {
    if (!v || i >= v->count || v->type == GGUF_STRING)
        return false;
    size_t bytes = gguf_item_bytes(v->type);
    out->u64 = 0;
    memcpy(out, v->items.data + i * bytes, bytes);
    return true;
}

bool gguf_int(const gguf_value *v, uint64_t i, int64_t *out) {
    number n;
    if (!read_number(v, i, &n) || v->type == GGUF_F32 || v->type == GGUF_F64)
        return false;
    if (v->type == GGUF_U64 && n.u64 > INT64_MAX)
        return false;
    if (v->type == GGUF_I8)
        *out = n.i64 < 128 ? n.i64 : n.i64 - 256;
    else if (v->type == GGUF_I16)
        *out = n.i16;
    else if (v->type == GGUF_I32)
        *out = n.i32;
    else
        *out = n.i64;
    return true;
}

bool gguf_real(const gguf_value *v, uint64_t i, double *out) {
    number n;
    int64_t integer;
    if (!read_number(v, i, &n))
        return false;
    if (gguf_int(v, i, &integer))
        *out = (double)integer;
    else if (v->type == GGUF_U64)
        *out = (double)n.u64;
    else
        *out = v->type == GGUF_F32 ? n.f32 : n.f64;
    return true;
}

bool gguf_string(const gguf_value *v, str *out) {
    if (!v || v->type != GGUF_STRING || v->is_array)
        return false;
    str rest = v->items;
    *out = gguf_next_string(&rest);
    return true;
}

str gguf_next_string(str *rest) {
    uint64_t length;
    assert(rest->length >= sizeof length);
    memcpy(&length, rest->data, sizeof length);
    assert(length <= rest->length - sizeof length);
    str text = {rest->data + sizeof length, length};
    *rest = (str){text.data + length, rest->length - sizeof length - length};
    return text;
}
