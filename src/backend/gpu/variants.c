#include "backend/gpu/variants.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/user_cache.h"
#include "format/output.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define MOST_TIME (10 * SECOND) /* a GPU that needs more is busy, and its times mean nothing */
#define WORTHWHILE 0.97f        /* a variant has to beat those before it by more than noise */
#define TEXT_BYTES 512

static const struct {
    const char *name;
    uint8_t count;
} choices[N_CHOICES] = {
    [CHOICE_MATVEC_BLOCKS] = {"matvec_blocks", 3},
    [CHOICE_BATCH_BLOCKS] = {"batch_blocks", 3},
    [CHOICE_ATTEND_BLOCKS] = {"attend_blocks", 3},
    [CHOICE_SMALL_TILES] = {"small_tiles", 2},
    [CHOICE_NO_THIN] = {"no_thin", 2},
};

/* Another card, driver or build of the kernels has another file. */
static bool find_path(const gpu_device *gpu, char path[PATH_MAX]) {
    char name[32];
    snprintf(name, sizeof name, "variants-%016" PRIx64,
             user_cache_hash(gpu->timing_key, strlen(gpu->timing_key)));
    return user_cache_path(name, path);
}

/* "matvec_blocks=1 batch_blocks=0 ..." */
static void describe(const uint8_t variants[N_CHOICES], char text[TEXT_BYTES]) {
    size_t used = 0;
    for (size_t c = 0; c < N_CHOICES; c++)
        used += (size_t)snprintf(text + used, TEXT_BYTES - used, "%s%s=%u", c ? " " : "",
                                 choices[c].name, variants[c]);
}

/* Only a file that is exactly as `save` would write it counts. */
static bool load(const char *path, uint8_t variants[N_CHOICES]) {
    char text[TEXT_BYTES] = {0}, expected[TEXT_BYTES];
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool has_line = fgets(text, sizeof text, file) != NULL;
    fclose(file);
    char *end = has_line ? strchr(text, '\n') : NULL;
    if (!end)
        return false;
    *end = '\0';

    uint8_t found[N_CHOICES];
    const char *at = text;
    for (size_t c = 0; c < N_CHOICES; c++) {
        at = strchr(at, '=');
        if (!at || at[1] < '0' || at[1] >= '0' + choices[c].count)
            return false;
        at++;
        found[c] = variants[c] ? variants[c] : (uint8_t)(*at - '0');
    }
    describe(found, expected);
    if (strcmp(text, expected) != 0)
        return false;
    memcpy(variants, found, sizeof found);
    return true;
}

static status write_line(output_file *file, const char *path, const char *text, diag *d) {
    TRY(output_open(file, path, d));
    TRY(output_write(file, text, strlen(text), d));
    TRY(output_write(file, "\n", 1, d));
    return output_commit(file, d);
}

static void save(const char *path, const char *text) {
    output_file file = {0};
    diag why;
    if (write_line(&file, path, text, &why) != OK)
        log_warn("the next start will time the kernels again: %s", why.text);
    output_close(&file);
}

static uint8_t fastest(const float *milliseconds, uint8_t count) {
    uint8_t best = 0;
    for (uint8_t v = 1; v < count; v++) {
        if (milliseconds[v] < WORTHWHILE * milliseconds[best])
            best = v;
    }
    return best;
}

static status time_all(gpu_device *gpu, bool *finished, diag *d) {
    uint64_t deadline = clock_now() + MOST_TIME;
    uint8_t best[N_CHOICES];
    memcpy(best, gpu->variants, sizeof best);
    for (launch_choice c = 0; c < N_CHOICES; c++) {
        if (best[c])
            continue;
        float milliseconds[MAX_VARIANTS];
        TRY(gpu_time_variants(gpu, c, choices[c].count, deadline, milliseconds, finished, d));
        if (!*finished)
            return OK;
        best[c] = fastest(milliseconds, choices[c].count);
        for (uint8_t v = 0; v < choices[c].count; v++)
            log_debug("%s: %s=%u took %.3f ms", gpu->base.info.name, choices[c].name, v,
                      milliseconds[v]);
    }
    memcpy(gpu->variants, best, sizeof best);
    return OK;
}

status gpu_choose_variants(gpu_device *gpu, uint64_t bytes, diag *d) {
    if (!gpu->timing_key[0])
        return OK;
    const char *name = gpu->base.info.name;
    char path[PATH_MAX], text[TEXT_BYTES];
    bool has_path = find_path(gpu, path), finished = false;
    if (has_path && load(path, gpu->variants)) {
        describe(gpu->variants, text);
        log_debug("%s: kernel variants as timed before: %s", name, text);
        return OK;
    }
    if (bytes < TIMING_BYTES)
        return OK;

    TRY(time_all(gpu, &finished, d));
    GPU_TRY(gpu, fill, "clear memory", gpu->blocks[0], 0, TIMING_BYTES, gpu->stream);
    if (!finished) {
        log_info("%s is too busy to time its kernels, and uses the default variants", name);
        return OK;
    }
    describe(gpu->variants, text);
    log_info("%s: timed its kernel variants, and chose %s", name, text);
    if (has_path)
        save(path, text);
    return OK;
}
