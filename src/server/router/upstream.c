#include "server/router/upstream.h"

#include "base/web.h"
#include "server/listener.h"
#include "server/wait.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* When the router stops, a child has so long to end its replies in their own dialects. */
#define FAREWELL_TIME (600 * MILLISECOND)

status upstream_listen(upstream_address *address, int *listening, diag *d) {
    *address = (upstream_address){.name.sun_family = AF_UNIX, .length = sizeof address->name};
    struct sockaddr *name = (struct sockaddr *)&address->name;
    *listening = socket(AF_UNIX, SOCKET_TYPE, 0);
    /* Given no name, Linux picks a free one outside the file system. */
    if (*listening >= 0 && bind(*listening, name, sizeof(sa_family_t)) == 0 &&
        listen(*listening, SOMAXCONN) == 0 && getsockname(*listening, name, &address->length) == 0)
        return OK;
    diag_set(d, ERR_IO, "cannot make a socket: %s; raise ulimit -n", strerror(errno));
    if (*listening >= 0)
        close(*listening);
    return ERR_IO;
}

static status gone(diag *d) {
    return fail(d, ERR_IO, "its process closed the connection; see the log");
}

static bool is_farewell(const service *s) {
    uint64_t since = s->stopping;
    return since && clock_now() < since + FAREWELL_TIME;
}

static status await(const upstream *u, short event, diag *d) {
    struct pollfd both[] = {{.fd = u->socket, .events = event},
                            {.fd = u->client->socket, .events = POLLRDHUP}};
    while (!both[0].revents) {
        poll(both, COUNT(both), CHECK_INTERVAL_MS);
        if (both[1].revents || !is_farewell(u->client->service))
            TRY(request_check(u->client, d));
    }
    return OK;
}

static status open_socket(upstream *u, const upstream_address *address, diag *d) {
    u->socket = socket(AF_UNIX, SOCKET_TYPE, 0);
    if (u->socket < 0)
        return fail(d, ERR_FULL, "cannot make a socket: %s; raise ulimit -n", strerror(errno));
    if (connect(u->socket, (const struct sockaddr *)&address->name, address->length) != 0)
        return errno == EAGAIN ? fail(d, ERR_FULL, "the model is busy; try again shortly")
                               : gone(d);
    /* If the child has died, anyone may have taken the name. The router made the real socket. */
    struct ucred maker;
    socklen_t length = sizeof maker;
    if (getsockopt(u->socket, SOL_SOCKET, SO_PEERCRED, &maker, &length) != 0 ||
        maker.pid != getpid())
        return gone(d);
    return OK;
}

static status send_all(const upstream *u, str bytes, diag *d) {
    for (size_t done = 0; done < bytes.length;) {
        TRY(await(u, POLLOUT, d));
        ssize_t sent = send(u->socket, bytes.data + done, bytes.length - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN)
            return gone(d);
        done += (size_t)MAX(sent, 0);
    }
    return OK;
}

static status receive(upstream *u, diag *d) {
    memmove(u->buffer, u->buffer + u->start, u->end - u->start);
    u->end -= u->start;
    u->start = 0;
    for (;;) {
        TRY(await(u, POLLIN, d));
        ssize_t got = recv(u->socket, u->buffer + u->end, sizeof u->buffer - u->end, 0);
        if (got > 0) {
            u->end += (size_t)got;
            return OK;
        }
        if (got == 0 || errno != EAGAIN)
            return gone(d);
    }
}

/* Without its end. It lasts until the next read. */
static status read_line(upstream *u, const char **line, diag *d) {
    char *end;
    while (!(end = memmem(u->buffer + u->start, u->end - u->start, "\r\n", 2)))
        TRY(receive(u, d));
    *end = '\0';
    *line = u->buffer + u->start;
    u->start = (size_t)(end + 2 - u->buffer);
    return OK;
}

static status read_head(upstream *u, diag *d) {
    const char *line;
    TRY(read_line(u, &line, d));
    const char *code = after_prefix(line, "HTTP/1.1 ");
    if (!code)
        return gone(d);
    u->http_status = (unsigned)strtoul(code, NULL, 10);
    u->length = UINT64_MAX;
    while (*line) {
        TRY(read_line(u, &line, d));
        const char *type = header_value(line, "Content-Type:");
        const char *length = header_value(line, "Content-Length:");
        if (type)
            snprintf(u->content_type, sizeof u->content_type, "%s", type);
        if (length)
            u->left = u->length = strtoull(length, NULL, 10);
    }
    return OK;
}

status upstream_ask(upstream *u, const upstream_address *address, str head, str body, diag *d) {
    TRY(open_socket(u, address, d));
    TRY(send_all(u, head, d));
    TRY(send_all(u, body, d));
    return read_head(u, d);
}

static status begin_chunk(upstream *u, diag *d) {
    const char *line = "";
    while (!*line) /* The last chunk's data ended with a line break too. */
        TRY(read_line(u, &line, d));
    u->left = strtoull(line, NULL, 16);
    u->ended = u->left == 0;
    return OK;
}

status upstream_read(upstream *u, str *part, diag *d) {
    if (!u->left && !u->ended && u->length == UINT64_MAX)
        TRY(begin_chunk(u, d));
    if (u->left && u->start == u->end)
        TRY(receive(u, d));
    *part = (str){u->buffer + u->start, MIN(u->left, u->end - u->start)};
    u->start += part->length;
    u->left -= part->length;
    return OK;
}

void upstream_close(upstream *u) {
    if (u->socket >= 0)
        close(u->socket);
    u->socket = -1;
}
