/* cuda_overlap.h: from compute capability 9.0 on, a kernel may start while the one before it ends.
 * That hides the launch, and lets it prefetch its weights (EARLY_KERNEL in kernels/lanes.h). */
#ifndef KEEL_BACKEND_GPU_CUDA_OVERLAP_H
#define KEEL_BACKEND_GPU_CUDA_OVERLAP_H

#include "backend/gpu/driver.h"

/* Called once, with libcuda and the functions that were found in it. */
void overlap_prepare(void *library, const gpu_driver *cuda);

/* A driver that loads and launches kernels so, or `cuda` if the card or its driver is too old. */
const gpu_driver *overlapping_driver(const gpu_driver *cuda, int ordinal);

#endif
