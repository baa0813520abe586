/* Decides how many of the GPUs a model is spread over, and passes over those that fail. */
#include "engine/ways.h"

#include "base/log.h"

static gpu_list alone(const candidates *c, uint32_t index) {
    return (gpu_list){{c->gpus.items[index]}, 1};
}

/* If -ts gives none of them a share, it was meant for another machine. */
gpu_list usable_gpus(const engine_options *o, const candidates *c) {
    if (c->gpus.count > 1 && o->placement.split == SPLIT_NEVER)
        return alone(c, c->main);
    gpu_list some = {0};
    for (const chosen_gpu *gpu = c->gpus.items; gpu < c->gpus.items + c->gpus.count; gpu++) {
        if (gpu_share_at(&o->placement, gpu->position) > 0)
            some.items[some.count++] = *gpu;
    }
    return some.count > 0 ? some : c->gpus;
}

static bool holds_as_much(const plan *p, const plan_shape *other) {
    return p->shape.context >= other->context && p->shape.gpu_layers >= other->gpu_layers &&
           p->shape.host_expert_layers <= other->host_expert_layers;
}

/* GPUs take turns at a token, so a further one adds room and no speed. */
static status plan_on_few(engine *e, const candidates *c, gpu_list *used, diag *d) {
    *used = c->gpus;
    TRY(plan_on(e, c->host, used, d));
    bool spread_fits = e->plan.fits;
    plan_shape spread = e->plan.shape;
    uint32_t end = c->main > 0 ? c->main + 1 : c->gpus.count;
    for (uint32_t i = c->main; i < end; i++) {
        *used = alone(c, i);
        TRY(plan_on(e, c->host, used, d));
        if (e->plan.fits && (!spread_fits || holds_as_much(&e->plan, &spread)))
            return OK;
    }
    *used = c->gpus;
    return plan_on(e, c->host, used, d);
}

static status plan_on_candidates(engine *e, const candidates *c, gpu_list *used, diag *d) {
    const placement_options *o = &e->options.placement;
    *used = usable_gpus(&e->options, c);
    bool has_choice = used->count > 1 && o->split == SPLIT_IF_BETTER &&
                      gpu_share_at(o, used->items[0].position) == 0 && (!c->named || c->main > 0) &&
                      !rules_name_a_gpu(o->tensor_rules);
    return has_choice ? plan_on_few(e, c, used, d) : plan_on(e, c->host, used, d);
}

static status open_plan(engine *e, diag *d) {
    if (!e->plan.fits)
        return fail(d, ERR_NO_FIT, "%s", e->plan.refusal.text);
    return pipeline_open(&e->pipeline, &e->plan, e->model.logits, &e->plan.blamed, d);
}

/* `*blamed` is the GPU that a failure came from, or NULL. */
static status place_on(engine *e, const candidates *c, bool open, const device_info **blamed,
                       diag *d) {
    gpu_list used;
    status result = plan_on_candidates(e, c, &used, d);
    bool by_device = result == ERR_UNSUPPORTED;
    if (result == OK && open) {
        result = open_plan(e, d);
        by_device = result != OK && e->plan.fits;
    }
    *blamed = by_device && e->plan.blamed < used.count ? used.items[e->plan.blamed].info : NULL;
    return result;
}

static void note_no_gpu(const engine_options *o, bool tried) {
    if (tried)
        log_warn("falling back to the CPU");
    else if (o->gpu_layers > 0)
        log_info("found no GPU, so every layer runs on the CPU");
}

static void note_spare(const engine *e, const candidates *c) {
    const plan_shape *shape = &e->plan.shape;
    bool spills = shape->gpu_layers < e->plan.layers || shape->host_expert_layers > 0;
    if (c->spare && spills)
        log_info("%s (%s) is integrated, and is left out; -dev %s,%s gives it layers too",
                 c->spare->name, c->spare->description, c->gpus.items[0].info->name,
                 c->spare->name);
}

status place_model(engine *e, const device_choices *devices, bool open, diag *d) {
    const engine_options *o = &e->options;
    bool troubled = !o->device && o->gpu_layers != 0 && device_log_troubles();
    for (device_bits failed = 0;;) {
        candidates c;
        TRY(find_candidates(o, devices, failed, &c, d));
        if (!c.named && c.gpus.count == 0)
            note_no_gpu(o, troubled || failed);
        const device_info *blamed = NULL;
        status result = place_on(e, &c, open, &blamed, d);
        if (result == OK)
            note_spare(e, &c);
        if (!blamed)
            return result;
        bool is_asked_for = c.named || (c.main > 0 && blamed == c.gpus.items[c.main].info);
        if (is_asked_for && result == ERR_UNSUPPORTED && !strchr(d->text, ';')) /* no remedy */
            return fail(d, result, "%s; choose another --device", d->text);
        if (is_asked_for && !(c.named && result == ERR_DEVICE && has_stand_in(devices, blamed)))
            return result;
        log_warn("not using %s: %s", blamed->name, d->text);
        failed |= bit_of(devices, blamed);
    }
}
