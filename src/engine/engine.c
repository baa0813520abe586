/* Opening and closing the engine. */
#include "engine/core.h"

#include "base/clock.h"
#include "base/host.h"
#include "base/log.h"
#include "engine/loader.h"
#include "engine/traffic.h"
#include "ranks/ranks.h"

#include <assert.h>
#include <stdlib.h>

#define FEW_ROWS 32u
#define RESERVE_SLACK_BYTES (16 * MIB)

engine_options engine_default_options(void) {
    return (engine_options){.gpu_layers = GPU_LAYERS_AUTO,
                            .fit_context = true,
                            .slots = 4,
                            .shared_context = true,
                            .batch = 512,
                            .max_jobs = 64,
                            .key_type = DTYPE_F16,
                            .value_type = DTYPE_F16,
                            .draft_key_type = DTYPE_F16,
                            .draft_value_type = DTYPE_F16,
                            .drafts = draft_options_default(),
                            .rope = rope_options_unset(),
                            .reuse = reuse_options_default(),
                            .margin_bytes = GIB};
}

status engine_read_header(engine *e, diag *d) {
    TRY(gguf_open(e->options.model_path, &e->file, d));
    gguf_override(e->file, e->options.overrides);
    TRY(model_build(e->file, &e->options.rope, &e->model, d));
    TRY(tokenizer_load(e->file, &e->tokenizer, d));
    uint32_t n_tokens = tokenizer_describe(e->tokenizer)->n_tokens;
    if (n_tokens > e->model.n_vocab)
        return fail(d, ERR_FORMAT,
                    "%s: the tokenizer has %u tokens, but token_embd.weight has only %u rows; "
                    "convert the model again",
                    e->options.model_path, n_tokens, e->model.n_vocab);
    drafts_add_network(e);
    return OK;
}

static status take_memory(engine *e, diag *d) {
    carve_host_memory(e, &e->plan.shape, &e->memory, &e->host);
    TRY(carver_commit(&e->memory, d));
    carve_host_memory(e, &e->plan.shape, &e->memory, &e->host);
    return pipeline_reserve(&e->pipeline, e->options.cancel, d);
}

/* A step of `rows` tokens at the start of the first slot, which is left empty. */
static const step *trial_step(engine *e, const token_id *tokens, uint32_t rows) {
    model_cache *c = &e->host.cache;
    step *s = step_init(e->host.step, &c->shape.limits);
    cache_reserve(c, c->sequences, rows, s);
    cache_add_span(c, c->sequences, tokens, rows, MIN(rows, c->shape.limits.outputs), s);
    step_add_copy(s, 0, 1);
    cache_cut(c, c->sequences, 0);
    return s;
}

/* A full batch is followed by the powers of two from FEW_ROWS down. */
static uint32_t fewer_rows(uint32_t rows) {
    uint32_t fewer = FEW_ROWS;
    while (fewer >= rows)
        fewer /= 2;
    return fewer;
}

/* Whatever a driver sets up on first use, it sets up now, while failing is still harmless. Which
 * kernels a GPU runs depends on the number of rows. */
static status rehearse(engine *e, diag *d) {
    const plan_shape *shape = &e->plan.shape;
    if (!e->pipeline.devices[e->plan.first_gpu])
        return OK;
    uint32_t most = MIN(shape->limits.rows, shape->slot_context);
    token_id *tokens = calloc(most, sizeof *tokens);
    if (!tokens)
        return fail(d, ERR_MEMORY, "out of memory while warming up; free some");
    status result = OK;
    for (uint32_t rows = most; rows > 0 && result == OK; rows = fewer_rows(rows))
        result = pipeline_rehearse(&e->pipeline, trial_step(e, tokens, rows), d);
    free(tokens);
    return result;
}

static status set_up(engine *e, const device_choices *devices, diag *d) {
    TRY(place_on_ranks(e, devices, true, d));
    fill_info(e);
    log_summary(e);
    if (e->options.measure_bandwidth)
        measure_bandwidth(e);
    TRY(take_memory(e, d));
    return rehearse(e, d);
}

/* By how much a GPU's driver has outgrown its line of the plan, if that breaks the cap. */
static uint64_t excess_over_plan(engine *e, uint32_t gpu) {
    uint64_t cap = gpu_cap_at(&e->options.placement, e->gpu_positions[gpu]);
    uint64_t peak = pipeline_gpu_peak(&e->pipeline, gpu);
    return cap && peak > cap ? peak - plan_demand(&e->plan, gpu) : 0;
}

static bool note_excesses(engine *e) {
    bool any = false;
    for (uint32_t i = 0; i < e->plan.n_gpus; i++) {
        uint64_t excess = excess_over_plan(e, i);
        if (excess == 0)
            continue;
        log_warn("the driver of %s took %zu MiB more than planned; planning again, to keep to "
                 "--gpu-memory",
                 e->plan.devices[i].info.name, (size_t)div_up(excess, MIB));
        e->extra_reserve_bytes[e->gpu_positions[i]] = excess + RESERVE_SLACK_BYTES;
        any = true;
    }
    return any;
}

void engine_give_back(engine *e) {
    pipeline_close(&e->pipeline);
    carver_free(&e->memory);
    plan_free(&e->plan);
}

/* A driver's share is only an estimate until it has run, so a cap may call for a second plan. */
status engine_set_up(engine *e, const device_choices *devices, diag *d) {
    TRY(set_up(e, devices, d));
    if (!note_excesses(e))
        return OK;
    engine_give_back(e);
    TRY(set_up(e, devices, d));
    for (uint32_t i = 0; i < e->plan.n_gpus; i++) {
        if (excess_over_plan(e, i) > 0)
            return fail(d, ERR_NO_FIT,
                        "the memory in use on %s keeps rising beyond --gpu-memory; "
                        "wait until other programs have loaded, or raise it",
                        e->plan.devices[i].info.name);
    }
    return OK;
}

status engine_load_weights(engine *e, diag *d) {
    TRY(load_on_ranks(e, d));
    return load_weights(&e->pipeline, &e->model, e->options.loading, e->options.cancel, d);
}

static status load(engine *e, const device_choices *devices, diag *d) {
    uint64_t started = clock_now();
    TRY(engine_set_up(e, devices, d));
    TRY(profile_open(e, d));
    TRY(engine_load_weights(e, d));
    TRY(pipeline_run(&e->pipeline, trial_step(e, &(token_id){0}, 1), e->host.logits, d));
    pipeline_lock(&e->pipeline);
    engine_measure(e, (uint64_t[ENGINE_MAX_DEVICES]){0});
    if (e->options.max_jobs > 0) {
        e->host.scheduler.pipeline = &e->pipeline;
        TRY(drafts_start(e, &e->host.scheduler.drafter, d));
        TRY(scheduler_start(&e->host.scheduler, d));
    }
    log_info("loaded in %.2f s; the device allocator is locked",
             (double)(clock_now() - started) / SECOND);
    return OK;
}

status choose_machine(const engine_options *o, bool open, device_choices *found, diag *d) {
    bool is_elsewhere = o->placement.machine.described && !open;
    return is_elsewhere ? describe_machine(o, found, d) : find_devices(o, found, d);
}

static status prepare(engine *e, const device_choices *devices, bool open, diag *d) {
    TRY(engine_read_header(e, d)); /* first, so that a bad file is named at once */
    device_choices found;
    if (!devices) {
        TRY(choose_machine(&e->options, open, &found, d));
        devices = &found;
    }
    if (open)
        return load(e, devices, d);
    TRY(place_on_ranks(e, devices, false, d));
    fill_info(e);
    if (e->plan.fits) {
        reuse_warn_of_shortfalls(e);
        log_placement(e);
    }
    return OK;
}

static status create_as_given(const device_choices *devices, const engine_options *options,
                              bool open, engine **created, diag *d) {
    engine *e = calloc(1, sizeof *e);
    if (!e)
        return fail(d, ERR_MEMORY, "out of memory before the model was read; free some");
    e->options = *options;
    status result = prepare(e, devices, open, d);
    if (result == OK)
        *created = e;
    else
        engine_close(e);
    return result;
}

/* Drafts are not worth a refusal. */
static status create(const device_choices *devices, const engine_options *options, bool open,
                     engine **created, diag *d) {
    engine_options tried = *options;
    for (const char *dropped = NULL;;) {
        status result = create_as_given(devices, &tried, open, created, d);
        bool fits = result == OK && (*created)->plan.fits;
        if (fits && dropped)
            log_warn("going on without %s, for lack of memory; a smaller -c makes room", dropped);
        if (fits || (result != OK && result != ERR_NO_FIT))
            return result;
        dropped = drafts_give_up(&tried);
        if (!dropped)
            return result;
        if (result == OK)
            engine_close(*created);
    }
}

status engine_plan_on(const device_choices *devices, const engine_options *options,
                      memory_plan *out, diag *d) {
    engine *e = NULL;
    TRY(create(devices, options, false, &e, d));
    *out = e->info.plan;
    engine_close(e);
    return OK;
}

status engine_open_on(const device_choices *devices, const engine_options *options, engine **opened,
                      diag *d) {
    return create(devices, options, true, opened, d);
}

status engine_plan(const engine_options *options, memory_plan *out, diag *d) {
    return engine_plan_on(NULL, options, out, d);
}

status engine_open(const engine_options *options, engine **e, diag *d) {
    return engine_open_on(NULL, options, e, d);
}

void engine_close(engine *e) {
    if (!e)
        return;
    scheduler_stop(&e->host.scheduler);
    profile_close(e);
    engine_give_back(e);
    tokenizer_free(e->tokenizer);
    model_free(&e->model);
    gguf_close(e->draft_file);
    gguf_close(e->file);
    free(e);
}

const engine_info *engine_describe(const engine *e) {
    return &e->info;
}

void engine_measure(engine *e, uint64_t peak_bytes[ENGINE_MAX_DEVICES]) {
    const memory_plan *shown = &e->info.plan;
    for (uint32_t i = 0; i < e->plan.n_gpus; i++) {
        if (e->plan.devices[i].used)
            peak_bytes[find_usage(shown, e->plan.devices[i].info.name)] =
                pipeline_gpu_peak(&e->pipeline, i);
    }
    measure_peers(e, peak_bytes);
    peak_bytes[shown->n_devices - 1] = host_peak_bytes();
}

/* Jobs */

status engine_submit(engine *e, const job_request *request, job **j, diag *d) {
    assert(e->options.max_jobs > 0);
    return jobs_submit(&e->host.scheduler, request, j, d);
}

void engine_shut_down(engine *e) {
    if (e->options.max_jobs > 0)
        jobs_shut_down(&e->host.scheduler);
}

status engine_health(engine *e, diag *d) {
    TRY(ranks_health(d));
    return e->options.max_jobs > 0 ? jobs_health(&e->host.scheduler, d) : OK;
}
