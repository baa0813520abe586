#include "server/http_reply.h"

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
    connection_make_part(c);
    if (position == 0 && c->request.is_stream)
        flush_headers(&c->request);
    ssize_t result = next_part(&c->request, buffer, room);
    connection_expect_reader(c, (size_t)MAX(result, 0));
    return result;
}

/* Where headers go: to the library, or else into text. */
typedef struct {
    struct MHD_Response *response;
    writer *text;
} header_sink;

static void add_header(header_sink to, const char *name, const char *value) {
    if (!value || strpbrk(value, "\r\n"))
        return;
    if (to.response) {
        (void)MHD_add_response_header(to.response, name, value);
        return;
    }
    write_raw(to.text, name);
    write_raw(to.text, ": ");
    write_raw(to.text, value);
    write_raw(to.text, "\r\n");
}

static void add_general_headers(const request *r, unsigned http_status, header_sink to) {
    add_header(to, "Server", "keel");
    add_header(to, "X-Content-Type-Options", "nosniff");
    add_header(to, "Vary", "Origin");
    add_header(to, "Access-Control-Allow-Origin", r->allowed_origin);
    if (http_status == MHD_HTTP_UNAUTHORIZED)
        add_header(to, "WWW-Authenticate", "Bearer");
    if (http_status == MHD_HTTP_METHOD_NOT_ALLOWED)
        add_header(to, "Allow", route_methods(r->route));
    if (http_status == MHD_HTTP_SERVICE_UNAVAILABLE)
        add_header(to, "Retry-After", "1");
}

static void add_headers(const request *r, header_sink to) {
    add_general_headers(r, r->http_status, to);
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
    if (r->http_status == MHD_HTTP_SERVICE_UNAVAILABLE)
        add_header(to, "Connection", "close"); /* It may be holding one of the spare places. */
}

bool http_reply_send(connection *c) {
    const request *r = &c->request;
    bool complete = !r->generation || generation_is_done(r->generation);
    uint64_t length = complete ? r->out.length : MHD_SIZE_UNKNOWN;
    struct MHD_Response *response = MHD_create_response_from_callback(
        r->feed ? r->feed->length : length, REPLY_BLOCK_BYTES, on_writable, c, NULL);
    if (!response)
        return false;
    add_headers(r, (header_sink){.response = response});
    enum MHD_Result result = MHD_queue_response(r->link, r->http_status, response);
    MHD_destroy_response(response);
    return result == MHD_YES;
}

/* The library can reply only when the client has sent something. */
void http_reply_interject(const connection *c, const refusal *why) {
    const request *r = &c->request;
    unsigned http_status = r->http_status;
    writer body = r->out;
    char json[512];
    if (http_status < MHD_HTTP_BAD_REQUEST) {
        http_status = why->http_status;
        body = (writer){.data = json, .capacity = sizeof json};
        write_refusal(&body, r, why);
    }

    char whole[SMALL_BYTES];
    writer w = {.data = whole, .capacity = sizeof whole};
    w.length = (size_t)snprintf(whole, sizeof whole,
                                "HTTP/1.1 %u %s\r\nConnection: close\r\n"
                                "Content-Type: " JSON_TYPE "\r\nContent-Length: %zu\r\n",
                                http_status, MHD_get_reason_phrase_for(http_status), body.length);
    add_general_headers(r, http_status, (header_sink){.text = &w});
    write_raw(&w, "\r\n");
    continue_json(&w, (str){body.data, MIN(body.length, body.capacity)});
    if (w.length <= w.capacity)
        send(c->socket, whole, w.length, MSG_DONTWAIT | MSG_NOSIGNAL);
}
