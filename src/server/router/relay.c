/* relay.c: passes a request to its model's child, and the reply back as it comes. */
#include "server/router/core.h"

#include "base/web.h"
#include "server/body.h"
#include "server/dispatch.h"
#include "server/wait.h"

#include <assert.h>
#include <stdalign.h>
#include <stdio.h>

#define CAUSE_PATIENCE SECOND /* for the supervisor to learn why a child has gone */
#define REFUSAL_JSON_BYTES (4 * SMALL_BYTES)
#define NO_STREAM "the model did not answer with a stream"

struct relay {
    feed feed; /* first, so that one is the other */
    atomic_bool taken;
    request *request;
    roster *roster;
    char name[ROUTER_MAX_NAME + 1];
    bool may_load, wants_stream;
    str body; /* in the request's answer lease, until it is sent */
    claim claim;
    upstream upstream;
    bool asked, ended;
    unsigned line_ends; /* how many the reply so far ends with; two end an event */
};

size_t relay_bytes(void) {
    return sizeof(relay);
}

/* The request */

static void write_encoded(writer *w, const char *text) {
    for (const char *c = text; *c; c++)
        write_raw(w, url_escape(*c).text);
}

static void write_pair(void *head, const char *name, const char *value) {
    writer *w = head;
    write_raw(w, w->needs_comma ? "&" : "?");
    w->needs_comma = true;
    write_encoded(w, name);
    write_raw(w, "=");
    write_encoded(w, value);
}

/* None of the client's headers matters to a child: the router has judged its key and origin. */
static status ask_child(relay *y, diag *d) {
    request *r = y->request;
    writer head = {.data = r->small, .capacity = sizeof r->small};
    write_raw(&head, r->route->takes_body ? "POST " : "GET ");
    write_raw(&head, r->route->path);
    write_encoded(&head, r->rest);
    request_each_query(r, write_pair, &head);
    char headers[192];
    snprintf(headers, sizeof headers,
             " HTTP/1.1\r\nHost: localhost\r\nX-Api-Key: %s\r\nContent-Length: %zu\r\n\r\n",
             router_of(r)->key, y->body.length);
    write_raw(&head, headers);
    if (head.length > head.capacity)
        return fail(d, ERR_INPUT, "the URL is too long; shorten it");

    pthread_mutex_lock(&y->roster->lock);
    upstream_address address = y->claim.model->address;
    pthread_mutex_unlock(&y->roster->lock);
    y->asked = true;
    status result = upstream_ask(&y->upstream, &address, (str){head.data, head.length}, y->body, d);
    lease_return(&r->answer);
    return result;
}

/* `*granted` is false if it is time for a keep-alive first. */
static status await_model(relay *y, bool *granted, diag *d) {
    uint64_t ping_ns = y->wants_stream ? y->request->service->options.ping_seconds * SECOND : 0;
    uint64_t until = ping_ns ? clock_now() + ping_ns : UINT64_MAX;
    status result = OK;
    pthread_mutex_lock(&y->roster->lock);
    while (y->claim.state == CLAIM_WAITING && result == OK && clock_now() < until) {
        wait_at_most(&y->roster->changed, &y->roster->lock, CHECK_INTERVAL_MS * MILLISECOND);
        result = request_check(y->request, d);
    }
    *granted = y->claim.state == CLAIM_GRANTED;
    if (y->claim.state == CLAIM_REFUSED) {
        *d = y->claim.refusal;
        result = d->code;
    }
    pthread_mutex_unlock(&y->roster->lock);
    return result;
}

/* Replaces "the connection closed" by the child's own last words. */
static status explain(relay *y, diag *d) {
    if (d->code != ERR_IO)
        return d->code;
    if (y->request->service->stopping)
        return fail(d, ERR_CANCELLED, SHUTTING_DOWN);
    const roster_entry *m = y->claim.model;
    uint64_t until = clock_now() + CAUSE_PATIENCE;
    pthread_mutex_lock(&y->roster->lock);
    while (m->state == MODEL_LOADED && clock_now() < until)
        wait_at_most(&y->roster->changed, &y->roster->lock, CHECK_INTERVAL_MS * MILLISECOND);
    if (m->failure.code != OK)
        *d = m->failure;
    else
        diag_set(d, ERR_DEVICE, "model '%.100s' stopped: %s", m->name, d->text);
    pthread_mutex_unlock(&y->roster->lock);
    return d->code;
}

/* The reply */

/* A stream that waits long for its model gets its headers and keep-alives meanwhile. Others wait,
 * so that their status can be true. */
static status begin_reply(feed *f, diag *d) {
    relay *y = (relay *)f;
    request *r = y->request;
    roster_entry *m;
    pthread_mutex_lock(&y->roster->lock);
    status result = roster_find(y->roster, y->name, &m, d);
    if (result == OK)
        result = roster_claim(y->roster, m, y->may_load, &y->claim, d);
    pthread_mutex_unlock(&y->roster->lock);
    TRY(result);

    bool granted;
    TRY(await_model(y, &granted, d));
    if (!granted) {
        r->http_status = 200;
        r->is_stream = true;
        r->out = (writer){.data = r->small, .capacity = sizeof r->small};
        write_raw(&r->out, ":\n\n");
        return OK;
    }
    if (ask_child(y, d) != OK)
        return explain(y, d);
    r->http_status = y->upstream.http_status;
    r->is_stream = strcmp(y->upstream.content_type, "text/event-stream") == 0;
    r->content_type = y->upstream.content_type;
    f->length = y->upstream.length;
    return OK;
}

/* For a dialect whose last event is not simply the body of an error. */
static void write_as_last_event(const relay *y, str body) {
    request *r = y->request;
    alignas(16) char memory[REFUSAL_JSON_BYTES];
    arena scratch = arena_over(memory, sizeof memory);
    arena *previous = json_bind(&scratch);
    json_error_t error;
    const json_t *root = json_load(body, 0, &error);
    json_bind(previous);
    const char *message =
        json_string_value(json_object_get(json_object_get(root, "error"), "message"));
    refusal why = {.http_status = y->upstream.http_status,
                   .message = message ? message : NO_STREAM};
    r->out.length = 0;
    write_refusal_event(&r->out, r, &why);
}

/* The child refused a request whose stream has begun, so its error becomes the last event. */
static status wrap_refusal(relay *y, diag *d) {
    writer *w = &y->request->out;
    write_raw(w, "event: error\ndata: ");
    size_t start = w->length;
    for (str part = {"", 1}; part.length;) {
        TRY(upstream_read(&y->upstream, &part, d));
        if (w->length + part.length + 2 > w->capacity)
            return fail(d, ERR_DEVICE, NO_STREAM);
        memcpy(w->data + w->length, part.data, part.length);
        w->length += part.length;
    }
    if (y->request->route->last_event)
        write_as_last_event(y, (str){w->data + start, w->length - start});
    else
        write_raw(w, "\n\n");
    y->ended = true;
    return OK;
}

static status pass_on(relay *y, diag *d) {
    request *r = y->request;
    if (!y->asked) {
        bool granted;
        TRY(await_model(y, &granted, d));
        if (!granted) {
            write_raw(&r->out, ":\n\n");
            return OK;
        }
        TRY(ask_child(y, d));
        if (strcmp(y->upstream.content_type, "text/event-stream") != 0)
            return wrap_refusal(y, d);
    }
    str part;
    TRY(upstream_read(&y->upstream, &part, d));
    for (size_t i = part.length - MIN(part.length, 2); i < part.length; i++)
        y->line_ends = part.data[i] == '\n' ? y->line_ends + 1 : 0;
    r->out = (writer){.data = (char *)part.data, .capacity = part.length, .length = part.length};
    return OK;
}

static status continue_reply(feed *f, diag *d) {
    relay *y = (relay *)f;
    request *r = y->request;
    r->out = (writer){.data = r->small, .capacity = sizeof r->small};
    if (y->ended || pass_on(y, d) == OK)
        return OK;
    if (!r->is_stream || y->line_ends < 2)
        return d->code; /* Only a cut connection can say it now. */
    explain(y, d);
    refusal why = refusal_from(d);
    r->out.length = 0;
    write_refusal_event(&r->out, r, &why);
    y->ended = true;
    return OK;
}

static void stop_relay(feed *f) {
    relay *y = (relay *)f;
    upstream_close(&y->upstream);
    pthread_mutex_lock(&y->roster->lock);
    roster_release(y->roster, &y->claim);
    pthread_mutex_unlock(&y->roster->lock);
    y->taken = false;
}

/* Starting */

status read_model_name(const request *r, const json_t *body, char name[ROUTER_MAX_NAME + 1],
                       diag *d) {
    const json_t *field = json_object_get(body, "model");
    if (field && !json_is_null(field) && !json_is_string(field))
        return fail(d, ERR_INPUT, "'model' must be a string");
    const char *in_query = request_query(r, "model");
    str given = json_str(field).length || !in_query ? json_str(field) : str_from(in_query);
    if (!given.length)
        return fail(d, ERR_INPUT,
                    "model name is missing from the request; give one from GET /models as "
                    "\"model\", or as ?model=");
    snprintf(name, ROUTER_MAX_NAME + 1, "%.*s", STR_ARG(given));
    if (strlen(name) != given.length)
        return fail(d, ERR_INPUT, "model '%.64s...' not found; GET /models lists them", name);
    return OK;
}

/* A connection has one request at a time, so one is always free. */
static relay *take_relay(const router *owner) {
    relay *y = (relay *)owner->relays.base;
    while (atomic_exchange(&y->taken, true))
        y++;
    assert((uint8_t *)(y + 1) <= owner->relays.base + owner->relays.capacity);
    return y;
}

status relay_request(request *r, const json_t *body, diag *d) {
    char name[ROUTER_MAX_NAME + 1];
    TRY(read_model_name(r, body, name, d));
    str text = {"", 0};
    if (r->route->takes_body) {
        text = body_text(r);
        TRY(request_borrow(r, &r->answer, &r->service->answers, text.length, d));
        text.data = memcpy(r->answer.memory.base, text.data, text.length);
    } else {
        TRY(dispatch_join_queue(r, d));
    }

    router *owner = router_of(r);
    relay *y = take_relay(owner);
    y->feed = (feed){begin_reply, continue_reply, stop_relay, UINT64_MAX};
    y->request = r;
    y->roster = &owner->roster;
    memcpy(y->name, name, sizeof name);
    y->may_load = request_switch(r, "autoload", owner->options.autoload);
    y->wants_stream = json_is_true(json_object_get(body, "stream"));
    y->body = text;
    y->claim = (claim){.is_use = r->route->takes_body};
    y->upstream = (upstream){.client = r, .socket = -1};
    y->asked = y->ended = false;
    y->line_ends = 2;
    r->feed = &y->feed;
    return OK;
}
