/* A model's reply, with reasoning and tool calls. Three bytes choose the syntax of calls, that of
 * reasoning, and the rest of the form. Then come the reply, a form feed and the tools.
 *
 * In the reply, the bytes from FIRST_MARKER on stand for the markers of the chosen syntaxes, so
 * that what is found for one syntax is soon tried on all. */
#include "fuzz.h"

#include "base/chars.h"
#include "chat/reply/rules.h"
#include "chat/reply_form.h"
#include "chat/tool_list.h"

#define FIRST_MARKER 0x10
#define CHOOSING_BYTES 3
#define PROVED_BYTES (8 * KIB) /* how far the parser looks ahead */

static reply_form choose_form(const uint8_t choices[CHOOSING_BYTES]) {
    static const char *const thoughts[] = {"<think>",   "<|channel|>analysis<|message|>",
                                           "[THINK]",   "<|channel>thought",
                                           "<|think|>", "to=self<|message|>"};
    size_t n_syntaxes = 1;
    while (call_syntaxes[n_syntaxes].name)
        n_syntaxes++;
    return (reply_form){
        .calls = &call_syntaxes[choices[0] % n_syntaxes],
        .thoughts = find_thought_syntax(str_from(thoughts[choices[1] % COUNT(thoughts)])),
        .reasons = true,
        .budget = choices[1] < 128 ? -1 : 3,
        .opening = (reply_opening)(choices[2] % 5),
        .format = (reasoning_format)(choices[2] / 5 % 3),
        .choice = (tool_choice)(choices[2] / 15 % 3),
        .parallel = choices[2] < 128,
    };
}

static str spell_out(const reply_form *form, str text, arena *memory) {
    const call_syntax *c = form->calls;
    const thought_syntax *t = form->thoughts;
    const char *const markers[] = {c->open,  c->call, c->arguments, c->end,       c->between,
                                   c->close, c->key,  c->value,     c->value_end, t->open,
                                   t->close, t->next, t->headers[0]};
    strbuf out = {.memory = memory};
    for (size_t i = 0; i < text.length; i++) {
        size_t marker = (size_t)(uint8_t)text.data[i] - FIRST_MARKER;
        if (marker >= COUNT(markers))
            strbuf_putc(&out, text.data[i]);
        else if (markers[marker])
            pattern_write(markers[marker], &out);
    }
    return strbuf_str(&out);
}

typedef struct {
    strbuf texts[PART_ARGUMENTS + 1]; /* by kind */
    uint32_t n_calls;
    size_t call_start; /* of the newest call's arguments */
    bool in_call;
    bool is_proved; /* no call is announced unless it is sound */
} reading;

/* JSON allows more than Jansson reads: huge numbers, and any code in an escape. */
static void check_arguments(str text, const arena *memory) {
    json_error_t error;
    if (json_load(text, JSON_DECODE_INT_AS_REAL, &error) || memory->exhausted)
        return;
    REQUIRE(json_error_code(&error) == json_error_numeric_overflow ||
            memmem(text.data, text.length, "\\u", 2));
}

static void take_part(reading *r, reply_part part) {
    REQUIRE(part.text.length > 0 && part.text.length <= MAX_PART_BYTES && is_utf8(part.text));
    const strbuf *arguments = &r->texts[PART_ARGUMENTS];
    if (part.kind == PART_ARGUMENTS) {
        REQUIRE(r->in_call && part.call == r->n_calls - 1);
    } else if (r->in_call) {
        r->in_call = false;
        if (r->is_proved)
            check_arguments(str_cut(strbuf_str(arguments), r->call_start, arguments->length),
                            arguments->memory);
    }
    if (part.kind == PART_CALL) {
        REQUIRE(part.call == r->n_calls);
        r->n_calls++;
        r->in_call = true;
        r->call_start = arguments->length;
    }
    strbuf_add(&r->texts[part.kind], part.text);
}

static reading read_in_pieces(const reply_rules *rules, str text, size_t piece_bytes,
                              arena *memory) {
    reading r = {.is_proved = !rules->is_guarded && text.length < PROVED_BYTES};
    for (size_t kind = 0; kind < COUNT(r.texts); kind++)
        r.texts[kind].memory = memory;
    reply_parser *p = malloc(reply_parser_bytes());
    REQUIRE(p);
    reply_start(p, rules);
    for (size_t at = 0, end = 0; at <= text.length; at = MAX(end, at + 1)) {
        while (end < text.length && end - at < piece_bytes)
            chars_next(text, &end);
        reply_feed(p, str_cut(text, at, end), at == text.length);
        for (reply_part part; reply_next(p, &part);)
            take_part(&r, part);
    }
    free(p);
    return r;
}

static void read_reply(const reply_form *form, bool is_guarded, str text, arena *memory) {
    const reply_rules *rules = reply_rules_make(form, is_guarded, memory);
    if (!rules || !is_utf8(text))
        return;
    reading whole = read_in_pieces(rules, text, SIZE_MAX, memory);
    reading cut = read_in_pieces(rules, text, 1 + text.length % 7, memory);
    for (size_t kind = 0; kind < COUNT(whole.texts) && !memory->exhausted; kind++)
        REQUIRE(str_equal(strbuf_str(&whole.texts[kind]), strbuf_str(&cut.texts[kind])));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < CHOOSING_BYTES)
        return 0;
    grammar_builder b = fuzz_builder(size);
    reply_form form = choose_form(data);
    str rest = {(const char *)data + CHOOSING_BYTES, size - CHOOSING_BYTES};
    str text = spell_out(&form, fuzz_next_part(&rest), b.memory);
    diag d;
    json_t *tools = NULL;
    if (json_parse(rest, "input", &tools, &d) == OK && tool_list_check(tools, &d) == OK)
        form.tools = tools;
    read_reply(&form, false, text, b.memory);
    read_reply(&form, true, text, b.memory);

    expr root = EXPR_NEVER;
    if (size % 4 == 0 && reply_needs_grammar(&form) &&
        reply_grammar(&form, EXPR_NEVER, &b, &root, &d) == OK)
        fuzz_walk(&b, root, size);
    return 0;
}
