/* Gives each op a device, and cuts the program where the device changes. It is cut a second time
 * for large steps, in which the GPU computes with weights that it is sent as it goes. */
#include "plan/layout.h"

#include <assert.h>

/* Sending a weight costs the same for any number of tokens, and pays once it meets this many. */
#define STREAM_ROWS 32u
#define STREAM_ROWS_PER_EXPERT 4u
#define STAGED_SLOWDOWN 2u /* of a GPU without a link */

static bool is_draft_on_host(const plan *p, const plan_drafts *drafts, uint32_t op_index) {
    bool experts = p->program.ops[op_index].kind == OP_EXPERTS;
    return op_index >= p->n_main_ops &&
           (op_index < drafts->host_before || (experts && op_index < drafts->host_experts_before));
}

uint32_t own_layer(const plan *p, uint32_t op_index) {
    uint32_t layer = p->program.ops[op_index].layer;
    if (op_index >= p->n_main_ops) /* Drafting never leaves the rank that has the head. */
        layer = MAX(layer, p->first_layer);
    return layer - p->first_layer; /* Earlier ones wrap around. */
}

static uint32_t ruled_device(const plan *p, const plan_request *request, uint32_t op_index) {
    if (is_draft_on_host(p, &request->drafts, op_index))
        return PLAN_HOST;
    return request->op_devices ? request->op_devices[op_index] : PLAN_ANY_DEVICE;
}

bool goes_with_layer(const plan *p, const plan_request *request, const plan_shape *shape,
                     uint32_t op_index) {
    uint32_t layer = own_layer(p, op_index);
    if (layer >= p->layers || layer + shape->gpu_layers < p->layers ||
        ruled_device(p, request, op_index) != PLAN_ANY_DEVICE)
        return false;
    switch (p->program.ops[op_index].kind) {
    case OP_EMBED:
        return !shape->host_embedding || layer > 0;
    case OP_EXPERTS:
        return layer >= shape->host_expert_layers;
    case OP_ATTENTION:
    case OP_RECURRENT:
        return !request->host_cache;
    default:
        return true;
    }
}

static uint32_t peer_of(const plan_request *request, const op *o) {
    for (uint32_t i = 0; i < request->n_peers; i++) {
        if (o->layer < request->peers[i].end_layer)
            return PLAN_PEER + i;
    }
    return NO_DEVICE;
}

uint32_t home_of(const plan *p, const plan_request *request, const plan_shape *shape,
                 uint32_t op_index) {
    uint32_t layer = own_layer(p, op_index), ruled = ruled_device(p, request, op_index);
    if (layer >= p->layers)
        return peer_of(request, &p->program.ops[op_index]);
    if (!goes_with_layer(p, request, shape, op_index))
        return shape->gpu_layers > 0 && ruled != PLAN_ANY_DEVICE ? ruled : PLAN_HOST;
    uint32_t gpu = PLAN_GPU;
    while (gpu + 1 < p->n_gpus && layer + shape->gpu_layers - p->layers >= p->gpu_ends[gpu])
        gpu++;
    return gpu;
}

static const char *op_name(const op *o) {
    switch (o->kind) {
    case OP_EMBED:
        return "embedding";
    case OP_GATHER:
        return "choice of outputs";
    case OP_PROJECT:
        return "matrix products";
    case OP_HEAD_PROJECT:
        return "products by head";
    case OP_GATE:
        return "gates";
    case OP_EXPERTS:
        return "experts";
    case OP_RECURRENT:
        return "recurrent layers";
    case OP_ATTENTION:
        break;
    }
    if (o->attention.q_latent)
        return "latent attention";
    return o->attention.window ? "windowed attention" : "attention";
}

/* One list of stages as it is being made. */
typedef struct {
    plan *plan;
    bool streaming;
    plan_stage *stages;
    uint32_t n_stages;
    handoff *next_handoff;
    uint32_t devices_seen; /* a bit each */
} cutter;

static bool must_be_sent(const cutter *c, uint32_t device_index, buffer_id id) {
    const plan *p = c->plan;
    return c->streaming && buffer_is_weight(&p->buffers[id]) &&
           !p->devices[device_index].holds[id] && !(p->lives[id].current & 1u << device_index);
}

static void begin_stage(cutter *c, uint32_t device_index, uint32_t op_index) {
    plan *p = c->plan;
    c->stages[c->n_stages++] =
        (plan_stage){.device = device_index,
                     .stage = {.program = &p->program,
                               .first_op = op_index,
                               .at = p->devices[device_index].at,
                               .large_only = c->streaming,
                               .continues = c->devices_seen & 1u << device_index},
                     .handoffs = c->next_handoff};
    c->devices_seen |= 1u << device_index;
}

/* Notes that the newest stage uses a buffer, and hands it over if its values are elsewhere. */
static void track_use(cutter *c, buffer_use use) {
    plan *p = c->plan;
    plan_stage *s = &c->stages[c->n_stages - 1];
    buffer_life *life = &p->lives[use.id];
    uint32_t here = 1u << s->device;
    bool rows = p->buffers[use.id].role == BUFFER_ROWS, sent = must_be_sent(c, s->device, use.id);
    if (rows || !c->streaming)
        p->devices[s->device].holds[use.id] = true;
    life->streamed |= sent;
    if (rows && !life->current) /* Rows that no op has written are the caller's to fill. */
        life->current = here;
    if (sent || (rows && use.reads && !(life->current & here))) {
        uint32_t from = sent ? PLAN_HOST : life->writer;
        *c->next_handoff++ = (handoff){use.id, from, life->outputs_only};
        p->devices[from].holds[use.id] = true;
        if (from != PLAN_HOST && s->device != PLAN_HOST)
            p->relay_bytes = MAX(p->relay_bytes, buffer_bytes(&p->buffers[use.id]));
        s->n_handoffs++;
        life->current |= here;
    }
    if (rows && use.writes) {
        life->writer = s->device;
        life->current = here;
    }
}

/* An op that is sent weights begins a stage, so they need room from that op on and no sooner. */
static void add_op(cutter *c, uint32_t op_index, uint32_t device_index) {
    buffer_use uses[MAX_USES];
    uint32_t n_uses = op_uses(&c->plan->program.ops[op_index], uses);
    bool cut = c->n_stages == 0 || c->stages[c->n_stages - 1].device != device_index;
    if (op_index == c->plan->n_main_ops) {
        cut = true;
        c->devices_seen = 0;
    }
    for (uint32_t u = 0; u < n_uses; u++)
        cut |= must_be_sent(c, device_index, uses[u].id);
    if (cut)
        begin_stage(c, device_index, op_index);
    c->stages[c->n_stages - 1].stage.n_ops++;
    for (uint32_t u = 0; u < n_uses; u++)
        track_use(c, uses[u]);
}

/* What an op of another rank writes arrives on the host. What it reads of ours goes there, by the
 * hand-offs of a last stage that has no ops. */
static void add_foreign_op(cutter *c, uint32_t op_index) {
    plan *p = c->plan;
    p->devices[PLAN_HOST].used = true;
    if (c->n_stages > 0 && c->stages[c->n_stages - 1].stage.n_ops > 0)
        begin_stage(c, PLAN_HOST, op_index);
    buffer_use uses[MAX_USES];
    uint32_t n_uses = op_uses(&p->program.ops[op_index], uses);
    for (const buffer_use *use = uses; use < uses + n_uses; use++) {
        buffer_life *life = &p->lives[use->id];
        if (p->buffers[use->id].role != BUFFER_ROWS)
            continue;
        if (use->reads && life->current && !(life->current & 1u << PLAN_HOST))
            track_use(c, (buffer_use){.id = use->id, .reads = true});
        if (use->writes) {
            life->writer = PLAN_HOST;
            life->current = 1u << PLAN_HOST;
        }
    }
}

static status cut_at_home(cutter *c, const plan_request *request, diag *d) {
    plan *p = c->plan;
    for (uint32_t i = 0; i < p->program.n_ops; i++) {
        const op *o = &p->program.ops[i];
        uint32_t home = home_of(p, request, &p->shape, i);
        if (home == NO_DEVICE) {
            add_foreign_op(c, i);
            p->n_main_stages = c->n_stages;
            continue;
        }
        plan_device *dev = &p->devices[home];
        assert(dev->info.backend);
        p->blamed = home;
        if (dev->info.backend->supports(&p->program, o, d) != OK)
            return fail(d, ERR_UNSUPPORTED, "%s cannot run this model's %s: %s", dev->info.name,
                        op_name(o), d->text);
        dev->used = true;
        add_op(c, i, home);
        if (i < p->n_main_ops) {
            dev->expert_layers += o->kind == OP_EXPERTS;
            p->n_main_stages = c->n_stages;
        }
    }
    p->n_stages = c->n_stages;
    return OK;
}

/* Ops with a cache or state stay beside it, and the embedding reads too little of its table. */
static bool can_stream(const plan *p, const op *o) {
    diag ignored;
    bool product = o->kind == OP_PROJECT || o->kind == OP_HEAD_PROJECT || o->kind == OP_EXPERTS;
    const backend *gpu = p->devices[p->first_gpu].info.backend;
    return product && gpu->supports(&p->program, o, &ignored) == OK;
}

/* The fewest rows for which streaming beats the host; 0 if there is nothing to stream. */
static uint32_t find_stream_rows(const plan *p, const plan_request *request) {
    uint32_t rows = 0;
    for (uint32_t i = 0; i < p->n_main_ops; i++) {
        const op *o = &p->program.ops[i];
        if (home_of(p, request, &p->shape, i) != PLAN_HOST || !can_stream(p, o))
            continue;
        rows = MAX(rows, STREAM_ROWS);
        if (o->kind == OP_EXPERTS) {
            const expert_router *r = &o->experts.router;
            rows = MAX(rows, STREAM_ROWS_PER_EXPERT * r->experts / r->used);
        }
    }
    return p->linked ? rows : rows * STAGED_SLOWDOWN;
}

static void cut_streaming(cutter *c, const plan_request *request) {
    plan *p = c->plan;
    for (buffer_id id = 1; id < p->program.n_buffers; id++)
        p->lives[id].current = 0;
    bool sends = false;
    for (uint32_t i = 0; i < p->n_main_ops; i++) {
        const op *o = &p->program.ops[i];
        bool many_rows = op_max_rows(o, &p->program.limits) >= p->stream_rows;
        uint32_t home = home_of(p, request, &p->shape, i);
        bool streams = home == PLAN_HOST && many_rows && can_stream(p, o);
        sends |= streams;
        if (home == NO_DEVICE)
            add_foreign_op(c, i);
        else
            add_op(c, i, streams ? p->first_gpu : home);
    }
    p->n_streaming_stages = sends ? c->n_stages : 0;
}

static void find_first_gpu(plan *p) {
    p->first_gpu = PLAN_GPU;
    for (uint32_t i = p->n_gpus; i-- > 0;)
        p->first_gpu = p->devices[i].used ? i : p->first_gpu;
    const plan_device *gpu = &p->devices[p->first_gpu];
    /* The driver of a shared-memory GPU can hang once it is given too much to pin. */
    p->linked = gpu->used && gpu->info.backend->link && !gpu->info.is_host;
}

status cut_stages(plan *p, const plan_request *request, diag *d) {
    p->relay_bytes = 0;
    cutter at_home = {.plan = p, .stages = p->stages, .next_handoff = p->handoffs};
    TRY(cut_at_home(&at_home, request, d));
    p->n_streaming_stages = 0;
    find_first_gpu(p);
    p->stream_rows = p->devices[p->first_gpu].used ? find_stream_rows(p, request) : 0;
    if (p->shape.streams && p->stream_rows > 0) {
        cutter streaming = {.plan = p,
                            .streaming = true,
                            .stages = p->stages + p->n_stages,
                            .next_handoff = at_home.next_handoff};
        cut_streaming(&streaming, request);
    }
    return OK;
}
