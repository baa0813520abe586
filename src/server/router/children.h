/* children.h: the processes that the router has started. Only the main thread uses them. It waits
 * by calling children_tend, so logs flow and unloads happen whatever it is waiting for. */
#ifndef KEEL_SERVER_ROUTER_CHILDREN_H
#define KEEL_SERVER_ROUTER_CHILDREN_H

#include "server/router/ledger.h"
#include "server/router/process.h"
#include "server/router/roster.h"

typedef struct {
    process process;
    roster_entry *model; /* once it is ready; until then, whoever started it watches it */
    device_set devices;
    uint64_t stop_ns;
} child;

/* Starts zeroed, but for the roster and the ledger's cap. */
typedef struct {
    roster *roster;
    ledger ledger;
    child items[ROUTER_MAX_LOADED + 8]; /* with one that plans, and some that were called off */
    size_t count;
} children;

/* `*started` stays valid until the next start. */
MUST_USE status children_start(children *all, const process_setup *setup, child **started, diag *d);

/* Makes a child that has reported the server of `m`. */
void children_adopt(children *all, child *c, roster_entry *m, const routed_report *report,
                    const upstream_address *address);

/* Begins to unload a model that has no claims. Hold the roster's lock. */
void children_unload(children *all, child *c);

/* Waits a fraction of a second at most for something to happen, and deals with it. */
void children_tend(children *all);

/* The first asks them all to end. The second does too, and waits until they have. */
void children_signal_all(children *all);
void children_stop_all(children *all);

#endif
