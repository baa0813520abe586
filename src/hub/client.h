/* client.h: GET requests to the hub, over libcurl. One thread uses a client at a time.
 * The token goes to the endpoint alone, never to a host that it redirects to. */
#ifndef KEEL_HUB_CLIENT_H
#define KEEL_HUB_CLIENT_H

#include "base/str.h"

typedef struct hub_client hub_client;

/* `repo` is borrowed, for messages. Without a `token`, the environment's is used, if any. */
MUST_USE status client_open(const char *repo, const char *token, hub_client **client, diag *d);
void client_close(hub_client *client); /* takes NULL too */

const char *client_endpoint(const hub_client *client);

#define UNKNOWN_SIZE UINT64_MAX

/* One request. */
typedef struct transfer {
    const char *route; /* what follows the endpoint, escaped */
    uint64_t from;     /* the first byte wanted; the server may ignore it */
    uint64_t until;    /* if not 0, the first byte that is not wanted; likewise */
    bool in_a_hurry;   /* give up after a few seconds, as there is a cached model to use */
    /* Takes the body of a good answer. An error ends the request, and is its result. */
    status (*receive)(struct transfer *t, str bytes, diag *d);
    void *context;

    /* The answer, filled in before the first `receive`. */
    long http_status;
    uint64_t offset;      /* of the body within the whole */
    uint64_t whole_size;  /* or UNKNOWN_SIZE */
    char next_page[2048]; /* the query of the next page of a list, or empty */

    /* After a failure. */
    bool may_retry;
    unsigned retry_after_seconds;
} transfer;

MUST_USE status client_get(hub_client *client, transfer *t, diag *d);

/* Sleeps before another try: longer after each failure in a row, or as the server asked. */
void client_back_off(const transfer *t, unsigned failures);

/* For a short request, which gets a few tries: backs off if another is due, else gives false. */
bool client_await_retry(const transfer *t, unsigned failures);

/* The error for a repository whose files need more rights than the client has. */
void client_explain_gated(const hub_client *client, diag *d);

#endif
