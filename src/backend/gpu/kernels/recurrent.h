/* recurrent.h: recurrent layers take three launches: `convolve`, for what needs no state matrix;
 * `scan`; and `gated_norm`. This is what the first two share. */
#ifndef KEEL_BACKEND_GPU_KERNELS_RECURRENT_H
#define KEEL_BACKEND_GPU_KERNELS_RECURRENT_H

#include "backend/gpu/kernels/lanes.h"

INLINE float *mixed_row(const recurrent_args *a, const step_span *span, uint32_t time) {
    return a->mixed + (size_t)(span->first_row + block_z() * a->held + time) * a->mixed_width;
}

INLINE bool starts_afresh(const step_span *span) {
    return span->first_pos == span->commit;
}

#endif
