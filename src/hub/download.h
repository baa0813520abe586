/* download.h: brings files from the hub into the cache. */
#ifndef KEEL_HUB_DOWNLOAD_H
#define KEEL_HUB_DOWNLOAD_H

#include "hub/cache.h"
#include "hub/client.h"

/* Puts every file of `wanted` into its commit's snapshot, in order, and fetches only the bytes that
 * the cache lacks. */
MUST_USE status download_files(hub_client *client, const repo_cache *cache, const repo_name *name,
                               const repo_listing *wanted, diag *d);

/* Whether the commit's snapshot has them all. */
bool download_is_complete(const repo_cache *cache, const repo_listing *wanted);

void download_route(const repo_name *name, const char *commit, const char *file,
                    char route[PATH_MAX]);

#endif
