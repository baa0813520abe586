/* amd_code.h: the AMD code objects in this build. Each holds all the kernels. */
#ifndef KEEL_BACKEND_GPU_AMD_CODE_H
#define KEEL_BACKEND_GPU_AMD_CODE_H

#include "base/common.h"

typedef struct {
    const char *target; /* "gfx1151", "gfx11-generic" */
    const unsigned char *image;
    size_t bytes;
    uint32_t wave_lanes;
    bool has_matrix_units;
    bool is_generic; /* a code object of version 6, which needs ROCm 6.4 or later */
} amd_code;

/* The chip's own object, or else its family's. `chip` is as HIP names it: "gfx906:xnack-". */
bool amd_code_find(const char *chip, amd_code *out);

#endif
