/* convert.h: writes GGUF files. The output appears under its name only when it is complete. */
#ifndef KEEL_CONVERT_CONVERT_H
#define KEEL_CONVERT_CONVERT_H

#include "base/diag.h"

/* A Hugging Face folder (config.json, tokenizer.json, safetensors) to GGUF. `type` is a recipe, as
 * below: usually "f16", "bf16" or "f32". `name` becomes general.name; NULL means the folder's name.
 */
MUST_USE status convert_folder(const char *folder, const char *output, const char *type,
                               const char *name, diag *d);

/* `recipe` is a name such as "Q4_K_M", in any case, or its number in llama-quantize.
 * `threads` 0 means all cores. */
MUST_USE status quantize_file(const char *input, const char *output, const char *recipe,
                              uint32_t threads, diag *d);

/* The name of recipe `i`, or NULL past the last. */
const char *quantize_recipe_name(size_t i);

/* The usual spelling of a type that quantize_file takes, or NULL if `text` names none. */
const char *quantize_known_type(const char *text);

#endif
