#include "server/translate.h"

#define QUOTED_BYTES 40

static json_t *string_of(str text) {
    return json_stringn_nocheck(text.length ? text.data : "", text.length);
}

translation translation_begin(request *r, const json_t *body) {
    /* These are translated, or ask for what only a chat completion has room for. */
    static const char *const dropped[] = {"tools",   "tool_choice", "n",           "n_cmpl",
                                          "n_probs", "logprobs",    "top_logprobs"};
    translation to = {&r->work.memory, json_copy((json_t *)body), json_array(), json_array()};
    for (size_t i = 0; i < COUNT(dropped); i++)
        json_object_del(to.chat, dropped[i]);
    return to;
}

static json_t *last_message(const translation *to) {
    return json_array_get(to->messages, json_array_size(to->messages) - 1);
}

status translation_end(translation *to, fields *chat, diag *d) {
    set_field(to, "messages", to->messages);
    if (json_array_size(to->tools))
        set_field(to, "tools", to->tools);
    /* A last turn of the assistant's is continued, but only if it ends in text. */
    const json_t *last = last_message(to);
    if (json_object_get(last, "tool_calls") || !json_array_size(json_object_get(last, "content")))
        set_field(to, "add_generation_prompt", json_true());
    *chat = (fields){.object = to->chat, .d = d};
    return to->memory->exhausted ? request_too_large(d) : OK;
}

void set_field(translation *to, const char *name, const json_t *value) {
    if (value)
        json_object_set(to->chat, name, (json_t *)value);
}

static json_t *add_message(translation *to, const char *role) {
    json_array_append_new(to->messages, json_pack("{ss s[]}", "role", role, "content"));
    return last_message(to);
}

static json_t *turn_of(translation *to, const char *role) {
    json_t *last = last_message(to);
    return str_is(json_str(json_object_get(last, "role")), role) ? last : add_message(to, role);
}

void add_text(translation *to, const char *role, str text) {
    json_t *content = json_object_get(turn_of(to, role), "content");
    if (text.length)
        json_array_append_new(content,
                              json_pack("{ss so}", "type", "text", "text", string_of(text)));
}

void add_reasoning(translation *to, str text) {
    if (!text.length)
        return;
    json_t *turn = turn_of(to, "assistant");
    strbuf joined = {.memory = to->memory};
    strbuf_add(&joined, json_str(json_object_get(turn, "reasoning_content")));
    strbuf_puts(&joined, joined.length ? "\n" : "");
    strbuf_add(&joined, text);
    json_object_set_new(turn, "reasoning_content", string_of(strbuf_str(&joined)));
}

void add_call(translation *to, str id, str name, const json_t *arguments) {
    json_t *turn = turn_of(to, "assistant");
    if (!json_object_get(turn, "tool_calls"))
        json_object_set_new(turn, "tool_calls", json_array());
    json_t *function = json_pack("{so sO}", "name", string_of(name), "arguments", arguments);
    json_t *call =
        json_pack("{so ss so}", "id", string_of(id), "type", "function", "function", function);
    json_array_append_new(json_object_get(turn, "tool_calls"), call);
}

void add_result(translation *to, str call_id) {
    json_object_set_new(add_message(to, "tool"), "tool_call_id", string_of(call_id));
}

static json_t *as_function(json_t *function) {
    return json_pack("{ss so}", "type", "function", "function", function);
}

void add_tool(translation *to, str name, str description, const json_t *schema) {
    if (!schema)
        schema = json_pack("{ss s{}}", "type", "object", "properties");
    json_t *function = json_pack("{so so sO}", "name", string_of(name), "description",
                                 string_of(description), "parameters", schema);
    json_array_append_new(to->tools, as_function(function));
}

void require_tool(translation *to, str name) {
    set_field(to, "tool_choice", as_function(json_pack("{so}", "name", string_of(name))));
}

void require_schema(translation *to, const json_t *schema) {
    set_field(to, "response_format",
              json_pack("{ss s{sO}}", "type", "json_schema", "json_schema", "schema", schema));
}

status read_objects(translation *to, const char *name, const json_t *list, object_reader *read,
                    const void *context, diag *d) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        fields object = {.object = json_array_get(list, i), .d = d};
        if (!json_is_object(object.object))
            return fail(d, ERR_INPUT, "%s[%zu] must be an object", name, i);
        status result = read(to, &object, context);
        if (to->memory->exhausted)
            return request_too_large(d);
        if (result != OK)
            return fail(d, result, "%s[%zu]: %s", name, i, d->text);
    }
    return OK;
}

status refuse_content(str type, diag *d) {
    type.length = MIN(type.length, QUOTED_BYTES);
    return fail(d, ERR_UNSUPPORTED,
                "the type \"%.*s\" is not supported, since keel reads only text; leave out images, "
                "audio and files",
                STR_ARG(type));
}
