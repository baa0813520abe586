/* Rank 0 deals out the layers and settles on a context that every rank can hold. It keeps the last
 * layers and the head, so a token crosses the network as one hidden state and not as logits. */
#include "engine/orders.h"

#include "base/log.h"

#include <assert.h>
#include <stdio.h>

_Static_assert(MAX_RANKS <= PLAN_MAX_RANKS, "a plan has a place for every rank");

static uint64_t mix(uint64_t sum, uint64_t value) {
    return (sum ^ value) * 0x100000001b3;
}

uint64_t sum_layout(const plan *p, uint32_t first_layer, uint32_t end_layer) {
    const step_limits *limits = &p->shape.limits;
    uint64_t sum = mix(mix(step_bytes(limits), limits->rows), limits->held);
    for (const op *o = p->program.ops; o < p->program.ops + p->n_main_ops; o++) {
        buffer_use uses[MAX_USES];
        uint32_t n = o->layer >= first_layer && o->layer < end_layer ? op_uses(o, uses) : 0;
        while (n-- > 0)
            sum = mix(mix(sum, uses[n].id), buffer_bytes(&p->buffers[uses[n].id]));
    }
    return sum;
}

static status read_offer(const slot_identity *own, uint32_t rank, plan_offer *room, diag *d) {
    rank_offer offer;
    TRY(ranks_read(rank, &offer, sizeof offer, d));
    if (offer.identity.model != own->model)
        return fail(d, ERR_INPUT,
                    "%s has another model than rank 0, or another quantization or version of it; "
                    "copy the same file to every host",
                    ranks_name(rank));
    if (offer.identity.rope != own->rope)
        return fail(d, ERR_INPUT, "%s has other RoPE flags than rank 0; give every rank the same",
                    ranks_name(rank));
    *room = offer.room;
    return OK;
}

static status order_all(order_kind kind, diag *d) {
    for (uint32_t rank = 1; rank < ranks_count(); rank++) {
        TRY(remote_order(rank, (order){.kind = kind}, d));
        TRY(ranks_flush(rank, d));
    }
    return OK;
}

static status deal_layers(engine *e, const device_choices *devices, diag *d) {
    uint32_t n = ranks_count(), ends[MAX_RANKS];
    assert(n >= 2 && n <= MAX_RANKS);
    const figure_list *shares = &e->options.placement.rank_shares;
    if (shares->count > 0 && shares->count != n)
        return fail(d, ERR_INPUT, "--rank-split has %u shares for %u ranks; give one for each",
                    shares->count, n);
    TRY(order_all(ORDER_OFFER, d));
    slot_identity own;
    TRY(slot_identify(e, &own, d));
    plan_offer offers[MAX_RANKS]; /* in the order of their layers */
    TRY(offer_room(e, devices, &offers[n - 1], d));
    for (uint32_t rank = 1; rank < n; rank++)
        TRY(read_offer(&own, rank, &offers[rank - 1], d));
    for (uint32_t i = 0; i < shares->count; i++)
        offers[i].share = shares->items[(i + 1) % n];

    TRY(cut_for_ranks(e, devices, offers, ends, d));
    e->part = (model_part){.first_layer = ends[n - 2], .n_peers = n - 1};
    for (uint32_t rank = 1; rank < n; rank++)
        e->part.peers[rank - 1] = (plan_peer){remote_describe(rank), ends[rank - 1]};
    return OK;
}

static uint32_t first_layer_of(const engine *e, uint32_t rank) {
    return rank > 1 ? e->part.peers[rank - 2].end_layer : 0;
}

/* A context of 0 leaves it to each rank's fitting. */
static rank_terms terms_for(const engine *e, uint32_t rank, uint32_t context) {
    plan_request wish = request_without_devices(e);
    return (rank_terms){.first_layer = first_layer_of(e, rank),
                        .end_layer = e->part.peers[rank - 1].end_layer,
                        .context = context ? context : wish.context,
                        .fit_context = !context && wish.fit_context,
                        .least_context = wish.least_context,
                        .slots = wish.slots,
                        .shared_context = wish.shared_context,
                        .batch = wish.batch,
                        .logit_rows = wish.logit_rows,
                        .key_type = wish.key_type,
                        .value_type = wish.value_type};
}

static status gather_plans(engine *e, order_kind kind, uint32_t context, diag *d) {
    for (uint32_t rank = 1; rank < ranks_count(); rank++) {
        rank_terms terms = terms_for(e, rank, context);
        TRY(remote_order(rank, (order){.kind = kind}, d));
        TRY(ranks_write(rank, &terms, sizeof terms, d));
        TRY(ranks_flush(rank, d));
    }
    uint32_t n_devices = e->plan.n_gpus + 1;
    for (uint32_t rank = 1; rank < ranks_count(); rank++) {
        rank_plan answer;
        TRY(ranks_read(rank, &answer, sizeof answer, d));
        e->peer_plans[rank - 1] = answer.plan;
        n_devices += answer.plan.n_devices;
        uint32_t first = first_layer_of(e, rank), end = e->part.peers[rank - 1].end_layer;
        if (context && answer.layout != sum_layout(&e->plan, first, end))
            return fail(d, ERR_UNSUPPORTED,
                        "%s lays the model out otherwise than rank 0; give every rank the same "
                        "--override-kv, and leave out any draft model",
                        ranks_name(rank));
    }
    if (n_devices > ENGINE_MAX_DEVICES)
        return fail(d, ERR_UNSUPPORTED, "the ranks have over %d GPUs and hosts in all; use fewer",
                    ENGINE_MAX_DEVICES);
    return OK;
}

static status check_peers_fit(const engine *e, diag *d) {
    for (uint32_t i = 0; i < e->part.n_peers; i++) {
        if (!e->peer_plans[i].fits)
            return fail(d, ERR_NO_FIT, "%s: %s", ranks_name(i + 1), e->peer_plans[i].refusal.text);
    }
    return OK;
}

status place_on_ranks(engine *e, const device_choices *devices, bool open, diag *d) {
    if (ranks_count() == 1 || ranks_self() > 0)
        return place_model(e, devices, open, d);
    e->part = (model_part){0};
    TRY(deal_layers(e, devices, d));
    TRY(gather_plans(e, ORDER_PLAN, 0, d));
    if (open)
        TRY(check_peers_fit(e, d));
    e->part.most_context = UINT32_MAX;
    for (uint32_t i = 0; i < e->part.n_peers; i++)
        e->part.most_context = MIN(e->part.most_context, e->peer_plans[i].context);
    TRY(place_model(e, devices, open, d));
    TRY(gather_plans(e, open ? ORDER_OPEN : ORDER_PLAN, e->plan.shape.context, d));
    if (e->plan.fits)
        e->plan.fits = check_peers_fit(e, &e->plan.refusal) == OK;
    return OK;
}

status load_on_ranks(const engine *e, diag *d) {
    return e->part.n_peers > 0 ? order_all(ORDER_LOAD, d) : OK;
}

static void name_usage(char name[16], uint32_t rank, const device_usage *own) {
    snprintf(name, 16, "rank%u/%s", rank, own->name);
}

void add_peer_usage(const engine *e, memory_plan *out) {
    for (uint32_t rank = 1; rank <= e->part.n_peers; rank++) {
        const memory_plan *peer = &e->peer_plans[rank - 1];
        out->layers += peer->layers;
        out->gpu_layers += peer->gpu_layers;
        out->host_expert_layers += peer->host_expert_layers;
        for (uint32_t i = 0; i < peer->n_devices; i++) {
            out->devices[out->n_devices] = peer->devices[i];
            name_usage(out->devices[out->n_devices++].name, rank, &peer->devices[i]);
        }
    }
}

void measure_peers(const engine *e, uint64_t peak_bytes[ENGINE_MAX_DEVICES]) {
    for (uint32_t rank = 1; rank <= e->part.n_peers; rank++) {
        const memory_plan *peer = &e->peer_plans[rank - 1];
        for (uint32_t i = 0; i < peer->n_devices; i++) {
            char name[16];
            name_usage(name, rank, &peer->devices[i]);
            peak_bytes[find_usage(&e->info.plan, name)] =
                remote_peak(e->pipeline.devices[PLAN_PEER + rank - 1], i);
        }
    }
}

void log_peers(const engine *e) {
    for (uint32_t rank = 1; rank <= e->part.n_peers; rank++)
        log_info("%s has layers %u to %u", ranks_name(rank), first_layer_of(e, rank),
                 e->part.peers[rank - 1].end_layer - 1);
    if (e->part.n_peers > 0)
        log_info("rank 0 has layers %u to %u, and the head", e->part.first_layer,
                 e->part.first_layer + e->plan.layers - 2);
}
