#include "server/responses/custom_text.h"

#include <stdlib.h>
#include <utf8proc.h>

#define NOTHING_YET (-1)
#define REPLACEMENT 0xfffd

/* Adds a byte to the escape under way, and gives its character once it is whole. */
static int32_t continue_escape(custom_reader *reader, char c) {
    static const char letters[] = "bfnrt";
    static const char meanings[] = "\b\f\n\r\t";
    reader->escape[reader->escape_length++] = c;
    bool is_number = reader->escape_length > 1 && reader->escape[1] == 'u';
    if (reader->escape_length < (is_number ? sizeof reader->escape : 2))
        return NOTHING_YET;
    reader->escape_length = 0;
    if (is_number) {
        char digits[5] = {0};
        memcpy(digits, reader->escape + 2, 4);
        return (int32_t)(strtoul(digits, NULL, 16) & 0xffff);
    }
    const char *letter = c ? strchr(letters, c) : NULL;
    return letter ? meanings[letter - letters] : c & 0x7f;
}

static size_t put_character(custom_reader *reader, int32_t point, char *out) {
    int32_t high = reader->high_surrogate;
    bool is_high = point >= 0xd800 && point < 0xdc00;
    bool is_low = point >= 0xdc00 && point < 0xe000;
    reader->high_surrogate = is_high ? point : 0;
    if (is_high)
        return 0;
    if (is_low)
        point = high ? 0x10000 + ((high - 0xd800) << 10) + (point - 0xdc00) : REPLACEMENT;
    return (size_t)utf8proc_encode_char(point, (utf8proc_uint8_t *)out);
}

static void pass_syntax(custom_reader *reader, char c) {
    bool is_quote = c == '"';
    if (reader->place == INPUT_BEFORE && (is_quote || c == ':'))
        reader->place = is_quote ? INPUT_KEY : INPUT_NEXT;
    else if (reader->place == INPUT_NEXT && (is_quote || c == ','))
        reader->place = is_quote ? INPUT_INSIDE : INPUT_BEFORE;
    else if (is_quote)
        reader->place = reader->place == INPUT_KEY ? INPUT_BEFORE : INPUT_AFTER;
}

str custom_text(custom_reader *reader, str part, char *out) {
    size_t length = 0;
    for (size_t i = 0; i < part.length; i++) {
        char c = part.data[i];
        bool inside = reader->place == INPUT_INSIDE;
        if (reader->escape_length || c == '\\') {
            int32_t point = continue_escape(reader, c);
            if (inside && point != NOTHING_YET)
                length += put_character(reader, point, out + length);
        } else if (inside && c != '"') {
            out[length++] = c;
        } else {
            pass_syntax(reader, c);
        }
    }
    return (str){out, length};
}
