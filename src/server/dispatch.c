#include "server/dispatch.h"

#include "server/body.h"
#include "server/generation.h"
#include "server/routes.h"

#include <stdio.h>

status dispatch_join_queue(request *r, diag *d) {
    TRY(body_check_size(r, r->declared_bytes, d));
    uint32_t limit = server_max_jobs(&r->service->options);
    r->admitted = true; /* A refusal takes it off the count again. */
    if (r->service->admitted++ >= limit)
        return fail(d, ERR_FULL, "the server is busy with %u requests; try again shortly", limit);
    return OK;
}

void dispatch_admit(request *r, const char *method, const char *path) {
    const service *s = r->service;
    char message[256];
    diag d;
    if (!r->route) {
        snprintf(message, sizeof message, "there is no endpoint at %.200s", path);
        request_refuse(r, 404, message);
    } else if (!route_takes_method(r->route, method)) {
        snprintf(message, sizeof message, "%s takes %s", r->route->path, route_methods(r->route));
        request_refuse(r, 405, message);
    } else if (r->route->missing) {
        snprintf(message, sizeof message, "This server does not support %s", r->route->missing);
        request_refuse(r, 501, message);
    } else if (s->stopping) {
        request_refuse(r, 503, SHUTTING_DOWN);
    } else if (!s->ready && !r->route->needs_no_model) {
        request_refuse(r, 503, "Loading model");
    } else if (r->route->takes_body && dispatch_join_queue(r, &d) != OK) {
        request_fail(r, &d);
    }
}

static handler *handler_of(const request *r) {
    const delegate *other = r->service->options.delegate;
    bool is_its_own = false;
    for (size_t i = 0; other && i < other->n_routes; i++)
        is_its_own |= r->route == &other->routes[i];
    return other && !is_its_own && !r->route->needs_no_model ? other->handle : r->route->handle;
}

static status handle(request *r, diag *d) {
    TRY(r->route->takes_body ? body_handle(r, handler_of(r), d) : handler_of(r)(r, NULL, d));
    if (r->feed && r->feed->begin)
        return r->feed->begin(r->feed, d);
    /* A stream's headers go out at once. Other replies wait, so that their status can be true. */
    return r->generation && !r->is_stream ? generation_write(r->generation, d) : OK;
}

void dispatch_handle(request *r) {
    diag d;
    if (handle(r, &d) != OK)
        request_fail(r, &d);
}
