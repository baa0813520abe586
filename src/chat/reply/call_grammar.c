#include "chat/reply/call_grammar.h"

#include "chat/reply/pattern_grammar.h"
#include "chat/reply/schemas.h"

#include <stdio.h>

#define MAX_COUNTED_LENGTH 1024 /* of a bare string; see counted_string */
#define MAX_VISITS 16384        /* references can make a small schema endless */
#define MAX_NESTING 12
#define MAX_DETAIL 100000 /* parts of a grammar, which leaves room for the names of more tools */

static expr literal(grammar_builder *b, const char *text) {
    return grammar_literal(b, str_from(text));
}

typedef struct {
    grammar_builder *b;
    const call_syntax *syntax;
    diag *d;
    uint32_t visits;
    expr any_arguments;

    /* What all tools share, for the syntaxes with bare strings */
    str string_end;
    expr any_string, any_value;
    expr key, value, value_end;

    /* The tool under way */
    schema_reader reader;
    char field[MAX_NAME_BYTES + 32];
    bool is_strict;
} maker;

static status json_value(const maker *m, const json_t *schema, unsigned flags, expr *out) {
    flags |= m->is_strict ? 0 : SCHEMA_LENIENT;
    return grammar_schema(m->b, schema ? schema : json_true(), m->reader.document, flags, m->field,
                          out, m->d);
}

/* Bare strings */

/* Counting cannot go together with watching for the end marker. So a counted string never has the
 * marker's first two bytes, and with the first in it may be only half as long. */
static expr counted_string(const maker *m, uint32_t least, uint32_t most) {
    char first = m->string_end.data[0], second = m->string_end.data[1], text[64];
    snprintf(text, sizeof text, "root ::= [^%c]", first);
    expr one = own_gbnf(m->b, text);
    snprintf(text, sizeof text, "root ::= [^%c] | [%c] [^%c%c]", first, first, first, second);
    expr one_or_two = own_gbnf(m->b, text);
    uint32_t half = most == UNBOUNDED ? most : most / 2;
    expr short_ones = least <= half ? grammar_repeat(m->b, one_or_two, least, half) : EXPR_NEVER;
    return grammar_or(m->b, grammar_repeat(m->b, one, least, most), short_ones);
}

static uint32_t length_bound(const json_t *schema, const char *name, uint32_t usual) {
    const json_t *bound = json_object_get(schema, name);
    double value = json_number_value(bound);
    return json_is_number(bound) && value >= 0 && value < UNBOUNDED ? (uint32_t)value : usual;
}

static expr listed_strings(grammar_builder *b, const json_t *list) {
    expr any = EXPR_NEVER;
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        if (json_is_string(item))
            any = grammar_or(b, any, grammar_literal(b, json_str(item)));
    }
    return any;
}

static status plain_string(const maker *m, const json_t *schema, expr *out) {
    const json_t *only = json_object_get(schema, "const"), *list = json_object_get(schema, "enum");
    uint32_t least = length_bound(schema, "minLength", 0);
    uint32_t most = length_bound(schema, "maxLength", UNBOUNDED);
    bool counts = m->is_strict ? least > 0 || most != UNBOUNDED : most <= MAX_COUNTED_LENGTH;
    if (only)
        *out = grammar_literal(m->b, json_str(only));
    else if (json_array_size(list))
        *out = listed_strings(m->b, list);
    else if (m->is_strict && json_object_get(schema, "pattern"))
        return fail(m->d, ERR_INPUT,
                    "'%s' has a \"pattern\", which cannot be enforced where a model writes strings "
                    "without quotes; remove it, or \"strict\"",
                    m->field);
    else
        *out = counts && least <= most ? counted_string(m, least, most) : m->any_string;
    return OK;
}

/* The strings that the schema allows, without quotes or escapes. */
static status bare_string(maker *m, const json_t *schema, uint32_t depth, expr *out) {
    bool is_too_far = ++m->visits > MAX_VISITS || depth > MAX_NESTING;
    schema = is_too_far ? NULL : schema_resolve(&m->reader, schema);
    *out = EXPR_NEVER;
    if (!(schema_kinds(&m->reader, schema) & KIND_STRING))
        return OK;
    const json_t *branches = schema_branches(schema);
    if (!json_array_size(branches))
        return plain_string(m, schema, out);
    for (size_t i = 0; i < json_array_size(branches); i++) {
        expr branch;
        TRY(bare_string(m, json_array_get(branches, i), depth + 1, &branch));
        *out = grammar_or(m->b, *out, branch);
    }
    return OK;
}

/* Objects, in the syntaxes that are not JSON */

typedef status value_maker(maker *m, const json_t *schema, uint32_t depth, expr *out);

static bool takes_other_keys(const json_t *schema) {
    const json_t *more = json_object_get(schema, "additionalProperties");
    return more ? !json_is_false(more) : !json_object_get(schema, "properties");
}

static expr member(const maker *m, expr name, expr value) {
    return GRAMMAR_SEQUENCE(m->b, m->key, name, m->value, value, m->value_end);
}

static expr one_or_more(grammar_builder *b, expr item, expr separator) {
    expr more = grammar_repeat(b, grammar_then(b, separator, item), 0, UNBOUNDED);
    return grammar_then(b, item, more);
}

static status members(maker *m, const json_t *schema, value_maker *make, uint32_t depth,
                      expr separator, expr *out) {
    json_t *properties = json_object_get(schema, "properties");
    grammar_member *list =
        arena_array(m->b->memory, json_object_size(properties) + 1, sizeof *list);
    if (!list)
        return fail(m->d, ERR_MEMORY, "'%s' is too large", m->field);
    size_t n = 0;
    const char *key;
    json_t *property;
    json_object_foreach(properties, key, property) {
        str name = str_from(key);
        if (name.length > MAX_NAME_BYTES)
            return fail(m->d, ERR_INPUT, "'%s' has a name of over %d bytes; shorten it", m->field,
                        MAX_NAME_BYTES);
        expr value;
        TRY(make(m, property, depth + 1, &value));
        list[n++] = (grammar_member){member(m, grammar_literal(m->b, name), value),
                                     schema_requires(&m->reader, schema, name)};
    }
    if (takes_other_keys(schema) && !(m->is_strict && n)) {
        expr other = member(m, pattern_grammar(m->b, "*"), m->any_value);
        list[n++] = (grammar_member){one_or_more(m->b, other, separator), false};
    }
    *out = grammar_members(m->b, list, n, separator, true);
    return OK;
}

/* Tags: a string is bare, and any other value is JSON */

/* Some templates print values as Python does, and their models have learnt it. */
static expr python_words(maker *m, const json_t *schema, uint32_t kinds) {
    schema = schema_resolve(&m->reader, schema);
    bool is_listed = json_object_get(schema, "enum") || json_object_get(schema, "const");
    expr words = kinds & KIND_NULL ? literal(m->b, "None") : EXPR_NEVER;
    if (kinds & KIND_BOOLEAN && !is_listed)
        words = grammar_or(m->b, words, own_gbnf(m->b, "root ::= \"True\" | \"False\""));
    return words;
}

static status tag_value(maker *m, const json_t *schema, uint32_t depth, expr *out) {
    TRY(bare_string(m, schema, depth, out));
    uint32_t kinds = schema_kinds(&m->reader, schema);
    if (kinds == KIND_STRING || *out == m->any_string)
        return OK;
    expr json;
    TRY(json_value(m, schema, SCHEMA_NO_STRINGS, &json));
    *out = grammar_or(m->b, *out, grammar_or(m->b, json, python_words(m, schema, kinds)));
    return OK;
}

/* Gemma */

static expr gemma_quoted(grammar_builder *b, expr text) {
    return GRAMMAR_SEQUENCE(b, literal(b, GEMMA_QUOTE), text, literal(b, GEMMA_QUOTE));
}

static expr gemma_list(grammar_builder *b, const char *brackets, expr item, uint32_t least,
                       uint32_t most) {
    expr items = EXPR_NEVER;
    if (most > 0 && least <= most) {
        expr next = grammar_then(b, pattern_grammar(b, ",( )"), item);
        next = grammar_repeat(b, next, MAX(least, 1) - 1, most == UNBOUNDED ? most : most - 1);
        items = grammar_then(b, item, next);
    }
    return GRAMMAR_SEQUENCE(b, grammar_literal(b, (str){brackets, 1}),
                            least ? items : grammar_optional(b, items), literal(b, brackets + 1));
}

static expr gemma_any_value(const maker *m) {
    grammar_builder *b = m->b;
    expr any = grammar_rule(b);
    expr scalar = own_gbnf(b, "root ::= \"true\" | \"false\" | \"null\" | \"-\"? (\"0\" | [1-9] "
                              "[0-9]{0,15}) (\".\" [0-9]{1,17})? ([eE] [-+]? [0-9]{1,3})?");
    expr object = gemma_list(b, "{}", member(m, pattern_grammar(b, "*"), any), 0, UNBOUNDED);
    expr nested = grammar_or(b, gemma_list(b, "[]", any, 0, UNBOUNDED), object);
    scalar = grammar_or(b, scalar, gemma_quoted(b, m->any_string));
    grammar_define(b, any, grammar_or(b, scalar, nested));
    return any;
}

static value_maker gemma_value;

static status gemma_object(maker *m, const json_t *schema, uint32_t depth, expr *out) {
    TRY(members(m, schema, gemma_value, depth, pattern_grammar(m->b, ",( )"), out));
    *out = GRAMMAR_SEQUENCE(m->b, literal(m->b, "{"), *out, literal(m->b, "}"));
    return OK;
}

static status gemma_array(maker *m, const json_t *schema, uint32_t depth, expr *out) {
    TRY(gemma_value(m, json_object_get(schema, "items"), depth + 1, out));
    *out = gemma_list(m->b, "[]", *out, length_bound(schema, "minItems", 0),
                      length_bound(schema, "maxItems", UNBOUNDED));
    return OK;
}

static status gemma_string(maker *m, const json_t *schema, uint32_t depth, expr *out) {
    (void)depth;
    TRY(plain_string(m, schema, out));
    *out = gemma_quoted(m->b, *out);
    return OK;
}

/* These are written as in JSON. */
static status gemma_scalar(maker *m, const json_t *schema, uint32_t depth, expr *out) {
    (void)depth;
    const json_t *scalars =
        json_pack("{s[O{s[sss]}]}", "allOf", schema, "type", "number", "boolean", "null");
    return json_value(m, scalars, 0, out);
}

static status gemma_value(maker *m, const json_t *schema, uint32_t depth, expr *out) {
    static const struct {
        uint32_t kinds;
        value_maker *make;
    } makers[] = {{KIND_OBJECT, gemma_object},
                  {KIND_ARRAY, gemma_array},
                  {KIND_STRING, gemma_string},
                  {KIND_NUMBER | KIND_BOOLEAN | KIND_NULL, gemma_scalar}};
    schema = schema_resolve(&m->reader, schema);
    uint32_t kinds = schema_kinds(&m->reader, schema);
    *out = m->any_value;
    if (kinds == KIND_ANY || ++m->visits > MAX_VISITS || depth > MAX_NESTING)
        return OK;
    *out = EXPR_NEVER;
    const json_t *branches = json_object_get(schema, "type") ? NULL : schema_branches(schema);
    for (size_t i = 0; i < (branches ? json_array_size(branches) : COUNT(makers)); i++) {
        expr one = EXPR_NEVER;
        if (branches)
            TRY(gemma_value(m, json_array_get(branches, i), depth + 1, &one));
        else if (kinds & makers[i].kinds)
            TRY(makers[i].make(m, schema, depth, &one));
        *out = grammar_or(m->b, *out, one);
    }
    return OK;
}

/* Calls */

static void make_shared(maker *m) {
    const call_syntax *s = m->syntax;
    if (s->style == ARGUMENTS_JSON)
        return;
    bool is_tags = s->style == ARGUMENTS_TAGS;
    m->string_end = pattern_core(is_tags ? s->value_end : GEMMA_QUOTE);
    m->any_string = grammar_text_without(m->b, &m->string_end, 1);
    m->key = pattern_grammar(m->b, is_tags ? s->key : "");
    m->value = pattern_grammar(m->b, is_tags ? s->value : ":( )");
    m->value_end = pattern_grammar(m->b, is_tags ? s->value_end : "");
    m->any_value = is_tags ? m->any_string : gemma_any_value(m);
}

/* Whatever the schema says, the arguments are an object. */
static status arguments(maker *m, expr *out) {
    if (!m->reader.document)
        return fail(m->d, ERR_MEMORY, "'%s' is too large", m->field);
    if (m->syntax->style == ARGUMENTS_JSON)
        return json_value(m, m->reader.document, SCHEMA_ONLY_OBJECTS, out);
    const json_t *schema = schema_resolve(&m->reader, m->reader.document);
    if (m->syntax->style == ARGUMENTS_GEMMA)
        return gemma_object(m, schema, 0, out);
    return members(m, schema, tag_value, 0, EXPR_EMPTY, out);
}

static status checked_arguments(maker *m, expr *out) {
    TRY(arguments(m, out));
    if (schema_reader_is_spent(&m->reader))
        return fail(m->d, ERR_INPUT, "'%s' has too many parts or references; simplify the tools",
                    m->field);
    return OK;
}

/* A schema that is faulty, or one too many, must not cost an agent its tools. Unless the tool is
 * strict, any object will then do. */
static status tool_arguments(maker *m, const json_t *tool, expr *out) {
    m->reader.document = tool_parameters(tool);
    if (!m->reader.document)
        m->reader.document = json_pack("{sb}", "additionalProperties", false);
    m->is_strict = json_is_true(json_object_get(json_object_get(tool, "function"), "strict"));
    snprintf(m->field, sizeof m->field, "tools.%.*s.parameters", STR_ARG(tool_name(tool)));
    if (m->is_strict)
        return checked_arguments(m, out);
    status result = m->b->n_nodes < MAX_DETAIL ? checked_arguments(m, out) : ERR_INPUT;
    if (result == ERR_INPUT || (result == OK && *out == EXPR_NEVER)) {
        *out = m->any_arguments;
        return OK;
    }
    return result;
}

status calls_grammar(const reply_form *form, grammar_builder *b, expr *out, diag *d) {
    const call_syntax *s = form->calls;
    maker m = {.b = b, .syntax = s, .d = d, .reader.document = json_object(), .field = "tools"};
    make_shared(&m);
    TRY(arguments(&m, &m.any_arguments));
    expr after_name = pattern_grammar(b, s->arguments), any_tool = EXPR_NEVER;
    for (size_t i = 0; i < json_array_size(form->tools); i++) {
        const json_t *tool = json_array_get(form->tools, i);
        expr name = grammar_literal(b, tool_name(tool)), values = EXPR_NEVER;
        TRY(tool_arguments(&m, tool, &values));
        any_tool = grammar_or(b, any_tool, GRAMMAR_SEQUENCE(b, name, after_name, values));
    }
    expr calls =
        GRAMMAR_SEQUENCE(b, pattern_grammar(b, s->call), any_tool, pattern_grammar(b, s->end));
    if (form->parallel && s->between)
        calls = one_or_more(b, calls, pattern_grammar(b, s->between));
    *out = GRAMMAR_SEQUENCE(b, pattern_grammar(b, s->open), calls, pattern_grammar(b, s->close));
    return OK;
}
