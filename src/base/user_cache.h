/* user_cache.h: files that only save time at the next start, in $XDG_CACHE_HOME/keel. */
#ifndef KEEL_BASE_USER_CACHE_H
#define KEEL_BASE_USER_CACHE_H

#include "base/common.h"

#include <limits.h>

/* Makes the folders too. False if the user has no such place. */
bool user_cache_path(const char *name, char path[PATH_MAX]);

/* For naming and checking such files; no defence against forgery. */
uint64_t user_cache_hash(const void *bytes, size_t count);

#endif
