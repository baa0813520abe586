/* listener.h: opens the socket that clients connect to. */
#ifndef KEEL_SERVER_LISTENER_H
#define KEEL_SERVER_LISTENER_H

#include "base/diag.h"

#include <sys/socket.h>

/* Of every socket that the server makes. */
#define SOCKET_TYPE (SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK)

typedef struct {
    int socket;       /* the caller closes it */
    const char *path; /* of a Unix socket, which the caller removes; else NULL */
    char url[320];
} listener;

/* `host` and `port` are as in server_options. A failure leaves nothing open. */
MUST_USE status listener_open(const char *host, uint16_t port, listener *l, diag *d);

#endif
