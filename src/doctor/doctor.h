/* doctor.h: examines the machine's GPUs and their drivers. Drivers run only in child processes, so
 * one that crashes or hangs becomes a finding. For the main thread. */
#ifndef KEEL_DOCTOR_DOCTOR_H
#define KEEL_DOCTOR_DOCTOR_H

#include "base/json.h"

typedef struct {
    bool full;          /* also checks every kernel, and measures */
    const char *device; /* tries only this one; NULL for all */
    const char *only;   /* runs only the checks with this in their names; NULL for all */
    bool show_paths;    /* personal ones too */
} doctor_options;

/* Fills the object `report`, as docs/doctor.md describes it. `memory` is the arena that is bound
 * for JSON. What is wrong with the machine is in the report, and is no error. */
MUST_USE status doctor_examine(const doctor_options *options, arena *memory, json_t *report,
                               diag *d);

#endif
