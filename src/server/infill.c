/* infill.c: /infill, which has a code model fill the gap between a prefix and a suffix. */
#include "server/native.h"
#include "server/prompt.h"
#include "server/routes.h"

#include <stdio.h>

/* llama-server's window around the gap, at its default batch size. Three quarters are prefix. */
#define WINDOW_TOKENS 2048

typedef enum { PREFIX, SUFFIX, MIDDLE, REPOSITORY, FILE_SEPARATOR, N_MARKS } mark;

/* Files give a mark's id under one of two keys, or else only have a token of a known name. */
static const struct {
    const char *keys[2];
    const char *names[7];
} known[N_MARKS] = {
    [PREFIX] = {{"fim_pre", "prefix"},
                {"<|fim_prefix|>", "<fim_prefix>", "<fim-prefix>", "<｜fim▁begin｜>", "<PRE>",
                 "▁<PRE>", "<|code_prefix|>"}},
    [SUFFIX] = {{"fim_suf", "suffix"},
                {"<|fim_suffix|>", "<fim_suffix>", "<fim-suffix>", "<｜fim▁hole｜>", "<SUF>",
                 "▁<SUF>", "<|code_suffix|>"}},
    [MIDDLE] = {{"fim_mid", "middle"},
                {"<|fim_middle|>", "<fim_middle>", "<fim-middle>", "<｜fim▁end｜>", "<MID>",
                 "▁<MID>", "<|code_middle|>"}},
    [REPOSITORY] = {{"fim_rep"},
                    {"<|repo_name|>", "<|fim_repo|>", "<reponame>", "<fim-repo>", "<REPO>"}},
    [FILE_SEPARATOR] = {{"fim_sep"}, {"<|file_sep|>"}},
};

typedef struct {
    request *request;
    token_id marks[N_MARKS]; /* or NO_TOKEN */
    token_list prefix, suffix;
    token_list begun; /* the text that the answer continues */
    token_list extra; /* other files */
} gap;

static token_id find_mark(const engine_info *info, mark m) {
    for (size_t i = 0; i < COUNT(known[m].keys) && known[m].keys[i]; i++) {
        char key[64];
        snprintf(key, sizeof key, "tokenizer.ggml.%s_token_id", known[m].keys[i]);
        int64_t id = NO_TOKEN;
        if (gguf_int(gguf_find(info->file, key), 0, &id) && id >= 0 &&
            id < tokenizer_describe(info->tokenizer)->n_tokens)
            return (token_id)id;
    }
    token_id id = NO_TOKEN;
    for (size_t i = 0; i < COUNT(known[m].names) && known[m].names[i] && id == NO_TOKEN; i++)
        id = tokenizer_find(info->tokenizer, str_from(known[m].names[i]));
    return id;
}

static void add_tokens(strbuf *ids, token_list tokens) {
    strbuf_add(ids, (str){(const char *)tokens.ids, tokens.count * sizeof(token_id)});
}

static void add_token(strbuf *ids, token_id id) {
    add_tokens(ids, (token_list){&id, 1});
}

static token_list tokens_of(const strbuf *ids) {
    return (token_list){(void *)ids->data, ids->length / sizeof(token_id)};
}

static token_list last_of(token_list tokens, size_t count) {
    return count < tokens.count ? (token_list){tokens.ids + tokens.count - count, count} : tokens;
}

/* Source text is never read for control tokens. */
static status add_source(const gap *g, strbuf *ids, str text, diag *d) {
    token_list tokens = {0};
    TRY(tokenize(g->request, text, 0, &tokens, d));
    add_tokens(ids, tokens);
    return OK;
}

static status add_heading(const gap *g, strbuf *ids, mark m, str name, diag *d) {
    if (g->marks[m] == NO_TOKEN)
        return OK;
    strbuf line = {.memory = ids->memory};
    strbuf_add(&line, name);
    strbuf_putc(&line, '\n');
    add_token(ids, g->marks[m]);
    return add_source(g, ids, strbuf_str(&line), d);
}

/* The layout of a repository that Qwen2.5-Coder was trained on, with llama-server's made-up names,
 * so that an editor gets the same suggestions from both. */
static status read_extra(gap *g, const json_t *files, diag *d) {
    strbuf ids = {.memory = &g->request->work.memory};
    TRY(add_heading(g, &ids, REPOSITORY, str_from("myproject"), d));
    for (size_t i = 0; i < json_array_size(files); i++) {
        fields file = {.object = json_array_get(files, i), .d = d};
        str text = required_string(&file, "text");
        str name = str_from("tmp");
        field_string(&file, "filename", &name);
        if (file.status != OK)
            return fail(d, file.status, "input_extra[%zu]: %s", i, d->text);
        TRY(add_heading(g, &ids, FILE_SEPARATOR, name, d));
        if (g->marks[FILE_SEPARATOR] == NO_TOKEN)
            TRY(add_source(g, &ids, str_from("\n\n--- snippet ---\n\n"), d));
        TRY(add_source(g, &ids, text, d));
    }
    TRY(add_heading(g, &ids, FILE_SEPARATOR, str_from("filename"), d));
    g->extra = tokens_of(&ids);
    return OK;
}

static status read_gap(gap *g, fields *f) {
    request *r = g->request;
    str begun = {0};
    const json_t *files = NULL;
    field_string(f, "prompt", &begun);
    field_array(f, "input_extra", &files);
    TRY(f->status);
    TRY(tokens_read(r, f, "input_prefix", field_value(f, "input_prefix"), 0, &g->prefix));
    TRY(tokens_read(r, f, "input_suffix", field_value(f, "input_suffix"), 0, &g->suffix));
    TRY(tokenize(r, begun, 0, &g->begun, f->d));
    return read_extra(g, files, f->d);
}

static size_t less(size_t a, size_t b) {
    return a > b ? a - b : 0;
}

/* Keeps what is nearest the gap, and leaves room for the answer. */
static void trim(gap *g, size_t context, int32_t max_tokens) {
    size_t answer = max_tokens < 0 ? context / 8 : MIN((size_t)max_tokens, context / 2);
    size_t room = less(context - answer, N_MARKS + g->begun.count);
    size_t window = MIN(WINDOW_TOKENS, room);
    g->prefix = last_of(g->prefix, window - window / 4);
    g->suffix.count = MIN(g->suffix.count, window / 4);
    g->extra = last_of(g->extra, room - g->prefix.count - g->suffix.count);
}

static token_list assemble(const gap *g) {
    const service *s = g->request->service;
    const tokenizer_info *vocabulary = tokenizer_describe(s->info->tokenizer);
    strbuf ids = {.memory = &g->request->work.memory};
    add_tokens(&ids, g->extra);
    if (vocabulary->adds_bos && vocabulary->bos != NO_TOKEN)
        add_token(&ids, vocabulary->bos);
    for (int half = 0; half < 2; half++) {
        bool is_suffix = (half == 0) == s->options.suffix_first;
        add_token(&ids, g->marks[is_suffix ? SUFFIX : PREFIX]);
        add_tokens(&ids, is_suffix ? g->suffix : g->prefix);
        if (!is_suffix)
            add_tokens(&ids, g->begun);
    }
    add_token(&ids, g->marks[MIDDLE]);
    return tokens_of(&ids);
}

status handle_infill(request *r, const json_t *body, diag *d) {
    gap g = {.request = r};
    for (mark m = 0; m < N_MARKS; m++)
        g.marks[m] = find_mark(r->service->info, m);
    if (g.marks[PREFIX] == NO_TOKEN || g.marks[SUFFIX] == NO_TOKEN || g.marks[MIDDLE] == NO_TOKEN) {
        request_refuse(r, 501,
                       "Infill is not supported by this model: it has no tokens to mark a prefix, "
                       "a suffix and a middle; use a code model that has");
        return OK;
    }
    fields f = {.object = body, .d = d};
    task t;
    TRY(task_read(r, &f, &t));
    TRY(read_gap(&g, &f));
    trim(&g, r->service->info->plan.slot_context, t.job.max_tokens);
    prompt only = {.tokens = assemble(&g)};
    if (r->work.memory.exhausted)
        return request_too_large(d);
    t.prompts = &only;
    t.n_prompts = 1;
    return native_start(r, &f, &t);
}
