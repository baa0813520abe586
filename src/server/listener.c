#include "server/listener.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

/* Returns 0, or the errno that stopped it. */
static int listen_at(const struct sockaddr *address, socklen_t length, listener *l) {
    int fd = socket(address->sa_family, SOCKET_TYPE, 0);
    if (fd < 0)
        return errno;
    int on = 1;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on); /* for a restart at once */
    if (bind(fd, address, length) != 0 || listen(fd, SOMAXCONN) != 0) {
        int error = errno;
        close(fd);
        return error;
    }
    l->socket = fd;
    return 0;
}

/* A killed server leaves its socket's file behind, with nobody listening. */
static bool is_stale(const struct sockaddr_un *address) {
    struct stat file;
    if (lstat(address->sun_path, &file) != 0 || !S_ISSOCK(file.st_mode))
        return false;
    int fd = socket(AF_UNIX, SOCKET_TYPE, 0);
    if (fd < 0)
        return false;
    bool stale = connect(fd, (const struct sockaddr *)address, sizeof *address) != 0 &&
                 errno == ECONNREFUSED;
    close(fd);
    return stale;
}

static status open_unix(const char *path, listener *l, diag *d) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address.sun_path)
        return fail(d, ERR_INPUT, "a socket's path may have %zu bytes; give --host a shorter one",
                    sizeof address.sun_path - 1);
    memcpy(address.sun_path, path, strlen(path) + 1);
    if (is_stale(&address))
        unlink(path);
    int error = listen_at((const struct sockaddr *)&address, sizeof address, l);
    if (error)
        return fail(d, ERR_IO, "cannot listen on %s: %s; choose another --host", path,
                    strerror(error));
    l->path = path;
    snprintf(l->url, sizeof l->url, "unix://%s", path);
    return OK;
}

/* Of a name's addresses, the IPv4 one is what every client tries. */
static const struct addrinfo *prefer_ipv4(const struct addrinfo *found) {
    for (const struct addrinfo *a = found; a; a = a->ai_next) {
        if (a->ai_family == AF_INET)
            return a;
    }
    return found;
}

static status open_tcp(const char *host, uint16_t port, listener *l, diag *d) {
    char digits[8];
    snprintf(digits, sizeof digits, "%u", port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found = NULL;
    int error = getaddrinfo(host, digits, &hints, &found);
    if (error)
        return fail(d, ERR_INPUT,
                    "cannot listen on '%s': %s; give --host an address of this "
                    "machine, such as 127.0.0.1",
                    host, gai_strerror(error));
    const struct addrinfo *chosen = prefer_ipv4(found);
    error = listen_at(chosen->ai_addr, chosen->ai_addrlen, l);
    freeaddrinfo(found);
    if (error)
        return fail(d, ERR_IO, "cannot listen on %s port %u: %s; choose another %s", host, port,
                    strerror(error), error == EADDRINUSE || error == EACCES ? "--port" : "--host");

    struct sockaddr_storage bound;
    socklen_t length = sizeof bound;
    if (getsockname(l->socket, (struct sockaddr *)&bound, &length) == 0)
        getnameinfo((struct sockaddr *)&bound, length, NULL, 0, digits, sizeof digits,
                    NI_NUMERICSERV);
    if (strchr(host, ':'))
        snprintf(l->url, sizeof l->url, "http://[%s]:%s", host, digits);
    else
        snprintf(l->url, sizeof l->url, "http://%s:%s", host, digits);
    return OK;
}

status listener_open(const char *host, uint16_t port, listener *l, diag *d) {
    *l = (listener){.socket = -1};
    const char *suffix = strrchr(host, '.');
    if (suffix && strcmp(suffix, ".sock") == 0)
        return open_unix(host, l, d);
    if (strchr(host, ','))
        return fail(d, ERR_INPUT,
                    "keel listens on one address, not a list; give --host one, or 0.0.0.0 for all");
    return open_tcp(host, port, l, d);
}
