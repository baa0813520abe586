#include "backend/scratch.h"

_Static_assert(MAX_EXPERTS <= MOST_MATRICES, "only heads can be too many");

/* Halves take more room than bytes do, and no product needs both. Their rows may be paired. */
product_scratch lay_out_product(uint64_t inputs, uint32_t width, uint64_t pairs,
                                uint32_t matrices) {
    region r = {.align = DEVICE_ALIGN};
    product_scratch s;
    s.sorted = region_take(&r, pairs * sizeof(uint32_t));
    s.runs = region_take(&r, (uint64_t)most_runs(pairs, matrices, SHORTEST_RUN) * RUN_BYTES);
    s.scales = region_take(&r, inputs * sizeof(float));
    s.converted = region_take(
        &r, sat_mul(round_up(inputs, 2), round_up(width, HALVES_ALIGN) * sizeof(uint16_t)));
    s.bytes = r.used;
    return s;
}

experts_scratch lay_out_experts(const program *p, const op *o) {
    const op_experts *e = &o->experts;
    uint64_t tokens = op_max_rows(o, &p->limits), pairs = tokens * e->router.used;
    uint32_t hidden = p->buffers[e->down.weight].width, experts = e->router.experts;
    uint64_t up = lay_out_product(tokens, p->buffers[e->in].width, pairs, experts).bytes;
    uint64_t down = lay_out_product(pairs, hidden, pairs, experts).bytes;
    region r = {.align = DEVICE_ALIGN};
    experts_scratch s;
    s.choices = region_take(&r, pairs * sizeof(uint32_t));
    s.weights = region_take(&r, pairs * sizeof(float));
    s.hidden = region_take(&r, sat_mul(pairs, hidden * sizeof(float)));
    s.results = region_take(&r, sat_mul(pairs, buffer_row_bytes(&p->buffers[e->out])));
    s.product = region_take(&r, MAX(up, down));
    s.bytes = r.used;
    return s;
}

static uint64_t scratch_bytes(const program *p, const op *o, attention_sizer *attention_bytes) {
    uint64_t tokens = op_max_rows(o, &p->limits);
    switch (o->kind) {
    case OP_PROJECT:
        return lay_out_product(tokens, p->buffers[o->project.in].width, tokens, 1).bytes;
    case OP_HEAD_PROJECT: {
        const op_head_project *h = &o->head_project;
        uint64_t pairs = tokens * h->heads;
        return lay_out_product(pairs, p->buffers[h->weight].width, pairs, h->heads).bytes;
    }
    case OP_EXPERTS:
        return lay_out_experts(p, o).bytes;
    case OP_ATTENTION:
        return attention_bytes(p, &o->attention);
    case OP_RECURRENT: {
        uint64_t times = p->limits.rows + (uint64_t)p->limits.spans * p->limits.held;
        return sat_mul(times, mixed_width(&o->recurrent) * sizeof(float));
    }
    default:
        return 0;
    }
}

uint64_t scratch_end(const stage *s, attention_sizer *attention_bytes) {
    const program *p = s->program;
    uint64_t most = LEADER_ROWS * sizeof(row_leaders);
    for (const op *o = p->ops + s->first_op; o < p->ops + s->first_op + s->n_ops; o++)
        most = MAX(most, scratch_bytes(p, o, attention_bytes));
    return sat_add(scratch_offset(p), most);
}

static status check_pairs(uint32_t tokens, uint32_t fan, diag *d) {
    if (fan > MOST_MATRICES)
        return fail(d, ERR_UNSUPPORTED, "it takes up to %u heads; use -dev none", MOST_MATRICES);
    if ((uint64_t)tokens * fan > MAX_GRID)
        return fail(d, ERR_UNSUPPORTED, "the batch is too large; use -ub %u or less",
                    MAX_GRID / fan);
    return OK;
}

static status check_recurrent(const op_recurrent *r, diag *d) {
    if (r->key_size > LONGEST_SCAN_KEY || r->key_size % 4 || recurrent_channels(r) % 4)
        return fail(d, ERR_UNSUPPORTED,
                    "its recurrent layers take sizes that are multiples of 4, and keys of up to %u "
                    "values; use -dev none",
                    LONGEST_SCAN_KEY);
    return OK;
}

status check_shared_limits(const program *p, const op *o, diag *d) {
    if (p->limits.rows > MAX_GRID)
        return fail(d, ERR_UNSUPPORTED, "a GPU step takes up to %u tokens; lower -ub", MAX_GRID);
    switch (o->kind) {
    case OP_HEAD_PROJECT:
        return check_pairs(op_max_rows(o, &p->limits), o->head_project.heads, d);
    case OP_EXPERTS:
        return check_pairs(op_max_rows(o, &p->limits), o->experts.router.used, d);
    case OP_RECURRENT:
        return check_recurrent(&o->recurrent, d);
    default:
        return OK;
    }
}
