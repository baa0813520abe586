/* grammar.h: describes the texts that a model may write.
 *
 * A builder makes expressions, from calls, GBNF or a JSON Schema, and they combine freely. An
 * expression may be used any number of times. All memory comes from the builder's arena. Running
 * out of it sticks, and grammar_compile reports it, so the calls between need no checks. One thread
 * uses a builder at a time. */
#ifndef KEEL_TEXT_GRAMMAR_H
#define KEEL_TEXT_GRAMMAR_H

#include "base/json.h"
#include "text/tokenizer.h"

typedef uint32_t expr;
#define EXPR_NEVER ((expr)0) /* matches nothing: where a list of choices starts */
#define EXPR_EMPTY ((expr)1) /* matches the empty text: where a sequence starts */

#define UNBOUNDED UINT32_MAX

/* Start one as `grammar_builder b = {.memory = a, .tokenizer = t}`. */
typedef struct {
    arena *memory;
    const tokenizer *tokenizer; /* may be NULL, if GBNF names no token by its text */
    bool failed;

    struct expr_node **chunks;
    uint32_t n_nodes;
    struct byte_set *sets;
    uint32_t n_sets, sets_room;
    struct range_set *named_tokens; /* by GBNF, whose character classes then leave them out */
    struct json_syntax *json;       /* what all schemas share */
} grammar_builder;

/* Exactly these bytes, in any tokens: a control token matches by its text. */
expr grammar_literal(grammar_builder *b, str text);

/* One whole token: any but this one, and none that ends generation. */
expr grammar_other_token(grammar_builder *b, token_id token);

expr grammar_then(grammar_builder *b, expr first, expr second);
expr grammar_or(grammar_builder *b, expr one, expr other);
expr grammar_optional(grammar_builder *b, expr item);

/* GRAMMAR_SEQUENCE(b, open, value, close) */
expr grammar_sequence(grammar_builder *b, const expr *items, size_t n);
#define GRAMMAR_SEQUENCE(b, ...)                                                                   \
    grammar_sequence(b, (const expr[]){__VA_ARGS__}, COUNT(((const expr[]){__VA_ARGS__})))

/* Repeats are counted, so the bounds cost nothing. `max` may be UNBOUNDED. */
expr grammar_repeat(grammar_builder *b, expr item, uint32_t min, uint32_t max);

/* For recursion: an expression that can be used before it is defined. */
expr grammar_rule(grammar_builder *b);
void grammar_define(grammar_builder *b, expr rule, expr definition);

/* Any text, the empty one too, in which none of the words occurs. Control tokens may be in it.
 *
 *     up to a delimiter:     text_without(end) literal(end)
 *     after the reasoning:   text_without("</think>") literal("</think>") answer
 *     calls, if it likes:    text_without("<call>") optional(literal("<call>") ...) */
expr grammar_text_without(grammar_builder *b, const str *words, size_t n_words);

typedef struct {
    expr text; /* must not match the empty text */
    bool required;
} grammar_member;

/* Each member at most once, with `separator` between them. With `any_order` and at most 32 members
 * the model chooses the order. */
expr grammar_members(grammar_builder *b, const grammar_member *members, size_t n, expr separator,
                     bool any_order);

/* In the next three, `name` is the field that errors blame. ERR_INPUT, or ERR_MEMORY. */

/* llama.cpp's GBNF. Gives the rule `root`; the names of rules are private to the text. */
MUST_USE status grammar_gbnf(grammar_builder *b, str text, const char *name, expr *out, diag *d);

typedef enum {
    TRIGGER_WORD,
    TRIGGER_PATTERN,      /* a regular expression; the body starts with its first group, if any */
    TRIGGER_PATTERN_FULL, /* the same, but it must match from the start of the text */
} trigger_kind;

typedef struct {
    trigger_kind kind;
    str text;
} grammar_trigger;

/* Free text, which may end at any point. But once it holds a trigger, it must go on as `body`, from
 * the trigger's start. Only for the outermost expression. */
MUST_USE status grammar_lazy(grammar_builder *b, const grammar_trigger *triggers, size_t n_triggers,
                             expr body, const char *name, expr *out, diag *d);

enum {
    /* For tools, whose schemas the user of an agent cannot change: what cannot be enforced is
     * passed over instead of refused, and properties may come in any order. */
    SCHEMA_LENIENT = 1,
    SCHEMA_NO_STRINGS = 2,   /* leaves strings out at the top, for syntaxes that write them bare */
    SCHEMA_ONLY_OBJECTS = 4, /* at the top */
};

/* One JSON value that is valid for `schema`, with no white space around it. `document` is what
 * "$ref" looks into: the schema itself, or the whole of which it is a part. */
MUST_USE status grammar_schema(grammar_builder *b, const json_t *schema, const json_t *document,
                               unsigned flags, const char *name, expr *out, diag *d);

/* A grammar as a user gives it: GBNF, unless it is one of the other two. */
typedef struct {
    const char *field; /* that errors blame; NULL if there is no grammar */
    str gbnf;
    const json_t *schema; /* as in llama.cpp, {} means any object */
    bool any_object;
} grammar_source;

MUST_USE status grammar_read(grammar_builder *b, const grammar_source *source, expr *out, diag *d);

/* A compiled grammar and one job's place in it, for sampling.constraint. It has no pointers, so
 * memcpy moves it. One job uses it at a time, and starts from the beginning. Generation may end
 * only where the text so far matches. */
typedef struct constraint constraint;

/* ERR_INPUT if no text matches `root`. The builder may be used further. */
MUST_USE status grammar_compile(grammar_builder *b, expr root, const char *name, constraint **out,
                                diag *d);
size_t constraint_bytes(const constraint *c);

#endif
