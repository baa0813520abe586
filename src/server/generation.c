#include "server/generation.h"

#include "base/log.h"
#include "base/rng.h"
#include "server/answer_size.h"
#include "server/constraints.h"
#include "server/wait.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>

bool is_last_choice(const generation *g) {
    return g->index + 1 == g->task.n_prompts * g->task.n_choices;
}

void write_call_id(writer *w, const char *key, const generation *g, uint32_t call) {
    char id[64];
    snprintf(id, sizeof id, "call_%.16s%02zx%06x", g->id, g->index, call);
    write_text(w, key, id);
}

bool generation_is_done(const generation *g) {
    return g->phase == PHASE_DONE;
}

/* Recorded tokens */

static void record(generation *g, const job_event *e) {
    size_t width = record_width(&g->task);
    assert((g->n_recorded + 1) * width * sizeof(token_logprob) <= record_bytes(g));
    token_logprob *row = g->records + g->n_recorded++ * width;
    row[0] = e->chosen;
    for (size_t i = 1; i < width; i++)
        row[i] = i <= e->n_top ? e->top[i - 1] : (token_logprob){NO_TOKEN, 0};
}

token_record recorded_token(const generation *g, size_t i) {
    const token_logprob *row = g->records + i * record_width(&g->task);
    token_record found = {.chosen = row[0], .top = row + 1};
    while (found.n_top < g->task.job.top_logprobs && found.top[found.n_top].token != NO_TOKEN)
        found.n_top++;
    return found;
}

/* Starting */

/* Checks them all now, since a later one could only fail after the reply has begun. */
static status check_prompts(request *r, const task *t, diag *d) {
    uint32_t context = r->service->info->plan.slot_context;
    for (size_t i = 0; i < t->n_prompts; i++) {
        r->prompt_tokens = t->prompts[i].tokens.count;
        if (!r->prompt_tokens)
            return fail(d, ERR_INPUT, "'prompt' is empty; the model needs a token to start from");
        if (r->prompt_tokens >= context) /* Clients match these words. */
            return fail(d, ERR_CONTEXT,
                        "request (%zu tokens) exceeds the available context size (%u tokens), "
                        "try increasing it",
                        r->prompt_tokens, context);
    }
    return OK;
}

static void make_id(generation *g) {
    static const char symbols[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    rng random = {clock_now() ^ ((uint64_t)g->created << 32) ^ (uintptr_t)g->request};
    for (size_t i = 0; i + 1 < sizeof g->id; i++)
        g->id[i] = symbols[rng_below(&random, sizeof symbols - 1)];
}

static status submit(generation *g, diag *d) {
    g->prompt = &g->task.prompts[g->index / g->task.n_choices];
    g->timings = (job_timings){0};
    g->slot = -1;
    g->has_new_line = g->at_line_limit = false;
    g->line = (line_place){0};
    g->n_recorded = g->recall_step = 0;
    if (g->transcript)
        transcript_clear(g->transcript);

    job_request wanted = g->task.job;
    wanted.prompt = g->prompt->tokens;
    wanted.client_socket = g->request->socket;
    if (wanted.shift.on && (g->records || g->transcript))
        wanted.max_tokens = (int32_t)task_most_tokens(g->service, &g->task);
    uint64_t choice = g->index % g->task.n_choices;
    if (wanted.sampling.seed != RANDOM_SEED) /* Each choice is its own sample. */
        wanted.sampling.seed = (uint32_t)((wanted.sampling.seed + choice) % RANDOM_SEED);
    return engine_submit(g->service->model.engine, &wanted, &g->job, d);
}

static generation draft_of(request *r, const task *t, const answer_format *format) {
    generation draft = {
        .request = r, .service = r->service, .task = *t, .created = time(NULL), .format = format};
    make_id(&draft);
    return draft;
}

status generation_start(request *r, const task *t, const answer_format *format, diag *d) {
    TRY(check_prompts(r, t, d));
    generation draft = draft_of(r, t, format);
    TRY(constraints_compile(&draft.task, d));
    uint64_t records = record_bytes(&draft);
    uint64_t buffer = answer_buffer_bytes(&draft);
    uint64_t bytes = round_up(sizeof draft, 16) + task_bytes(&draft.task) + buffer + records;
    if (format->part)
        bytes += transcript_bytes(r->service, t);
    status result = request_borrow(r, &r->answer, &r->service->answers, bytes, d);
    if (result == ERR_MEMORY && records > bytes / 2)
        return fail(d, ERR_MEMORY,
                    "the longest answer would need %" PRIu64 " MiB for its logprobs; stream it, or "
                    "lower 'max_tokens' or 'top_logprobs'",
                    div_up(records, MIB));
    TRY(result);

    arena *memory = &r->answer.memory;
    generation *g = arena_alloc(memory, sizeof *g);
    *g = draft;
    task_move(&g->task, memory);
    r->out = (writer){.data = arena_alloc(memory, buffer), .capacity = buffer};
    g->records = records ? arena_alloc(memory, records) : NULL;
    g->transcript = format->part ? transcript_create(r->service, &g->task, memory) : NULL;
    assert(!memory->exhausted);

    r->generation = g;
    r->is_stream = t->stream;
    r->http_status = 200;
    return submit(g, d);
}

static void release_job(generation *g) {
    if (g->job)
        job_release(g->job);
    g->job = NULL;
}

static void end_early(generation *g, const char *why) {
    release_job(g);
    g->phase = PHASE_DONE;
    log_info("request: ended early: %s", why);
}

void generation_stop(generation *g) {
    if (g && g->job)
        end_early(g, "the client closed the connection, or stopped reading");
}

/* The loop */

static double per_second(uint32_t tokens, uint64_t ns) {
    return ns ? tokens * 1e9 / (double)ns : 0;
}

static void end_choice(generation *g, const job_event *e) {
    g->reason = e->reason;
    g->stop = e->reason == END_STOP_STRING ? g->task.job.stops[e->stop_index] : (str){"", 0};
    const job_timings *t = &e->timings;
    g->total.cached += t->cached;
    g->total.prompt += t->prompt;
    g->total.generated += t->generated;
    g->total.drafted += t->drafted;
    g->total.accepted += t->accepted;
    g->total.prompt_ns += t->prompt_ns;
    g->total.generate_ns += t->generate_ns;
    if (g->index % g->task.n_choices == 0) {
        g->prompt_tokens += g->prompt->tokens.count;
        g->cached_tokens += t->cached;
    }
    log_info("request: %u tokens cached, %u read at %.1f/s, %u generated at %.1f/s", t->cached,
             t->prompt, per_second(t->prompt, t->prompt_ns), t->generated,
             per_second(t->generated, t->generate_ns));
    if (t->drafted > 0)
        log_info("request: %u of %u drafted tokens were right", t->accepted, t->drafted);
}

/* Writes one part of the newest event or, once there are no more, the event itself. */
static void write_part(generation *g, writer *w) {
    if (g->format->resume && g->format->resume(g, w))
        return;
    reply_part part;
    if (g->transcript && transcript_next(g->transcript, &part)) {
        g->format->part(g, &part, w);
        g->n_parts++;
        return;
    }
    if (g->format->event)
        g->format->event(g, &g->event, w);
    g->phase = g->event.kind == EVENT_END ? PHASE_RECALL : PHASE_GENERATE;
    if (g->event.kind == EVENT_END)
        release_job(g); /* Only now: the event's text was the job's. */
}

static status take_event(generation *g, const job_event *e, diag *d) {
    if (e->kind == EVENT_END && e->reason == END_ERROR) {
        *d = *e->error;
        return d->code;
    }
    g->timings = e->timings;
    if (e->slot >= 0)
        g->slot = e->slot;
    if (e->kind != EVENT_PROGRESS && e->text.length && memchr(e->text.data, '\n', e->text.length))
        g->has_new_line = true;
    if (e->kind == EVENT_TOKEN && g->records)
        record(g, e);
    if (e->kind == EVENT_END)
        end_choice(g, e);
    if (g->transcript)
        transcript_add(g->transcript, e);
    g->event = *e;
    g->n_parts = 0;
    g->phase = PHASE_PARTS;
    return OK;
}

static void next_event(generation *g, uint32_t timeout_ms, job_event *e) {
    if (g->at_line_limit) {
        *e = (job_event){
            .kind = EVENT_END, .reason = END_MAX_TOKENS, .timings = g->timings, .slot = g->slot};
        return;
    }
    job_next(g->job, timeout_ms, e);
    if (e->kind == EVENT_TOKEN)
        g->at_line_limit =
            line_limit_reached(g->task.lines, &g->line, e->timings.generate_ns, &e->text);
}

/* Sets `idle` if a stream has something to send, and the model nothing to add to it. */
static status generate(generation *g, writer *w, bool *idle, diag *d) {
    uint64_t now = clock_now();
    if (now >= g->next_check) {
        TRY(request_check(g->request, d));
        g->next_check = now + CHECK_INTERVAL_MS * MILLISECOND;
    }
    bool has_news = g->task.stream && w->length;
    job_event event;
    next_event(g, has_news ? 0 : CHECK_INTERVAL_MS, &event);
    if (event.kind != EVENT_TIMEOUT)
        return take_event(g, &event, d);
    *idle = has_news;
    return OK;
}

static status close_choice(generation *g, writer *w, diag *d) {
    if (g->format->recall && g->format->recall(g, g->recall_step++, w))
        return OK;
    g->format->close(g, w);
    if (is_last_choice(g)) {
        g->phase = PHASE_DONE;
        return OK;
    }
    g->index++;
    g->phase = PHASE_OPEN;
    return submit(g, d);
}

static void write_ping(const generation *g, writer *w) {
    if (g->format->ping)
        g->format->ping(g, w);
    else
        write_raw(w, ":\n\n");
}

static void write_last_event(const generation *g, const diag *error, writer *w) {
    refusal why = refusal_from(error);
    if (g->format->error) {
        g->format->error(g, &why, w);
        return;
    }
    begin_event(w, NULL);
    write_error(w, g->request, &why);
    end_event(w);
}

static status fill(generation *g, writer *w, diag *d) {
    uint64_t ping_ns = g->task.stream ? g->service->options.ping_seconds * SECOND : 0;
    uint64_t began = clock_now();
    bool idle = false;
    while (!idle && g->phase != PHASE_DONE && w->length < batch_bytes(&g->task)) {
        if (g->phase == PHASE_OPEN) {
            if (g->format->open)
                g->format->open(g, w);
            g->phase = PHASE_GENERATE;
        } else if (g->phase == PHASE_GENERATE) {
            TRY(generate(g, w, &idle, d));
        } else if (g->phase == PHASE_PARTS) {
            write_part(g, w);
        } else {
            TRY(close_choice(g, w, d));
        }
        /* In other phases an event may be half sent. */
        if (ping_ns && g->phase == PHASE_GENERATE && !w->length && clock_now() - began >= ping_ns)
            write_ping(g, w);
    }
    return OK;
}

status generation_write(generation *g, diag *d) {
    writer *w = &g->request->out;
    status result = fill(g, w, d);
    if (result != OK) {
        end_early(g, d->text);
        if (!g->task.stream)
            return result;
        write_last_event(g, d, w);
    }
    assert(w->length <= w->capacity);
    return OK;
}

typedef struct {
    generation draft;
    diag error;
} failed_stream;

static void write_failed_stream(const request *r, const void *subject, writer *w) {
    (void)r;
    const failed_stream *failed = subject;
    failed->draft.format->open(&failed->draft, w);
    write_last_event(&failed->draft, &failed->error, w);
}

status generation_stream_error(request *r, const task *t, const answer_format *format, diag *d) {
    failed_stream failed = {draft_of(r, t, format), *d};
    TRY(request_reply(r, write_failed_stream, &failed, d));
    r->is_stream = true;
    return OK;
}
