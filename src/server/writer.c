#include "server/writer.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <utf8proc.h>

static void put(writer *w, const char *bytes, size_t length) {
    if (length && w->length + length <= w->capacity)
        memcpy(w->data + w->length, bytes, length);
    w->length += length;
}

void write_raw(writer *w, const char *text) {
    put(w, text, strlen(text));
}

static void begin_value(writer *w, const char *key) {
    if (w->needs_comma)
        write_raw(w, ",");
    w->needs_comma = true;
    if (key) {
        write_raw(w, "\"");
        write_raw(w, key);
        write_raw(w, "\":");
    }
}

void begin_object(writer *w, const char *key) {
    begin_value(w, key);
    write_raw(w, "{");
    w->needs_comma = false;
}

void end_object(writer *w) {
    write_raw(w, "}");
    w->needs_comma = true;
}

void begin_array(writer *w, const char *key) {
    begin_value(w, key);
    write_raw(w, "[");
    w->needs_comma = false;
}

void end_array(writer *w) {
    write_raw(w, "]");
    w->needs_comma = true;
}

void write_null(writer *w, const char *key) {
    begin_value(w, key);
    write_raw(w, "null");
}

void write_bool(writer *w, const char *key, bool value) {
    begin_value(w, key);
    write_raw(w, value ? "true" : "false");
}

void write_int(writer *w, const char *key, int64_t value) {
    char digits[24];
    size_t at = sizeof digits;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
    do {
        digits[--at] = (char)('0' + rest % 10);
        rest /= 10;
    } while (rest);
    if (value < 0)
        digits[--at] = '-';
    begin_value(w, key);
    put(w, digits + at, sizeof digits - at);
}

void write_real(writer *w, const char *key, double value) {
    if (isnan(value)) {
        write_null(w, key);
        return;
    }
    char digits[32];
    snprintf(digits, sizeof digits, "%.9g", fmax(-FLT_MAX, fmin(value, FLT_MAX)));
    begin_value(w, key);
    write_raw(w, digits);
    if (!strpbrk(digits, ".e"))
        write_raw(w, ".0"); /* Typed clients tell 1 from 1.0. */
}

/* The length of the character at `at`, or 0 if the bytes there are not one. */
static size_t character_bytes(str text, size_t at) {
    if ((unsigned char)text.data[at] < 0x80)
        return 1;
    utf8proc_int32_t point = 0;
    utf8proc_ssize_t length = utf8proc_iterate((const utf8proc_uint8_t *)text.data + at,
                                               (utf8proc_ssize_t)(text.length - at), &point);
    return length > 0 ? (size_t)length : 0;
}

/* How much one U+FFFD replaces: as in generated text, the longest start of a character. */
static size_t broken_bytes(str text, size_t at) {
    for (size_t length = MIN(text.length - at, 3); length > 1; length--) {
        char completed[] = "\x80\x80\x80\x80";
        memcpy(completed, text.data + at, length);
        if (character_bytes((str){completed, 4}, 0) > length)
            return length;
    }
    return 1;
}

static void put_escape(writer *w, unsigned char c) {
    char escape[8];
    if (c == '\n')
        snprintf(escape, sizeof escape, "\\n");
    else if (c == '"' || c == '\\')
        snprintf(escape, sizeof escape, "\\%c", c);
    else
        snprintf(escape, sizeof escape, "\\u%04x", c);
    write_raw(w, escape);
}

void begin_string(writer *w, const char *key) {
    begin_value(w, key);
    write_raw(w, "\"");
}

void continue_string(writer *w, str text) {
    for (size_t at = 0; at < text.length;) {
        unsigned char c = (unsigned char)text.data[at];
        size_t length = character_bytes(text, at);
        if (!length)
            write_raw(w, "\xef\xbf\xbd");
        else if (c < ' ' || c == '"' || c == '\\')
            put_escape(w, c);
        else
            put(w, text.data + at, length);
        at += length ? length : broken_bytes(text, at);
    }
}

void end_string(writer *w) {
    write_raw(w, "\"");
}

void write_str(writer *w, const char *key, str text) {
    begin_string(w, key);
    continue_string(w, text);
    end_string(w);
}

void write_text(writer *w, const char *key, const char *text) {
    write_str(w, key, str_from(text));
}

void write_strings(writer *w, const char *key, string_list list) {
    begin_array(w, key);
    for (size_t i = 0; i < list.count; i++)
        write_text(w, NULL, list.items[i]);
    end_array(w);
}

void write_json(writer *w, const char *key, str json) {
    begin_value(w, key);
    continue_json(w, json);
}

void continue_json(writer *w, str json) {
    put(w, json.data, json.length);
}

void write_bytes(writer *w, const char *key, str bytes) {
    begin_array(w, key);
    for (size_t i = 0; i < bytes.length; i++)
        write_int(w, NULL, (unsigned char)bytes.data[i]);
    end_array(w);
}

void begin_event(writer *w, const char *name) {
    if (name) {
        write_raw(w, "event: ");
        write_raw(w, name);
        write_raw(w, "\n");
    }
    write_raw(w, "data: ");
    w->needs_comma = false;
    begin_object(w, NULL);
}

void begin_typed_event(writer *w, const char *name) {
    begin_event(w, name);
    write_text(w, "type", name);
}

void end_event(writer *w) {
    end_object(w);
    write_raw(w, "\n\n");
}
