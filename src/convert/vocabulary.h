/* vocabulary.h: a folder's tokenizer, as GGUF keys. */
#ifndef KEEL_CONVERT_VOCABULARY_H
#define KEEL_CONVERT_VOCABULARY_H

#include "convert/config.h"

/* It lives in the folder's arena. */
typedef struct {
    const model_config *config;
    json_t *tokenizer;  /* tokenizer.json */
    json_t *settings;   /* tokenizer_config.json, or NULL */
    json_t *generation; /* generation_config.json, or NULL */
    const char *pre;    /* GGUF's name for the way that text is split before merging */
    str *tokens;        /* config->vocabulary of them */
    int32_t *types;
    str *merges;
    size_t n_merges;
} hf_vocabulary;

MUST_USE status vocabulary_read(const model_config *c, hf_vocabulary *v, diag *d);
void vocabulary_put_keys(const hf_vocabulary *v, gguf_writer *w);

/* Sets v->pre from the structure of v->tokenizer. */
MUST_USE status vocabulary_recognise(hf_vocabulary *v, diag *d);

/* The special tokens, the chat templates and the sampling defaults. */
MUST_USE status vocabulary_put_chat_keys(const hf_vocabulary *v, gguf_writer *w, diag *d);

/* The steps of a part of tokenizer.json: the items under `list_key` if it is a Sequence, else the
 * part alone. NULL past the last. */
const json_t *tokenizer_step(const json_t *part, const char *list_key, size_t i);

#endif
