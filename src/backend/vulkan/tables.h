/* tables.h: what the shaders look up about a quantised type. Everything here is pure. */
#ifndef KEEL_BACKEND_VULKAN_TABLES_H
#define KEEL_BACKEND_VULKAN_TABLES_H

#include "backend/gpu/codec/forms.h"

#define MAX_LEVEL_WORDS 4096
#define MAX_MAP_ENTRIES 4096

typedef struct {
    uint32_t levels[MAX_LEVEL_WORDS]; /* a grid's points, or the pairs of weights.glsl */
    uint32_t map[MAX_MAP_ENTRIES][2]; /* see MAP_WORDS */
} type_tables;

void make_type_tables(dtype type, type_tables *out);

#endif
