/* writer.h: JSON and server-sent events, written straight into a fixed buffer.
 *
 * Replies do not go through Jansson: a long one is sent while it is still being written, and a
 * token must not cost a tree. `length` counts on past `capacity`, so a zeroed writer measures, and
 * the function that writes a reply also sizes it. A `key` is NULL in an array or at the top. */
#ifndef KEEL_SERVER_WRITER_H
#define KEEL_SERVER_WRITER_H

#include "base/str.h"

#define MAX_ESCAPE_BYTES 6 /* what one byte of a string can become */

typedef struct {
    char *data;
    size_t capacity;
    size_t length;
    bool needs_comma;
} writer;

void write_raw(writer *w, const char *text);

void begin_object(writer *w, const char *key);
void end_object(writer *w);
void begin_array(writer *w, const char *key);
void end_array(writer *w);

void write_null(writer *w, const char *key);
void write_bool(writer *w, const char *key, bool value);
void write_int(writer *w, const char *key, int64_t value);
void write_real(writer *w, const char *key, double value); /* an infinity becomes +-FLT_MAX */

/* These take any bytes; what is not UTF-8 becomes U+FFFD. */
void write_str(writer *w, const char *key, str text);
void write_text(writer *w, const char *key, const char *text);
void write_strings(writer *w, const char *key, string_list list);

/* A string in parts, each of whole characters. */
void begin_string(writer *w, const char *key);
void continue_string(writer *w, str text);
void end_string(writer *w);

/* Text that is JSON already: a value, or with no key perhaps an object's members. */
void write_json(writer *w, const char *key, str json);
void continue_json(writer *w, str json);

void write_bytes(writer *w, const char *key, str bytes); /* as an array of numbers */

/* One event, holding an object. `name` is for its "event:" line, or NULL. */
void begin_event(writer *w, const char *name);
void begin_typed_event(writer *w, const char *name); /* which is its object's "type" too */
void end_event(writer *w);

#endif
