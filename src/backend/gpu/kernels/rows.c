/* Kernels that move or scale whole rows. Unless they say otherwise, one block a row. */
#include "backend/gpu/kernels/weights.h"

INLINE void decode_row(weight_form form, matrix m, uint32_t row, float *out) {
    uint32_t groups = m.width / GROUP;
    for (uint32_t g = thread_index(); g < groups; g += ROW_THREADS) {
        packed_group packed = fetch_group(form, find_planes(form, m), row * groups + g);
        weight_group w = decode_group(form, packed, g);
        UNROLL
        for (uint32_t i = 0; i < GROUP; i++) {
            float code = (float)(int8_t)(w.codes[i / 4] >> (i % 4 * 8)) * code_unit(form);
            out[g * GROUP + i] = code * w.scale[i / 16] + w.offset[i / 16];
        }
    }
}

KERNEL(embed, ROW_THREADS, 1, embed_args) {
    if (block_x() >= a.step->n_rows)
        return;
    stage_small_grids(ROW_THREADS);
    barrier();
    uint32_t token = step_rows(a.step)[block_x()].token;
    float *out = a.out + (size_t)block_x() * a.table.width;
#define DECODE_ROW(type, ...)                                                                      \
    case type:                                                                                     \
        decode_row((weight_form){type, __VA_ARGS__}, a.table, token, out);                         \
        break;
    switch (a.table.type) {
        QUANTISED_TYPES(DECODE_ROW)
    default:
        for (uint32_t i = thread_index(); i < a.table.width; i += ROW_THREADS)
            out[i] = float_weight(a.table.type, a.table.data, (size_t)token * a.table.width + i);
    }
}

/* Block y is a run of the row. */
KERNEL(gather, ROW_THREADS, 1, gather_args) {
    if (block_x() >= a.step->n_outputs)
        return;
    size_t from = step_outputs(a.step)[block_x()], to = block_x();
    uint32_t i = block_y() * ROW_THREADS + thread_index();
    if (i < a.width)
        a.out[to * a.width + i] = a.in[from * a.width + i];
}

/* Block y is the row. */
KERNEL(gate, ROW_THREADS, 1, gate_args) {
    size_t row = block_y();
    uint32_t i = block_x() * ROW_THREADS + thread_index();
    if (row < *a.n_tokens && i < a.width)
        a.x[row * a.width + i] *=
            sigmoid(a.gate[row * a.gate_width + i / (a.width / a.gate_width)]);
}

/* One block, which notes when all the work before it was done. */
KERNEL(mark, WARP_THREADS, 1, mark_args) {
    if (thread_index() == 0)
        *a.ticks = steady_ticks();
}
