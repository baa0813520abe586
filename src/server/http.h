/* http.h: the transport, on libmicrohttpd. Each connection has a thread, so a handler may wait. */
#ifndef KEEL_SERVER_HTTP_H
#define KEEL_SERVER_HTTP_H

#include "server/acceptor.h"

typedef struct {
    struct MHD_Daemon *daemon;
    acceptor acceptor;
} http_daemon;

/* The most that one open connection holds: its table entry, its stack and its buffers. */
uint64_t http_connection_bytes(void);

/* Serves on `socket`, which stays the caller's. `h` starts zeroed, and must not move. */
MUST_USE status http_start(http_daemon *h, connections *table, int socket, diag *d);

/* Cuts the connections that are left, and joins their threads. Takes a failed one too. */
void http_stop(http_daemon *h);

#endif
