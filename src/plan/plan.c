/* Checks a request, and makes its plan. */
#include "plan/fit.h"

#include "backend/cache_types.h"

#include <string.h>

static status check_range(const char *flag, uint32_t value, uint32_t most, diag *d) {
    if (value < 1 || value > most)
        return fail(d, ERR_INPUT, "%s %u is out of range; use a value from 1 to %u", flag, value,
                    most);
    return OK;
}

static status check_cache_type(const char *flag, dtype type, diag *d) {
    if (!is_cache_type(type))
        return fail(d, ERR_INPUT, "a cache cannot have that type; use %s f16 or %s q8_0", flag,
                    flag);
    return OK;
}

static status check_request(const plan_request *r, diag *d) {
    TRY(check_range("-c", r->context, MAX_CONTEXT, d));
    TRY(check_range("-np", r->slots, MAX_SLOTS, d));
    TRY(check_cache_type("-ctk", r->key_type, d));
    TRY(check_cache_type("-ctv", r->value_type, d));
    return check_range("-ub", r->batch, MAX_BATCH, d);
}

static void carve_lists(plan *p, const program *unsized, const plan_request *r) {
    carver *c = &p->memory;
    p->buffers = carve(c, unsized->n_buffers, sizeof *p->buffers);
    p->lives = carve(c, unsized->n_buffers, sizeof *p->lives);
    p->alive = carve(c, unsized->n_buffers, sizeof *p->alive);
    p->stages = carve(c, (uint64_t)unsized->n_ops * 2, sizeof *p->stages);
    p->handoffs = carve(c, (uint64_t)unsized->n_ops * 2 * MAX_USES, sizeof *p->handoffs);
    p->layer_bytes = carve(c, p->layers, sizeof *p->layer_bytes);
    for (uint32_t i = 0; i < PLAN_PEER + r->n_peers; i++) {
        if (i >= r->n_gpus && i < PLAN_HOST)
            continue;
        p->devices[i].at = carve(c, unsized->n_buffers, sizeof(address));
        p->devices[i].holds = carve(c, unsized->n_buffers, sizeof(bool));
    }
}

static void survey_request(plan *p, const plan_request *r) {
    buffer_id table = NO_BUFFER;
    p->n_main_ops = r->drafts.first_op ? r->drafts.first_op : p->program.n_ops;
    for (uint32_t i = 0; i < p->n_main_ops; i++) {
        const op *o = &p->program.ops[i];
        if (own_layer(p, i) >= p->layers)
            continue;
        p->ruled_ops += r->op_devices && r->op_devices[i] == PLAN_HOST;
        if (o->kind == OP_EMBED)
            table = o->embed.table;
        p->has_experts |= o->kind == OP_EXPERTS;
        p->tied |= o->kind == OP_PROJECT && o->project.parts[0].weight == table;
    }
    p->tied &= r->n_gpus < 2;
}

static plan_shape wanted_shape(const plan *p, const plan_request *r) {
    plan_shape s = {.context = r->context,
                    .gpu_layers = r->n_gpus ? MIN(r->gpu_layers, p->layers) : 0,
                    .host_expert_layers =
                        p->has_experts ? MIN(r->host_expert_layers, p->inner_layers) : 0,
                    .batch = r->batch,
                    .streams = r->streams,
                    .landing_bytes = LEAST_LANDING_BYTES,
                    .key_type = r->key_type,
                    .value_type = r->value_type};
    /* If the host has work in every step anyway, looking up a row adds next to nothing. */
    s.host_embedding = !p->tied && (s.host_expert_layers > 0 || r->host_cache);
    return s;
}

static status choose_shape(const planner *pl, diag *d) {
    plan *p = pl->plan;
    /* Errors must not pass for a lack of memory. */
    TRY(try_shape(pl, wanted_shape(p, pl->request), d));
    plan_shape wanted = p->shape, shape = fit_shape(pl, wanted);
    p->fits = fits(pl, shape, ON_BOTH);
    return p->fits ? OK : refuse(pl, least_shape(pl, wanted), d);
}

static status begin_plan(const program *unsized, const plan_request *r, plan *p, diag *d) {
    uint32_t head = unsized->ops[unsized->n_ops - 1].layer;
    *p = (plan){.program = *unsized,
                .first_layer = r->first_layer,
                .layers = (r->end_layer ? r->end_layer : head + 1) - r->first_layer,
                .inner_layers = (r->end_layer ? r->end_layer : head) - r->first_layer,
                .n_gpus = r->n_gpus};
    TRY(check_request(r, d));
    carve_lists(p, unsized, r);
    TRY(carver_commit(&p->memory, d));
    carve_lists(p, unsized, r);
    memcpy(p->buffers, unsized->buffers, unsized->n_buffers * sizeof *p->buffers);
    p->program.buffers = p->buffers;
    survey_request(p, r);
    return OK;
}

status plan_make(const program *unsized, const plan_request *request, plan *p, diag *d) {
    TRY(begin_plan(unsized, request, p, d));
    status result = choose_shape(&(planner){p, request}, d);
    if (result != OK)
        plan_free(p);
    return result;
}

static uint64_t no_host_bytes(const void *caller, const plan_shape *shape) {
    (void)caller, (void)shape;
    return 0;
}

/* Fitting gives up context before anything else, so layers are weighed at the least of it. */
status plan_ranks(const program *unsized, const plan_request *request, const plan_offer *offers,
                  uint32_t n, uint32_t *ends, diag *d) {
    plan_request whole = *request;
    whole.n_gpus = whole.n_peers = whole.first_layer = whole.end_layer = 0;
    whole.host_bytes = no_host_bytes;
    plan p;
    TRY(begin_plan(unsized, &whole, &p, d));
    const planner pl = {&p, &whole};
    status result = try_shape(&pl, least_shape(&pl, wanted_shape(&p, &whole)), d);
    if (result == OK && p.inner_layers < n)
        result = fail(d, ERR_INPUT, "%u ranks cannot share %u layers; start fewer with -np", n,
                      p.inner_layers);
    if (result == OK)
        split_ranks(&p, offers, n, ends);
    plan_free(&p);
    return result;
}

void plan_free(plan *p) {
    carver_free(&p->memory);
}
