/* Tells the user what fitting chose, what stays on the host, and which flags cost speed. */
#include "engine/core.h"

#include "base/log.h"

#include <inttypes.h>

#define MAKES_ROOM "a smaller -c or quantization, or -ctk q8_0 -ctv q8_0, makes room"

/* An APU's spilled layers are in the same RAM, so only its limit keeps them off the GPU. */
static void note_apu_limit(const engine *e) {
    const plan_device *gpu = &e->plan.devices[PLAN_GPU], *host = &e->plan.devices[PLAN_HOST];
    uint64_t need = gpu->total_bytes + host->weights_bytes + host->kv_bytes + host->state_bytes +
                    e->options.margin_bytes;
    char advice[APU_ADVICE_BYTES];
    if (e->plan.n_gpus == 1 && gpu->limit_bytes == gpu->info.free_bytes &&
        apu_limit_advice(&gpu->info.apu, need, advice))
        log_warn("to run all layers on %s, %s", gpu->info.name, advice);
}

static void note_fitting(const engine *e) {
    const plan_shape *p = &e->plan.shape;
    const engine_options *o = &e->options;
    uint32_t wanted = o->context ? o->context : e->model.trained_context;
    if (p->context < wanted)
        log_info("the context was cut from %u to %u tokens to fit; -c sets it, and --fit-ctx the "
                 "least",
                 wanted, p->context);
    const char *gpu = e->plan.n_gpus > 1 ? "the GPUs" : e->plan.devices[PLAN_GPU].info.name;
    uint32_t expert_layers = e->plan.shape.host_expert_layers;
    bool spills_experts = !o->placement.fixed_experts && expert_layers > 0 && p->gpu_layers > 0;
    bool spills_layers = *gpu && o->gpu_layers < 0 && p->gpu_layers < e->plan.layers;
    if (spills_experts)
        log_warn("the experts of %u layers do not fit on %s and stay on the CPU, as with "
                 "--n-cpu-moe %u, which is slower; " MAKES_ROOM,
                 expert_layers, gpu, expert_layers);
    if (spills_layers)
        log_warn("%u layers do not fit on %s and run on the CPU, which is slower; " MAKES_ROOM,
                 e->plan.layers - p->gpu_layers, gpu);
    if (spills_experts || spills_layers)
        note_apu_limit(e);
}

static bool any_discrete(const plan *p) {
    for (uint32_t i = 0; i < p->n_gpus; i++) {
        if (!p->devices[i].info.is_host)
            return true;
    }
    return false;
}

static void note_flags(const engine *e) {
    const plan_shape *p = &e->plan.shape;
    const placement_options *o = &e->options.placement;
    const device_info *gpu = &e->plan.devices[e->plan.first_gpu].info;
    if (e->options.gpu_layers >= 0 && p->gpu_layers < e->plan.layers)
        log_warn("-ngl %u costs speed: %u layers run on the CPU; without it, keel offloads all "
                 "that fit",
                 p->gpu_layers, e->plan.layers - p->gpu_layers);
    if (o->fixed_experts && p->host_expert_layers > 0)
        log_warn("%s costs speed: the experts of %u layers run on the CPU; without it, keel "
                 "moves only those that do not fit",
                 o->host_expert_layers == ALL_LAYERS ? "--cpu-moe" : "--n-cpu-moe",
                 p->host_expert_layers);
    if (e->plan.ruled_ops > 0)
        log_warn("-ot costs speed: it puts %u of the model's %u ops on the CPU", e->plan.ruled_ops,
                 e->plan.program.n_ops);
    if (o->host_cache && !any_discrete(&e->plan))
        log_warn("ignoring --no-kv-offload: %s shares the host's memory, so it would save none "
                 "and cost speed",
                 gpu->name);
    else if (o->host_cache)
        log_warn("--no-kv-offload costs speed: attention and recurrent layers run on the CPU, "
                 "beside their caches; -ctk q8_0 -ctv q8_0 saves GPU memory without that");
}

static void note_streaming(const engine *e) {
    const plan *p = &e->plan;
    const char *gpu = p->devices[p->first_gpu].info.name;
    if (p->stream_rows == 0)
        return;
    if (p->n_streaming_stages > 0)
        log_info("steps of %u to %u tokens stream the CPU's weights through %s; a larger -ub "
                 "reads long prompts faster",
                 p->stream_rows, p->shape.limits.rows, gpu);
    else if (e->options.placement.no_streaming)
        log_warn("--no-op-offload costs speed: the CPU reads prompts with its own weights, "
                 "instead of streaming them through %s",
                 gpu);
    else if (p->shape.limits.rows < p->stream_rows)
        log_warn("-ub %u costs speed: the CPU's weights are streamed through %s only in steps of "
                 "%u tokens or more",
                 p->shape.limits.rows, gpu, p->stream_rows);
    else if (!p->shape.streams)
        log_warn("%s has no room to stream the CPU's weights through, so prompts are read more "
                 "slowly; " MAKES_ROOM,
                 gpu);
}

/* Errors in keys pass through the softmax, so they do far more harm than errors in values. */
static void note_cache(const engine *e) {
    if (e->options.key_type == DTYPE_TURBO3)
        log_warn("-ctk turbo3 ruins the answers of some models; check this one with `keel "
                 "perplexity`, or use -ctk q8_0 and keep turbo3 for -ctv");
}

static void note_shared_memory(const plan *p, const device_info *gpu) {
    log_info("%s shares the host's memory: monitors show what its carve-out cannot hold as GTT or "
             "shared memory, not as VRAM",
             gpu->name);
    if (gpu->apu.pool != APU_NONE)
        log_info("%s may take %" PRIu64 " MiB, of a %s of %" PRIu64 " MiB%s; %" PRIu64
                 " MiB of RAM are available",
                 gpu->name, gpu->free_bytes / MIB, gpu->apu.pool == APU_GTT ? "GTT" : "carve-out",
                 gpu->apu.limit_bytes / MIB,
                 gpu->apu.pool == APU_GTT && gpu->dedicated_bytes ? " and its carve-out" : "",
                 p->devices[PLAN_HOST].limit_bytes / MIB);
}

static void note_gpus(const plan *p) {
    uint32_t next = p->first_layer + p->layers - p->shape.gpu_layers;
    for (const plan_device *gpu = p->devices; gpu < p->devices + p->n_gpus; gpu++) {
        if (p->n_gpus > 1 && gpu->layers > 0)
            log_info("%s has layers %u to %u", gpu->info.name, next, next + gpu->layers - 1);
        else if (p->n_gpus > 1)
            log_info("%s has no layers; -ts sets the shares", gpu->info.name);
        next += gpu->layers;
        if (gpu->used && gpu->info.is_host)
            note_shared_memory(p, &gpu->info);
    }
}

void log_placement(const engine *e) {
    log_peers(e);
    note_fitting(e);
    note_cache(e);
    if (!e->plan.devices[e->plan.first_gpu].used)
        return;
    note_gpus(&e->plan);
    if (e->plan.shape.host_embedding)
        log_info("the embedding table is on the CPU, which looks up one row a token");
    note_flags(e);
    note_streaming(e);
}
