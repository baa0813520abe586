/* From the options to a draft network, its share of the plan, and what drafts cost. */
#include "engine/core.h"

#include "base/log.h"

#define MOST_ODD_TOKENS 128 /* by which two vocabularies may differ: padding and control tokens */
#define SHARED_ROWS 32      /* for the drafts of all slots in a step, unless one alone is longer */
#define PATIENCE 16

/* What one more row adds to a step, as a share of it. Fixed estimates, so that runs repeat. */
static const draft_cost cpu_row = {.first = 0.1f, .token = 0.25f};
static const draft_cost gpu_row = {.first = 0.15f, .token = 0.07f};
#define NEW_EXPERTS 0.6f    /* the share of a further row's experts that no earlier row has read */
#define OP_COST 0.3f        /* of a GPU's step: what its launches take, however small the weights */
#define PASS_COST 0.02f     /* of waiting for a guess and choosing it */
#define MOST_PASS_COST 0.3f /* a network that the user named drafts for as long as it is right */

/* The network */

static status check_vocabulary(const gguf *file, const gguf *draft_file, diag *d) {
    const char *key = "tokenizer.ggml.tokens";
    const gguf_value *ours = gguf_find(file, key), *theirs = gguf_find(draft_file, key);
    uint64_t odd = UINT64_MAX;
    if (theirs && theirs->type == GGUF_STRING) {
        uint64_t common = MIN(ours->count, theirs->count);
        str our_rest = ours->items, their_rest = theirs->items;
        odd = MAX(ours->count, theirs->count) - common;
        for (uint64_t i = 0; i < common; i++)
            odd += !str_equal(gguf_next_string(&our_rest), gguf_next_string(&their_rest));
        if (odd <= MIN(MOST_ODD_TOKENS, common / 16))
            return OK;
    }
    return fail(d, ERR_INPUT, "%s has another vocabulary; use a smaller model of the same family",
                gguf_path(draft_file));
}

/* Which memory some ops need beyond pages. */
typedef struct {
    uint32_t window;
    bool recurrent;
} tail_needs;

static tail_needs needs_of(const program *p, uint32_t first_op, uint32_t end) {
    tail_needs needs = {0};
    for (const op *o = p->ops + first_op; o < p->ops + end; o++) {
        needs.recurrent |= o->kind == OP_RECURRENT;
        if (o->kind == OP_ATTENTION)
            needs.window = MAX(needs.window, o->attention.window);
    }
    return needs;
}

static tail_needs network_needs(const model *m) {
    return needs_of(&m->program, model_main_ops(m), m->program.n_ops);
}

/* A draft model must not make prompts harder to reuse, or change what a saved slot holds. */
static status check_tails(const model *m, diag *d) {
    tail_needs ours = needs_of(&m->program, 0, m->draft.first_op), theirs = network_needs(m);
    if (theirs.window > ours.window || (theirs.recurrent && !ours.recurrent))
        return fail(d, ERR_UNSUPPORTED,
                    "%s has %s layers of a kind that the model lacks; use a smaller model of the "
                    "same family",
                    gguf_path(m->draft.file), theirs.recurrent ? "recurrent" : "windowed");
    return OK;
}

static status build_network(engine *e, model *both, diag *d) {
    const engine_options *o = &e->options;
    if (o->drafts.path) {
        TRY(gguf_open(o->drafts.path, &e->draft_file, d));
        TRY(check_vocabulary(e->file, e->draft_file, d));
    }
    const gguf *source = e->draft_file ? e->draft_file : e->file;
    TRY(model_build_drafting(e->file, source, &o->rope, &o->drafts, both, d));
    status result = check_tails(both, d);
    if (result != OK)
        model_free(both);
    return result;
}

static bool wants_network(const engine_options *o) {
    return o->max_jobs > 0 && o->drafts.most > 0 && (o->drafts.mtp || o->drafts.path);
}

/* Launchers pass these flags unasked, and the model gives the same answers without. */
void drafts_add_network(engine *e) {
    if (!wants_network(&e->options))
        return;
    model both;
    diag why;
    if (build_network(e, &both, &why) == OK) {
        model_free(&e->model);
        e->model = both;
        return;
    }
    log_warn("going on without %s: %s", e->options.drafts.mtp ? "MTP" : "the draft model",
             why.text);
    gguf_close(e->draft_file);
    e->draft_file = NULL;
}

const char *drafts_give_up(engine_options *o) {
    if (wants_network(o)) {
        o->drafts.most = 0;
        return o->drafts.mtp ? "MTP" : "the draft model";
    }
    bool had_ngrams = o->max_jobs > 0 && o->drafts.ngrams;
    o->drafts.ngrams = false;
    return had_ngrams ? "drafts" : NULL;
}

/* The plan */

static draft_plan lengths_of(const engine *e) {
    const engine_options *o = &e->options;
    bool ngrams = o->max_jobs > 0 && o->drafts.ngrams;
    uint32_t most = needs_of(&e->model.program, 0, model_main_ops(&e->model)).recurrent
                        ? HELD_TOKENS
                        : MAX_DRAFT;
    return (draft_plan){.ngram_tokens = ngrams ? MIN(o->drafts.ngram_most, most) : 0,
                        .network_tokens = e->model.draft.file ? MIN(o->drafts.most, most) : 0,
                        .mtp = e->model.draft.input != NO_BUFFER};
}

uint32_t drafts_logit_rows(const engine *e) {
    draft_plan lengths = lengths_of(e);
    uint32_t most = MAX(lengths.ngram_tokens, lengths.network_tokens), slots = e->options.slots;
    uint64_t rows = MIN((uint64_t)slots * most, MAX(most, SHARED_ROWS));
    return MAX(e->options.logit_rows, slots + (uint32_t)rows);
}

plan_drafts drafts_for_planner(const engine *e) {
    const draft_network *network = &e->model.draft;
    return (plan_drafts){.first_op = network->first_op,
                         .host_before = network->host_before,
                         .host_experts_before = network->host_experts_before,
                         .kept = network->main_hidden,
                         .key_type = e->options.draft_key_type,
                         .value_type = e->options.draft_value_type};
}

draft_plan drafts_describe(const engine *e) {
    draft_plan described = lengths_of(e);
    const program *sized = &e->plan.program;
    for (buffer_id id = e->model.draft.first_buffer; id > 0 && id < sized->n_buffers; id++) {
        const buffer *b = &sized->buffers[id];
        if (buffer_is_weight(b))
            described.weights_bytes = sat_add(described.weights_bytes, buffer_bytes(b));
        else if (b->role != BUFFER_ROWS)
            described.cache_bytes = sat_add(described.cache_bytes, buffer_bytes(b));
    }
    return described;
}

void drafts_log(const engine *e) {
    const draft_plan *p = &e->info.plan.drafts;
    if (p->ngram_tokens > 0)
        log_info("drafts: up to %u tokens from n-grams", p->ngram_tokens);
    if (p->network_tokens > 0)
        log_info("drafts: up to %u tokens from %s, with %.1f MiB of weights and %.1f MiB of cache",
                 p->network_tokens, p->mtp ? "MTP" : "the draft model",
                 (double)p->weights_bytes / MIB, (double)p->cache_bytes / MIB);
}

void drafts_carve(const engine *e, const plan_shape *shape, carver *c, drafter *dr) {
    const model *m = &e->model;
    draft_plan lengths = lengths_of(e);
    tail_needs needs = network_needs(m);
    *dr = (drafter){.model = m,
                    .ngram_most = lengths.ngram_tokens,
                    .network_most = lengths.network_tokens,
                    .options = e->options.drafts,
                    .windowed = needs.window > 0,
                    .recurrent = needs.recurrent,
                    .patience = needs.window ? HELD_TOKENS / 2 : PATIENCE};
    dr->options.least = MIN(dr->options.least, dr->network_most);
    dr->ring_rows = dr->patience + MAX(dr->ngram_most, dr->network_most) + 2;
    if (!m->draft.file)
        return;
    draft_memory *memory = &dr->memory;
    memory->step = carve(c, step_bytes(&shape->limits), 1);
    memory->logits = carve(c, shape->limits.spans, (uint64_t)m->draft.n_vocab * sizeof(float));
    if (!m->draft.input)
        return;
    uint64_t row_bytes = (uint64_t)m->width * sizeof(float);
    memory->input = carve(c, shape->limits.rows, row_bytes);
    memory->kept = carve(c, shape->limits.rows, row_bytes);
    memory->hidden = carve(c, shape->limits.spans, row_bytes);
    memory->rings = carve(c, (uint64_t)shape->slots * dr->ring_rows, row_bytes);
    memory->main_norm = m->draft.norm ? carve(c, 1, row_bytes) : NULL;
    memory->norm = m->draft.norm ? carve(c, 1, row_bytes) : NULL;
}

/* Costs */

#define HOST_SLOWNESS 8.0f /* beside a GPU, for each byte */

/* In the time that the fastest device in use takes to read a byte of weights. */
typedef struct {
    float all, on_host, experts;
} reading_time;

static reading_time time_of(const engine *e, uint32_t first_stage, uint32_t end) {
    reading_time time = {0};
    bool has_gpu = e->plan.devices[e->plan.first_gpu].used;
    for (const plan_stage *s = e->plan.stages + first_stage; s < e->plan.stages + end; s++) {
        bool on_host = s->device == PLAN_HOST;
        const op *ops = e->model.program.ops + s->stage.first_op;
        for (const op *o = ops; o < ops + s->stage.n_ops; o++) {
            float own =
                (float)model_op_bytes(&e->model, o) * (on_host && has_gpu ? HOST_SLOWNESS : 1);
            time.all += own;
            time.on_host += on_host ? own : 0;
            time.experts += o->kind == OP_EXPERTS ? own : 0;
        }
    }
    return time;
}

static void estimate_costs(const engine *e, drafter *dr) {
    const plan *p = &e->plan;
    reading_time ours = time_of(e, 0, p->n_main_stages);
    float host = ours.on_host / ours.all, experts = ours.experts / ours.all;
    float token = host * cpu_row.token + (1 - host) * gpu_row.token;
    dr->row_cost = (draft_cost){.first = host * cpu_row.first + (1 - host) * gpu_row.first,
                                .token = (1 - experts) * token + experts * NEW_EXPERTS};

    float bytes = time_of(e, p->n_main_stages, p->n_stages).all / ours.all;
    float ops = (float)(p->program.n_ops - p->n_main_ops) / (float)p->n_main_ops;
    dr->pass_cost = MAX(bytes, (1 - host) * OP_COST * ops) + PASS_COST;
    if (dr->pass_cost > 2 * MOST_PASS_COST)
        log_warn(
            "a drafted token costs about %.0f%% of a generated one, so drafts may slow answers "
            "down; use a smaller draft model",
            100 * dr->pass_cost);
    dr->pass_cost = MIN(dr->pass_cost, MOST_PASS_COST);
}

status drafts_start(const engine *e, drafter *dr, diag *d) {
    estimate_costs(e, dr);
    const draft_network *network = &e->model.draft;
    if (!network->norm)
        return OK;
    TRY(model_read_vector(&e->model, network->main_norm, dr->memory.main_norm, d));
    return model_read_vector(&e->model, network->norm, dr->memory.norm, d);
}
