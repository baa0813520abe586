/* The thread that puts steps together, runs them, and samples from what comes out. */
#include "engine/scheduler.h"

#include "base/clock.h"
#include "base/log.h"

#include <string.h>

/* Putting a step together */

static uint32_t tokens_left(const slot *place) {
    return place->n_tokens - cached_length(place->cached);
}

static bool make_ready(scheduler *s, uint32_t index) {
    slot *place = s->running[index];
    if (place->job->errand)
        return false; /* It would have run by now if it had its pages. */
    while (slots_make_room(s, index)) {
        if (!place->may_recall)
            return true;
        if (!reuse_recall(s, place))
            return false;
    }
    return false;
}

/* Lists the slots that can run, oldest first. None overtakes one that waits for pages. */
static void reserve_pages(scheduler *s) {
    s->n_work = 0;
    for (uint32_t i = 0; i < s->n_running; i++)
        s->running[i]->starved = true;
    for (uint32_t i = 0; i < s->n_running && s->n_work < s->shape.limits.spans; i++) {
        slot *place = s->running[i];
        if (place->job->stalled)
            continue;
        if (!make_ready(s, i))
            break;
        place->starved = false;
        cache_reserve(s->cache, place->cached, place->n_tokens, s->step);
        s->work[s->n_work++] = (slot_work){.slot = place};
    }
}

/* Generating slots get their row first, and prompts share the rest by age. There are never more
 * slots than rows, so the oldest prompt always gets some. */
static void deal_rows(scheduler *s) {
    uint32_t rows = s->shape.limits.rows;
    for (uint32_t i = 0; i < s->n_work; i++)
        rows -= tokens_left(s->work[i].slot) == 1;
    uint64_t scores = s->shape.step_scores;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < s->n_work; i++) {
        slot_work w = s->work[i];
        uint32_t left = tokens_left(w.slot), depth = cached_length(w.slot->cached);
        w.rows = left > 1 ? MIN(MIN(left, rows), plan_chunk(&s->shape, scores, depth)) : 1;
        reuse_limit_rows(s, &w);
        if (left > 1) {
            rows -= w.rows;
            scores -= MIN(scores, (uint64_t)w.rows * depth);
        }
        w.has_output = w.rows == left && w.slot->job->request.max_tokens != 0;
        if (w.rows > 0)
            s->work[kept++] = w;
    }
    s->n_work = kept;
}

static void begin_work(scheduler *s, const slot_work *w) {
    const slot *place = w->slot;
    job *j = place->job;
    uint32_t at = cached_length(place->cached);
    cache_reserve_window(s->cache, place->cached, w->rows + w->draft.length, s->step);
    if (j->timings.generated > 0)
        return;
    if (j->phase_started == 0) {
        j->phase_started = clock_now();
        j->timings.cached = at;
        s->totals.cached_tokens += at;
        if (j->request.progress)
            job_report_start(j);
    }
    j->timings.cached = MIN(j->timings.cached, at); /* It may have lost pages while it waited. */
}

static bool make_step(scheduler *s) {
    step_init(s->step, &s->shape.limits);
    reserve_pages(s);
    deal_rows(s);
    drafts_deal(s);
    outputs_plan(s);
    for (uint32_t i = 0; i < s->n_work; i++)
        begin_work(s, &s->work[i]);
    return s->n_work > 0;
}

/* All their pages are reserved, so this needs no lock. */
static void add_spans(scheduler *s) {
    for (const slot_work *w = s->work; w < s->work + s->n_work; w++) {
        const slot *place = w->slot;
        cache_add_span(s->cache, place->cached, place->tokens + cached_length(place->cached),
                       w->rows + w->draft.length, w->has_output + w->draft.length, s->step);
    }
}

/* Using what a step gave */

static void update_timings(job *j, uint64_t now) {
    job_timings *t = &j->timings;
    if (t->generated > 0) {
        t->generate_ns = now - j->phase_started;
        return;
    }
    t->prompt = cached_length(j->slot->cached) - t->cached;
    t->prompt_ns = now - j->phase_started;
    if (tokens_left(j->slot) == 0)
        j->phase_started = now;
    if (j->request.progress)
        job_report_progress(j);
}

static void generate(scheduler *s, slot *place, uint32_t output) {
    static const diag no_token = {
        ERR_FORMAT, "no token can be chosen, since every logit is NaN or banned; check logit_bias, "
                    "or download the model again"};
    sampled next;
    if (!outputs_sample(s, place, output, &next))
        return;
    job *j = place->job;
    token_id token = next.chosen.token;
    if (token == NO_TOKEN && s->sampler.is_cornered) {
        log_warn("an answer ends early: its grammar allows no token that is not banned, or is "
                 "nested too deeply or too ambiguous to follow");
        job_end(j, END_MAX_TOKENS, NULL);
        return;
    }
    if (token == NO_TOKEN) {
        job_end(j, END_ERROR, &no_token);
        return;
    }
    place->tokens[place->n_tokens++] = token;
    j->timings.generated++;
    s->totals.generated_tokens++;
    j->timings.generate_ns = clock_now() - j->phase_started;
    place->report.timings = j->timings;
    job_report_token(j, &next);

    if (tokenizer_ends_generation(s->tokenizer, token))
        job_end(j, END_EOS, NULL);
    else if (job_meets_stop(j, token))
        job_end(j, END_STOP_STRING, NULL);
    else if ((int64_t)j->timings.generated == j->request.max_tokens)
        job_end(j, END_MAX_TOKENS, NULL);
    else if (place->n_tokens == s->shape.slot_context && j->request.shift.on)
        slots_shift(s, place);
    else if (place->n_tokens == s->shape.slot_context)
        job_end(j, END_CONTEXT, NULL);
}

/* Samples row after row, for as long as the draft guessed what was drawn. Returns how often. */
static uint32_t generate_along(scheduler *s, const slot_work *w, uint32_t output) {
    slot *place = w->slot;
    job *j = place->job;
    uint32_t accepted = 0, forgotten = j->timings.forgotten;
    j->timings.drafted += w->draft.length;
    for (;;) {
        token_id guess = accepted < w->draft.length ? place->tokens[place->n_tokens] : NO_TOKEN;
        generate(s, place, output + accepted);
        if (!place->job || place->tokens[place->n_tokens - 1] != guess)
            break;
        s->totals.accepted_at[accepted++]++;
        j->timings.accepted++;
    }
    if (place->job && j->timings.forgotten == forgotten)
        drafts_learn(w, accepted);
    return accepted;
}

static void finish_step(scheduler *s) {
    uint64_t now = clock_now();
    uint32_t output = 0;
    s->clock += s->step->n_rows;
    for (const slot_work *w = s->work; w < s->work + s->n_work; w++) {
        uint32_t certain = cached_length(w->slot->cached) + w->rows;
        cache_advance(s->cache, w->slot->cached, w->rows + w->draft.length);
        w->slot->archived = false;
        if (w->takes_snapshot)
            reuse_take_snapshot(s, w->slot);
        job *j = w->slot->job; /* It may have been released while the step ran. */
        if (j) {
            update_timings(j, now);
            w->slot->report.timings = j->timings;
            if (w->has_output)
                certain += generate_along(s, w, output);
            else if (tokens_left(w->slot) == 0)
                job_end(j, END_MAX_TOKENS, NULL);
        }
        if (w->draft.length > 0 || w->draft.by_network)
            cache_cut(s->cache, w->slot->cached, certain);
        output += w->has_output + w->draft.length;
    }
}

/* The thread */

static status run_step(scheduler *s, diag *d) {
    bool has_network = s->drafter.network_most > 0;
    if (has_network || transfers_pending(&s->transfers))
        jobs_wake_readers(s);
    TRY(transfers_run(&s->transfers, d));
    if (s->n_work == 0)
        return OK;
    if (has_network)
        TRY(draft_network_guess(s, d));
    add_spans(s);
    TRY(outputs_run(s, d));
    if (has_network)
        TRY(draft_network_follow(s, d));
    /* Never queue ahead: a job that comes or goes would have to wait for all of it. */
    return s->step->n_outputs == 0 ? pipeline_pace(s->pipeline, d) : OK;
}

static void await_work(scheduler *s) {
    jobs_wake_readers(s);
    struct timespec deadline = clock_timespec(s->next_parking);
    if (s->next_parking)
        pthread_cond_timedwait(&s->wake, &s->lock, &deadline);
    else
        pthread_cond_wait(&s->wake, &s->lock);
}

static void *schedule(void *context) {
    scheduler *s = context;
    pthread_mutex_lock(&s->lock);
    while (s->failure.code == OK) {
        jobs_end_abandoned(s);
        slots_admit(s);
        bool freed_slots = errands_run(s);
        if (!make_step(s) && !transfers_pending(&s->transfers)) {
            if (!freed_slots)
                await_work(s);
            continue;
        }
        diag d;
        uint64_t began = clock_now();
        pthread_mutex_unlock(&s->lock);
        status result = run_step(s, &d);
        pthread_mutex_lock(&s->lock);
        if (result == OK && s->n_work > 0) {
            count_step(s, clock_now() - began);
            finish_step(s);
        } else if (result != OK) {
            jobs_break_down(s, &d);
        }
    }
    pthread_mutex_unlock(&s->lock);
    return NULL;
}

static void carve_slots(scheduler *s, carver *c) {
    s->slots = carve(c, s->shape.slots, sizeof *s->slots);
    s->running = carve(c, s->shape.slots, sizeof(slot *));
    s->work = carve(c, s->shape.slots, sizeof *s->work);
    for (uint32_t i = 0; i < s->shape.slots; i++) {
        token_id *tokens = carve(c, s->shape.slot_context, sizeof *tokens);
        if (s->slots)
            s->slots[i] = (slot){.tokens = tokens, .cached = &s->cache->sequences[i]};
    }
    for (uint32_t i = 0; i < MIN(PARKED_JOBS, s->max_jobs - 1); i++)
        s->parking[i].tokens.ids = carve(c, s->shape.slot_context, sizeof(token_id));
}

void scheduler_carve(scheduler *s, carver *c) {
    jobs_carve(s, c);
    carve_slots(s, c);
    sampler_carve(&s->sampler, c, s->tokenizer);
}

status scheduler_start(scheduler *s, diag *d) {
    sampler_init(&s->sampler);
    s->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    jobs_init(s);
    transfers_start(&s->transfers, s->pipeline);
    int error = pthread_create(&s->thread, NULL, schedule, s);
    if (error)
        return fail(d, ERR_MEMORY, "cannot start a thread: %s; raise ulimit -u or ulimit -v",
                    strerror(error));
    s->started = true;
    return OK;
}

void scheduler_stop(scheduler *s) {
    if (!s->started)
        return;
    jobs_shut_down(s);
    pthread_join(s->thread, NULL);
    jobs_destroy(s);
    pthread_mutex_destroy(&s->lock);
    s->started = false;
}
