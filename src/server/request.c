#include "server/request.h"

#include "server/generation.h"
#include "server/routes.h"

#include <inttypes.h>
#include <poll.h>

bool request_switch(const request *r, const char *name, bool usual) {
    const char *value = request_query(r, name);
    if (!value || !*value)
        return usual;
    return strcmp(value, "0") != 0 && strcmp(value, "false") != 0;
}

status request_check(const request *r, diag *d) {
    if (r->service->stopping)
        return fail(d, ERR_CANCELLED, SHUTTING_DOWN);
    struct pollfd client = {.fd = r->socket, .events = POLLRDHUP};
    if (poll(&client, 1, 0) > 0)
        return fail(d, ERR_CANCELLED, "the client closed the connection");
    return OK;
}

typedef struct {
    const request *request;
    diag *d;
} waiter;

static bool should_give_up(void *context) {
    const waiter *w = context;
    return request_check(w->request, w->d) != OK;
}

status request_borrow(request *r, lease *l, budget *from, uint64_t bytes, diag *d) {
    if (bytes > budget_largest(from))
        return fail(d, ERR_MEMORY,
                    "the request needs %" PRIu64 " KiB of memory, and one may have %" PRIu64
                    " KiB; send a shorter one, or raise the server's --request-memory",
                    div_up(bytes, KIB), budget_largest(from) / KIB);
    waiter w = {r, d};
    return lease_take(l, from, bytes, should_give_up, &w) ? OK : ERR_CANCELLED;
}

status request_too_large(diag *d) {
    return fail(
        d, ERR_MEMORY,
        "the request is too large for the server's memory; shorten it, or raise --request-memory");
}

status request_reply(request *r, reply_fn *write, const void *subject, diag *d) {
    writer measure = {0};
    write(r, subject, &measure);
    r->out = (writer){.data = r->small, .capacity = measure.length};
    if (measure.length > sizeof r->small) {
        TRY(request_borrow(r, &r->answer, &r->service->answers, measure.length, d));
        r->out.data = (char *)r->answer.memory.base;
    }
    write(r, subject, &r->out);
    r->http_status = 200;
    return OK;
}

static void write_literal(const request *r, const void *text, writer *w) {
    (void)r;
    write_raw(w, text);
}

status request_reply_with(request *r, const char *json, diag *d) {
    return request_reply(r, write_literal, json, d);
}

static void release(request *r) {
    generation_stop(r->generation);
    r->generation = NULL;
    if (r->feed)
        r->feed->stop(r->feed);
    r->feed = NULL;
    lease_return(&r->answer);
    lease_return(&r->work);
    lease_return(&r->body_memory);
    if (r->admitted)
        r->service->admitted--;
    r->admitted = false;
}

static void refuse(request *r, refusal why) {
    _Static_assert(sizeof(diag) * MAX_ESCAPE_BYTES + 256 <= SMALL_BYTES, "any error must fit");
    release(r);
    r->http_status = why.http_status;
    r->is_stream = false;
    r->content_type = NULL;
    r->out = (writer){.data = r->small, .capacity = sizeof r->small};
    write_refusal(&r->out, r, &why);
}

void request_refuse(request *r, unsigned http_status, const char *message) {
    refuse(r, (refusal){.http_status = http_status, .message = message});
}

void request_fail(request *r, const diag *error) {
    refuse(r, refusal_from(error));
}

void request_finish(request *r) {
    release(r);
    *r = (request){.service = r->service, .socket = r->socket};
}
