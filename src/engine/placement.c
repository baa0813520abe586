/* Turns the options into a request to the planner. */
#include "engine/core.h"

#include "base/pool.h"
#include "ranks/ranks.h"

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

/* Ranks on one host all see its free memory, and each may count on its part alone. */
static uint32_t sharers(const engine_options *o) {
    return o->placement.machine.described ? 1 : ranks_on_this_host();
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
    if (sharers(&e->options) > 1)
        gpu.cap_bytes = MIN(gpu.cap_bytes ? gpu.cap_bytes : UINT64_MAX,
                            gpu.info.free_bytes / sharers(&e->options));
    return gpu;
}

static device_info describe_host(const engine_options *o, device_info host) {
    if (o->threads > 0 && strcmp(host.name, "CPU") == 0) {
        host.units = o->threads;
        host.host_bytes = MIN(host.units, POOL_MAX_THREADS) * POOL_STACK_BYTES;
    }
    host.free_bytes /= sharers(o);
    if (o->placement.host_free_bytes)
        host.free_bytes = o->placement.host_free_bytes;
    return host;
}

/* What a request points to. */
typedef struct {
    device_info host;
    plan_gpu gpus[PLAN_MAX_GPUS];
} request_devices;

static uint32_t wanted_context(const engine *e) {
    uint32_t context =
        e->options.context ? e->options.context : MIN(e->model.trained_context, MAX_CONTEXT);
    return e->part.most_context ? MIN(context, e->part.most_context) : context;
}

plan_request request_without_devices(const engine *e) {
    const engine_options *o = &e->options;
    const placement_options *p = &o->placement;
    return (plan_request){.first_layer = e->part.first_layer,
                          .end_layer = e->part.end_layer,
                          .peers = e->part.peers,
                          .n_peers = e->part.n_peers,
                          .context = wanted_context(e),
                          .fit_context = o->fit_context,
                          .least_context = p->least_context,
                          .gpu_layers = o->gpu_layers < 0 ? UINT32_MAX : (uint32_t)o->gpu_layers,
                          .fit_layers = o->gpu_layers < 0,
                          .host_expert_layers = p->host_expert_layers,
                          .fit_experts = !p->fixed_experts,
                          .streams = !p->no_streaming,
                          .slots = o->slots,
                          .shared_context = o->shared_context,
                          .batch = o->batch,
                          .most_batch = ranks_count() > 1 ? 0 : p->most_batch,
                          .logit_rows = drafts_logit_rows(e),
                          .drafts = drafts_for_planner(e),
                          .key_type = o->key_type,
                          .value_type = o->value_type,
                          .spare_bytes = o->max_jobs > 0 ? UINT64_MAX : 0,
                          .host_bytes = host_memory_bytes,
                          .caller = e};
}

static plan_request make_request(const engine *e, const device_info *host, const gpu_list *gpus,
                                 request_devices *devices) {
    plan_request request = request_without_devices(e);
    devices->host = describe_host(&e->options, *host);
    for (uint32_t i = 0; i < gpus->count; i++) {
        devices->gpus[i] = describe_gpu(e, gpus->items[i]);
        request.host_cache |= e->options.placement.host_cache && !gpus->items[i].info->is_host;
    }
    request.host = &devices->host;
    request.gpus = devices->gpus;
    request.n_gpus = gpus->count;
    return request;
}

status offer_room(const engine *e, const device_choices *devices, plan_offer *offer, diag *d) {
    candidates c;
    TRY(find_candidates(&e->options, devices, 0, &c, d));
    gpu_list usable = e->options.gpu_layers == 0 ? (gpu_list){0} : usable_gpus(&e->options, &c);
    request_devices described;
    plan_request request = make_request(e, c.host, &usable, &described);
    *offer = plan_make_offer(&request, ranks_host_bytes() + e->options.caller_bytes);
    return OK;
}

status cut_for_ranks(const engine *e, const device_choices *devices, const plan_offer *offers,
                     uint32_t *ends, diag *d) {
    plan_request request = request_without_devices(e);
    request.host = &devices->items[0];
    while (!is_host_name(request.host->name))
        request.host++;
    return plan_ranks(&e->model.program, &request, offers, ranks_count(), ends, d);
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
