/* blob.h: fetches the content of one file. It grows as HASH.incomplete, and gets its name only
 * when it has the size and the hash that the hub lists. */
#ifndef KEEL_HUB_BLOB_H
#define KEEL_HUB_BLOB_H

#include "hub/cache.h"
#include "hub/client.h"

/* The caller holds the blob's lock. A failure keeps what has arrived for the next call, unless that
 * is known to be wrong. */
MUST_USE status blob_fetch(hub_client *client, const repo_cache *cache, const char *route,
                           const repo_file *file, diag *d);

/* How much of it has yet to be fetched. */
uint64_t blob_missing_bytes(const repo_cache *cache, const repo_file *file);

#endif
