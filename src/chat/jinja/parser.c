#include "chat/jinja/parser.h"

#include "base/chars.h"
#include "base/encoding.h"
#include "chat/jinja/jinja.h"

#include <stdarg.h>
#include <stdio.h>

void parser_fail(parser *p, const char *format, ...) {
    char cause[sizeof p->d->text];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    diag_set(p->d, ERR_INPUT, "chat template, line %u: %s", p->current.line, cause);
    longjmp(p->escape, 1);
}

void parser_unexpected(parser *p, const char *wanted) {
    if (p->current.kind == LEX_END)
        parser_fail(p, "expected %s, but the template ends", wanted);
    str found = p->current.text;
    found.length = chars_offset(found, 40);
    parser_fail(p, "expected %s, but found '%.*s'", wanted, STR_ARG(found));
}

void *parser_alloc(parser *p, size_t bytes) {
    void *memory = arena_alloc(p->memory, bytes);
    if (!memory) {
        diag_set(p->d, ERR_MEMORY, "the chat template is too large to compile in %zu KiB",
                 (size_t)(p->memory->capacity / KIB));
        longjmp(p->escape, 1);
    }
    return memory;
}

node *parser_node(parser *p, node_kind kind) {
    node *n = parser_alloc(p, sizeof *n);
    n->kind = kind;
    n->line = p->current.line;
    return n;
}

void parser_enter(parser *p) {
    if (++p->depth > JINJA_MAX_SYNTAX_DEPTH)
        parser_fail(p, "blocks or brackets nest more than %d deep", JINJA_MAX_SYNTAX_DEPTH);
}

void parser_leave(parser *p) {
    p->depth--;
}

lexeme parser_advance(parser *p) {
    lexeme passed = p->current;
    p->current = lexer_next(&p->lexer);
    if (p->current.kind == LEX_ERROR)
        parser_fail(p, "%.*s", STR_ARG(p->current.text));
    return passed;
}

static bool is_word(lexeme t, const char *word) {
    return (t.kind == LEX_NAME || t.kind == LEX_SYMBOL) && str_is(t.text, word);
}

bool parser_at(const parser *p, const char *word) {
    return is_word(p->current, word);
}

bool parser_next_is(const parser *p, const char *word) {
    lexer ahead = p->lexer;
    return is_word(lexer_next(&ahead), word);
}

bool parser_accept(parser *p, const char *word) {
    bool found = parser_at(p, word);
    if (found)
        parser_advance(p);
    return found;
}

void parser_expect(parser *p, const char *word) {
    if (parser_accept(p, word))
        return;
    char quoted[32];
    snprintf(quoted, sizeof quoted, "'%s'", word);
    parser_unexpected(p, quoted);
}

str parser_name(parser *p) {
    if (p->current.kind != LEX_NAME)
        parser_unexpected(p, "a name");
    return parser_advance(p).text;
}

/* A copy in which every line ends in "\n", but for the last. A byte order mark, which some
 * editors add, is dropped so that it stays out of the prompt. */
static str normalise(parser *p, str source) {
    char *text = parser_alloc(p, source.length + 1);
    size_t length = 0;
    source = without_byte_order_mark(source);
    for (size_t i = 0; i < source.length; i++) {
        if (source.data[i] == '\r')
            text[length++] = '\n';
        else if (source.data[i] != '\n' || i == 0 || source.data[i - 1] != '\r')
            text[length++] = source.data[i];
    }
    return (str){text, length - (length && text[length - 1] == '\n')};
}

static status parse(parser *p, str source, const jinja_template **t) {
    if (setjmp(p->escape))
        return p->d->code;
    p->lexer = (lexer){.source = normalise(p, source), .line = 1};
    parser_advance(p);
    *t = parser_template(p);
    return OK;
}

size_t jinja_compile_bytes(size_t source_bytes) {
    /* The densest source is a row of slices, "[:]", with four nodes in three bytes. */
    return (MIN(source_bytes, JINJA_MAX_SOURCE_BYTES) + 2) * 2 * sizeof(node);
}

status jinja_compile(str source, arena *memory, const jinja_template **t, diag *d) {
    if (source.length > JINJA_MAX_SOURCE_BYTES)
        return fail(d, ERR_INPUT, "the chat template has %zu bytes, but may have at most %zu",
                    source.length, (size_t)JINJA_MAX_SOURCE_BYTES);
    if (!is_utf8(source))
        return fail(d, ERR_INPUT, "the chat template is not UTF-8; save it in that encoding");
    size_t mark = memory->used;
    parser p = {.memory = memory, .d = d};
    status result = parse(&p, source, t);
    if (result != OK)
        memory->used = mark;
    return result;
}
