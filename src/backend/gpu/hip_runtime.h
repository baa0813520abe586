/* hip_runtime.h: chooses one of the machine's HIP runtimes, and loads it. A process loads at most
 * one, and keeps it. For start-up, and for one thread at a time. */
#ifndef KEEL_BACKEND_GPU_HIP_RUNTIME_H
#define KEEL_BACKEND_GPU_HIP_RUNTIME_H

#include "backend/gpu/hip_api.h"

typedef struct {
    gpu_driver driver;
    /* NOLINTNEXTLINE(bugprone-macro-parentheses): these are declarators */
#define DECLARE(field, symbol, parameters) int(*field) parameters;
    HIP_FUNCTIONS(DECLARE)
#undef DECLARE
    int major, minor; /* of ROCm */
} hip_library;

/* As backend.prepare and backend.use_driver. */
void hip_prepare(void);
const char *hip_use_runtime(uint32_t n);

/* Loads and starts the runtime in use, which at first is the best. ERR_UNSUPPORTED if there is
 * none, or if it sees no GPU. */
MUST_USE status hip_load(const hip_library **library, diag *d);

#endif
