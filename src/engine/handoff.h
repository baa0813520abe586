/* handoff.h: the part of a pipeline that carries buffers from one device to another. */
#ifndef KEEL_ENGINE_HANDOFF_H
#define KEEL_ENGINE_HANDOFF_H

#include "engine/pipeline.h"

/* Opens the first GPU's link, if it has one and the host has work, once both have their blocks.
 * Memory that cannot be pinned costs only speed. */
MUST_USE status handoff_open(pipeline *p, const atomic_bool *cancel, diag *d);
void handoff_close(pipeline *p);

/* Brings a stage all that it needs from other devices. */
MUST_USE status handoff_before(pipeline *p, uint32_t stage_index, const step *s, diag *d);

#endif
