#include "base/chars.h"

#include <utf8proc.h>

#define REPLACEMENT_CHARACTER 0xfffd

int32_t chars_next(str text, size_t *at) {
    const uint8_t *bytes = (const uint8_t *)text.data + *at;
    if (bytes[0] < 0x80) {
        *at += 1;
        return bytes[0];
    }
    int32_t c;
    utf8proc_ssize_t size = utf8proc_iterate(bytes, (utf8proc_ssize_t)(text.length - *at), &c);
    *at += size > 0 ? (size_t)size : 1;
    return size > 0 ? c : REPLACEMENT_CHARACTER;
}

int32_t chars_previous(str text, size_t *at) {
    size_t start = *at - 1;
    while (start > 0 && *at - start < 4 && ((uint8_t)text.data[start] & 0xc0) == 0x80)
        start--;
    size_t end = start;
    int32_t c = chars_next(text, &end);
    bool whole = end == *at;
    *at = whole ? start : *at - 1;
    return whole ? c : REPLACEMENT_CHARACTER;
}

size_t chars_count(str text) {
    size_t count = 0;
    for (size_t at = 0; at < text.length; count++)
        chars_next(text, &at);
    return count;
}

size_t chars_offset(str text, size_t index) {
    size_t at = 0;
    for (size_t i = 0; i < index && at < text.length; i++)
        chars_next(text, &at);
    return at;
}

bool chars_is_space(int32_t c) {
    if (c < 0x80)
        return (c >= '\t' && c <= '\r') || (c >= 0x1c && c <= ' ');
    utf8proc_category_t category = utf8proc_category(c);
    return c == 0x85 || (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

bool chars_is_printable(int32_t c) {
    /* Separators and control characters are the last categories in utf8proc's list. */
    utf8proc_category_t category = utf8proc_category(c);
    return c == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

static bool is_stripped(int32_t c, str bytes, const str *set) {
    return set ? str_find(*set, bytes) != SIZE_MAX : chars_is_space(c);
}

str chars_strip(str text, const str *set, text_side side) {
    while ((side & SIDE_LEFT) && text.length) {
        size_t at = 0;
        int32_t c = chars_next(text, &at);
        if (!is_stripped(c, str_cut(text, 0, at), set))
            break;
        text = str_cut(text, at, text.length);
    }
    while ((side & SIDE_RIGHT) && text.length) {
        size_t at = text.length;
        int32_t c = chars_previous(text, &at);
        if (!is_stripped(c, str_cut(text, at, text.length), set))
            break;
        text.length = at;
    }
    return text;
}
