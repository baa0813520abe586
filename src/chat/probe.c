/* probe.c: small conversations, in which the word NEEDLE stands for what a template may drop. */
#include "chat/template.h"

#define PROBE_BYTES (4 * MIB)

#define TURN(role, text) "{\"role\":\"" role "\",\"content\":\"" text "\"}"
#define USER TURN("user", "Hello")
#define LATE(role) "[" USER "," TURN("assistant", "ANSWER") "," TURN(role, "NEEDLE") "," USER "]"
#define TOOLS(name)                                                                                \
    "[{\"type\":\"function\",\"function\":{\"name\":\"" name "\",\"description\":\"Looks up\","    \
    "\"parameters\":{\"type\":\"object\",\"required\":[\"key\"],"                                  \
    "\"properties\":{\"key\":{\"type\":\"string\",\"description\":\"What\"}}}}}]"
#define SHORT_ID "call00001"
#define NEEDLE_ARGUMENTS "{\"key\":\"NEEDLE\"}"

typedef struct {
    chat_template *t;
    arena scratch;
} prober;

static json_t *parsed(const char *text) {
    json_error_t ignored;
    return json_load(str_from(text), 0, &ignored);
}

/* Empty if the template refuses. */
static str rendered(prober *p, const json_t *messages, const char *tools) {
    chat_input in = {.messages = messages, .tools = parsed(tools), .add_generation_prompt = true};
    str prompt;
    diag ignored;
    if (template_render(p->t, &in, &p->scratch, &prompt, &ignored) == OK)
        return prompt;
    p->scratch.exhausted = false;
    return str_from("");
}

static size_t place_of(const char *word, str text) {
    return str_find(text, str_from(word));
}

static bool has_needle(str text) {
    return place_of("NEEDLE", text) != SIZE_MAX;
}

/* Text that moves to the top would change the whole prompt, and lose its cache. */
static bool stays_in_place(prober *p, const char *messages) {
    str prompt = rendered(p, parsed(messages), "[]");
    return has_needle(prompt) && place_of("ANSWER", prompt) < place_of("NEEDLE", prompt);
}

static void probe_roles(prober *p) {
    message_rules *rules = &p->t->rules;
    const json_t *first = parsed("[" TURN("system", "NEEDLE") "," USER "]");
    rules->first_system = p->t->caps.system_role = has_needle(rendered(p, first, "[]"));
    rules->later_system = stays_in_place(p, LATE("system"));
    rules->later_developer = stays_in_place(p, LATE("developer"));
}

/* Calls */

static json_t *call_with(const char *id, const char *arguments, bool as_text) {
    json_t *given = as_text ? json_string(arguments) : parsed(arguments);
    return json_pack("{sssss{ssso?}}", "id", id, "type", "function", "function", "name", "look",
                     "arguments", given);
}

/* `fields` are those of the assistant's message, less its calls. */
static str rendered_calls(prober *p, const char *fields, json_t *calls) {
    json_t *message = parsed(fields);
    json_object_set_new(message, "role", json_string("assistant"));
    json_object_set(message, "tool_calls", calls);
    json_t *result = parsed(TURN("tool", "1"));
    json_object_set(result, "tool_call_id", json_object_get(json_array_get(calls, 0), "id"));
    return rendered(p, json_pack("[ooo]", parsed(USER), message, result), TOOLS("look"));
}

#define SILENT "{\"content\":\"\"}"

static str rendered_call(prober *p, const char *fields, const char *id, bool as_text) {
    return rendered_calls(p, fields, json_pack("[o]", call_with(id, NEEDLE_ARGUMENTS, as_text)));
}

static bool reads_the_call(prober *p, const call_syntax *syntax, str prompt) {
    size_t mark = p->scratch.used;
    reply_form form = {.calls = syntax,
                       .thoughts = usual_thought_syntax(),
                       .opening = OPENING_AMID_CONTENT,
                       .tools = parsed(TOOLS("look")),
                       .parallel = true};
    const reply_rules *rules = reply_rules_make(&form, false, &p->scratch);
    reply_parser *parser = arena_alloc(&p->scratch, reply_parser_bytes());
    strbuf arguments = {.memory = &p->scratch};
    if (rules && parser) {
        reply_start(parser, rules);
        reply_feed(parser, prompt, true);
        for (reply_part part; reply_next(parser, &part);) {
            if (part.kind == PART_ARGUMENTS)
                strbuf_add(&arguments, part.text);
        }
    }
    bool found = place_of("\"NEEDLE\"", strbuf_str(&arguments)) != SIZE_MAX;
    arena_rewind(&p->scratch, mark);
    return found;
}

/* A model writes calls as its template does. So its syntax is the one that reads them back. */
static const call_syntax *syntax_of(prober *p, str prompt) {
    for (const call_syntax *s = call_syntaxes; s->name && has_needle(prompt); s++) {
        if (reads_the_call(p, s, prompt))
            return s;
    }
    return NULL;
}

static void probe_syntax(prober *p) {
    chat_template *t = p->t;
    str of_object = rendered_call(p, SILENT, SHORT_ID, false);
    str of_text = rendered_call(p, SILENT, SHORT_ID, true);
    t->caps.tool_calls = has_needle(of_object) || has_needle(of_text);
    t->calls = syntax_of(p, of_object);
    if (!t->calls) {
        t->calls = syntax_of(p, of_text);
        t->rules.string_arguments = t->calls || (!has_needle(of_object) && has_needle(of_text));
    }
    if (!t->calls && !t->caps.tool_calls)
        t->calls = find_call_syntax(t->rules.source);
    if (!t->calls)
        t->calls = usual_call_syntax();
}

static void probe_tools(prober *p) {
    chat_template *t = p->t;
    t->caps.tools = has_needle(rendered(p, parsed("[" USER "]"), TOOLS("NEEDLE")));
    if (!t->caps.tool_calls)
        return;
    bool as_text = t->rules.string_arguments;
    json_t *two = json_pack("[oo]", call_with(SHORT_ID, "{\"key\":\"a\"}", as_text),
                            call_with(SHORT_ID, NEEDLE_ARGUMENTS, as_text));
    t->caps.parallel_tool_calls = has_needle(rendered_calls(p, SILENT, two));
    t->rules.short_ids = !has_needle(rendered_call(p, SILENT, "call_0123456789", as_text));
    const char *both = "{\"content\":\"a\",\"thinking\":\"b\",\"reasoning_content\":\"b\"}";
    t->rules.one_text_with_calls = !has_needle(rendered_call(p, both, SHORT_ID, as_text));
}

/* Some templates put their markers together from parts, so the source alone may not show them. */
static void probe_reasoning(prober *p) {
    p->t->thoughts = find_thought_syntax(rendered(p, parsed("[" USER "]"), "[]"));
    if (!p->t->thoughts)
        p->t->thoughts = find_thought_syntax(p->t->rules.source);
}

status template_probe(chat_template *t, diag *d) {
    static void (*const probes[])(prober *) = {probe_roles, probe_syntax, probe_tools,
                                               probe_reasoning};
    prober p = {.t = t};
    TRY(arena_create(&p.scratch, PROBE_BYTES, d));
    arena *previous = json_bind(&p.scratch);
    for (size_t i = 0; i < COUNT(probes); i++) {
        arena_rewind(&p.scratch, 0);
        probes[i](&p);
    }
    json_bind(previous);
    arena_destroy(&p.scratch);
    return OK;
}
