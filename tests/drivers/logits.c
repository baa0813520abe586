/* logits MODEL DEVICE CACHE_TYPE BATCH CHUNK THREADS [PLACEMENT FLAGS]
 * CACHE_TYPE is one type, or KEYS/VALUES.
 * Reads token ids from stdin and writes every position's logits to stdout, all as 32-bit words.
 * The engine takes steps of at most BATCH tokens, and is given CHUNK tokens at a time.
 * Under mpirun, rank 0 does that and the others follow. */
#include "cli/settings.h"
#include "engine/engine.h"
#include "ranks/ranks.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define MAX_POSITIONS 8192
#define FIXED_ARGUMENTS 7

static status read_count(const char *text, uint32_t *count, diag *d) {
    char *end;
    unsigned long value = strtoul(text, &end, 10);
    if (*end || value < 1 || value > MAX_POSITIONS)
        return fail(d, ERR_INPUT, "'%s' is not a number from 1 to %d", text, MAX_POSITIONS);
    *count = (uint32_t)value;
    return OK;
}

static status read_type(const char *text, dtype *type, diag *d) {
    return dtype_from_name(text, type) ? OK : fail(d, ERR_INPUT, "'%s' is not a cache type", text);
}

static status read_options(char **argv, uint32_t n_tokens, engine_options *o, diag *d) {
    *o = engine_default_options();
    o->model_path = argv[1];
    o->device = argv[2];
    o->gpu_layers = GPU_LAYERS_ALL;
    o->context = n_tokens;
    o->fit_context = false;
    o->slots = 1;
    o->max_jobs = 0;
    char *slash = strchr(argv[3], '/');
    if (slash)
        *slash = '\0';
    TRY(read_type(argv[3], &o->key_type, d));
    TRY(read_type(slash ? slash + 1 : argv[3], &o->value_type, d));
    TRY(read_count(argv[4], &o->batch, d));
    TRY(read_count(argv[5], &o->logit_rows, d));
    return read_count(argv[6], &o->threads, d);
}

static status read_placement(int argc, char **argv, arena *memory, engine_options *o, diag *d) {
    settings s = settings_defaults(PERPLEXITY, "logits", memory);
    TRY(settings_parse(&s, argc, argv, d));
    o->gpu_layers = s.gpu_layers;
    o->placement = settings_placement(&s);
    return OK;
}

/* A test of one device must not pass on the work of another. */
static status check_placement(const memory_plan *plan, const char *device, diag *d) {
    bool on_host = strcasecmp(device, "CPU") == 0 || strcasecmp(device, "Reference") == 0;
    if (plan->gpu_layers != (on_host ? 0 : plan->layers))
        return fail(d, ERR_DEVICE, "asked for %s, but %u of %u layers are on a GPU", device,
                    plan->gpu_layers, plan->layers);
    return OK;
}

static status write_logits(engine *e, const token_id *tokens, uint32_t n, uint32_t chunk, diag *d) {
    size_t row_bytes = engine_describe(e)->n_vocab * sizeof(float);
    for (uint32_t at = 0; at < n; at += chunk) {
        uint32_t count = MIN(chunk, n - at);
        const float *logits;
        TRY(engine_eval(e, tokens + at, count, count, &logits, d));
        if (fwrite(logits, row_bytes, count, stdout) != count)
            return fail(d, ERR_IO, "cannot write the logits");
    }
    return OK;
}

static void give_up(const diag *d) {
    (void)d;
    _Exit(1);
}

static status run(int argc, char **argv, arena *memory, diag *d) {
    if (argc < FIXED_ARGUMENTS)
        return fail(d, ERR_INPUT, "usage: logits MODEL DEVICE CACHE_TYPE BATCH CHUNK THREADS");
    static token_id tokens[MAX_POSITIONS + 1];
    TRY(ranks_join("logits", give_up, d));
    bool follows = ranks_self() > 0;
    uint32_t n = follows ? 1 : (uint32_t)fread(tokens, sizeof *tokens, COUNT(tokens), stdin);
    if (n == 0 || n > MAX_POSITIONS)
        return fail(d, ERR_INPUT, "give from 1 to %d token ids on stdin", MAX_POSITIONS);
    engine_options options;
    TRY(read_options(argv, n, &options, d));
    bool placed = argc > FIXED_ARGUMENTS;
    if (placed)
        TRY(read_placement(argc - FIXED_ARGUMENTS, argv + FIXED_ARGUMENTS, memory, &options, d));
    if (follows)
        return engine_follow(&options, d);
    engine *e;
    TRY(engine_open(&options, &e, d));
    status result = placed ? OK : check_placement(&engine_describe(e)->plan, options.device, d);
    if (result == OK)
        result = write_logits(e, tokens, n, options.logit_rows, d);
    engine_close(e);
    return result;
}

int main(int argc, char **argv) {
    diag d;
    arena memory = {0};
    status result = arena_create(&memory, MIB, &d);
    if (result == OK)
        result = run(argc, argv, &memory, &d);
    arena_destroy(&memory);
    bool failed = result != OK && ranks_self() == 0;
    if (failed)
        fprintf(stderr, "error: %s\n", d.text);
    diag left;
    return ranks_leave(result == OK ? NULL : &d, &left) != OK || failed;
}
