/* A template, then a form feed and its variables. If they hold messages, it is a chat template:
 * it is probed, and they are checked as a request's are. */
#include "fuzz.h"

#include "chat/jinja/jinja.h"
#include "chat/reply_form.h"

static void check_text(str text, const arena *memory) {
    const uint8_t *start = (const uint8_t *)text.data;
    REQUIRE(memory->used <= memory->capacity && text.data[text.length] == 0);
    REQUIRE(start >= memory->base && start + text.length < memory->base + memory->used);
}

static void render_plain(str source, const json_t *variables, arena *memory) {
    size_t bytes = jinja_compile_bytes(source.length);
    arena code = arena_over(malloc(bytes), bytes);
    diag d;
    const jinja_template *t = NULL;
    str text;
    status compiled = jinja_compile(source, &code, &t, &d);
    REQUIRE(compiled != ERR_MEMORY);
    if (compiled == OK && jinja_render(t, variables, memory, &text, &d) == OK)
        check_text(text, memory);
    free(code.base);
}

static void render_chat(str source, const json_t *variables, arena *memory) {
    diag d;
    chat_template *t = NULL;
    if (chat_template_compile(source, str_from("<s>"), str_from("</s>"), &t, &d) != OK)
        return;
    chat_input in = {.messages = json_object_get(variables, "messages"),
                     .tools = json_object_get(variables, "tools"),
                     .variables = variables,
                     .add_generation_prompt = true,
                     .continue_final_message = true};
    str prompt;
    if (chat_render(t, &in, memory, &prompt, &d) == OK) {
        check_text(prompt, memory);
        REQUIRE(chat_reply_form(t, &in, prompt).calls);
    }
    chat_template_free(t);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    str rest = {(const char *)data, size};
    str source = fuzz_next_part(&rest);
    arena *memory = fuzz_arena(size);
    diag d;
    json_t *variables = NULL;
    if (json_parse(rest, "input", &variables, &d) != OK || !json_is_object(variables))
        variables = json_object();
    if (json_object_get(variables, "messages"))
        render_chat(source, variables, memory);
    else if (variables)
        render_plain(source, variables, memory);
    return 0;
}
