/* stand_in.h: enough of a model on the hub to plan it. Each stand-in is a temporary file of the
 * real one's name and size, with its header and then a hole. They never enter a cache. */
#ifndef KEEL_HUB_STAND_IN_H
#define KEEL_HUB_STAND_IN_H

#include "hub/cache.h"
#include "hub/client.h"

/* `path` becomes that of the first file. The folder is removed however the program ends. */
MUST_USE status stand_ins_make(hub_client *client, const repo_name *name,
                               const repo_listing *wanted, char path[PATH_MAX], diag *d);

#endif
