/* marks.h: times the ops of a stage with a one-thread kernel between them that notes the device's
 * clock. Unlike a driver's events, it can be recorded with the other launches, on every driver. */
#ifndef KEEL_BACKEND_GPU_MARKS_H
#define KEEL_BACKEND_GPU_MARKS_H

#include "backend/gpu/gpu.h"

/* Zeroed for a stage that is not timed. */
typedef struct {
    uint32_t n_ops;
    uint64_t *ticks; /* pinned host memory, which kernels write */
    /* One moment on both clocks. Chips differ in how fast they tick, so that is measured. */
    uint64_t origin_ticks, origin_ns;
} gpu_marks;

/* They must be closed after a failure too. */
MUST_USE status marks_open(gpu_device *gpu, const stage *s, gpu_marks *m, diag *d);
void marks_close(gpu_device *gpu, gpu_marks *m);

/* Queues the mark that follows the first `n_done` ops, for each number from 0 to all of them. */
MUST_USE status marks_launch(gpu_device *gpu, const gpu_marks *m, uint32_t n_done, diag *d);

/* As runner_times. */
MUST_USE status marks_read(gpu_device *gpu, const gpu_marks *m, double *op_ns, diag *d);

#endif
