/* How much host memory snapshots and the host tier get. */
#include "engine/core.h"

#include "base/log.h"

/* Unless they are set, both together take at most one part in so many of each of these. */
#define RAM_SHARE 10
#define MODEL_SHARE 4

#define LEAST_MODEL_SHARE (8 * MIB)
#define BUDGET_STEP (256 * MIB) /* free RAM drifts, and the plan should not */
#define USUAL_SNAPSHOTS 32
#define FEWEST_SNAPSHOTS 4 /* fitting gives up a long context sooner than these */
#define USUAL_CONTEXTS 4   /* in the tier */

static uint64_t usual_budget(const engine *e) {
    size_t n_tensors = 0;
    const gguf_tensor *tensors = gguf_tensors(e->file, &n_tensors);
    uint64_t model_bytes = 0;
    for (size_t i = 0; i < n_tensors; i++)
        model_bytes = sat_add(model_bytes, tensors[i].bytes);
    uint64_t share = e->plan.devices[PLAN_HOST].info.free_bytes / RAM_SHARE;
    if (share > BUDGET_STEP)
        share -= share % BUDGET_STEP;
    return MIN(share, MAX(model_bytes / MODEL_SHARE, LEAST_MODEL_SHARE));
}

static uint64_t longest_tail_bytes(const scheduler *s) {
    return tail_bytes(s, cache_most_tail_pages(s->cache));
}

static uint64_t cost_of_snapshot(const scheduler *s) {
    return snapshot_cost(s->shape.slot_context, longest_tail_bytes(s));
}

static uint64_t cost_of_page(const scheduler *s) {
    return tier_page_cost(s->transfers.items[ITEM_PAGE].bytes);
}

/* Whether fitting could still shorten the context. */
static bool may_shrink(const engine *e, const scheduler *s) {
    uint64_t least = MAX(e->options.placement.least_context, MIN_FITTED_CONTEXT);
    uint64_t rounding = (uint64_t)CONTEXT_STEP * s->shape.slots;
    return e->options.fit_context && s->shape.context >= least + rounding;
}

static uint32_t count_snapshots(const engine *e, const scheduler *s) {
    if (!cache_has_tails(s->cache))
        return 0;
    uint64_t each = cost_of_snapshot(s), budget = usual_budget(e);
    uint64_t usual = MAX(budget / 3 * 2 / each, MIN(budget / each, FEWEST_SNAPSHOTS));
    uint64_t wanted = MIN(usual, USUAL_SNAPSHOTS);
    if (s->reuse.snapshots != REUSE_AUTO)
        wanted = (uint64_t)s->reuse.snapshots * s->shape.slots;
    uint64_t granted = MAX(s->shape.spare_bytes / each, may_shrink(e, s) ? FEWEST_SNAPSHOTS : 0);
    return (uint32_t)MIN(MIN(wanted, granted), UINT32_MAX);
}

static uint32_t count_tier_pages(const engine *e, const scheduler *s) {
    if (cache_has_tails(s->cache) && s->snapshots.count == 0)
        return 0; /* Pages are of no use without a tail. */
    uint64_t taken = sat_mul(s->snapshots.count, cost_of_snapshot(s)), budget = usual_budget(e);
    uint64_t bytes = s->shape.spare_bytes - MIN(s->shape.spare_bytes, taken), most = INT32_MAX;
    if (s->reuse.tier_mib == REUSE_AUTO) {
        bytes = MIN(bytes, budget - MIN(budget, taken));
        most = (uint64_t)USUAL_CONTEXTS * pages_for(s->shape.context);
    } else if (s->reuse.tier_mib != TIER_ALL_THAT_FITS) {
        bytes = MIN(bytes, (uint64_t)s->reuse.tier_mib * MIB);
    }
    return (uint32_t)MIN(bytes / cost_of_page(s), most);
}

void reuse_carve(const engine *e, scheduler *s, carver *c) {
    uint32_t max_tokens = s->shape.slot_context;
    transfers_carve(&s->transfers, c, &e->plan, &s->shape);
    snapshots_carve(&s->snapshots, c, count_snapshots(e, s), max_tokens, longest_tail_bytes(s));
    tier_carve(&s->tier, c, count_tier_pages(e, s), s->transfers.items[ITEM_PAGE].bytes,
               max_tokens);
    if (s->reuse.slot_files)
        slot_staging_carve(&s->staging, c, &s->transfers);
}

reuse_plan reuse_describe(const engine *e) {
    if (e->options.max_jobs == 0)
        return (reuse_plan){0};
    host_memory host = {0};
    carve_host_memory(e, &e->plan.shape, &(carver){0}, &host);
    const scheduler *s = &host.scheduler;
    return (reuse_plan){.snapshots = s->snapshots.count,
                        .snapshots_bytes = sat_mul(s->snapshots.count, cost_of_snapshot(s)),
                        .tier_tokens = (uint64_t)s->tier.n_pages * PAGE_TOKENS,
                        .tier_bytes = sat_mul(s->tier.n_pages, cost_of_page(s))};
}

void reuse_warn_of_shortfalls(const engine *e) {
    if (e->options.max_jobs == 0)
        return;
    const reuse_options *asked = &e->options.reuse;
    const reuse_plan *got = &e->info.plan.reuse;
    const plan_shape *shape = &e->plan.shape;
    bool has_tails = shape->window || shape->recurrent;
    if (has_tails && got->snapshots == 0 && asked->snapshots != 0)
        log_warn("no RAM is left for snapshots, so a prompt that changes is computed from its "
                 "start; a smaller -c makes room");
    else if (has_tails && got->snapshots < (int64_t)asked->snapshots * shape->slots)
        log_warn("--ctx-checkpoints %d asks for more than fits", asked->snapshots);
    if (asked->tier_mib <= 0)
        return;
    if (has_tails && got->snapshots == 0)
        log_warn("--cache-ram has no effect, since this model needs snapshots to use it");
    else if ((uint64_t)asked->tier_mib * MIB + got->snapshots_bytes > shape->spare_bytes)
        log_warn("--cache-ram %d asks for more than fits", asked->tier_mib);
}

void reuse_log(const engine *e) {
    const reuse_plan *p = &e->info.plan.reuse;
    if (p->snapshots > 0)
        log_info("snapshots: %u in %.1f MiB of RAM; --ctx-checkpoints sets them", p->snapshots,
                 (double)p->snapshots_bytes / MIB);
    if (p->tier_tokens > 0)
        log_info("host tier: %zu tokens in %.1f MiB of RAM; --cache-ram sets it",
                 (size_t)p->tier_tokens, (double)p->tier_bytes / MIB);
    reuse_warn_of_shortfalls(e);
}
