/* overlap.h: which neighbouring ops need no barrier between them, as a router and a shared expert.
 * With one token, a barrier and the wait for a small launch cost as much as a small product. */
#ifndef KEEL_BACKEND_VULKAN_OVERLAP_H
#define KEEL_BACKEND_VULKAN_OVERLAP_H

#include "backend/vulkan/recorder.h"

/* Whether `o` may run beside all the ops from `first` up to it. */
bool vulkan_may_overlap(const recorder *r, const op *first, const op *o);

#endif
