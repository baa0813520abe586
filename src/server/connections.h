/* connections.h: the fixed table of open connections, and a thread that closes the slow ones.
 *
 * libmicrohttpd's own timeout would count the time that a request spends waiting for the model. */
#ifndef KEEL_SERVER_CONNECTIONS_H
#define KEEL_SERVER_CONNECTIONS_H

#include "server/request.h"

typedef struct {
    request request;
    int socket;                    /* -1 if the entry is free */
    atomic_bool busy;              /* from a request's headers to the end of its reply */
    _Atomic uint64_t silent_since; /* when we began to wait for the client; 0: it waits for us */

    /* While a request arrives. The table's lock guards these, and `request` while `due` is set. */
    uint64_t credit; /* how long the client may yet keep us waiting; each byte earns a little */
    uint64_t due;    /* when that runs out; 0 unless we wait for a part of the request */
    uint64_t dropping_since; /* 0 while its body is wanted */
    bool cut_off;

    /* Like `due`, for a reply that holds memory. It counts only while others wait for some. */
    _Atomic uint64_t reading_due;
} connection;

typedef struct {
    service *service;
    arena memory;
    connection *entries;
    uint32_t count, open;
    uint32_t arriving; /* accepted, but not added yet */
    uint64_t last_arrival;
    pthread_mutex_t lock;
    pthread_cond_t changed, has_room;
    pthread_t watcher;
    bool closing;
} connections;

/* A zeroed or failed table may be destroyed too. */
MUST_USE status connections_create(connections *table, service *s, diag *d);
void connections_destroy(connections *table);

/* Waits a moment at most for room for one more. Announce that one before it is added. */
bool connections_await_room(connections *table);
void connections_announce(connections *table);

/* NULL if the table is full. An entry must be removed before its socket is closed. */
connection *connections_add(connections *table, int socket);
void connections_remove(connections *table, connection *c);

/* The connection's thread calls these as a request begins, and around each part of it. If the part
 * comes too late, the client has had its refusal or a 408, and take_part gives false. A body that
 * is not wanted gets less time. */
void connections_expect_request(connections *table, connection *c);
bool connections_take_part(connections *table, connection *c, size_t bytes);
void connections_expect_more(connections *table, connection *c, bool is_wanted);

/* Likewise as a reply begins, and before and after it makes each part. */
void connection_begin_reply(connection *c);
void connection_make_part(connection *c);
void connection_expect_reader(connection *c, size_t bytes);

/* Waits until no request is under way, or for `timeout_ns`. Those still arriving then get 503. */
void connections_drain(connections *table, uint64_t timeout_ns);

#endif
