/* folder.h: the small files of a Hugging Face model folder. All that is returned lives in `memory`,
 * which must also be the arena that this thread has bound for JSON. */
#ifndef KEEL_FORMAT_FOLDER_H
#define KEEL_FORMAT_FOLDER_H

#include "base/json.h"

typedef struct {
    const char *path;
    arena *memory;
} model_folder;

/* Zeroed items; NULL, with `d` filled as ERR_MEMORY, if the arena is spent. */
void *folder_array(const model_folder *f, size_t count, size_t item_bytes, diag *d);

MUST_USE status folder_path(const model_folder *f, const char *name, const char **path, diag *d);

/* True for a broken link too, so that reading it reports what is wrong. */
bool folder_has(const model_folder *f, const char *name);

/* As UTF-8, without a byte order mark. */
MUST_USE status folder_text(const model_folder *f, const char *name, str *text, diag *d);

/* A JSON object. The optional form gives NULL if the file is absent. */
MUST_USE status folder_json(const model_folder *f, const char *name, json_t **object, diag *d);
MUST_USE status folder_optional_json(const model_folder *f, const char *name, json_t **object,
                                     diag *d);

/* Every number becomes a real, since these files hold integers that 64 bits do not. */
MUST_USE status folder_parse(const model_folder *f, str text, const char *path, json_t **object,
                             diag *d);

/* False unless `value` is a whole number from 0 to `limit`. */
bool json_whole(const json_t *value, uint64_t limit, uint64_t *out);

/* A member that is neither absent nor null; else NULL. `object` may be anything. */
json_t *json_given(const json_t *object, const char *key);

#endif
