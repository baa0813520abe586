/* The end of a recurrent layer. */
#include "backend/gpu/kernels/lanes.h"

#define NORM_LOADS 4u /* that a lane has in flight */

/* Values `first` and on of a run. Past its end, y is zero. */
typedef struct {
    float y[NORM_LOADS], z[NORM_LOADS], norm[NORM_LOADS];
} norm_piece;

INLINE norm_piece load_piece(const recurrent_args *a, size_t run, uint32_t first) {
    const float *norm = a->beta ? a->norm : a->norm + block_x() * a->norm_size;
    norm_piece p;
    UNROLL
    for (uint32_t i = 0; i < NORM_LOADS; i++) {
        uint32_t at = first + i * WARP + lane_index();
        bool inside = at < a->norm_size;
        p.y[i] = inside ? a->out[run + at] : 0;
        p.z[i] = inside ? a->z[run + at] : 0;
        p.norm[i] = inside ? norm[at] : 0;
    }
    return p;
}

INLINE float piece_squares(const recurrent_args *a, norm_piece p) {
    float squares = 0;
    UNROLL
    for (uint32_t i = 0; i < NORM_LOADS; i++) {
        float value = a->beta ? p.y[i] : p.y[i] * silu(p.z[i]);
        squares += value * value;
    }
    return squares;
}

INLINE void store_piece(const recurrent_args *a, size_t run, uint32_t first, norm_piece p,
                        float scale) {
    UNROLL
    for (uint32_t i = 0; i < NORM_LOADS; i++) {
        uint32_t at = first + i * WARP + lane_index();
        if (at < a->norm_size)
            a->out[run + at] = p.y[i] * scale * p.norm[i] * silu(p.z[i]);
    }
}

/* In place, a warp for each run that is normed together. Block y is the row. */
EARLY_KERNEL(gated_norm, WARP_THREADS, 1, recurrent_args) {
    if (block_y() >= a.step->n_rows)
        return;
    await_previous();
    size_t run = (size_t)block_y() * a.value_heads * a.value_size + block_x() * a.norm_size;
    uint32_t stride = NORM_LOADS * WARP;
    norm_piece first = load_piece(&a, run, 0); /* which is all, under the delta rule */
    float squares = piece_squares(&a, first);
    for (uint32_t at = stride; at < a.norm_size; at += stride)
        squares += piece_squares(&a, load_piece(&a, run, at));
    float scale = fast_rsqrt(lanes_sum(squares, WARP) / (float)a.norm_size + a.eps);
    store_piece(&a, run, 0, first, scale);
    for (uint32_t at = stride; at < a.norm_size; at += stride)
        store_piece(&a, run, at, load_piece(&a, run, at), scale);
}
