/* Cuts layers into runs: one for each GPU of this host, or one for each rank. */
#include "plan/layout.h"

#include <string.h>

#define BISECTIONS 48

/* By their numbers alone, as llama.cpp reads -ts. */
static void cut_by_shares(uint32_t layers, const double *shares, uint32_t n, uint32_t *ends) {
    double all = 0, so_far = 0;
    for (uint32_t i = 0; i < n; i++)
        all += shares[i];
    for (uint32_t i = 0, end = 0; i < n; ends[i++] = end) {
        so_far += shares[i];
        while (end < layers && (double)end / layers < so_far / all)
            end++;
    }
}

typedef struct {
    const uint64_t *layer_bytes;
    uint32_t layers;
    const double *rooms;
    uint32_t n_rooms;
} packing;

/* Fills each room in turn up to that part of it. False if layers are left over. */
static bool fill_rooms(const packing *k, double part, uint32_t *ends) {
    uint32_t next = 0;
    for (uint32_t i = 0; i < k->n_rooms; ends[i++] = next) {
        double left = part * MAX(k->rooms[i], 1);
        for (; next < k->layers && (double)k->layer_bytes[next] <= left; next++)
            left -= (double)k->layer_bytes[next];
    }
    return next == k->layers;
}

/* Keeps the fullest room as empty as it can be, and says whether that one holds its layers. */
static bool cut_by_bytes(const packing *k, uint32_t *ends) {
    double too_little = 0, enough = 1;
    while (!fill_rooms(k, enough, ends))
        enough *= 2;
    for (int i = 0; i < BISECTIONS; i++) {
        double part = (too_little + enough) / 2;
        *(fill_rooms(k, part, ends) ? &enough : &too_little) = part;
    }
    fill_rooms(k, enough, ends);
    return enough <= 1;
}

static uint64_t lasting_bytes(const plan *p, const op *o) {
    uint64_t bytes = 0;
    buffer_use uses[MAX_USES];
    for (uint32_t n = op_uses(o, uses); n-- > 0;) {
        const buffer *b = &p->buffers[uses[n].id];
        bytes = sat_add(bytes, b->role == BUFFER_ROWS ? 0 : buffer_bytes(b));
    }
    return bytes;
}

/* GPUs */

/* What each layer brings to whichever GPU gets it. */
static void weigh_gpu_layers(plan *p, const plan_request *request) {
    memset(p->layer_bytes, 0, p->layers * sizeof *p->layer_bytes);
    for (uint32_t i = 0; i < p->program.n_ops; i++) {
        if (!goes_with_layer(p, request, &p->shape, i))
            continue;
        uint64_t *bytes = &p->layer_bytes[own_layer(p, i)];
        *bytes = sat_add(*bytes, lasting_bytes(p, &p->program.ops[i]));
    }
}

static uint32_t count_names_of_card(const plan_request *request, uint32_t gpu) {
    uint32_t names = 0;
    for (uint32_t i = 0; i < request->n_gpus; i++)
        names += i == gpu || plan_same_card(&request->gpus[i].info, &request->gpus[gpu].info);
    return names;
}

static bool cut_to_rooms(plan *p, const plan_request *request, const uint64_t *overheads,
                         bool with_margin) {
    double rooms[PLAN_MAX_GPUS];
    for (uint32_t i = 0; i < request->n_gpus; i++) {
        const plan_gpu *gpu = &request->gpus[i];
        double bytes = (double)gpu_limit_bytes(gpu) - (with_margin ? (double)gpu->margin_bytes : 0);
        rooms[i] = bytes / count_names_of_card(request, i) - (double)overheads[i];
    }
    uint32_t on_gpus = p->shape.gpu_layers;
    packing k = {p->layer_bytes + p->layers - on_gpus, on_gpus, rooms, request->n_gpus};
    return cut_by_bytes(&k, p->gpu_ends);
}

bool splits_by_memory(const plan_request *request) {
    return request->n_gpus > 1 && request->gpus[0].share == 0;
}

void split_layers(plan *p, const plan_request *request, const uint64_t *overheads) {
    if (splits_by_memory(request)) {
        weigh_gpu_layers(p, request);
        if (!cut_to_rooms(p, request, overheads, true))
            cut_to_rooms(p, request, overheads, false);
        return;
    }
    double shares[PLAN_MAX_GPUS];
    for (uint32_t i = 0; i < request->n_gpus; i++)
        shares[i] = request->n_gpus > 1 ? request->gpus[i].share : 1;
    cut_by_shares(p->shape.gpu_layers, shares, request->n_gpus, p->gpu_ends);
}

void measure_overheads(const plan *p, uint64_t *overheads) {
    uint64_t most_scratch = 0;
    for (uint32_t i = 0; i < p->n_gpus; i++)
        most_scratch = MAX(most_scratch, p->devices[i].scratch_bytes);
    const uint64_t *layer_bytes = p->layer_bytes + p->layers - p->shape.gpu_layers;
    for (uint32_t i = 0, layer = 0; i < p->n_gpus; i++) {
        const plan_device *gpu = &p->devices[i];
        overheads[i] =
            gpu->used ? gpu->total_bytes : sat_add(gpu->info.reserve_bytes, most_scratch);
        for (; layer < p->gpu_ends[i]; layer++)
            overheads[i] -= MIN(overheads[i], layer_bytes[layer]);
    }
}

/* Ranks */

/* GPUs are filled first, and what they cannot hold is shared out by the RAM of each rank. */
static void cut_by_offers(plan *p, const plan_offer *offers, uint32_t n, uint32_t *ends) {
    memset(p->layer_bytes, 0, p->layers * sizeof *p->layer_bytes);
    double beyond_gpus = 0, all_ram = 0, rooms[PLAN_MAX_RANKS];
    for (uint32_t i = 0; i < p->program.n_ops; i++) {
        uint64_t *bytes = &p->layer_bytes[own_layer(p, i)];
        *bytes = sat_add(*bytes, lasting_bytes(p, &p->program.ops[i]));
        beyond_gpus += (double)lasting_bytes(p, &p->program.ops[i]);
    }
    for (const plan_offer *offer = offers; offer < offers + n; offer++) {
        beyond_gpus -= (double)offer->gpu_bytes;
        all_ram += (double)offer->host_bytes;
    }
    double part_of_ram = MAX(beyond_gpus, 0) / MAX(all_ram, 1);
    for (uint32_t i = 0; i < n; i++)
        rooms[i] = (double)offers[i].gpu_bytes + part_of_ram * (double)offers[i].host_bytes;
    cut_by_bytes(&(packing){p->layer_bytes, p->layers, rooms, n}, ends);
}

void split_ranks(plan *p, const plan_offer *offers, uint32_t n, uint32_t *ends) {
    double shares[PLAN_MAX_RANKS], all = 0;
    for (uint32_t i = 0; i < n; i++)
        all += shares[i] = offers[i].share;
    if (all > 0)
        cut_by_shares(p->layers, shares, n, ends);
    else
        cut_by_offers(p, offers, n, ends);
    /* Each gets a layer, and the last one the head as well. */
    for (uint32_t i = 0; i + 1 < n; i++)
        ends[i] = MIN(MAX(ends[i], i ? ends[i - 1] + 1 : 1), p->layers - (n - i));
}
