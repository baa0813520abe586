/* Which tokens begin a text, end generation, or mark the parts of a reply. */
#include "text/vocab.h"

#include <inttypes.h>

static status read_id(const vocab *v, const gguf *file, const char *key, token_id *id, diag *d) {
    const gguf_value *value = gguf_find(file, key);
    int64_t number = NO_TOKEN;
    if (value && !gguf_int(value, 0, &number))
        return fail_damaged(d, "%s is not a number", key);
    if (number == UINT32_MAX) /* how some converters write "none" */
        number = NO_TOKEN;
    if (number < NO_TOKEN || number >= v->n_tokens)
        return fail_damaged(d, "%s is %" PRId64 " but there are %" PRIu32 " tokens", key, number,
                            v->n_tokens);
    *id = (token_id)number;
    return OK;
}

static status mark_ends_by_key(vocab *v, const gguf *file, diag *d) {
    static const char *const keys[] = {
        "tokenizer.ggml.eos_token_id",     "tokenizer.ggml.eot_token_id",
        "tokenizer.ggml.eom_token_id",     "tokenizer.ggml.fim_pad_token_id",
        "tokenizer.ggml.fim_rep_token_id", "tokenizer.ggml.fim_sep_token_id",
    };
    for (size_t i = 0; i < COUNT(keys); i++) {
        token_id id = NO_TOKEN;
        TRY(read_id(v, file, keys[i], &id, d));
        if (id != NO_TOKEN)
            v->traits[id].ends_generation = true;
    }
    return OK;
}

static token_id find_named(const vocab *v, const char *name) {
    return vocab_find(v, str_from(name));
}

static void mark_end(vocab *v, token_id id) {
    if (id != NO_TOKEN)
        v->traits[id] = (token_traits){.kind = TOKEN_CONTROL, .ends_generation = true};
}

/* Files name one end token where models have several, and some give it the wrong type. */
static void mark_ends_by_name(vocab *v) {
    static const char *const ends[] = {
        "<|endoftext|>", "<|end_of_text|>", "<|im_end|>",   "<|eot_id|>", "<|eom_id|>",
        "<|eot|>",       "<|end|>",         "<|return|>",   "<|call|>",   "<end_of_turn>",
        "<|fim_pad|>",   "<|repo_name|>",   "<|file_sep|>", "[e~[",       "<｜end▁of▁sentence｜>",
    };
    for (size_t i = 0; i < COUNT(ends); i++)
        mark_end(v, find_named(v, ends[i]));

    /* These may be text: Qwen has an ordinary "</s>", which closes an HTML tag. */
    static const char *const ends_if_control[] = {"</s>", "<eos>", "<EOT>"};
    for (size_t i = 0; i < COUNT(ends_if_control); i++) {
        token_id id = find_named(v, ends_if_control[i]);
        if (id != NO_TOKEN && vocab_kind(v, id) == TOKEN_CONTROL)
            mark_end(v, id);
    }

    /* GLM ends its turn by opening the next one. Others have <|user|> too, but no such habit. */
    token_id observation = find_named(v, "<|observation|>");
    if (observation != NO_TOKEN) {
        mark_end(v, observation);
        mark_end(v, find_named(v, "<|user|>"));
    }
}

static void mark_marker(vocab *v, const char *name) {
    token_id id = find_named(v, name);
    if (id == NO_TOKEN)
        return;
    v->traits[id].is_marker = true;
    v->traits[id].ends_generation = false;
}

/* Without these, a reader could not tell a model's reasoning from its answer. */
static void mark_markers(vocab *v) {
    mark_marker(v, "<think>");
    mark_marker(v, "</think>");

    /* In gpt-oss <|return|> ends the turn, and <|end|> only ends one message within it. */
    static const char *const harmony[] = {"<|start|>", "<|channel|>", "<|constrain|>",
                                          "<|message|>", "<|end|>"};
    if (find_named(v, "<|return|>") == NO_TOKEN)
        return;
    for (size_t i = 0; i < COUNT(harmony); i++)
        mark_marker(v, harmony[i]);
}

status vocab_find_roles(vocab *v, const gguf *file, diag *d) {
    TRY(read_id(v, file, "tokenizer.ggml.bos_token_id", &v->bos, d));
    TRY(read_id(v, file, "tokenizer.ggml.eos_token_id", &v->eos, d));
    mark_ends_by_name(v);
    TRY(mark_ends_by_key(v, file, d));
    mark_markers(v);
    return OK;
}
