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

static void carve_lists(plan *p, const program *unsized) {
    carver *c = &p->memory;
    p->buffers = carve(c, unsized->n_buffers, sizeof *p->buffers);
    p->lives = carve(c, unsized->n_buffers, sizeof *p->lives);
    p->alive = carve(c, unsized->n_buffers, sizeof *p->alive);
    p->stages = carve(c, (uint64_t)unsized->n_ops * 2, sizeof *p->stages);
    p->handoffs = carve(c, (uint64_t)unsized->n_ops * 2 * MAX_USES, sizeof *p->handoffs);
    for (uint32_t i = 0; i < PLAN_DEVICES; i++) {
        p->devices[i].at = carve(c, unsized->n_buffers, sizeof(address));
        p->devices[i].holds = carve(c, unsized->n_buffers, sizeof(bool));
    }
}

static void survey_request(plan *p, const plan_request *r) {
    /* The driver of a shared-memory GPU can hang once it is given too much to pin. */
    p->linked = r->gpu && r->gpu->backend->link && !r->gpu->is_host;
    buffer_id table = NO_BUFFER;
    p->n_main_ops = r->drafts.first_op ? r->drafts.first_op : p->program.n_ops;
    for (uint32_t i = 0; i < p->n_main_ops; i++) {
        const op *o = &p->program.ops[i];
        p->ruled_ops += r->op_devices && r->op_devices[i] == PLAN_HOST;
        if (o->kind == OP_EMBED)
            table = o->embed.table;
        p->has_experts |= o->kind == OP_EXPERTS;
        p->tied |= o->kind == OP_PROJECT && o->project.parts[0].weight == table;
    }
}

static plan_shape wanted_shape(const plan *p, const plan_request *r) {
    plan_shape s = {.context = r->context,
                    .gpu_layers = r->gpu ? MIN(r->gpu_layers, p->layers) : 0,
                    .host_expert_layers =
                        p->has_experts ? MIN(r->host_expert_layers, p->layers - 1) : 0,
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

status plan_make(const program *unsized, const plan_request *request, plan *p, diag *d) {
    *p = (plan){.program = *unsized, .layers = unsized->ops[unsized->n_ops - 1].layer + 1};
    TRY(check_request(request, d));
    carve_lists(p, unsized);
    TRY(carver_commit(&p->memory, d));
    carve_lists(p, unsized);
    memcpy(p->buffers, unsized->buffers, unsized->n_buffers * sizeof *p->buffers);
    p->program.buffers = p->buffers;
    survey_request(p, request);

    status result = choose_shape(&(planner){p, request}, d);
    if (result != OK)
        plan_free(p);
    return result;
}

void plan_free(plan *p) {
    carver_free(&p->memory);
}
