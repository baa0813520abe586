/* What follows from the choices in a shape. */
#include "plan/fit.h"

#define CHUNK_STEP 32u /* a chunk that is cut short stays a multiple of this */
/* The multiply-adds of one step's attention on a GPU: about a second's worth on a small one, whose
 * driver takes a longer step for a hang. A large one gets that much for each so many units. */
#define STEP_ATTENTION_WORK ((uint64_t)1 << 42)
#define UNITS_OF_A_SMALL_GPU 32u

/* Sequences that do not share the cache each get a whole number of steps of it. */
uint32_t context_unit(const plan_request *r) {
    return r->shared_context ? CONTEXT_STEP : CONTEXT_STEP * r->slots;
}

static uint32_t times_a_small_gpu(const plan_request *r, uint32_t home) {
    uint32_t units = home - PLAN_GPU < r->n_gpus ? r->gpus[home - PLAN_GPU].info.units : 0;
    return MAX(units / UNITS_OF_A_SMALL_GPU, 1);
}

/* What the ops ask of the shape. Windows are left out of the work: theirs does not grow. */
static void survey_ops(const planner *pl, plan_shape *s) {
    const plan *p = pl->plan;
    uint64_t score_work = 0;
    for (uint32_t i = 0; i < p->program.n_ops; i++) {
        const op *o = &p->program.ops[i];
        s->recurrent |= o->kind == OP_RECURRENT;
        if (o->kind != OP_ATTENTION)
            continue;
        const op_attention *a = &o->attention;
        s->window = MAX(s->window, a->window);
        uint32_t home = home_of(p, pl->request, s, i);
        uint64_t work = (uint64_t)a->heads * (a->key_size + a->value_size);
        if (!a->window && home != PLAN_HOST)
            score_work += div_up(work, times_a_small_gpu(pl->request, home));
    }
    s->step_scores = score_work ? STEP_ATTENTION_WORK / score_work : UINT64_MAX;
}

uint32_t plan_chunk(const plan_shape *shape, uint64_t scores, uint32_t depth) {
    uint64_t rows = scores / MAX(depth, 1) / CHUNK_STEP * CHUNK_STEP;
    return (uint32_t)MIN(MAX(rows, CHUNK_STEP), shape->limits.rows);
}

/* The most pages that windows need at once. Every slot keeps the keys that its next token sees and
 * the held tokens, and wastes less than a page at either end. The step's rows come on top. */
static uint64_t window_pages(const plan_shape *s) {
    if (s->window == 0)
        return 0;
    uint64_t each = (uint64_t)s->window - 1 + s->limits.held + (uint64_t)2 * (PAGE_TOKENS - 1);
    return (each * s->slots + s->limits.rows) / PAGE_TOKENS;
}

static plan_shape complete_shape(const planner *pl, plan_shape s) {
    const plan_request *r = pl->request;
    survey_ops(pl, &s);
    s.context = (uint32_t)round_up(s.context, context_unit(r));
    s.slots = r->slots;
    s.slot_context = r->shared_context ? s.context : s.context / r->slots;
    s.limits.rows = MIN(s.batch, s.context);
    s.limits.spans = MIN(r->slots, s.limits.rows);
    s.limits.outputs = MIN(MAX(r->logit_rows, r->slots), s.limits.rows);
    s.limits.held = HELD_TOKENS;
    /* Windows that come back from snapshots share no page, even if their sequences do. */
    uint64_t all_slots = MIN((uint64_t)s.slots * s.slot_context, MAX_CONTEXT);
    s.window_cells = (uint32_t)MIN(window_pages(&s) * PAGE_TOKENS, all_slots);
    /* Shared pages appear in several tables, so every span may have a full one. */
    uint64_t entries = (uint64_t)s.limits.spans * (s.slot_context / PAGE_TOKENS);
    s.limits.pages = (uint32_t)MIN(entries + MIN(entries, window_pages(&s)), UINT32_MAX);
    return s;
}

status try_shape(const planner *pl, plan_shape shape, diag *d) {
    pl->plan->shape = complete_shape(pl, shape);
    return lay_out(pl->plan, pl->request, d);
}
