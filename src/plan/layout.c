#include "plan/layout.h"

#include "backend/cache_types.h"
#include "backend/link.h"

#include <string.h>

#define HOST_BLOCK_BYTES GIB

/* Sizes */

static void size_uses(plan *p, uint32_t op_index) {
    const op *o = &p->program.ops[op_index];
    buffer_use uses[MAX_USES];
    for (uint32_t n = op_uses(o, uses); n-- > 0;) {
        buffer *b = &p->buffers[uses[n].id];
        p->lives[uses[n].id].last_op = op_index;
        if (b->role == BUFFER_CACHE) {
            b->rows = o->attention.window ? p->shape.window_cells : p->shape.context;
        } else if (b->role == BUFFER_STATE) {
            b->rows = p->shape.slots;
        } else if (b->role == BUFFER_LOG) {
            b->rows = (uint64_t)p->shape.slots * p->shape.limits.held;
        } else if (b->role == BUFFER_ROWS && (uses[n].writes || op_index == p->n_main_ops)) {
            b->rows = op_max_rows(o, &p->shape.limits);
            p->lives[uses[n].id].outputs_only = o->outputs_only;
        }
    }
}

static status size_buffers(plan *p, const plan_drafts *drafts, diag *d) {
    p->program.limits = p->shape.limits;
    p->program.step_scores = p->shape.step_scores;
    memset(p->lives, 0, p->program.n_buffers * sizeof *p->lives);
    for (uint32_t i = 0; i < p->program.n_ops; i++) {
        size_uses(p, i);
        if (p->program.ops[i].kind != OP_ATTENTION)
            continue;
        const op_attention *a = &p->program.ops[i].attention;
        dtype keys = i < p->n_main_ops ? p->shape.key_type : drafts->key_type;
        dtype values = i < p->n_main_ops ? p->shape.value_type : drafts->value_type;
        TRY(choose_cache_type(a, false, keys, &p->buffers[a->k_cache].type, d));
        if (a->v_cache)
            TRY(choose_cache_type(a, true, values, &p->buffers[a->v_cache].type, d));
    }
    if (drafts->first_op) /* The logits may be read after a step of the draft network. */
        p->lives[p->program.ops[p->n_main_ops - 1].project.parts[0].out].last_op = p->program.n_ops;
    if (drafts->kept)
        p->lives[drafts->kept].last_op = p->n_main_ops - 1;
    return OK;
}

/* Addresses */

/* Host memory is touched as it is taken, and loading can only be cancelled between two blocks. So
 * they stay small, as long as that leaves enough of them. */
static uint64_t block_limit(const plan_device *dev) {
    bool small = dev->info.is_host && dev->n_blocks < MAX_BLOCKS / 2;
    return MIN(dev->info.max_block_bytes, small ? HOST_BLOCK_BYTES : UINT64_MAX);
}

/* Takes room in the first block that has it, or in a new one, and adds it to `*line`. */
static address take(plan_device *dev, const char *name, uint64_t bytes, uint64_t *line) {
    bytes = round_up(MAX(bytes, 1), DEVICE_ALIGN);
    *line = sat_add(*line, bytes);
    uint32_t block = 0;
    while (block < dev->n_blocks && sat_add(dev->block_bytes[block], bytes) > block_limit(dev))
        block++;
    if (bytes > dev->info.max_block_bytes || block == MAX_BLOCKS) {
        dev->oversized = name;
        return (address){0};
    }
    dev->n_blocks = MAX(dev->n_blocks, block + 1);
    address at = {block, dev->block_bytes[block]};
    dev->block_bytes[block] = sat_add(at.offset, bytes);
    return at;
}

static void place_lasting(plan *p, plan_device *dev) {
    for (buffer_id id = 1; id < p->program.n_buffers; id++) {
        const buffer *b = &p->buffers[id];
        if (!dev->holds[id] || b->role == BUFFER_ROWS)
            continue;
        uint64_t *line = &dev->weights_bytes;
        if (b->role == BUFFER_CACHE)
            line = &dev->kv_bytes;
        else if (b->role == BUFFER_STATE || b->role == BUFFER_LOG)
            line = &dev->state_bytes;
        dev->at[id] = take(dev, b->name, dev->info.backend->buffer_bytes(b), line);
    }
}

static void place_pool(plan *p, uint32_t device_index) {
    plan_device *dev = &p->devices[device_index];
    address pool = take(dev, "the activations", share_pool(p, device_index), &dev->scratch_bytes);
    for (buffer_id id = 1; id < p->program.n_buffers; id++) {
        if (in_pool(p, device_index, id))
            dev->at[id] = (address){pool.block, sat_add(pool.offset, dev->at[id].offset)};
    }
}

/* A device runs one stage at a time, so its stages share one workspace. */
static void place_workspace(plan *p, uint32_t device_index) {
    plan_device *dev = &p->devices[device_index];
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < p->n_stages + p->n_streaming_stages; i++) {
        const plan_stage *s = &p->stages[i];
        if (s->device != device_index)
            continue;
        uint64_t needed = dev->info.backend->workspace_bytes(&dev->info, &s->stage);
        bytes = MAX(bytes, needed);
    }
    address workspace = take(dev, "the workspace", bytes, &dev->scratch_bytes);
    for (uint32_t i = 0; i < p->n_stages + p->n_streaming_stages; i++) {
        if (p->stages[i].device == device_index)
            p->stages[i].stage.workspace = workspace;
    }
}

static bool is_linked(const plan *p, const plan_stage *to, const handoff *h) {
    return (h->from_device == PLAN_HOST && to->device == p->first_gpu) ||
           (h->from_device == p->first_gpu && to->device == PLAN_HOST);
}

/* After the host's buffers have their addresses. */
static void place_link(plan *p, plan_device *gpu) {
    plan_device *host = &p->devices[PLAN_HOST];
    uint64_t most_sent = 0, pinned_bytes = 0;
    for (uint32_t i = 0; i < p->n_stages + p->n_streaming_stages; i++) {
        const plan_stage *s = &p->stages[i];
        uint64_t sent = 0;
        for (const handoff *h = s->handoffs; h < s->handoffs + s->n_handoffs; h++) {
            if (is_linked(p, s, h))
                host->pinned[host->at[h->id].block] = true;
            if (p->lives[h->id].streamed)
                sent = sat_add(sent, buffer_bytes(&p->buffers[h->id]));
        }
        most_sent = MAX(most_sent, sent);
    }
    for (uint32_t block = 0; block < host->n_blocks; block++)
        pinned_bytes = sat_add(pinned_bytes, host->pinned[block] ? host->block_bytes[block] : 0);
    gpu->runtime_bytes = sat_add(gpu->runtime_bytes, pinned_bytes / PINNED_BYTES_PER_GPU_BYTE);
    gpu->landing_bytes = round_up(MIN(most_sent, p->shape.landing_bytes), LANDING_UNIT_BYTES);
    if (gpu->landing_bytes > 0)
        gpu->landing = take(gpu, "the landing area", gpu->landing_bytes, &gpu->scratch_bytes);
}

static void reset_device(plan *p, uint32_t device_index, const device_info *info, uint32_t layers) {
    plan_device *dev = &p->devices[device_index];
    *dev = (plan_device){.info = *info,
                         .limit_bytes = info->free_bytes,
                         .layers = layers,
                         .at = dev->at,
                         .holds = dev->holds};
    memset(dev->at, 0, p->program.n_buffers * sizeof *dev->at);
    memset(dev->holds, 0, p->program.n_buffers * sizeof *dev->holds);
}

uint64_t gpu_limit_bytes(const plan_gpu *gpu) {
    return gpu->cap_bytes ? MIN(gpu->info.free_bytes, gpu->cap_bytes) : gpu->info.free_bytes;
}

static void reset_devices(plan *p, const plan_request *request) {
    for (uint32_t i = 0, first = 0; i < request->n_gpus; first = p->gpu_ends[i++]) {
        reset_device(p, i, &request->gpus[i].info, p->gpu_ends[i] - first);
        p->devices[i].limit_bytes = gpu_limit_bytes(&request->gpus[i]);
    }
    reset_device(p, PLAN_HOST, request->host, p->layers - p->shape.gpu_layers);
    for (uint32_t i = 0, first = 0; i < request->n_peers; first = request->peers[i++].end_layer) {
        const plan_peer *peer = &request->peers[i];
        reset_device(p, PLAN_PEER + i, &peer->info, peer->end_layer - first);
        for (buffer_id id = 1; id < p->program.n_buffers; id++)
            p->devices[PLAN_PEER + i].at[id].block = id;
    }
}

static void add_up(plan_device *dev) {
    uint64_t lasting = sat_add(dev->weights_bytes, sat_add(dev->kv_bytes, dev->state_bytes));
    dev->total_bytes = sat_add(lasting, sat_add(dev->scratch_bytes, dev->runtime_bytes));
}

static status lay_out_split(plan *p, const plan_request *request, const uint64_t *overheads,
                            diag *d) {
    TRY(size_buffers(p, &request->drafts, d));
    split_layers(p, request, overheads);
    reset_devices(p, request);
    TRY(cut_stages(p, request, d));

    uint64_t on_host = sat_add(p->memory.used, request->host_bytes(request->caller, &p->shape));
    for (uint32_t i = 0; i <= PLAN_HOST; i++) {
        plan_device *dev = &p->devices[i];
        if (!dev->used)
            continue;
        place_lasting(p, dev);
        place_pool(p, i);
        place_workspace(p, i);
        dev->runtime_bytes = dev->info.reserve_bytes;
        on_host = sat_add(on_host, dev->info.host_bytes);
    }
    if (p->linked)
        place_link(p, &p->devices[p->first_gpu]);
    plan_device *host = &p->devices[PLAN_HOST];
    host->runtime_bytes = sat_add(host->runtime_bytes, sat_add(on_host, p->relay_bytes));
    for (uint32_t i = 0; i <= PLAN_HOST; i++)
        add_up(&p->devices[i]);
    return OK;
}

status lay_out(plan *p, const plan_request *request, diag *d) {
    uint64_t overheads[PLAN_MAX_GPUS];
    for (uint32_t i = 0; i < request->n_gpus; i++)
        overheads[i] = request->gpus[i].info.reserve_bytes;
    TRY(lay_out_split(p, request, overheads, d));
    if (!splits_by_memory(request))
        return OK;
    measure_overheads(p, overheads);
    return lay_out_split(p, request, overheads, d);
}
