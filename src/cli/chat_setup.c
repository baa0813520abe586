#include "cli/chat_setup.h"

#include <inttypes.h>

#define GRAMMAR_BYTES (64 * MIB)

/* Templates have several names for it. Gives 0 unless memory runs out. */
static int set_preserve_reasoning(json_t *variables, bool on) {
    return json_object_update_missing(variables, json_pack("{sbsbsbsbsb}", "preserve_reasoning", on,
                                                           "preserve_thinking", on,
                                                           "clear_thinking", !on, "drop_thinking",
                                                           !on, "truncate_history_thinking", !on));
}

static status gather_variables(const settings *s, const json_t **variables, diag *d) {
    int32_t reasoning = s->replies.budget == 0 ? 0 : s->reasoning;
    *variables = s->template_kwargs;
    if (reasoning == AUTO && !s->reasoning_effort && s->preserve_reasoning == AUTO)
        return OK;
    arena *previous = json_bind(s->memory);
    json_t *object = s->template_kwargs ? s->template_kwargs : json_object();
    int failed = 0;
    if (reasoning != AUTO)
        failed |= json_object_set_new(object, "enable_thinking", json_boolean(reasoning));
    if (s->preserve_reasoning != AUTO)
        failed |= set_preserve_reasoning(object, s->preserve_reasoning);
    if (s->reasoning_effort && strcmp(s->reasoning_effort, "default") != 0)
        failed |= json_object_set_new(object, "reasoning_effort", json_string(s->reasoning_effort));
    json_bind(previous);
    if (failed)
        return fail(d, ERR_INPUT, "--reasoning-effort is not UTF-8 text; pass a word such as low");
    *variables = object;
    return OK;
}

static str piece_or_nothing(const tokenizer *t, token_id id) {
    return id == NO_TOKEN ? (str){"", 0} : tokenizer_piece(t, id);
}

static status compile_template(const settings *s, const gguf *file, const tokenizer *t,
                               chat_template **template, diag *d) {
    str source = {"", 0};
    if (s->chat_template)
        source = str_from(s->chat_template);
    else
        gguf_string(gguf_find(file, "tokenizer.chat_template"), &source);

    /* llama.cpp knows templates by names such as llama3. As Jinja, a name would be the whole
     * prompt. */
    if (s->chat_template && !strchr(s->chat_template, '{') && !str_is(source, "chatml"))
        return fail(d, ERR_INPUT,
                    "the chat template '%.40s' is neither Jinja nor chatml; leave it out to use "
                    "the model's own, or name a file with --chat-template-file",
                    s->chat_template);

    const tokenizer_info *info = tokenizer_describe(t);
    status result = chat_template_compile(source, piece_or_nothing(t, info->bos),
                                          piece_or_nothing(t, info->eos), template, d);
    if (result != OK)
        return fail(
            d, result,
            "%s; pass a sound template with --chat-template-file, or --chat-template chatml",
            d->text);
    return OK;
}

/* The model can still chat, and call tools, without this one. */
static void add_tool_use(const gguf *file, chat_template *template) {
    str source = {"", 0};
    gguf_string(gguf_find(file, "tokenizer.chat_template.tool_use"), &source);
    diag why;
    if (source.length && chat_template_add_tool_use(template, source, &why) != OK)
        log_warn("going on without the model's template for tools: %s", why.text);
}

static status check_biases(const sampling *chosen, const tokenizer *t, diag *d) {
    uint32_t n_tokens = tokenizer_describe(t)->n_tokens;
    for (size_t i = 0; i < chosen->n_biases; i++) {
        token_id token = chosen->biases[i].token;
        if ((uint32_t)token >= n_tokens)
            return fail(d, ERR_INPUT,
                        "--logit-bias names token %" PRId32
                        ", which the model lacks; use an id below %" PRIu32,
                        token, n_tokens);
    }
    return OK;
}

/* The server compiles it again for each request, but a mistake should show at the start. */
static status compile_grammar(settings *s, const tokenizer *t, diag *d) {
    arena memory;
    TRY(arena_create(&memory, GRAMMAR_BYTES, d));
    grammar_builder b = {.memory = &memory, .tokenizer = t};
    expr root = EXPR_NEVER;
    constraint *compiled = NULL;
    status result = grammar_read(&b, &s->grammar, &root, d);
    if (result == OK)
        result = grammar_compile(&b, root, s->grammar.field, &compiled, d);
    if (result == OK && s->command == RUN) {
        s->sampling.constraint = arena_alloc(s->memory, constraint_bytes(compiled));
        if (s->sampling.constraint)
            memcpy(s->sampling.constraint, compiled, constraint_bytes(compiled));
        else
            result = fail(d, ERR_MEMORY, "'%s' is too large; simplify it", s->grammar.field);
    }
    arena_destroy(&memory);
    return result;
}

status chat_setup_read(settings *s, const char *path, chat_setup *chat, diag *d) {
    *chat = (chat_setup){0};
    TRY(gather_variables(s, &chat->variables, d));
    gguf *file;
    TRY(gguf_open(path, &file, d));
    gguf_override(file, s->overrides);
    tokenizer *t = NULL;
    status result = tokenizer_load(file, &t, d);
    if (result == OK)
        result = check_biases(&s->sampling, t, d);
    if (result == OK && s->grammar.field)
        result = compile_grammar(s, t, d);
    if (result == OK)
        result = compile_template(s, file, t, &chat->template, d);
    if (result == OK && !s->chat_template)
        add_tool_use(file, chat->template);
    if (result == OK)
        settings_adopt_sampling(s, file);
    tokenizer_free(t);
    gguf_close(file);
    return result;
}
