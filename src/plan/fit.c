/* Fitting: keeps the best shape that fits. */
#include "plan/fit.h"

#include <string.h>

#define HOST_SLACK 32              /* advice leaves one part in this many of the free RAM */
#define HOST_SHARE_LEFT 4          /* fitting leaves one part in this many of it, */
#define MOST_HOST_MARGIN (8 * GIB) /* up to this */

#define LANDING_STEP_BYTES (16 * MIB)
#define USUAL_LANDING_BYTES (128 * MIB) /* what a bus carries while a GPU computes a layer */
#define MOST_LANDING_BYTES (512 * MIB)

bool plan_same_card(const device_info *a, const device_info *b) {
    return device_same_card(a, b) || strcmp(a->name, b->name) == 0;
}

/* Of the GPUs from number `from` on. */
static uint64_t bytes_on_card(const plan *p, uint32_t gpu, uint32_t from) {
    uint64_t bytes = 0;
    for (uint32_t i = from; i < p->n_gpus; i++) {
        if (plan_same_card(&p->devices[i].info, &p->devices[gpu].info))
            bytes = sat_add(bytes, p->devices[i].total_bytes);
    }
    return bytes;
}

/* A GPU that shares the host's memory draws on it for all that its carve-out cannot hold. */
uint64_t plan_demand(const plan *p, uint32_t device_index) {
    if (device_index != PLAN_HOST)
        return p->devices[device_index].used ? bytes_on_card(p, device_index, 0) : 0;
    uint64_t bytes = p->devices[PLAN_HOST].total_bytes;
    for (uint32_t i = 0; i < p->n_gpus; i++) {
        const plan_device *gpu = &p->devices[i];
        uint64_t on_card = bytes_on_card(p, i, 0);
        bool is_first_user = gpu->used && on_card == bytes_on_card(p, i, i);
        if (gpu->info.is_host && is_first_user)
            bytes = sat_add(bytes, on_card - MIN(on_card, gpu->info.dedicated_bytes));
    }
    return bytes;
}

static uint64_t host_margin(uint64_t free_ram) {
    return MIN(free_ram / HOST_SHARE_LEFT, MOST_HOST_MARGIN);
}

static uint64_t bytes_to_leave(const planner *pl, uint32_t device_index, unsigned limits) {
    uint64_t free_ram = pl->request->host->free_bytes;
    if (device_index != PLAN_HOST)
        return limits & WITH_MARGIN ? pl->request->gpus[device_index].margin_bytes : 0;
    if (limits & WITH_MARGIN)
        return host_margin(free_ram);
    return limits & WITH_SLACK ? free_ram / HOST_SLACK : 0;
}

static uint64_t less(uint64_t bytes, uint64_t taken) {
    return bytes - MIN(bytes, taken);
}

plan_offer plan_make_offer(const plan_request *request, uint64_t own_host_bytes) {
    uint64_t ram = request->host->free_bytes;
    plan_offer offer = {.host_bytes = less(ram, sat_add(host_margin(ram), own_host_bytes))};
    for (const plan_gpu *gpu = request->gpus; gpu < request->gpus + request->n_gpus; gpu++) {
        bool is_counted = false;
        for (const plan_gpu *earlier = request->gpus; earlier < gpu; earlier++)
            is_counted |= plan_same_card(&earlier->info, &gpu->info);
        if (is_counted)
            continue;
        uint64_t bytes = less(gpu_limit_bytes(gpu), gpu->margin_bytes + gpu->info.reserve_bytes);
        if (gpu->info.is_host) {
            bytes = MIN(bytes, gpu->info.dedicated_bytes + offer.host_bytes);
            offer.host_bytes -= less(bytes, gpu->info.dedicated_bytes);
        }
        offer.gpu_bytes += bytes;
    }
    return offer;
}

bool device_fits(const planner *pl, uint32_t device_index, unsigned limits) {
    const plan_device *dev = &pl->plan->devices[device_index];
    uint64_t bytes = plan_demand(pl->plan, device_index);
    if (bytes > 0)
        bytes = sat_add(bytes, bytes_to_leave(pl, device_index, limits));
    return !dev->oversized && bytes < UINT64_MAX && bytes <= dev->limit_bytes;
}

bool steps_fit(const plan *p) {
    return step_bytes(&p->shape.limits) <= UINT32_MAX;
}

bool fits(const planner *pl, plan_shape shape, unsigned limits) {
    diag ignored;
    if (try_shape(pl, shape, &ignored) != OK || !steps_fit(pl->plan))
        return false;
    for (uint32_t i = 0; (limits & ON_GPU) && i < pl->plan->n_gpus; i++) {
        if (!device_fits(pl, i, limits))
            return false;
    }
    return !(limits & ON_HOST) || device_fits(pl, PLAN_HOST, limits);
}

/* Searching. A setting counts in steps, and if a number of them fits, so does any smaller one. */

typedef void shape_setter(const planner *pl, plan_shape *shape, uint32_t steps);

/* The most steps, up to `most`, that fit; 0 if none do. */
static uint32_t search(const planner *pl, plan_shape shape, shape_setter *set, uint32_t most,
                       unsigned limits) {
    uint64_t good = 0, bad = (uint64_t)most + 1;
    for (uint32_t steps = most; bad - good > 1; steps = (uint32_t)((good + bad) / 2)) {
        plan_shape tried = shape;
        set(pl, &tried, steps);
        if (fits(pl, tried, limits))
            good = steps;
        else
            bad = steps;
    }
    return (uint32_t)good;
}

static void set_context(const planner *pl, plan_shape *shape, uint32_t steps) {
    shape->context = steps * context_unit(pl->request);
}

static uint32_t search_context(const planner *pl, plan_shape shape, shape_setter *set,
                               unsigned limits) {
    uint32_t unit = context_unit(pl->request);
    return search(pl, shape, set, shape.context / unit, limits) * unit;
}

static void keep_experts(const planner *pl, plan_shape *shape, uint32_t last_layers) {
    shape->host_expert_layers = pl->plan->inner_layers - last_layers;
}

plan_shape spill_experts(const planner *pl, plan_shape shape, unsigned margin) {
    keep_experts(pl, &shape,
                 search(pl, shape, keep_experts, pl->plan->inner_layers, ON_GPU | margin));
    return shape;
}

static void keep_layers(const planner *pl, plan_shape *shape, uint32_t layers) {
    (void)pl;
    shape->gpu_layers = layers;
}

plan_shape spill_layers(const planner *pl, plan_shape shape, unsigned margin) {
    shape.gpu_layers = search(pl, shape, keep_layers, shape.gpu_layers, ON_GPU | margin);
    return shape;
}

static void set_spare(const planner *pl, plan_shape *shape, uint32_t mib) {
    shape->spare_bytes = MIN(mib * MIB, pl->request->spare_bytes);
}

static plan_shape add_spare(const planner *pl, plan_shape shape) {
    uint64_t bytes = MIN(pl->request->spare_bytes, pl->request->host->free_bytes);
    uint32_t most = (uint32_t)MIN(div_up(bytes, MIB), UINT32_MAX);
    set_spare(pl, &shape, search(pl, shape, set_spare, most, ON_HOST | WITH_MARGIN));
    return shape;
}

static void add_landing(const planner *pl, plan_shape *shape, uint32_t steps) {
    (void)pl;
    shape->landing_bytes += steps * LANDING_STEP_BYTES;
}

/* The more can be sent ahead, the less the bus waits for the GPU. */
static plan_shape widen_landing(const planner *pl, plan_shape shape, uint64_t most_bytes) {
    uint32_t most = (uint32_t)((most_bytes - shape.landing_bytes) / LANDING_STEP_BYTES);
    add_landing(pl, &shape, search(pl, shape, add_landing, most, ON_GPU | WITH_MARGIN));
    return shape;
}

/* Placing */

/* What a token reads least of goes first: the embedding, then experts, then whole layers. */
static plan_shape spill(const planner *pl, plan_shape shape, unsigned margin) {
    const plan_request *r = pl->request;
    if (fits(pl, shape, ON_GPU | margin))
        return shape;
    shape.host_embedding = !pl->plan->tied;
    if (r->fit_layers && r->fit_experts && pl->plan->has_experts)
        shape = spill_experts(pl, shape, margin);
    return r->fit_layers ? spill_layers(pl, shape, margin) : shape;
}

plan_shape squeeze(const planner *pl, plan_shape wanted) {
    wanted.streams = false;
    return spill(pl, wanted, 0);
}

static void set_squeezed_context(const planner *pl, plan_shape *shape, uint32_t steps) {
    set_context(pl, shape, steps);
    *shape = squeeze(pl, *shape);
}

uint32_t largest_context(const planner *pl, plan_shape wanted, unsigned limits) {
    return search_context(pl, wanted, set_squeezed_context, limits);
}

/* Streaming needs room on the GPU. That is worth some experts, and some layers if others must go
 * anyway, but not all of them. */
static plan_shape place(const planner *pl, plan_shape wanted, unsigned margin) {
    plan_shape streaming = spill(pl, wanted, margin);
    if (!wanted.streams)
        return streaming;
    wanted.streams = false;
    plan_shape plain = spill(pl, wanted, margin);
    bool costs_too_much = streaming.gpu_layers < plain.gpu_layers &&
                          (streaming.gpu_layers == 0 || plain.gpu_layers == wanted.gpu_layers);
    return costs_too_much || !fits(pl, streaming, ON_GPU) ? plain : streaming;
}

/* A step that streams takes as long as the bus does, whatever its size. So a larger one is worth
 * the room of one more layer's experts. */
static plan_shape widen_batch(const planner *pl, plan_shape shape) {
    if (!fits(pl, shape, ON_BOTH) || pl->plan->n_streaming_stages == 0)
        return shape;
    const plan_request *r = pl->request;
    plan_shape wider = shape;
    for (wider.batch = MIN(r->most_batch, MAX_BATCH); wider.batch > shape.batch; wider.batch /= 2) {
        plan_shape placed = spill(pl, wider, WITH_MARGIN);
        if (placed.gpu_layers == shape.gpu_layers &&
            placed.host_expert_layers <= shape.host_expert_layers + 1 &&
            fits(pl, placed, ON_BOTH | WITH_MARGIN))
            return placed;
    }
    return shape;
}

plan_shape least_shape(const planner *pl, plan_shape wanted) {
    const plan_request *r = pl->request;
    uint32_t least = r->least_context ? r->least_context : MIN_FITTED_CONTEXT;
    if (r->fit_context)
        wanted.context = (uint32_t)MIN(round_up(least, context_unit(r)), wanted.context);
    return wanted;
}

plan_shape fit_shape(const planner *pl, plan_shape wanted) {
    const plan_request *r = pl->request;
    plan_shape least = least_shape(pl, wanted);

    /* The margin and streaming are not worth a refusal. */
    plan_shape shape = place(pl, least, r->fit_layers ? WITH_MARGIN : 0);
    if (!fits(pl, shape, ON_BOTH))
        shape = place(pl, least, 0);
    if (!fits(pl, shape, ON_BOTH))
        shape = squeeze(pl, least);
    shape = widen_landing(pl, widen_batch(pl, shape), USUAL_LANDING_BYTES);
    if (r->fit_context) {
        shape.context = wanted.context;
        uint32_t largest = search_context(pl, shape, set_context, ON_BOTH | WITH_MARGIN);
        shape.context = MAX(least.context, largest);
    }
    return add_spare(pl, widen_landing(pl, shape, MOST_LANDING_BYTES));
}
