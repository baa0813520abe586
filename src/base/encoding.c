#include "base/encoding.h"

#include <iconv.h>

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
