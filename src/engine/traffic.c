#include "engine/traffic.h"

#include "backend/bandwidth.h"
#include "base/host.h"
#include "base/log.h"
#include "engine/core.h"

/* A device that reads less of a token's bytes is not measured: the host, for an embedding. */
#define LEAST_SHARE 1e-4

static uint64_t row_bytes(const program *p, buffer_id id) {
    return id ? buffer_row_bytes(&p->buffers[id]) : 0;
}

/* What an op reads of one sequence's memory. */
typedef struct {
    uint64_t state_bytes;
    uint64_t cell_bytes; /* for each token that it sees */
    uint32_t window;     /* the most tokens that it sees; 0 for all */
} sequence_reads;

static sequence_reads op_sequence_reads(const program *p, const op *o) {
    const op_recurrent *r = &o->recurrent;
    const op_attention *a = &o->attention;
    sequence_reads reads = {0};
    if (o->kind == OP_RECURRENT)
        reads.state_bytes = row_bytes(p, r->state) + row_bytes(p, r->conv_state);
    if (o->kind == OP_ATTENTION) {
        reads.cell_bytes = row_bytes(p, a->k_cache) + row_bytes(p, a->v_cache);
        reads.window = a->window;
    }
    return reads;
}

double op_traffic(const engine *e, const op *o, uint32_t rows, uint32_t spans, double depth) {
    sequence_reads reads = op_sequence_reads(&e->plan.program, o);
    double seen = reads.window ? MIN(depth, reads.window) : depth;
    double each = (double)reads.state_bytes + seen * (double)reads.cell_bytes;
    return model_batch_bytes(&e->model, o, rows) + spans * each;
}

/* One device's part of a step in which each of `users` generates a token. */
static double device_traffic(const engine *e, uint32_t index, uint32_t users, double depth) {
    double bytes = 0;
    for (const plan_stage *s = e->plan.stages; s < e->plan.stages + e->plan.n_main_stages; s++) {
        const op *ops = e->plan.program.ops + s->stage.first_op;
        for (uint32_t i = 0; s->device == index && i < s->stage.n_ops; i++)
            bytes += op_traffic(e, &ops[i], users, users, depth);
    }
    return bytes;
}

step_traffic engine_traffic(const engine *e, uint32_t users, double depth) {
    double bytes = 0, seconds = 0;
    for (uint32_t i = 0; i < COUNT(e->plan.devices); i++) {
        double part = device_traffic(e, i, users, depth);
        bytes += part;
        seconds += e->bandwidth[i] > 0 ? part / e->bandwidth[i] : 0;
    }
    return (step_traffic){bytes, seconds > 0 ? bytes / seconds : 0};
}

static status measure_devices(engine *e, diag *d) {
    double depth = e->plan.shape.slot_context, all = engine_traffic(e, 1, depth).bytes;
    for (uint32_t i = 0; i < COUNT(e->plan.devices); i++) {
        if (device_traffic(e, i, 1, depth) < LEAST_SHARE * all)
            continue;
        if (i >= PLAN_PEER)
            return fail(d, ERR_UNSUPPORTED, "some of it is on other ranks");
        device_info info = e->plan.devices[i].info;
        info.free_bytes = e->plan.devices[i].limit_bytes;
        TRY(device_bandwidth(&info, &e->bandwidth[i], d));
        log_info("%s: its memory gives %.1f GB/s", info.name, e->bandwidth[i] / 1e9);
    }
    return OK;
}

void measure_bandwidth(engine *e) {
    diag d;
    if (measure_devices(e, &d) != OK) {
        log_warn("cannot measure the memory's bandwidth: %s", d.text);
        memset(e->bandwidth, 0, sizeof e->bandwidth);
    }
    host_forget_peak();
}
