/* acceptor.h: a thread that accepts connections while their table has room.
 *
 * libmicrohttpd would close any beyond its limit unanswered. Left in the kernel's backlog, they get
 * their turn as soon as another has been told that the server is busy. */
#ifndef KEEL_SERVER_ACCEPTOR_H
#define KEEL_SERVER_ACCEPTOR_H

#include "server/connections.h"

/* Start one zeroed, but for the first three. */
typedef struct {
    connections *table;
    int socket; /* that listens */
    struct MHD_Daemon *daemon;

    bool started;
    int doorbell; /* becomes readable when it is to stop */
    pthread_t thread;
} acceptor;

MUST_USE status acceptor_start(acceptor *a, diag *d);
void acceptor_stop(acceptor *a); /* takes one that never started too */

#endif
