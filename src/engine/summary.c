/* Says what was planned: as figures for callers, and as lines for the log. */
#include "engine/core.h"

#include "base/log.h"
#include "ranks/ranks.h"

#include <stdio.h>

static device_usage usage_of(const device_info *info) {
    device_usage usage = {.capacity_bytes = info->total_bytes, .free_bytes = info->free_bytes};
    snprintf(usage.name, sizeof usage.name, "%s", info->name);
    snprintf(usage.description, sizeof usage.description, "%s", info->description);
    return usage;
}

uint32_t engine_devices(device_usage found[ENGINE_MAX_DEVICES]) {
    _Static_assert(MAX_DEVICES <= ENGINE_MAX_DEVICES, "every device has a place");
    device_info devices[MAX_DEVICES];
    uint32_t listed = device_list(devices, NULL), count = 0;
    device_log_troubles();
    for (uint32_t i = 0; i < listed; i++) {
        if (!devices[i].only_if_named)
            found[count++] = usage_of(&devices[i]);
    }
    return count;
}

uint32_t find_usage(const memory_plan *shown, const char *name) {
    uint32_t i = 0;
    while (i < shown->n_devices && strcmp(shown->devices[i].name, name) != 0)
        i++;
    return i;
}

/* A device that was named twice has one line. */
static void add_device(memory_plan *out, const plan_device *dev, const char *name) {
    device_usage *usage = &out->devices[find_usage(out, name)];
    if (usage == out->devices + out->n_devices) {
        *usage = usage_of(&dev->info);
        snprintf(usage->name, sizeof usage->name, "%s", name);
        usage->free_bytes = dev->limit_bytes;
        out->n_devices++;
    }
    usage->layers += dev->layers;
    usage->total_bytes = sat_add(usage->total_bytes, dev->total_bytes);
    usage->weights_bytes = sat_add(usage->weights_bytes, dev->weights_bytes);
    usage->kv_bytes = sat_add(usage->kv_bytes, dev->kv_bytes);
    usage->state_bytes = sat_add(usage->state_bytes, dev->state_bytes);
    usage->scratch_bytes = sat_add(usage->scratch_bytes, dev->scratch_bytes);
    usage->runtime_bytes = sat_add(usage->runtime_bytes, dev->runtime_bytes);
}

static void fill_plan(const engine *e, memory_plan *out) {
    const plan *p = &e->plan;
    *out = (memory_plan){.fits = p->fits,
                         .refusal = p->refusal,
                         .context = p->shape.context,
                         .slot_context = p->shape.slot_context,
                         .slots = p->shape.slots,
                         .batch = p->shape.limits.rows,
                         .layers = p->layers,
                         .gpu_layers = p->shape.gpu_layers,
                         .stream_rows = p->n_streaming_stages ? p->stream_rows : 0};
    for (const plan_device *gpu = p->devices; gpu < p->devices + p->n_gpus; gpu++) {
        if (gpu->used)
            add_device(out, gpu, gpu->info.name);
    }
    if (out->n_devices > 0)
        out->host_expert_layers = p->devices[PLAN_HOST].expert_layers;
    add_peer_usage(e, out);
    add_device(out, &p->devices[PLAN_HOST], "CPU");
}

void fill_info(engine *e) {
    const plan *p = &e->plan;
    const plan_device *fastest =
        &p->devices[p->devices[p->first_gpu].used ? p->first_gpu : PLAN_HOST];
    engine_info *info = &e->info;
    *info = (engine_info){.file = e->file,
                          .tokenizer = e->tokenizer,
                          .backend = fastest->info.backend->name,
                          .threads = p->devices[PLAN_HOST].info.units,
                          .n_vocab = e->model.n_vocab,
                          .width = e->model.width,
                          .trained_context = e->model.trained_context};
    snprintf(info->architecture, sizeof info->architecture, "%s", e->model.architecture);

    size_t n_tensors = 0;
    const gguf_tensor *tensors = gguf_tensors(e->file, &n_tensors);
    for (const gguf_tensor *t = tensors; t < tensors + n_tensors; t++) {
        info->n_params += t->dims[0] * t->dims[1] * t->dims[2] * t->dims[3];
        info->model_bytes += t->bytes;
    }
    fill_plan(e, &info->plan);
    info->plan.reuse = reuse_describe(e);
    info->plan.drafts = drafts_describe(e);
}

static double mib(uint64_t bytes) {
    return (double)bytes / MIB;
}

static void log_model_notes(const engine *e) {
    if (e->options.max_jobs > 0 &&
        e->info.plan.slot_context > round_up(e->model.trained_context, CONTEXT_STEP))
        log_warn("the model was trained on %u tokens; answers get worse beyond that",
                 e->model.trained_context);
    size_t n_unused = 0;
    const gguf_tensor *unused = model_unused_tensor(&e->model, &n_unused);
    if (unused)
        log_warn("the %s architecture has no use for %zu of the file's tensors, such as %.*s",
                 e->model.architecture, n_unused, STR_ARG(unused->name));
}

void log_summary(const engine *e) {
    if (ranks_self() > 0) { /* Rank 0 gives the figures of all. */
        log_placement(e);
        return;
    }
    const memory_plan *p = &e->info.plan;
    log_info("model: %s, %u layers, %.1f M parameters, %.1f MiB", e->info.architecture,
             e->model.layers, (double)e->info.n_params / 1e6, mib(e->info.model_bytes));
    log_info("context: %u tokens (%u a request), slots %u, batch %u, cache %s/%s", p->context,
             p->slot_context, p->slots, p->batch, dtype_name(e->options.key_type),
             dtype_name(e->options.value_type));
    if (e->plan.shape.window)
        log_info("windowed layers see %u tokens, and keep %u in all", e->plan.shape.window,
                 e->plan.shape.window_cells);
    log_info("offloaded %u/%u layers to GPU", p->gpu_layers, p->layers);
    for (const device_usage *u = p->devices; u < p->devices + p->n_devices; u++)
        log_info("%s (%s): %.1f of %.0f MiB free = weights %.1f + cache %.1f + state %.1f + "
                 "scratch %.1f + runtime %.1f",
                 u->name, u->description, mib(u->total_bytes), mib(u->free_bytes),
                 mib(u->weights_bytes), mib(u->kv_bytes), mib(u->state_bytes),
                 mib(u->scratch_bytes), mib(u->runtime_bytes));
    reuse_log(e);
    drafts_log(e);
    log_placement(e);
    log_model_notes(e);
}
