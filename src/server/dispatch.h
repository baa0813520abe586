/* dispatch.h: admits a request whose route has been looked up, and runs its handler. */
#ifndef KEEL_SERVER_DISPATCH_H
#define KEEL_SERVER_DISPATCH_H

#include "server/request.h"

/* Refuses a request that cannot be served, now or ever. Never waits. */
void dispatch_admit(request *r, const char *method, const char *path);

/* Counts a request that may take long toward server_max_jobs. Those with a body are counted. */
MUST_USE status dispatch_join_queue(request *r, diag *d);

/* Once the body is in: makes the reply of an admitted request, or the start of it. */
void dispatch_handle(request *r);

#endif
