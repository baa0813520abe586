/* hip_search.h: finds the copies of AMD's HIP runtime on this machine. It only looks at files. */
#ifndef KEEL_BACKEND_GPU_HIP_SEARCH_H
#define KEEL_BACKEND_GPU_HIP_SEARCH_H

#include "backend/device.h"

#include <limits.h>

#define HIP_MAX_RUNTIMES MAX_DRIVERS

typedef struct {
    char path[PATH_MAX];
    bool is_bundled; /* only LD_LIBRARY_PATH leads to it, as with a launcher's own copy */
} hip_runtime;

/* In the order in which to try them: the system's, and then the bundled ones. */
uint32_t hip_find_runtimes(hip_runtime found[HIP_MAX_RUNTIMES]);

/* Whether a folder on LD_LIBRARY_PATH has parts of another ROCm than this runtime's. */
bool hip_is_foreign_folder(const char *folder, const hip_runtime *runtime);

#endif
