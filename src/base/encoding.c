#include "base/encoding.h"

#include <iconv.h>
#include <utf8proc.h>

size_t utf8_read(str text, size_t at, int32_t *code) {
    const uint8_t *bytes = (const uint8_t *)text.data + at;
    if (bytes[0] < 0x80) {
        *code = bytes[0];
        return 1;
    }
    utf8proc_ssize_t available = (utf8proc_ssize_t)MIN(text.length - at, 4);
    utf8proc_ssize_t length = utf8proc_iterate(bytes, available, code);
    return length > 0 ? (size_t)length : 0;
}

size_t utf8_valid_prefix(str text) {
    size_t at = 0;
    int32_t code = 0;
    while (at < text.length) {
        size_t length = utf8_read(text, at, &code);
        if (length == 0)
            break;
        at += length;
    }
    return at;
}

size_t utf8_invalid_prefix(str text) {
    size_t at = 0;
    int32_t code = 0;
    while (at < text.length && utf8_read(text, at, &code) == 0)
        at++;
    return at;
}

str without_byte_order_mark(str text) {
    size_t mark = str_starts_with(text, "\xef\xbb\xbf") ? 3 : 0;
    return mark ? (str){text.data + mark, text.length - mark} : text;
}

bool is_utf16(str text) {
    return str_starts_with(text, "\xff\xfe") || str_starts_with(text, "\xfe\xff");
}

static bool convert_utf16(arena *memory, str *text) {
    size_t left = text->length, room = text->length / 2 * 3;
    char *start = arena_alloc(memory, room + 1), *in = (char *)text->data, *out = start;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return false;
    bool is_whole = start && iconv(converter, &in, &left, &out, &room) != (size_t)-1;
    iconv_close(converter);
    if (is_whole)
        *text = (str){start, (size_t)(out - start)};
    return is_whole;
}

status decode_text(const char *path, arena *memory, str *text, diag *d) {
    if ((is_utf16(*text) && !convert_utf16(memory, text)) || memchr(text->data, 0, text->length))
        return fail(d, ERR_FORMAT, "%s is not UTF-8 text; save it as UTF-8", path);
    *text = without_byte_order_mark(*text);
    return OK;
}
