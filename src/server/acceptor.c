#include "server/acceptor.h"

#include "base/thread.h"
#include "server/wait.h"

#include <errno.h>
#include <microhttpd.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* False if the system is short of files or memory, so that trying again at once would spin. */
static bool accept_one(acceptor *a) {
    struct sockaddr_storage peer;
    socklen_t length = sizeof peer;
    int client =
        accept4(a->socket, (struct sockaddr *)&peer, &length, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (client < 0)
        return errno == EAGAIN || errno == ECONNABORTED;
    connections_announce(a->table);
    /* The library closes the socket even if it fails. */
    return MHD_add_connection(a->daemon, client, (struct sockaddr *)&peer, length) == MHD_YES;
}

static void *keep_accepting(void *context) {
    acceptor *a = context;
    struct pollfd files[] = {{.fd = a->doorbell, .events = POLLIN},
                             {.fd = a->socket, .events = POLLIN}};
    while (poll(files, COUNT(files), -1) < 0 || !files[0].revents) {
        if (connections_await_room(a->table) && !accept_one(a))
            poll(files, 1, CHECK_INTERVAL_MS);
    }
    return NULL;
}

status acceptor_start(acceptor *a, diag *d) {
    a->doorbell = eventfd(0, EFD_CLOEXEC);
    if (a->doorbell < 0)
        return fail(d, ERR_IO, "cannot start the server: %s; raise ulimit -n", strerror(errno));
    int error = thread_start(&a->thread, keep_accepting, a);
    if (error) {
        close(a->doorbell);
        return fail(d, ERR_MEMORY, "cannot start a thread: %s; raise ulimit -u", strerror(error));
    }
    a->started = true;
    return OK;
}

void acceptor_stop(acceptor *a) {
    if (!a->started)
        return;
    eventfd_write(a->doorbell, 1);
    pthread_join(a->thread, NULL);
    close(a->doorbell);
    a->started = false;
}
