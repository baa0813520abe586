/* Joins the partial sums of a query whose keys were split. */
#include "backend/gpu/kernels/splits.h"

#define MERGE_LOADS 16u /* that a lane has in flight */

_Static_assert(MAX_SPLITS == 2 * WARP && WARP % MERGE_LOADS == 0, "a lane weighs two splits");

/* Each warp finds the splits' weights for itself. Grid: heads, rows, runs of columns. */
EARLY_KERNEL(attend_merge, ATTEND_THREADS, 1, attention_args) {
    uint32_t used = 1, size = a.values.size, column = block_z() * ATTEND_THREADS + thread_index();
    if (block_y() < a.step->n_rows)
        used = plan_splits(&a, step_spans(a.step)[step_rows(a.step)[block_y()].span]).used;
    await_previous();
    if (used == 1)
        return;
    size_t query = (size_t)block_y() * a.heads + block_x();

    f32x2 peaks = {NO_SCORE, NO_SCORE}, totals = {0, 0};
    UNROLL
    for (uint32_t i = 0; i < 2; i++) {
        if (i * WARP + lane_index() < used) {
            peaks[i] = find_partial(&a, query, i * WARP + lane_index())[size];
            totals[i] = find_partial(&a, query, i * WARP + lane_index())[size + 1];
        }
    }
    float sum = 0, peak = 0;
    f32x2 weights = {0, 0};
    NO_UNROLL
    for (uint32_t first = 0; first < used; first += MERGE_LOADS) {
        float parts[MERGE_LOADS];
        UNROLL
        for (uint32_t i = 0; i < MERGE_LOADS; i++)
            parts[i] =
                first + i < used && column < size ? find_partial(&a, query, first + i)[column] : 0;
        if (first == 0) { /* only now, so that the first parts are already on their way */
            peak = lanes_max(__builtin_fmaxf(peaks[0], peaks[1]), WARP);
            weights = (f32x2){fast_exp2(peaks[0] - peak), fast_exp2(peaks[1] - peak)};
        }
        UNROLL
        for (uint32_t i = 0; i < MERGE_LOADS; i++)
            sum += parts[i] * from_lane(first < WARP ? weights[0] : weights[1], first % WARP + i);
    }
    float total = lanes_sum(weights[0] * totals[0] + weights[1] * totals[1], WARP);
    if (column < size)
        a.out[query * size + column] = sum * final_scale(&a, block_x(), peak, total);
}
