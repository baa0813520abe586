/* Turns the options into a request to the planner. */
#include "engine/core.h"

#include "base/pool.h"

#include <string.h>

static double figure_at(const figure_list *list, uint32_t position, double otherwise) {
    return position < list->count ? list->items[position] : otherwise;
}

uint64_t gpu_cap_at(const placement_options *o, uint32_t position) {
    return (uint64_t)figure_at(&o->gpu_caps, position, (double)o->gpu_cap_bytes);
}

double gpu_share_at(const placement_options *o, uint32_t position) {
    return figure_at(&o->gpu_shares, position, 0);
}

/* Unless the user set the margin too, what a cap leaves free counts towards it. */
static uint64_t margin_on(const engine_options *o, chosen_gpu gpu) {
    const placement_options *p = &o->placement;
    uint64_t margin = (uint64_t)figure_at(&p->gpu_margins, gpu.position, (double)o->margin_bytes);
    uint64_t cap = gpu_cap_at(p, gpu.position);
    if (!cap || p->margin_below_cap)
        return margin;
    if (p->machine.described)
        return 0;
    uint64_t beyond_cap = gpu.info->free_bytes - MIN(gpu.info->free_bytes, cap);
    return margin - MIN(margin, beyond_cap);
}

static plan_gpu describe_gpu(const engine *e, chosen_gpu chosen) {
    plan_gpu gpu = {.info = *chosen.info,
                    .cap_bytes = gpu_cap_at(&e->options.placement, chosen.position),
                    .margin_bytes = margin_on(&e->options, chosen),
                    .share = gpu_share_at(&e->options.placement, chosen.position)};
    /* Under a cap, the plan must be the one that `keel plan` printed without a driver. */
    if (gpu.cap_bytes)
        gpu.info.reserve_bytes =
            MAX(gpu.info.reserve_bytes, stated_reserve_bytes(gpu.info.backend)) +
            e->extra_reserve_bytes[chosen.position];
    return gpu;
}

static device_info describe_host(const engine_options *o, device_info host) {
    if (o->threads > 0 && strcmp(host.name, "CPU") == 0) {
        host.units = o->threads;
        host.host_bytes = MIN(host.units, POOL_MAX_THREADS) * POOL_STACK_BYTES;
    }
    if (o->placement.host_free_bytes)
        host.free_bytes = o->placement.host_free_bytes;
    return host;
}

/* What a request points to. */
typedef struct {
    device_info host;
    plan_gpu gpus[PLAN_MAX_GPUS];
} request_devices;

static plan_request make_request(const engine *e, const device_info *host, const gpu_list *gpus,
                                 request_devices *devices) {
    devices->host = describe_host(&e->options, *host);
    bool any_discrete = false;
    for (uint32_t i = 0; i < gpus->count; i++) {
        devices->gpus[i] = describe_gpu(e, gpus->items[i]);
        any_discrete |= !gpus->items[i].info->is_host;
    }
    const engine_options *o = &e->options;
    const placement_options *p = &o->placement;
    return (plan_request){.host = &devices->host,
                          .gpus = devices->gpus,
                          .n_gpus = gpus->count,
                          .context =
                              o->context ? o->context : MIN(e->model.trained_context, MAX_CONTEXT),
                          .fit_context = o->fit_context,
                          .least_context = p->least_context,
                          .gpu_layers = o->gpu_layers < 0 ? UINT32_MAX : (uint32_t)o->gpu_layers,
                          .fit_layers = o->gpu_layers < 0,
                          .host_expert_layers = p->host_expert_layers,
                          .fit_experts = !p->fixed_experts,
                          .host_cache = p->host_cache && any_discrete,
                          .streams = !p->no_streaming,
                          .slots = o->slots,
                          .shared_context = o->shared_context,
                          .batch = o->batch,
                          .most_batch = p->most_batch,
                          .logit_rows = drafts_logit_rows(e),
                          .drafts = drafts_for_planner(e),
                          .key_type = o->key_type,
                          .value_type = o->value_type,
                          .spare_bytes = o->max_jobs > 0 ? UINT64_MAX : 0,
                          .host_bytes = host_memory_bytes,
                          .caller = e};
}

status plan_on(engine *e, const device_info *host, const gpu_list *gpus, diag *d) {
    plan_free(&e->plan);
    for (uint32_t i = 0; i < gpus->count; i++)
        e->gpu_positions[i] = gpus->items[i].position;
    request_devices devices;
    plan_request request = make_request(e, host, gpus, &devices);
    arena memory = {0};
    status result = OK;
    if (gpus->count > 0 && e->options.placement.tensor_rules.count > 0)
        result = apply_tensor_rules(e, &request, &memory, d);
    if (result == OK)
        result = plan_make(&e->model.program, &request, &e->plan, d);
    arena_destroy(&memory);
    return result;
}
