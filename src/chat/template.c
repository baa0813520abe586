#include "chat/template.h"

#include "chat/tool_list.h"

static const char chatml[] = "{% for message in messages %}"
                             "<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
                             "{% endfor %}"
                             "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";

static str keep(arena *memory, str text) {
    return (str){arena_string(memory, text.data, text.length), text.length};
}

status chat_template_compile(str source, str bos_token, str eos_token, chat_template **t, diag *d) {
    if (source.length == 0 || str_is(source, "chatml"))
        source = str_from(chatml);
    if (!str_contains(source, "{{") && !str_contains(source, "{%"))
        return fail(d, ERR_INPUT,
                    "the chat template is neither Jinja nor \"chatml\"; leave it out to use the "
                    "model's own, or give a Jinja file with --chat-template-file");

    arena memory;
    size_t texts = source.length + bos_token.length + eos_token.length;
    TRY(arena_create(&memory, KIB + texts + jinja_compile_bytes(source.length), d));
    chat_template *fresh = arena_alloc(&memory, sizeof *fresh);
    fresh->rules.source = keep(&memory, source);
    fresh->bos_token = keep(&memory, bos_token);
    fresh->eos_token = keep(&memory, eos_token);
    if (jinja_compile(source, &memory, &fresh->compiled, d) != OK ||
        template_probe(fresh, d) != OK) {
        arena_destroy(&memory);
        return d->code;
    }
    fresh->memory = memory;
    *t = fresh;
    return OK;
}

status chat_template_add_tool_use(chat_template *t, str source, diag *d) {
    return chat_template_compile(source, t->bos_token, t->eos_token, &t->tool_use, d);
}

static void free_one(chat_template *t) {
    arena memory = t->memory;
    arena_destroy(&memory);
}

void chat_template_free(chat_template *t) {
    if (!t)
        return;
    if (t->tool_use)
        free_one(t->tool_use);
    free_one(t);
}

uint64_t chat_template_host_bytes(const chat_template *t) {
    return t->memory.used + (t->tool_use ? t->tool_use->memory.used : 0);
}

str chat_template_source(const chat_template *t) {
    return t->rules.source;
}

str chat_template_tool_use_source(const chat_template *t) {
    return t->tool_use ? t->tool_use->rules.source : str_from("");
}

chat_caps chat_template_caps(const chat_template *t) {
    return t->tool_use ? t->tool_use->caps : t->caps;
}

/* Rendering */

static status render_once(const chat_template *t, const chat_input *in, json_t *tools,
                          arena *memory, str *prompt, diag *d) {
    json_t *variables = json_pack("{s:n}", "documents");
    json_object_set_new(variables, "bos_token",
                        json_stringn_nocheck(t->bos_token.data, t->bos_token.length));
    json_object_set_new(variables, "eos_token",
                        json_stringn_nocheck(t->eos_token.data, t->eos_token.length));
    json_object_update(variables, (json_t *)in->variables);
    json_object_set(variables, "messages", (json_t *)in->messages);
    json_object_set(variables, "tools", tools);
    json_object_set(variables, "add_generation_prompt", json_boolean(in->add_generation_prompt));
    TRY(messages_check_memory(memory, d));
    return jinja_render(t->compiled, variables, memory, prompt, d);
}

/* Many templates fail on what OpenAI's form lets a client leave out. Filling it in at once would
 * change the prompts of those that do not. */
status template_render(const chat_template *t, const chat_input *in, arena *memory, str *prompt,
                       diag *d) {
    json_t *tools = json_array_size(in->tools) ? (json_t *)in->tools : json_null();
    status result = render_once(t, in, tools, memory, prompt, d);
    if (result != ERR_INPUT)
        return result;
    for (size_t i = 0; i < json_array_size(in->messages); i++) {
        json_t *message = json_array_get(in->messages, i);
        if (message_is(message, "assistant"))
            json_object_update_missing(message, json_pack("{ss}", "reasoning_content", ""));
    }
    return render_once(t, in, tool_list_complete(tools), memory, prompt, d);
}
