#include "server/gate.h"

#include "server/dispatch.h"
#include "server/keys.h"
#include "server/origins.h"
#include "server/routes.h"

static bool header_is(const request *r, const char *name, const char *value) {
    const char *given = request_header(r, name);
    return given && strcmp(given, value) == 0;
}

/* Another site's image or frame names no origin, yet its GET could make a router load a model. */
static bool is_embedded_elsewhere(const request *r) {
    return header_is(r, "Sec-Fetch-Site", "cross-site") &&
           !header_is(r, "Sec-Fetch-Mode", "cors") && !header_is(r, "Sec-Fetch-Dest", "document");
}

static bool allows_origin(const request *r) {
    const char *origin = request_header(r, "Origin");
    if (!origin && is_embedded_elsewhere(r))
        origin = "null";
    return origin_is_allowed(r->service->options.cors_origins, origin, request_header(r, "Host"));
}

/* A script may change Accept-Language, but cannot remove it, and cannot add a Sec- header. Node's
 * fetch sends a language too, but with a lone Sec-Fetch-Mode, which no browser does. */
static bool is_from_browser(const request *r) {
    const char *agent = request_header(r, "User-Agent");
    if (request_header(r, "Sec-Fetch-Mode"))
        return request_header(r, "Sec-Fetch-Site") != NULL;
    return request_header(r, "Origin") || request_header(r, "Accept-Language") ||
           (agent && strstr(agent, "Mozilla/") == agent && !strstr(agent, "PowerShell"));
}

/* Browsers send Sec-Fetch-Site to a name only over TLS, so a certificate has proved that name. */
static bool came_through_tls_proxy(const request *r) {
    static const char *const marks[] = {"Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Proto",
                                        "X-Real-IP"};
    bool is_forwarded = false;
    for (size_t i = 0; i < COUNT(marks); i++)
        is_forwarded |= request_header(r, marks[i]) != NULL;
    return is_forwarded && request_header(r, "Sec-Fetch-Site");
}

/* A site can point its own name at this machine. Its page's GETs then name no other origin. */
static bool may_be_rebound(const request *r) {
    const server_options *options = &r->service->options;
    return is_from_browser(r) && !came_through_tls_proxy(r) &&
           !host_is_trusted(options, request_header(r, "Host"), request_header(r, "Referer"));
}

/* Over plain HTTP, browsers send Sec-Fetch- headers only to this machine's own names. A link then
 * looks like a frame, so both may have the page and its files, and nothing that needs a model. */
static bool is_referred_from_elsewhere(const request *r) {
    if (!r->route || r->route->takes_body || r->route->needs_no_model)
        return false;
    return is_from_browser(r) && !request_header(r, "Origin") &&
           !request_header(r, "Sec-Fetch-Site") &&
           !referer_is_allowed(r->service->options.cors_origins, request_header(r, "Referer"),
                               request_header(r, "Host"));
}

void gate_judge(request *r, const char *method, const char *path) {
    string_list keys = r->service->options.api_keys;
    route_find(r, method, path);
    bool is_open = r->route && r->route->open;
    bool has_key =
        key_is_accepted(keys, request_header(r, "Authorization"), request_header(r, "X-Api-Key"));
    /* A page's GET from its own host names no origin, except when it is for a script. */
    bool is_own_script = strcmp(method, "GET") == 0 &&
                         origin_is_same(request_header(r, "Origin"), request_header(r, "Host"));
    bool is_allowed = allows_origin(r);
    r->allowed_origin = is_allowed ? request_header(r, "Origin") : NULL;
    bool is_foreign = !is_allowed && !is_own_script;
    bool is_unguarded = !is_open && !keys.count;

    if (is_foreign || (is_unguarded && is_referred_from_elsewhere(r)))
        request_refuse(r, 403, "this web origin may not call the server; add it to --cors-origins");
    else if (strcmp(method, "OPTIONS") == 0)
        r->http_status = 204;
    else if (!is_open && !has_key)
        request_refuse(r, 401, "Invalid API Key");
    else if (is_unguarded && may_be_rebound(r))
        request_refuse(r, 403,
                       "a browser may not read from the server under this host name; use its IP "
                       "address, or add the name's origin to --cors-origins");
    else
        dispatch_admit(r, method, path);
}
