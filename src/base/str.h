/* str.h: byte strings with a length, and a builder for them in an arena. */
#ifndef KEEL_BASE_STR_H
#define KEEL_BASE_STR_H

#include "base/arena.h"

#include <string.h>

/* Borrowed bytes: they may hold NULs, and need not end in one. */
typedef struct {
    const char *data;
    size_t length;
} str;

typedef struct {
    const char *const *items;
    size_t count;
} string_list;

/* The arguments for "%.*s". */
#define STR_ARG(s) (int)MIN((s).length, (size_t)INT32_MAX), (s).data

static inline str str_from(const char *text) {
    return (str){text, strlen(text)};
}

static inline bool str_equal(str a, str b) {
    return a.length == b.length && (a.length == 0 || memcmp(a.data, b.data, a.length) == 0);
}

static inline bool str_is(str a, const char *text) {
    return str_equal(a, str_from(text));
}

/* The bytes [from, to). */
static inline str str_cut(str text, size_t from, size_t to) {
    return (str){text.data + from, to - from};
}

static inline bool str_has_prefix(str text, str prefix) {
    return text.length >= prefix.length && str_equal((str){text.data, prefix.length}, prefix);
}

static inline bool str_has_suffix(str text, str suffix) {
    return text.length >= suffix.length &&
           str_equal(str_cut(text, text.length - suffix.length, text.length), suffix);
}

static inline bool str_starts_with(str text, const char *prefix) {
    return str_has_prefix(text, str_from(prefix));
}

static inline bool str_ends_with(str text, const char *suffix) {
    return str_has_suffix(text, str_from(suffix));
}

/* The first or last byte at which `part` occurs, or SIZE_MAX. */
size_t str_find(str text, str part);
size_t str_find_last(str text, str part);

static inline bool str_contains(str text, const char *part) {
    return str_find(text, str_from(part)) != SIZE_MAX;
}

bool is_utf8(str text);

/* Without ASCII white space at either end. */
str trim_space(str text);

/* Start one as `strbuf b = {.memory = a}`. Running out of room sets `failed` and makes later
 * appends do nothing, so one check at the end is enough. The text always ends in a NUL. */
typedef struct {
    arena *memory;
    char *data;
    size_t length;
    size_t capacity;
    bool failed;
} strbuf;

void strbuf_add(strbuf *b, str text);
void strbuf_puts(strbuf *b, const char *text);
void strbuf_putc(strbuf *b, char c);
void strbuf_printf(strbuf *b, const char *format, ...) PRINTF_LIKE(2, 3);

static inline str strbuf_str(const strbuf *b) {
    return (str){b->data ? b->data : "", b->length};
}

#endif
