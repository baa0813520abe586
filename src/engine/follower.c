/* A rank other than 0: an engine with some of the layers and no scheduler, which obeys orders. */
#include "engine/orders.h"

#include "backend/order.h"
#include "base/clock.h"
#include "base/log.h"

#include <assert.h>
#include <stdlib.h>

#define LEADER 0
#define MEASURE_INTERVAL SECOND

typedef struct {
    engine *engine;
    rank_peaks peaks;
    uint64_t measured_at;
} follower;

void follower_carve(const engine *e, const plan_shape *shape, carver *c, follower_memory *m) {
    transfers sizes;
    transfers_carve(&sizes, &(carver){0}, &e->plan, shape);
    uint64_t part_bytes = 0;
    for (const item_layout *item = sizes.items; item < sizes.items + N_ITEM_KINDS; item++)
        part_bytes = MAX(part_bytes, item->largest_part_bytes);
    m->portable = carve(c, part_bytes, 1);
    m->native = carve(c, part_bytes, 1);
    m->parts = carve(c, e->plan.program.n_buffers, sizeof *m->parts);
}

static void find_parts(engine *e) {
    for (uint32_t i = 0; i < e->plan.n_stages; i++) {
        const runner *r = e->pipeline.runners[i];
        const op *first = e->plan.program.ops + r->stage.first_op;
        for (const op *o = first; o < first + r->stage.n_ops; o++) {
            buffer_use uses[MAX_USES];
            for (uint32_t n = op_uses(o, uses); n-- > 0;)
                e->host.follower.parts[uses[n].id] = (item_part){.op = o, .runner = r};
        }
    }
}

/* Planning */

static status make_offer(engine *e, diag *d) {
    device_choices devices;
    rank_offer offer = {0};
    TRY(choose_machine(&e->options, false, &devices, d));
    TRY(slot_identify(e, &offer.identity, d));
    TRY(offer_room(e, &devices, &offer.room, d));
    return ranks_write(LEADER, &offer, sizeof offer, d);
}

static status accept_terms(engine *e, diag *d) {
    rank_terms terms;
    TRY(ranks_read(LEADER, &terms, sizeof terms, d));
    e->part = (model_part){.first_layer = terms.first_layer, .end_layer = terms.end_layer};
    engine_options *o = &e->options;
    o->context = terms.context;
    o->fit_context = terms.fit_context;
    o->placement.least_context = terms.least_context;
    o->slots = terms.slots;
    o->shared_context = terms.shared_context;
    o->batch = terms.batch;
    o->logit_rows = terms.logit_rows;
    o->key_type = terms.key_type;
    o->value_type = terms.value_type;
    return OK;
}

/* Opening will say the same things again. */
static status plan_quietly(engine *e, const device_choices *devices, diag *d) {
    log_level level = log_get_level();
    log_set_level(LOG_OFF);
    status result = place_model(e, devices, false, d);
    log_set_level(level);
    if (result == OK)
        fill_info(e);
    return result;
}

static status make_plan(engine *e, bool open, diag *d) {
    TRY(accept_terms(e, d));
    device_choices devices;
    TRY(choose_machine(&e->options, open, &devices, d));
    TRY(open ? engine_set_up(e, &devices, d) : plan_quietly(e, &devices, d));
    if (open)
        find_parts(e);
    rank_plan answer = {e->info.plan, sum_layout(&e->plan, e->part.first_layer, e->part.end_layer)};
    return ranks_write(LEADER, &answer, sizeof answer, d);
}

static status load(engine *e, diag *d) {
    TRY(engine_load_weights(e, d));
    pipeline_lock(&e->pipeline);
    return OK;
}

/* Running */

static void *rows_on_host(engine *e, order o) {
    assert(e->plan.devices[PLAN_HOST].holds[o.id]);
    device *host = e->pipeline.devices[PLAN_HOST];
    return host->info.backend->locate(host, e->plan.devices[PLAN_HOST].at[o.id]);
}

static address address_of(const item_part *part, order o) {
    address at = part->runner->stage.at[o.id];
    return (address){at.block, at.offset + o.offset};
}

static status write_buffer(engine *e, order o, diag *d) {
    if (e->plan.program.buffers[o.id].role == BUFFER_ROWS)
        return ranks_read(LEADER, rows_on_host(e, o), o.bytes, d);
    const follower_memory *m = &e->host.follower;
    const item_part *part = &m->parts[o.id];
    TRY(ranks_read(LEADER, m->portable, o.bytes, d));
    runner_reorder(part->runner, part->op, o.id,
                   (reordering){m->portable, m->native, o.bytes, true});
    return device_upload(part->runner->device, address_of(part, o), memory_source(m->native),
                         o.bytes, d);
}

static status read_buffer(engine *e, order o, diag *d) {
    if (e->plan.program.buffers[o.id].role == BUFFER_ROWS)
        return ranks_write(LEADER, rows_on_host(e, o), o.bytes, d);
    const follower_memory *m = &e->host.follower;
    const item_part *part = &m->parts[o.id];
    TRY(device_download(part->runner->device, m->native, address_of(part, o), o.bytes, d));
    runner_reorder(part->runner, part->op, o.id,
                   (reordering){m->native, m->portable, o.bytes, false});
    return ranks_write(LEADER, m->portable, o.bytes, d);
}

static status run_step(engine *e, order o, diag *d) {
    step *s = e->host.step;
    TRY(ranks_read(LEADER, s, o.bytes, d));
    TRY(ranks_read(LEADER, (char *)s + s->pages_at, s->n_pages * sizeof(uint32_t), d));
    return pipeline_run_part(&e->pipeline, s, d);
}

static status report_peaks(follower *f, diag *d) {
    if (!f->measured_at || clock_now() - f->measured_at > MEASURE_INTERVAL) {
        engine_measure(f->engine, f->peaks.bytes);
        f->measured_at = clock_now();
    }
    return ranks_write(LEADER, &f->peaks, sizeof f->peaks, d);
}

static status obey(follower *f, order o, diag *d) {
    engine *e = f->engine;
    switch (o.kind) {
    case ORDER_OFFER:
        return make_offer(e, d);
    case ORDER_PLAN:
    case ORDER_OPEN:
        return make_plan(e, o.kind == ORDER_OPEN, d);
    case ORDER_LOAD:
        f->measured_at = 0;
        return load(e, d);
    case ORDER_WRITE:
        return write_buffer(e, o, d);
    case ORDER_READ:
        return read_buffer(e, o, d);
    case ORDER_RUN:
        return run_step(e, o, d);
    case ORDER_WAIT:
        TRY(pipeline_wait(&e->pipeline, d));
        return report_peaks(f, d);
    case ORDER_REPORT:
        return report_peaks(f, d);
    case ORDER_CLOSE:
        break;
    }
    engine_give_back(e);
    return OK;
}

status engine_follow(const engine_options *options, diag *d) {
    follower f = {.engine = calloc(1, sizeof(engine))};
    if (!f.engine)
        return fail(d, ERR_MEMORY, "out of memory before the model was read; free some");
    engine_options *own = &f.engine->options;
    *own = *options;
    own->max_jobs = 0;
    own->drafts = (draft_options){0};
    own->cancel = ranks_ended();
    status result = engine_read_header(f.engine, d);
    while (result == OK) {
        order next;
        result = ranks_read(LEADER, &next, sizeof next, d);
        if (result == OK)
            result = obey(&f, next, d);
    }
    engine_close(f.engine);
    return result == ERR_CANCELLED ? ranks_health(d) : result;
}
