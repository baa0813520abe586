/* profile.h: where the time of steps goes. Each stage has a second, timed runner, which takes the
 * place of the first while a profile is being made; other steps are as fast as without. */
#ifndef KEEL_ENGINE_PROFILE_H
#define KEEL_ENGINE_PROFILE_H

#include "backend/device.h"
#include "base/carver.h"
#include "engine/engine.h"

/* Zeroed unless the engine's options ask for it. */
typedef struct {
    bool on;
    runner **spare; /* by stage: those that the pipeline is not using */
    uint32_t n_spare;
    double *op_ns;
    profile_line *lines;
    uint32_t n_lines;
} profiler;

void profile_carve(const engine *e, carver *c, profiler *p);
MUST_USE status profile_open(engine *e, diag *d); /* before the devices are locked */
void profile_close(engine *e);                    /* before the pipeline is */

/* Adds the step that has just been queued, if a profile is being made. */
MUST_USE status profile_step(engine *e, const step *s, diag *d);

#endif
