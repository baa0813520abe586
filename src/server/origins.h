/* origins.h: which web origins and host names may call. A header that is absent is NULL. */
#ifndef KEEL_SERVER_ORIGINS_H
#define KEEL_SERVER_ORIGINS_H

#include "server/server.h"

/* Takes the Origin and Host headers. `allowed` is server_options.cors_origins. */
bool origin_is_allowed(string_list allowed, const char *origin, const char *host);

/* Likewise for the Referer header. A page of the host that it calls is allowed, on any port. */
bool referer_is_allowed(string_list allowed, const char *referer, const char *host);

/* Whether the name that a browser called is one that no other site can have: an address, a name
 * outside the public DNS, or one that the options give. Takes the Host and Referer headers. */
bool host_is_trusted(const server_options *options, const char *host, const char *referer);

/* Whether the page that calls came from the host that it calls. */
bool origin_is_same(const char *origin, const char *host);

#endif
