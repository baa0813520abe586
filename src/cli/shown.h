/* shown.h: takes values out of a report in JSON, ready to print. A key that is missing, or of
 * another type, gives an empty text or 0. */
#ifndef KEEL_CLI_SHOWN_H
#define KEEL_CLI_SHOWN_H

#include "cli/output.h"

static inline const char *shown_text(arena *memory, const json_t *object, const char *key) {
    return output_line(memory, json_str(json_object_get(object, key)).data);
}

static inline double shown_number(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

static inline size_text shown_size(const json_t *object, const char *key) {
    return output_size((uint64_t)json_integer_value(json_object_get(object, key)));
}

/* "AMD gfx1151 APU", for an entry of "gpus". */
static inline const char *shown_card(arena *memory, const json_t *gpu) {
    const char *maker = shown_text(memory, gpu, "maker"), *chip = shown_text(memory, gpu, "chip");
    strbuf name = {.memory = memory};
    strbuf_printf(&name, "%s%s%s%s", maker, *chip ? " " : "", chip,
                  json_is_true(json_object_get(gpu, "apu")) ? " APU" : "");
    return strbuf_str(&name).data;
}

/* Prints each item of an array, and says whether there were any. */
static inline bool shown_each(arena *memory, const json_t *object, const char *key,
                              void (*print)(arena *memory, const json_t *item)) {
    const json_t *items = json_object_get(object, key);
    for (size_t i = 0; i < json_array_size(items); i++)
        print(memory, json_array_get(items, i));
    return json_array_size(items) > 0;
}

#endif
