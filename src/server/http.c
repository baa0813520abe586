#include "server/http.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/sanitized.h"
#include "server/body.h"
#include "server/dispatch.h"
#include "server/gate.h"
#include "server/http_reply.h"
#include "server/routes.h"

#include <microhttpd.h>
#include <stdlib.h>

#if SANITIZED
#define STACK_BYTES (2 * MIB) /* Instrumented frames are several times larger. */
#else
#define STACK_BYTES (256 * KIB)
#endif

#define BUFFER_BYTES (48 * KIB) /* the library's, for the headers and for data in transit */
#define HEAP_BYTES (24 * KIB)   /* its records, and the allocator's share for one more thread */

/* A refused body is read and dropped up to this size. A client that is still sending when the
 * connection closes sees a reset, not the reply. */
#define MAX_DROPPED_BYTES (256 * MIB)

uint64_t http_connection_bytes(void) {
    return sizeof(connection) + STACK_BYTES + BUFFER_BYTES + REPLY_BLOCK_BYTES + HEAP_BYTES;
}

const char *request_header(const request *r, const char *name) {
    return MHD_lookup_connection_value(r->link, MHD_HEADER_KIND, name);
}

const char *request_query(const request *r, const char *name) {
    return MHD_lookup_connection_value(r->link, MHD_GET_ARGUMENT_KIND, name);
}

typedef struct {
    query_fn *visit;
    void *context;
} query_visitor;

static enum MHD_Result on_query(void *visitor, enum MHD_ValueKind kind, const char *name,
                                const char *value) {
    (void)kind;
    const query_visitor *v = visitor;
    v->visit(v->context, name, value ? value : "");
    return MHD_YES;
}

void request_each_query(const request *r, query_fn *visit, void *context) {
    MHD_get_connection_values(r->link, MHD_GET_ARGUMENT_KIND, on_query,
                              &(query_visitor){visit, context});
}

/* Returns whether to reply at once, without reading the body. */
static bool begin_request(request *r, struct MHD_Connection *link, const char *method,
                          const char *path) {
    r->link = link;
    const char *length = request_header(r, "Content-Length");
    if (length && !request_header(r, "Transfer-Encoding"))
        r->declared_bytes = strtoull(length, NULL, 10);
    gate_judge(r, method, path);
    return r->http_status && (request_header(r, "Expect") || r->declared_bytes > MAX_DROPPED_BYTES);
}

static bool drops_body(const request *r) {
    bool has_body = r->declared_bytes || request_header(r, "Transfer-Encoding");
    return has_body && (r->http_status || !r->route->takes_body);
}

static enum MHD_Result receive(request *r, str part) {
    diag d;
    if (!r->http_status && r->route->takes_body && body_store(r, part, &d) != OK)
        request_fail(r, &d);
    r->received_bytes += part.length;
    return drops_body(r) && r->received_bytes > MAX_DROPPED_BYTES ? MHD_NO : MHD_YES;
}

static connection *connection_of(struct MHD_Connection *link) {
    return MHD_get_connection_info(link, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

/* Called with a request's first line. What it returns is the first value of `*begun`. */
static void *on_first_line(void *table, const char *target, struct MHD_Connection *link) {
    (void)target;
    connection *c = connection_of(link);
    if (c)
        connections_expect_request(table, c);
    return NULL;
}

/* Called with the headers, with each part of the body, and once more at its end. */
static enum MHD_Result on_request(void *table, struct MHD_Connection *link, const char *path,
                                  const char *method, const char *version, const char *data,
                                  size_t *data_bytes, void **begun) {
    (void)version;
    connection *c = connection_of(link);
    if (!c || !connections_take_part(table, c, *data_bytes))
        return MHD_NO;
    request *r = &c->request;

    enum MHD_Result result = MHD_YES;
    bool reply_now = false;
    if (!*begun) {
        *begun = c;
        c->busy = true;
        reply_now = begin_request(r, link, method, path);
    } else if (*data_bytes) {
        result = receive(r, (str){data, *data_bytes});
        *data_bytes = 0;
    } else {
        if (!r->http_status)
            dispatch_handle(r);
        reply_now = true;
    }
    if (!reply_now) {
        connections_expect_more(table, c, !drops_body(r));
        return result;
    }
    connection_begin_reply(c);
    log_debug("%s %s: %u", method, path, r->http_status);
    return http_reply_send(c) ? MHD_YES : MHD_NO;
}

static void on_request_end(void *table, struct MHD_Connection *link, void **begun,
                           enum MHD_RequestTerminationCode why) {
    (void)why;
    connection *c = connection_of(link);
    if (!c)
        return;
    connections_take_part(table, c, 0); /* The client may have left in the middle. */
    *begun = NULL;
    request_finish(&c->request);
    c->silent_since = clock_now();
    c->busy = false;
}

static void on_connection(void *table, struct MHD_Connection *link, void **entry,
                          enum MHD_ConnectionNotificationCode event) {
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        int socket = MHD_get_connection_info(link, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        *entry = connections_add(table, socket);
        if (!*entry)
            shutdown(socket, SHUT_RDWR);
    } else if (*entry) {
        connections_remove(table, *entry);
    }
}

status http_start(http_daemon *h, connections *table, int socket, diag *d) {
    unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC |
                     MHD_USE_NO_LISTEN_SOCKET;
    /* The table is the limit. The library's own count lags behind it. */
    /* clang-format off */
    h->daemon = MHD_start_daemon(flags, 0, NULL, NULL, on_request, table,
        MHD_OPTION_CONNECTION_LIMIT, 2 * (unsigned)table->count,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)BUFFER_BYTES,
        MHD_OPTION_THREAD_STACK_SIZE, (size_t)STACK_BYTES,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, table,
        MHD_OPTION_URI_LOG_CALLBACK, on_first_line, table,
        MHD_OPTION_NOTIFY_COMPLETED, on_request_end, table,
        MHD_OPTION_END);
    /* clang-format on */
    if (!h->daemon)
        return fail(d, ERR_IO, "cannot start the HTTP server; check ulimit -n and ulimit -u");
    h->acceptor = (acceptor){.table = table, .socket = socket, .daemon = h->daemon};
    return acceptor_start(&h->acceptor, d);
}

void http_stop(http_daemon *h) {
    acceptor_stop(&h->acceptor);
    if (h->daemon)
        MHD_stop_daemon(h->daemon);
}
