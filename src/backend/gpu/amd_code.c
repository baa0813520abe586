#include "backend/gpu/amd_code.h"

#include <amd_targets.h>
#include <stdio.h>
#include <string.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): these are declarators */
#define DECLARE(symbol, target)                                                                    \
    extern const unsigned char symbol[];                                                           \
    extern const size_t symbol##_size;
/* NOLINTEND(bugprone-macro-parentheses) */
AMD_TARGETS(DECLARE)

typedef struct {
    const char *target;
    const unsigned char *image;
    const size_t *bytes;
} embedded_code;

#define ROW(symbol, target) {target, symbol, &symbol##_size},
static const embedded_code embedded[] = {AMD_TARGETS(ROW){NULL, NULL, NULL}};

/* A chip is of a family if one more digit completes its name. gfx117x and gfx125x are not. */
static const struct {
    const char *stem, *generic;
} families[] = {
    {"gfx103", "gfx10-3-generic"},
    {"gfx110", "gfx11-generic"},
    {"gfx115", "gfx11-generic"},
    {"gfx120", "gfx12-generic"},
};

static bool find_target(const char *target, amd_code *out) {
    for (const embedded_code *code = embedded; code->target; code++) {
        if (strcmp(code->target, target) != 0)
            continue;
        bool is_vega = strncmp(target, "gfx9", 4) == 0;
        *out = (amd_code){.target = code->target,
                          .image = code->image,
                          .bytes = *code->bytes,
                          .wave_lanes = is_vega ? 64 : 32,
                          .has_matrix_units = !is_vega && strncmp(target, "gfx10", 5) != 0,
                          .is_generic = strstr(target, "-generic") != NULL};
        return true;
    }
    return false;
}

bool amd_code_find(const char *chip, amd_code *out) {
    char name[32];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(chip, ":"), chip);
    if (find_target(name, out))
        return true;
    for (size_t i = 0; i < COUNT(families); i++) {
        size_t length = strlen(families[i].stem);
        if (strlen(name) == length + 1 && strncmp(name, families[i].stem, length) == 0)
            return find_target(families[i].generic, out);
    }
    return false;
}
