#include "base/str.h"

#include "base/encoding.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

size_t str_find(str text, str part) {
    const char *found = memmem(text.data, text.length, part.data, part.length);
    return found ? (size_t)(found - text.data) : SIZE_MAX;
}

size_t str_find_last(str text, str part) {
    for (size_t end = text.length + 1; end-- > part.length;) {
        if (str_has_suffix(str_cut(text, 0, end), part))
            return end - part.length;
    }
    return SIZE_MAX;
}

bool is_utf8(str text) {
    return utf8_valid_prefix(text) == text.length;
}

str trim_space(str text) {
    while (text.length && isspace((unsigned char)text.data[0]))
        text = (str){text.data + 1, text.length - 1};
    while (text.length && isspace((unsigned char)text.data[text.length - 1]))
        text.length--;
    return text;
}

/* Makes room for `extra` more bytes and the closing NUL. */
static bool reserve(strbuf *b, size_t extra) {
    if (b->failed)
        return false;
    size_t need = sat_add(sat_add(b->length, extra), 1);
    if (need <= b->capacity)
        return true;
    size_t capacity = MAX(need, b->capacity + b->capacity / 2 + 32);
    char *data = arena_grow(b->memory, b->data, b->capacity, capacity);
    if (!data) {
        b->failed = true;
        return false;
    }
    b->data = data;
    b->capacity = capacity;
    return true;
}

void strbuf_add(strbuf *b, str text) {
    if (!reserve(b, text.length))
        return;
    if (text.length)
        memcpy(b->data + b->length, text.data, text.length);
    b->length += text.length;
    b->data[b->length] = 0;
}

void strbuf_puts(strbuf *b, const char *text) {
    strbuf_add(b, str_from(text));
}

void strbuf_putc(strbuf *b, char c) {
    strbuf_add(b, (str){&c, 1});
}

void strbuf_printf(strbuf *b, const char *format, ...) {
    va_list args;
    va_start(args, format);
    int length = vsnprintf(NULL, 0, format, args);
    va_end(args);
    if (length < 0)
        b->failed = true;
    if (!reserve(b, (size_t)length))
        return;
    va_start(args, format);
    vsnprintf(b->data + b->length, (size_t)length + 1, format, args);
    va_end(args);
    b->length += (size_t)length;
}
