#include "base/json.h"

#include "base/encoding.h"

#include <assert.h>
#include <pthread.h>
#include <setjmp.h>

static _Thread_local arena *bound;
static _Thread_local jmp_buf *out_of_parser;

static void *allocate(size_t bytes) {
    void *memory = bound ? arena_alloc(bound, bytes) : NULL;
    if (!memory && out_of_parser)
        longjmp(*out_of_parser, 1);
    return memory;
}

static void release(void *memory) {
    (void)memory;
}

static void install(void) {
    json_set_alloc_funcs(allocate, release);
}

arena *json_bind(arena *a) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install);
    arena *previous = bound;
    bound = a;
    return previous;
}

/* Jansson's lexer reads past its buffer if that fails to grow, so it must never see a failure.
 * Jumping out leaks nothing, since all that it holds is in the arena. */
json_t *json_load(str text, size_t flags, json_error_t *error) {
    assert(bound);
    jmp_buf here;
    if (setjmp(here) != 0) {
        out_of_parser = NULL;
        return NULL;
    }
    out_of_parser = &here;
    json_t *value = json_loadb(text.data, text.length, flags, error);
    out_of_parser = NULL;
    return value;
}

status json_parse(str text, const char *what, json_t **value, diag *d) {
    json_error_t error = {0};
    *value = json_load(without_byte_order_mark(text), JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
    if (bound->exhausted)
        return fail(d, ERR_MEMORY, "%s is too large to parse in %zu KiB", what,
                    (size_t)(bound->capacity / KIB));
    if (!*value)
        return fail(d, ERR_INPUT, "%s is not valid JSON: %s (line %d, column %d)", what, error.text,
                    error.line, error.column);
    return OK;
}

str json_str(const json_t *value) {
    if (!json_is_string(value))
        return (str){"", 0};
    return (str){json_string_value(value), json_string_length(value)};
}
