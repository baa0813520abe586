/* A job's life as its reader sees it. Text is made here, on the reader's thread, so that a slow
 * client takes no time between two steps. */
#include "engine/replay.h"
#include "engine/scheduler.h"

#include "base/clock.h"

#include <math.h>

static uint64_t text_bytes(const scheduler *s) {
    return text_stream_bytes(tokenizer_describe(s->tokenizer)->max_piece_bytes);
}

void jobs_carve(scheduler *s, carver *c) {
    s->jobs = carve(c, s->max_jobs, sizeof *s->jobs);
    s->job_news = carve(c, s->max_jobs, sizeof(pthread_cond_t));
    s->to_wake = carve(c, s->shape.slots, sizeof(pthread_cond_t *));
    s->job_rings = carve(c, s->max_jobs, UNREAD_TOKENS * sizeof *s->job_rings);
    s->job_texts = carve(c, s->max_jobs, 2 * text_bytes(s));
    s->job_clients = carve(c, s->max_jobs, sizeof *s->job_clients);
}

void jobs_init(scheduler *s) {
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&s->wake, &monotonic);
    for (uint32_t i = s->max_jobs; i-- > 0;) {
        pthread_cond_init(&s->job_news[i], &monotonic);
        s->jobs[i] = (job){.next = s->unused, .ended = true};
        s->unused = &s->jobs[i];
    }
    pthread_condattr_destroy(&monotonic);
}

void jobs_destroy(scheduler *s) {
    pthread_cond_destroy(&s->wake);
    for (uint32_t i = 0; i < s->max_jobs; i++)
        pthread_cond_destroy(&s->job_news[i]);
}

/* Submitting */

static status check_token(const scheduler *s, token_id token, const char *where, diag *d) {
    if (token < 0 || (uint32_t)token >= s->sampler.n_tokens)
        return fail(d, ERR_INPUT, "%s has the token id %d; use ids from 0 to %u", where, token,
                    s->sampler.n_tokens - 1);
    return OK;
}

static status check_request(const scheduler *s, const job_request *r, diag *d) {
    if (r->prompt.count == 0)
        return fail(d, ERR_INPUT, "the prompt is empty; send at least one token");
    if (r->prompt.count >= s->shape.slot_context) /* Clients match these words. */
        return fail(d, ERR_CONTEXT,
                    "request (%zu tokens) exceeds the available context size (%u tokens), try "
                    "increasing it",
                    r->prompt.count, s->shape.slot_context);
    for (size_t i = 0; i < r->prompt.count; i++)
        TRY(check_token(s, r->prompt.ids[i], "the prompt", d));
    for (size_t i = 0; i < r->sampling.n_biases; i++) {
        TRY(check_token(s, r->sampling.biases[i].token, "logit_bias", d));
        if (isnan(r->sampling.biases[i].bias))
            return fail(d, ERR_INPUT, "logit_bias has a value that is not a number; remove it");
    }
    if (r->top_logprobs > MAX_TOP_LOGPROBS)
        return fail(d, ERR_INPUT, "%u top log-probabilities are too many; ask for at most %d",
                    r->top_logprobs, MAX_TOP_LOGPROBS);
    return check_stop_strings(r->stops, r->n_stops, d);
}

/* The link that points to `j`; for NULL, the end of the queue. */
static job **queue_link(scheduler *s, const job *j) {
    job **link = &s->queue;
    while (*link != j)
        link = &(*link)->next;
    return link;
}

static status enqueue(scheduler *s, const job_request *request, job **submitted, diag *d) {
    if (s->failure.code != OK) {
        *d = s->failure;
        return d->code;
    }
    job *j = s->unused;
    if (!j)
        return fail(d, ERR_FULL, "%u requests are running or waiting already; try again later",
                    s->max_jobs);
    s->unused = j->next;
    size_t index = (size_t)(j - s->jobs);
    char *text = s->job_texts + index * 2 * text_bytes(s);
    *j = (job){.owner = s,
               .slot_index = -1,
               .number = ++s->submitted,
               .request = *request,
               .sampler = sampler_state_start(&request->sampling),
               .news = &s->job_news[index],
               .unread = s->job_rings + index * UNREAD_TOKENS,
               .text = text_stream_start(text, request->stops, request->n_stops),
               .watch = text_stream_start(text + text_bytes(s), request->stops, request->n_stops)};
    j->request.slot %= s->shape.slots;
    *queue_link(s, NULL) = j;
    *submitted = j;
    pthread_cond_signal(&s->wake);
    return OK;
}

status jobs_submit(scheduler *s, const job_request *request, job **submitted, diag *d) {
    TRY(check_request(s, request, d));
    if (request->sampling.constraint)
        constraint_restart(request->sampling.constraint);
    pthread_mutex_lock(&s->lock);
    status result = enqueue(s, request, submitted, d);
    pthread_mutex_unlock(&s->lock);
    return result;
}

status jobs_submit_errand(scheduler *s, uint32_t slot_index, errand *e, job **submitted, diag *d) {
    pthread_mutex_lock(&s->lock);
    status result = enqueue(s, &(job_request){.has_slot = true, .slot = slot_index}, submitted, d);
    if (result == OK)
        (*submitted)->errand = e;
    pthread_mutex_unlock(&s->lock);
    return result;
}

/* News for the reader */

void job_report_start(job *j) {
    j->has_start = true;
    j->start = j->timings;
    pthread_cond_signal(j->news);
}

void job_report_progress(job *j) {
    j->has_progress = true;
    j->progress = j->timings;
    pthread_cond_signal(j->news);
}

void job_report_token(job *j, const sampled *token) {
    j->unread[(j->first_unread + j->n_unread++) % UNREAD_TOKENS] =
        (token_record){*token, j->timings};
    j->stalled = j->n_unread == UNREAD_TOKENS;
    if (j->stalled)
        j->stalled_at = clock_now();
    scheduler *s = j->owner;
    if (s->n_to_wake == 0 || s->to_wake[s->n_to_wake - 1] != j->news)
        s->to_wake[s->n_to_wake++] = j->news;
}

void jobs_wake_readers(scheduler *s) {
    for (uint32_t i = 0; i < s->n_to_wake; i++)
        pthread_cond_signal(s->to_wake[i]);
    s->n_to_wake = 0;
}

static str add_token_text(const job *j, text_stream *text, token_id token) {
    str piece = shown_piece(j->owner->tokenizer, &j->request, token);
    return piece.length ? text_stream_add(text, piece) : piece;
}

/* The reader would find it too late: recurrent layers cannot forget what was generated since. */
bool job_meets_stop(job *j, token_id token) {
    if (j->request.n_stops > 0)
        add_token_text(j, &j->watch, token);
    return j->watch.stopped;
}

void job_unpark(job *j) {
    if (j->parked)
        j->parked->taken = false;
    j->parked = NULL;
}

void job_end(job *j, end_reason reason, const diag *error) {
    if (j->slot)
        j->slot->job = NULL;
    else if (!j->ended)
        *queue_link(j->owner, j) = j->next;
    job_unpark(j);
    j->slot = NULL;
    j->ended = true;
    j->reason = reason;
    j->error = error;
    pthread_cond_signal(j->news);
    pthread_cond_signal(&j->owner->wake);
}

/* One system call for them all, and none of it while the thread sleeps. */
void jobs_end_abandoned(scheduler *s) {
    static const diag hung_up = {ERR_CANCELLED, "the client closed the connection"};
    uint32_t count = 0;
    for (uint32_t i = 0; i < s->max_jobs; i++) {
        int client = s->jobs[i].ended ? 0 : s->jobs[i].request.client_socket;
        s->job_clients[i] = (struct pollfd){.fd = client ? client : -1, .events = POLLRDHUP};
        count = client ? i + 1 : count;
    }
    if (count == 0 || poll(s->job_clients, count, 0) <= 0)
        return;
    for (uint32_t i = 0; i < count; i++) {
        if (s->job_clients[i].revents)
            job_end(&s->jobs[i], END_ERROR, &hung_up);
    }
}

static void end_all(scheduler *s, const diag *failure) {
    if (s->failure.code == OK)
        s->failure = *failure;
    while (s->queue)
        job_end(s->queue, END_ERROR, &s->failure);
    for (uint32_t i = 0; i < s->n_running; i++) {
        if (s->running[i]->job)
            job_end(s->running[i]->job, END_ERROR, &s->failure);
    }
    pthread_cond_signal(&s->wake);
}

void jobs_break_down(scheduler *s, const diag *failure) {
    s->broken |= s->failure.code == OK;
    end_all(s, failure);
}

void jobs_shut_down(scheduler *s) {
    static const diag reason = {ERR_CANCELLED, "the engine is shutting down"};
    pthread_mutex_lock(&s->lock);
    end_all(s, &reason);
    pthread_mutex_unlock(&s->lock);
}

status jobs_health(scheduler *s, diag *d) {
    pthread_mutex_lock(&s->lock);
    bool broken = s->broken;
    pthread_mutex_unlock(&s->lock);
    if (!broken)
        return OK;
    *d = s->failure;
    return d->code;
}

/* Reading */

static void take_token(job *j, job_event *event) {
    const token_record *record = &j->unread[j->first_unread];
    event->kind = EVENT_TOKEN;
    event->timings = record->timings;
    event->chosen = record->token.chosen;
    event->n_top = record->token.n_top;
    memcpy(event->top, record->token.top, event->n_top * sizeof *event->top);
    j->first_unread = (j->first_unread + 1) % UNREAD_TOKENS;
    j->n_unread--;
    if (j->stalled && j->n_unread <= UNREAD_TOKENS / 2) {
        j->stalled = false;
        pthread_cond_signal(&j->owner->wake);
    }
}

static void take_event(job *j, job_event *event) {
    *event = (job_event){
        .kind = EVENT_TIMEOUT, .timings = j->timings, .slot = j->slot_index, .text = {"", 0}};
    if (j->has_start) {
        event->kind = EVENT_PROGRESS;
        event->timings = j->start;
        j->has_start = false;
    } else if (j->has_progress) {
        event->kind = EVENT_PROGRESS;
        event->timings = j->progress;
        j->has_progress = false;
    } else if (j->n_unread > 0) {
        take_token(j, event);
    } else if (j->ended) {
        event->kind = EVENT_END;
        event->reason = j->reason;
        event->stop_index = j->text.stop_index;
        event->error = j->error;
    }
}

void job_next(job *j, uint32_t timeout_ms, job_event *event) {
    scheduler *s = j->owner;
    struct timespec deadline = clock_timespec(clock_now() + timeout_ms * MILLISECOND);
    pthread_mutex_lock(&s->lock);
    while (!j->has_start && !j->has_progress && j->n_unread == 0 && !j->ended) {
        if (pthread_cond_timedwait(j->news, &s->lock, &deadline) != 0)
            break;
    }
    take_event(j, event);
    pthread_mutex_unlock(&s->lock);

    if (event->kind == EVENT_TOKEN)
        event->text = add_token_text(j, &j->text, event->chosen.token);
    else if (event->kind == EVENT_END)
        event->text = text_stream_finish(&j->text);
}

void job_release(job *j) {
    scheduler *s = j->owner;
    pthread_mutex_lock(&s->lock);
    job_end(j, END_ERROR, NULL);
    j->next = s->unused;
    s->unused = j;
    pthread_mutex_unlock(&s->lock);
}
