/* events.c: /models/sse. A listener gets each model's newest status, so none can fall behind. */
#include "server/router/core.h"

#include "server/dispatch.h"
#include "server/wait.h"

typedef struct {
    feed feed; /* first, so that one is the other */
    request *request;
    uint64_t seen; /* by the roster's count of changes */
} subscription;

void write_failure(writer *w, const roster_entry *m) {
    const char *problem = m->offer ? m->offer->problem : NULL;
    if (m->state != MODEL_UNLOADED || m->waiting || (m->failure.code == OK && !problem))
        return;
    write_bool(w, "failed", true);
    write_int(w, "exit_code", m->failure.code == OK ? 1 : m->exit_code);
    write_text(w, "error", m->failure.code == OK ? problem : m->failure.text);
}

static void write_change(writer *w, const roster_entry *m) {
    const char *event = strcmp(m->shown, "loading") == 0 ? "model_status" : "status_change";
    begin_event(w, NULL);
    write_text(w, "model", m->name);
    write_text(w, "event", event);
    begin_object(w, "data");
    write_text(w, "status", m->shown);
    write_failure(w, m);
    end_object(w);
    end_event(w);
}

/* The oldest change that the listener has not seen, if there is one. */
static void write_news(subscription *s, const roster *t, writer *w) {
    const roster_entry *next = NULL;
    for (const roster_entry *m = t->entries; m < t->entries + t->count; m++) {
        if (m->changed_at > s->seen && (!next || m->changed_at < next->changed_at))
            next = m;
    }
    if (t->reloaded_at > s->seen && (!next || t->reloaded_at < next->changed_at)) {
        s->seen = t->reloaded_at;
        write_raw(w, "data: {\"model\":\"*\",\"event\":\"models_reload\"}\n\n");
    } else if (next) {
        s->seen = next->changed_at;
        write_change(w, next);
    }
}

static status continue_events(feed *f, diag *d) {
    subscription *s = (subscription *)f;
    request *r = s->request;
    roster *t = &router_of(r)->roster;
    uint64_t ping_ns = r->service->options.ping_seconds * SECOND;
    uint64_t ping_at = ping_ns ? clock_now() + ping_ns : UINT64_MAX;
    pthread_mutex_lock(&t->lock);
    while (!r->out.length && request_check(r, d) == OK) {
        if (t->changes > s->seen)
            write_news(s, t, &r->out);
        if (!r->out.length && clock_now() >= ping_at)
            write_raw(&r->out, ":\n\n");
        if (!r->out.length)
            wait_at_most(&t->changed, &t->lock, CHECK_INTERVAL_MS * MILLISECOND);
    }
    pthread_mutex_unlock(&t->lock);
    return OK;
}

static void stop_events(feed *f) {
    (void)f; /* It lives in the request's lease. */
}

status handle_model_events(request *r, const json_t *body, diag *d) {
    (void)body;
    TRY(dispatch_join_queue(r, d));
    TRY(request_borrow(r, &r->answer, &r->service->answers, sizeof(subscription), d));
    subscription *s = arena_alloc(&r->answer.memory, sizeof *s);
    roster *t = &router_of(r)->roster;
    pthread_mutex_lock(&t->lock);
    *s = (subscription){{NULL, continue_events, stop_events, UINT64_MAX}, r, t->changes};
    pthread_mutex_unlock(&t->lock);
    r->feed = &s->feed;
    r->http_status = 200;
    r->is_stream = true;
    r->out = (writer){.data = r->small, .capacity = sizeof r->small};
    write_raw(&r->out, ":\n\n");
    return OK;
}
