#include "chat/reply/schemas.h"

bool reasoning_format_named(str name, reasoning_format *format) {
    if (str_is(name, "auto") || str_is(name, "deepseek"))
        *format = REASONING_APART;
    else if (str_is(name, "deepseek-legacy"))
        *format = REASONING_BOTH;
    else if (str_is(name, "none"))
        *format = REASONING_INLINE;
    else
        return false;
    return true;
}

size_t reply_rules_bytes(const reply_rules *rules) {
    return rules ? rules->bytes : 0;
}

uint32_t parameter_kinds(const reply_rules *rules, uint32_t tool, str name) {
    for (uint32_t i = tool + 1; i < rules->n_entries && rules->entries[i].kinds; i++) {
        if (str_equal(entry_name(rules, i), name))
            return rules->entries[i].kinds;
    }
    return KIND_ANY;
}

/* Fills in rules or, with none, only counts. */
typedef struct {
    reply_rules *rules;
    uint32_t n_entries;
    size_t bytes;
} packer;

static void add_entry(packer *p, str name, uint32_t kinds) {
    if (p->rules) {
        p->rules->entries[p->n_entries] =
            (rule_entry){(uint32_t)p->bytes, (uint32_t)name.length, kinds};
        memcpy((char *)p->rules + p->bytes, name.data, name.length);
    }
    p->n_entries++;
    p->bytes += name.length;
}

static void add_tools(packer *p, const reply_form *form) {
    schema_reader reader = {0};
    for (size_t i = 0; form->choice != CHOICE_NONE && i < json_array_size(form->tools); i++) {
        const json_t *tool = json_array_get(form->tools, i);
        add_entry(p, tool_name(tool), 0);
        if (form->calls->style != ARGUMENTS_TAGS)
            continue;
        reader.document = tool_parameters(tool);
        json_t *properties =
            json_object_get(schema_resolve(&reader, reader.document), "properties");
        const char *name;
        json_t *schema;
        json_object_foreach(properties, name, schema) {
            add_entry(p, str_from(name), schema_kinds(&reader, schema));
        }
    }
}

const reply_rules *reply_rules_make(const reply_form *form, bool is_guarded, arena *memory) {
    packer counted = {0};
    add_tools(&counted, form);
    size_t head = sizeof(reply_rules) + counted.n_entries * sizeof(rule_entry);
    reply_rules *rules = arena_alloc(memory, head + counted.bytes);
    if (!rules)
        return NULL;
    *rules = (reply_rules){.bytes = head + counted.bytes,
                           .calls = form->calls,
                           .thoughts = form->thoughts,
                           .format = form->format,
                           .opening = form->opening,
                           .is_guarded = is_guarded,
                           .max_calls = form->parallel ? UINT32_MAX : 1,
                           .n_entries = counted.n_entries};
    add_tools(&(packer){.rules = rules, .bytes = head}, form);
    return rules;
}

static void add_markers(const char *const *patterns, size_t n, strbuf *out) {
    for (size_t i = 0; i < n; i++) {
        if (patterns[i])
            strbuf_printf(out, "%s\n", patterns[i]);
    }
}

void reply_markers(const reply_form *form, strbuf *out) {
    const thought_syntax *t = form->thoughts;
    const char *thinking[] = {t->open, t->close, t->next, t->headers[0], t->headers[1]};
    add_markers(thinking, COUNT(thinking), out);

    const call_syntax *c = form->calls;
    const char *quote = c->style == ARGUMENTS_GEMMA ? GEMMA_QUOTE : NULL;
    const char *calling[] = {c->open, c->call,  c->arguments, c->end, c->close,
                             c->key,  c->value, c->value_end, quote};
    if (json_array_size(form->tools))
        add_markers(calling, COUNT(calling), out);
}
