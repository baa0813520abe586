#include "server/http_reply.h"

#include "base/clock.h"
#include "server/gate.h"
#include "server/generation.h"
#include "server/routes.h"

#include <microhttpd.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>

#define JSON_TYPE "application/json; charset=utf-8"

/* For want of a body, the library leaves a stream's headers in the kernel. This sends them. */
static void flush_headers(const request *r) {
    int on = 1;
    setsockopt(r->socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

static ssize_t next_part(request *r, char *buffer, size_t room) {
    if (r->sent == r->out.length && (r->generation || r->feed)) {
        r->sent = r->out.length = 0;
        diag d;
        if ((r->feed ? r->feed->more(r->feed, &d) : generation_write(r->generation, &d)) != OK)
            return MHD_CONTENT_READER_END_WITH_ERROR;
    }
    size_t bytes = MIN(room, r->out.length - r->sent);
    if (!bytes)
        return MHD_CONTENT_READER_END_OF_STREAM;
    memcpy(buffer, r->out.data + r->sent, bytes);
    r->sent += bytes;
    return (ssize_t)bytes;
}

static ssize_t on_writable(void *context, uint64_t position, char *buffer, size_t room) {
    connection *c = context;
    c->silent_since = 0;
    if (position == 0 && c->request.is_stream)
        flush_headers(&c->request);
    ssize_t result = next_part(&c->request, buffer, room);
    c->silent_since = clock_now();
    return result;
}

static void add_header(struct MHD_Response *response, const char *name, const char *value) {
    if (value)
        (void)MHD_add_response_header(response, name, value); /* It refuses line breaks. */
}

static void add_headers(const request *r, struct MHD_Response *to) {
    add_header(to, "Server", "keel");
    add_header(to, "X-Content-Type-Options", "nosniff");
    add_header(to, "Vary", "Origin");
    if (gate_allows_origin(r))
        add_header(to, "Access-Control-Allow-Origin", request_header(r, "Origin"));

    if (r->http_status == MHD_HTTP_NO_CONTENT) {
        add_header(to, "Access-Control-Allow-Methods", "GET, POST");
        add_header(to, "Access-Control-Allow-Headers",
                   request_header(r, "Access-Control-Request-Headers"));
        add_header(to, "Access-Control-Max-Age", "600");
    } else if (r->is_stream) {
        add_header(to, "Content-Type", "text/event-stream");
        add_header(to, "Cache-Control", "no-cache");
        add_header(to, "X-Accel-Buffering", "no"); /* or nginx holds the events back */
    } else if (r->content_type) {
        add_header(to, "Content-Type", r->content_type);
        add_header(to, "Cache-Control", "no-cache");
    } else {
        add_header(to, "Content-Type", JSON_TYPE);
    }
    add_header(to, "Content-Security-Policy", r->content_policy);
    add_header(to, "Location", r->location);

    if (r->http_status == MHD_HTTP_UNAUTHORIZED)
        add_header(to, "WWW-Authenticate", "Bearer");
    if (r->http_status == MHD_HTTP_METHOD_NOT_ALLOWED)
        add_header(to, "Allow", route_methods(r->route));
    if (r->http_status == MHD_HTTP_SERVICE_UNAVAILABLE) {
        add_header(to, "Retry-After", "1");
        add_header(to, "Connection", "close"); /* It may be holding one of the spare places. */
    }
}

bool http_reply_send(connection *c) {
    const request *r = &c->request;
    bool complete = !r->generation || generation_is_done(r->generation);
    uint64_t length = complete ? r->out.length : MHD_SIZE_UNKNOWN;
    struct MHD_Response *response = MHD_create_response_from_callback(
        r->feed ? r->feed->length : length, REPLY_BLOCK_BYTES, on_writable, c, NULL);
    if (!response)
        return false;
    add_headers(r, response);
    enum MHD_Result result = MHD_queue_response(r->link, r->http_status, response);
    MHD_destroy_response(response);
    return result == MHD_YES;
}

/* The library can reply only when the client has sent something. */
void http_reply_interject(const connection *c, const refusal *why) {
    char body[512], whole[1024];
    writer w = {.data = body, .capacity = sizeof body};
    write_refusal(&w, &c->request, why);
    str json = {body, MIN(w.length, sizeof body)};
    int length = snprintf(whole, sizeof whole,
                          "HTTP/1.1 %u %s\r\nServer: keel\r\nConnection: close\r\n"
                          "Content-Type: " JSON_TYPE "\r\nContent-Length: %zu\r\n\r\n%.*s",
                          why->http_status, MHD_get_reason_phrase_for(why->http_status),
                          json.length, STR_ARG(json));
    send(c->socket, whole, (size_t)length, MSG_DONTWAIT | MSG_NOSIGNAL);
}
