#include "server/responses/tools.h"

#include "base/log.h"

typedef struct {
    strbuf *table;
    str name, description; /* of the namespace; empty at the top */
    const json_t *first;   /* the tool that carries that description */
} tool_scope;

static str join(translation *to, str namespace, str name) {
    strbuf joined = {.memory = to->memory};
    strbuf_add(&joined, namespace);
    if (namespace.length && namespace.data[namespace.length - 1] != '_')
        strbuf_puts(&joined, "__");
    strbuf_add(&joined, name);
    return strbuf_str(&joined);
}

str joined_name(translation *to, fields *f) {
    str namespace = {0};
    field_string(f, "namespace", &namespace);
    return join(to, namespace, required_string(f, "name"));
}

static void add_paragraph(strbuf *text, const char *lead, str words) {
    if (!words.length)
        return;
    strbuf_puts(text, text->length ? "\n\n" : "");
    strbuf_puts(text, lead);
    strbuf_add(text, words);
}

static str describe(translation *to, fields *tool, const tool_scope *scope) {
    strbuf text = {.memory = to->memory};
    if (tool->object == scope->first)
        add_paragraph(&text, "", scope->description);
    str words = {0};
    if (field_string(tool, "description", &words))
        add_paragraph(&text, "", words);
    if (field_string(tool, "format.definition", &words))
        add_paragraph(&text, "The '" CUSTOM_PARAMETER "' text must follow this grammar:\n", words);
    return strbuf_str(&text);
}

static status read_function(translation *to, fields *tool, const tool_scope *scope, bool custom) {
    str name = required_string(tool, "name");
    str joined = join(to, scope->name, name);
    const json_t *schema = NULL;
    if (custom)
        schema = json_pack("{ss s{s{ss}} s[s]}", "type", "object", "properties", CUSTOM_PARAMETER,
                           "type", "string", "required", CUSTOM_PARAMETER);
    else
        field_object(tool, "parameters", &schema);
    add_tool(to, joined, describe(to, tool, scope), schema);

    if (custom || scope->name.length) {
        tool_entry entry = {(uint32_t)joined.length, (uint32_t)scope->name.length,
                            (uint32_t)(joined.length - name.length), custom};
        strbuf_add(scope->table, (str){(const char *)&entry, sizeof entry});
        strbuf_add(scope->table, joined);
    }
    return tool->status;
}

static status read_tool(translation *to, fields *tool, const void *context) {
    const tool_scope *scope = context;
    str type = required_string(tool, "type");
    TRY(tool->status);
    if (str_is(type, "function") || str_is(type, "custom"))
        return read_function(to, tool, scope, str_is(type, "custom"));
    if (!str_is(type, "namespace")) {
        /* Codex offers web search unasked, so a refusal would lock it out. */
        log_debug("request: a tool that only OpenAI can run is left out");
        return OK;
    }
    tool_scope inner = {.table = scope->table, .name = required_string(tool, "name")};
    field_string(tool, "description", &inner.description);
    const json_t *list = NULL;
    field_array(tool, "tools", &list);
    TRY(tool->status);
    inner.first = json_array_get(list, 0);
    return read_objects(to, "tools", list, read_tool, &inner, tool->d);
}

status tools_translate(translation *to, const json_t *list, strbuf *table, diag *d) {
    return read_objects(to, "tools", list, read_tool, &(tool_scope){.table = table}, d);
}

tool_entry tool_find(str table, str name) {
    tool_entry entry;
    for (size_t at = 0; at < table.length; at += sizeof entry + entry.length) {
        memcpy(&entry, table.data + at, sizeof entry);
        if (str_equal(name, (str){table.data + at + sizeof entry, entry.length}))
            return entry;
    }
    return (tool_entry){.length = (uint32_t)name.length};
}
