/* Evaluating sequences on the calling thread, without the scheduler. */
#include "engine/core.h"

#include <assert.h>

static status check_tokens(const engine *e, const cached_sequence *to, const token_id *tokens,
                           uint32_t n, diag *d) {
    uint64_t length = (uint64_t)cached_length(to) + n;
    if (length > e->plan.shape.slot_context)
        return fail(d, ERR_CONTEXT, "%zu tokens do not fit a context of %u; raise -c",
                    (size_t)length, e->plan.shape.slot_context);
    for (uint32_t i = 0; i < n; i++) {
        if ((uint32_t)tokens[i] >= e->model.n_vocab)
            return fail(d, ERR_INPUT, "there is no token %d; use ids from 0 to %u", tokens[i],
                        e->model.n_vocab - 1);
    }
    return OK;
}

static status append(engine *e, cached_sequence *to, const token_id *tokens, uint32_t n,
                     uint32_t n_logits, diag *d) {
    assert(e->options.max_jobs == 0 && n_logits <= n && n_logits <= e->host.logit_rows);
    TRY(check_tokens(e, to, tokens, n, d));
    model_cache *c = &e->host.cache;
    float *next_row = e->host.logits;
    for (uint32_t left = n; left > 0;) {
        uint32_t rows = MIN(left, plan_chunk(&c->shape, c->shape.step_scores, cached_length(to)));
        left -= rows;
        uint32_t outputs = n_logits > left ? MIN(n_logits - left, rows) : 0;
        step *s = step_init(e->host.step, &c->shape.limits);
        cache_reserve(c, to, cached_length(to) + rows, s);
        cache_add_span(c, to, tokens, rows, outputs, s);
        TRY(pipeline_run(&e->pipeline, s, next_row, d));
        TRY(profile_step(e, s, d));
        cache_advance(c, to, rows);
        tokens += rows;
        next_row += (size_t)outputs * e->model.n_vocab;
    }
    return n_logits == 0 ? pipeline_wait(&e->pipeline, d) : OK;
}

status engine_eval(engine *e, const token_id *tokens, uint32_t n, uint32_t n_logits,
                   const float **logits, diag *d) {
    if (logits)
        *logits = e->host.logits;
    return append(e, e->host.cache.sequences, tokens, n, n_logits, d);
}

uint32_t engine_truncate(engine *e, uint32_t n) {
    model_cache *c = &e->host.cache;
    cache_cut(c, c->sequences, cache_reusable(c, c->sequences, n));
    return cached_length(c->sequences);
}

token_id engine_best_token(const engine *e, const float *logits) {
    token_id best = logits_best(logits, tokenizer_describe(e->tokenizer)->n_tokens);
    return best == NO_TOKEN ? 0 : best;
}

status engine_feed(engine *e, uint32_t slot_index, token_list tokens, token_id *best, diag *d) {
    assert(slot_index < e->plan.shape.slots);
    TRY(append(e, &e->host.cache.sequences[slot_index], tokens.ids, (uint32_t)tokens.count, 1, d));
    *best = engine_best_token(e, e->host.logits);
    return OK;
}

static token_id best_leader(const engine *e, const row_leaders *leaders) {
    token_id best = logits_best_leader(leaders, tokenizer_describe(e->tokenizer)->n_tokens);
    return best == NO_TOKEN ? 0 : best;
}

/* Runs a step, and gives the best token of each output. */
static status run_for_best(engine *e, const step *s, token_id *best, diag *d) {
    if (!pipeline_finds_leaders(&e->pipeline, s)) {
        TRY(pipeline_run(&e->pipeline, s, e->host.logits, d));
        for (uint32_t i = 0; i < s->n_outputs; i++)
            best[i] = engine_best_token(e, e->host.logits + (size_t)i * e->model.n_vocab);
        return OK;
    }
    TRY(pipeline_queue(&e->pipeline, s, d));
    TRY(pipeline_read_leaders(&e->pipeline, s, e->host.leaders, d));
    for (uint32_t i = 0; i < s->n_outputs; i++)
        best[i] = best_leader(e, &e->host.leaders[i]);
    return OK;
}

status engine_generate(engine *e, token_id *tokens, uint32_t n_slots, diag *d) {
    model_cache *c = &e->host.cache;
    assert(e->options.max_jobs == 0 && n_slots <= c->shape.slots);
    if (n_slots > c->shape.limits.spans)
        return fail(d, ERR_INPUT, "%u sequences do not fit a step of %u tokens; raise -b and -ub",
                    n_slots, c->shape.limits.rows);
    for (uint32_t i = 0; i < n_slots; i++)
        TRY(check_tokens(e, &c->sequences[i], &tokens[i], 1, d));

    step *s = step_init(e->host.step, &c->shape.limits);
    for (uint32_t i = 0; i < n_slots; i++) {
        cache_reserve(c, &c->sequences[i], cached_length(&c->sequences[i]) + 1, s);
        cache_add_span(c, &c->sequences[i], &tokens[i], 1, 1, s);
    }
    TRY(run_for_best(e, s, tokens, d));
    TRY(profile_step(e, s, d));
    for (uint32_t i = 0; i < n_slots; i++)
        cache_advance(c, &c->sequences[i], 1);
    return OK;
}

uint32_t engine_rewind(engine *e, uint32_t slot_index, uint32_t n) {
    cached_sequence *s = &e->host.cache.sequences[slot_index];
    cache_cut_anyhow(&e->host.cache, s, n);
    return cached_length(s);
}
