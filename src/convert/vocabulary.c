#include "convert/vocabulary.h"

#include "text/vocab.h"

#include <stdio.h>

static status damaged(const hf_vocabulary *v, const char *cause, diag *d) {
    return fail(d, ERR_FORMAT, "tokenizer.json in %s is damaged: %s; download it again",
                v->config->folder->path, cause);
}

static status set_token(hf_vocabulary *v, const json_t *id_value, str text, int32_t type, diag *d) {
    uint64_t id;
    if (!json_whole(id_value, INT32_MAX, &id) || text.length == 0)
        return damaged(v, "a token has no text or no id", d);
    if (id >= v->config->vocabulary)
        return fail(d, ERR_FORMAT,
                    "token %.40s has id %u, but the model in %s has %u embeddings; use the "
                    "tokenizer that belongs to it",
                    text.data, (uint32_t)id, v->config->folder->path, v->config->vocabulary);
    if (type == TOKEN_NORMAL && v->types[id])
        return damaged(v, "two tokens have one id", d);
    v->tokens[id] = text;
    v->types[id] = type;
    return OK;
}

/* Publishers often leave markers such as <|fim_prefix|> unflagged, yet they are not text. */
static bool is_marker(str text) {
    static const char *const brackets[][2] = {{"<|", "|>"}, {"<\uff5c", "\uff5c>"}};
    for (size_t i = 0; i < COUNT(brackets); i++) {
        size_t n = strlen(brackets[i][0]);
        if (text.length >= 2 * n && memcmp(text.data, brackets[i][0], n) == 0 &&
            memcmp(text.data + text.length - n, brackets[i][1], n) == 0)
            return true;
    }
    return false;
}

static status set_added_token(hf_vocabulary *v, const json_t *id, const json_t *token, diag *d) {
    str text = json_str(json_object_get(token, "content"));
    bool is_control = json_is_true(json_object_get(token, "special")) || is_marker(text);
    return set_token(v, id, text, is_control ? TOKEN_CONTROL : TOKEN_USER_DEFINED, d);
}

static status read_added_tokens(hf_vocabulary *v, diag *d) {
    const json_t *added = json_object_get(v->tokenizer, "added_tokens");
    for (size_t i = 0; i < json_array_size(added); i++) {
        const json_t *token = json_array_get(added, i);
        TRY(set_added_token(v, json_object_get(token, "id"), token, d));
    }
    /* Transformers also adds those that only tokenizer_config.json lists, by id. */
    const char *key;
    json_t *token;
    json_object_foreach(json_object_get(v->settings, "added_tokens_decoder"), key, token) {
        const json_t *number = json_load(str_from(key), JSON_DECODE_ANY, NULL);
        uint64_t id;
        if (json_whole(number, v->config->vocabulary - 1, &id) && !v->types[id])
            TRY(set_added_token(v, number, token, d));
    }
    return OK;
}

/* The embeddings often have more rows than there are tokens, and every row needs a name. */
static status name_unused_rows(hf_vocabulary *v, diag *d) {
    for (uint32_t id = 0; id < v->config->vocabulary; id++) {
        if (v->types[id])
            continue;
        size_t bytes = sizeof "[PAD4294967295]";
        char *name = folder_array(v->config->folder, bytes, 1, d);
        if (!name)
            return ERR_MEMORY;
        snprintf(name, bytes, "[PAD%u]", id);
        v->tokens[id] = str_from(name);
        v->types[id] = TOKEN_UNUSED;
    }
    return OK;
}

static status read_tokens(hf_vocabulary *v, json_t *ids, diag *d) {
    const model_config *c = v->config;
    v->tokens = folder_array(c->folder, c->vocabulary, sizeof *v->tokens, d);
    v->types = folder_array(c->folder, c->vocabulary, sizeof *v->types, d);
    if (!v->tokens || !v->types)
        return ERR_MEMORY;
    if (json_object_size(ids) == 0)
        return damaged(v, "it has no vocabulary", d);
    const char *text;
    json_t *id;
    json_object_foreach(ids, text, id) {
        TRY(set_token(v, id, str_from(text), TOKEN_NORMAL, d));
    }
    TRY(read_added_tokens(v, d));
    return name_unused_rows(v, d);
}

/* A merge is "left right", or in newer files ["left", "right"]. */
static status read_merge(const hf_vocabulary *v, const json_t *merge, str *out, diag *d) {
    *out = json_str(merge);
    if (json_array_size(merge) == 2) {
        str left = json_str(json_array_get(merge, 0)), right = json_str(json_array_get(merge, 1));
        size_t length = left.length + 1 + right.length;
        char *joined = folder_array(v->config->folder, length, 1, d);
        if (!joined)
            return ERR_MEMORY;
        memcpy(joined, left.data, left.length);
        joined[left.length] = ' ';
        memcpy(joined + left.length + 1, right.data, right.length);
        *out = (str){joined, length};
    }
    const char *space = memchr(out->data, ' ', out->length);
    if (!space || space == out->data || space == out->data + out->length - 1 ||
        space != memrchr(out->data, ' ', out->length))
        return damaged(v, "a merge is not a pair of tokens", d);
    return OK;
}

static status read_merges(hf_vocabulary *v, const json_t *merges, diag *d) {
    if (!json_is_array(merges))
        return damaged(v, "it has no list of merges", d);
    v->n_merges = json_array_size(merges);
    v->merges = folder_array(v->config->folder, v->n_merges, sizeof *v->merges, d);
    if (!v->merges)
        return ERR_MEMORY;
    for (size_t i = 0; i < v->n_merges; i++)
        TRY(read_merge(v, json_array_get(merges, i), &v->merges[i], d));
    return OK;
}

status vocabulary_read(const model_config *c, hf_vocabulary *v, diag *d) {
    *v = (hf_vocabulary){.config = c};
    if (!folder_has(c->folder, "tokenizer.json"))
        return fail(d, ERR_FORMAT,
                    "%s has no tokenizer.json; download it too, or save the tokenizer again with "
                    "transformers",
                    c->folder->path);
    TRY(folder_json(c->folder, "tokenizer.json", &v->tokenizer, d));
    TRY(folder_optional_json(c->folder, "tokenizer_config.json", &v->settings, d));
    TRY(folder_optional_json(c->folder, "generation_config.json", &v->generation, d));
    TRY(vocabulary_recognise(v, d));
    const json_t *model = json_object_get(v->tokenizer, "model");
    TRY(read_tokens(v, json_object_get(model, "vocab"), d));
    return read_merges(v, json_object_get(model, "merges"), d);
}

void vocabulary_put_keys(const hf_vocabulary *v, gguf_writer *w) {
    gguf_put_string(w, "tokenizer.ggml.model", str_from("gpt2"));
    gguf_put_string(w, "tokenizer.ggml.pre", str_from(v->pre));
    gguf_put_strings(w, "tokenizer.ggml.tokens", v->tokens, v->config->vocabulary);
    gguf_put_array(w, "tokenizer.ggml.token_type", GGUF_I32, v->types, v->config->vocabulary);
    gguf_put_strings(w, "tokenizer.ggml.merges", v->merges, v->n_merges);
    const json_t *clean = json_object_get(v->settings, "clean_up_tokenization_spaces");
    if (json_is_boolean(clean))
        gguf_put_bool(w, "tokenizer.ggml.clean_spaces", json_is_true(clean));
}
