/* request.h: one request, from its body to its reply. Only its connection's thread touches it.
 *
 * A request borrows from three budgets, always in this order, so none can deadlock:
 *   bodies   the body as it arrives, unless it is small;
 *   work     parsing, the template and the tokenizer, for as long as the handler runs;
 *   answers  all that the reply can need, until it is sent.
 * So a request that waits for the model holds little, and none runs out once it is accepted. */
#ifndef KEEL_SERVER_REQUEST_H
#define KEEL_SERVER_REQUEST_H

#include "server/budget.h"
#include "server/refusal.h"
#include "server/server.h"

/* Totals as /metrics last gave them. */
typedef struct {
    _Atomic uint64_t tokens, ns;
} scrape;

/* What all requests share. */
typedef struct {
    server_options options;
    atomic_uint admitted;      /* requests that count toward server_max_jobs */
    _Atomic uint64_t stopping; /* since when; 0 while it serves */
    scrape prompt_scrape, generate_scrape;

    atomic_bool ready; /* once it is true, the rest is set */
    budget bodies, work, answers;
    served_model model;
    const engine_info *info;
    int64_t ready_time;
} service;

typedef struct route route;
typedef struct generation generation;

/* The source of a reply that comes in parts, and not from the engine. */
typedef struct feed {
    /* Optional. Runs once the body's memory is returned, and sets the status; it may wait. */
    status (*begin)(struct feed *f, diag *d);
    /* Fills the request's `out`, which is empty, waiting if need be. Nothing means the end. */
    status (*more)(struct feed *f, diag *d);
    void (*stop)(struct feed *f);
    uint64_t length; /* of the whole reply; UINT64_MAX if unknown */
} feed;

#define SMALL_BYTES (8 * KIB)

struct request {
    service *service;
    int socket;
    struct MHD_Connection *link;
    const route *route;
    const char *rest;           /* of the path, below a route that ends in a slash */
    const char *allowed_origin; /* of the page that sent it, if that may read the reply */
    bool admitted;
    lease body_memory, work, answer;

    uint64_t declared_bytes; /* Content-Length, or 0 */
    uint64_t received_bytes;
    size_t prompt_tokens; /* for the reply to ERR_CONTEXT */

    unsigned http_status; /* 0 until there is a reply */
    bool is_stream;
    const char *content_type;   /* NULL: JSON, or a stream's events */
    const char *content_policy; /* optional headers: Content-Security-Policy and Location */
    const char *location;
    writer out;
    size_t sent;            /* of `out` */
    generation *generation; /* writes more into `out` once that is sent; or NULL */
    feed *feed;             /* likewise */

    char small[SMALL_BYTES]; /* a short body, then a short reply: these never wait for memory */
};

/* Makes the reply. `body` is an object in the work arena, or NULL for a GET; both end with the
 * call. After ERR_MEMORY it may be called again, with a larger arena. */
typedef status handler(request *r, const json_t *body, diag *d);

/* A header, and a decoded value in the URL's query; NULL if absent. */
const char *request_header(const request *r, const char *name);
const char *request_query(const request *r, const char *name);

/* A value in the query that is on unless it is "0" or "false". */
bool request_switch(const request *r, const char *name, bool usual);

/* Calls `visit` for each pair in the query. */
typedef void query_fn(void *context, const char *name, const char *value);
void request_each_query(const request *r, query_fn *visit, void *context);

/* ERR_CANCELLED if the client has hung up or the server is stopping. */
MUST_USE status request_check(const request *r, diag *d);

/* Waits for memory. ERR_MEMORY if there could never be that much, or as request_check. */
MUST_USE status request_borrow(request *r, lease *l, budget *from, uint64_t bytes, diag *d);

/* The error for a work arena that has run out. */
MUST_USE status request_too_large(diag *d);

/* Replies 200 with what `write` writes. It is called twice, first to measure. */
typedef void reply_fn(const request *r, const void *subject, writer *w);
MUST_USE status request_reply(request *r, reply_fn *write, const void *subject, diag *d);
MUST_USE status request_reply_with(request *r, const char *json, diag *d);

/* These replace the reply with an error. They need no memory. */
void request_refuse(request *r, unsigned http_status, const char *message);
void request_fail(request *r, const diag *error);

/* Gives back the job and the memory. */
void request_finish(request *r);

#endif
