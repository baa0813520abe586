#include "hub/token.h"

#include "base/encoding.h"
#include "hub/cache.h"

#include <stdio.h>

/* MODEL_ENDPOINT may be another company's hub, so it never gets the saved token. */
static bool find_saved(char path[PATH_MAX]) {
    if (hub_setting("MODEL_ENDPOINT") || hub_setting("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
        return false;
    char home[PATH_MAX];
    if (hub_setting("HF_TOKEN_PATH"))
        return snprintf(path, PATH_MAX, "%s", hub_setting("HF_TOKEN_PATH")) > 0;
    return cache_hf_home(home) && snprintf(path, PATH_MAX, "%s/token", home) > 0;
}

static status keep(str text, const char *source, char token[MAX_TOKEN_BYTES + 1], diag *d) {
    text = trim_space(text);
    for (size_t i = 0; i < text.length; i++) {
        if (text.data[i] <= ' ' || text.data[i] > '~' || i == MAX_TOKEN_BYTES)
            return fail(d, ERR_INPUT, "the Hugging Face token is malformed; copy it again into %s",
                        source);
    }
    snprintf(token, MAX_TOKEN_BYTES + 1, "%.*s", STR_ARG(text));
    return OK;
}

static status read_saved(const char *path, char token[MAX_TOKEN_BYTES + 1], diag *d) {
    FILE *file = fopen(path, "re");
    if (!file)
        return OK;
    char bytes[4 * MAX_TOKEN_BYTES];
    str text = {bytes, fread(bytes, 1, sizeof bytes, file)};
    fclose(file);
    _Alignas(16) char decoded[2 * sizeof bytes];
    arena memory = arena_over(decoded, sizeof decoded);
    TRY(decode_text(path, &memory, &text, d));
    const char *line_end = memchr(text.data, '\n', text.length);
    if (line_end)
        text.length = (size_t)(line_end - text.data);
    return keep(text, path, token, d);
}

status token_find(const char *given, char token[MAX_TOKEN_BYTES + 1], diag *d) {
    token[0] = 0;
    if (given && *given)
        return keep(str_from(given), "-hft or HF_TOKEN", token, d);
    if (hub_setting("HF_TOKEN"))
        return keep(str_from(hub_setting("HF_TOKEN")), "HF_TOKEN", token, d);
    char path[PATH_MAX];
    return find_saved(path) ? read_saved(path, token, d) : OK;
}
