/* variants.h: launches that have a few variants, of which the fastest depends on the chip. They are
 * timed once on the user's GPU, and the choice is kept on disk. */
#ifndef KEEL_BACKEND_GPU_VARIANTS_H
#define KEEL_BACKEND_GPU_VARIANTS_H

#include "backend/gpu/gpu.h"

/* The made-up weights and caches have to be more than any GPU's own cache holds. */
#define TIMING_BYTES (256 * MIB)

/* variants.c. Sets gpu->variants, before any stage is bound; one that the vendor's file has set
 * stays. If no choice is on disk, it borrows the device's first block, which has `bytes` of zeros,
 * and leaves it so. With less than TIMING_BYTES, or without a timing_key, the defaults stay. */
MUST_USE status gpu_choose_variants(gpu_device *gpu, uint64_t bytes, diag *d);

#define MAX_VARIANTS 3

/* timing.c. The shortest time of each of a choice's first `count` variants, on work like a
 * model's. `*finished` is false if it gave up at `deadline`. */
MUST_USE status gpu_time_variants(gpu_device *gpu, launch_choice choice, uint32_t count,
                                  uint64_t deadline, float milliseconds[MAX_VARIANTS],
                                  bool *finished, diag *d);

#endif
