/* choose.h: which files of a repository a name stands for. It touches no disk and no network. */
#ifndef KEEL_HUB_CHOOSE_H
#define KEEL_HUB_CHOOSE_H

#include "hub/repo.h"

typedef struct {
    /* A GGUF file or its shards in order; or what a conversion reads, config.json first. */
    repo_listing wanted;
    const char *convert_to; /* NULL for GGUF; else a float type or a quantisation recipe */
    bool quantizes;
} model_choice;

/* `file` is an exact path, or NULL. The choice lives in the listing's arena. */
MUST_USE status choose_model(const repo_listing *listing, const repo_name *name, const char *file,
                             model_choice *choice, diag *d);

/* Projectors, importance matrices, draft heads and later shards are GGUF files too. */
bool choose_is_model(const char *path);

/* The last word of the file's name, which by custom is its quant. */
str choose_tag_of(const char *path);
bool choose_ends_in_tag(const char *path, const char *tag); /* in any case */

#endif
