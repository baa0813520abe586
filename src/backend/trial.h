/* trial.h: a GPU's driver earns trust in a child process before it is loaded into ours, so that one
 * that crashes, hangs or miscalculates costs a few seconds and an error. For start-up, and for one
 * thread at a time. */
#ifndef KEEL_BACKEND_TRIAL_H
#define KEEL_BACKEND_TRIAL_H

#include "backend/device.h"

typedef struct {
    device_info devices[MAX_DEVICES];
    uint32_t count;
    diag trouble; /* why there are none, or why one is left out; as backend.list gives it */
} device_listing;

/* The devices that it finds are marked as needing a trial. Of several drivers, it takes the first
 * that finds any. */
void trial_list(const backend *b, device_listing *listing);

/* The known-answer check, unless the device has passed it before. The caller may then open it,
 * through the first of the back end's drivers that passed. Try all devices before opening one. */
MUST_USE status trial_run(const device_info *info, diag *d);

/* How the last listing or trial through a driver ended, by the path that use_driver gave. NULL if
 * there has been none. */
const diag *trial_outcome(const char *path);

int trial_patience_ms(void); /* for child_call */

/* For device.c. A child cannot use a driver that we have loaded, nor share a card that we have
 * open, so then a trial runs in this process. */
void trial_note_loaded(const backend *b);
void trial_count_open(int change);

#endif
