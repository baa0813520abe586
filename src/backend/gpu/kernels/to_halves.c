/* Turns a product's input into f16 for the matrix tiles, norm included. Grid: input rows. */
#include "backend/gpu/kernels/tiles.h"

/* Inputs are scaled to this peak, so that none overflows f16 and few lose bits. */
#define INPUT_PEAK 1024.0f
#define INPUT_STRIDE (ROW_THREADS * 8)

/* The thread's next `loads` pieces of a row, from `first` on. */
INLINE void load_inputs(const project_args *a, uint32_t loads, uint32_t first, eight_floats *x,
                        float *squares) {
    fetched_input fetched[LONG_ROW_LOADS];
    UNROLL
    for (uint32_t i = 0; i < loads; i++)
        fetched[i] = fetch_input(a, block_x(), first + i * INPUT_STRIDE);
    UNROLL
    for (uint32_t i = 0; i < loads; i++)
        x[i] = normed_input(a, fetched[i], squares);
}

/* With more than `loads` pieces for each lane, it goes through the row twice: there and back. */
INLINE void convert_row(const project_args *a, uint32_t loads, float *exchange) {
    uint32_t token = block_x(), n_inputs = count_pairs(a) / a->pairs_per_input;
    await_previous();
    if (token >= n_inputs)
        return;
    float squares = 0, peak = 0;
    eight_floats x[LONG_ROW_LOADS];
    uint32_t padded = padded_halves(a->width), rounds = ceil_div(padded, loads * INPUT_STRIDE);
    NO_UNROLL
    for (uint32_t round = 0; round < rounds; round++) {
        load_inputs(a, loads, round * loads * INPUT_STRIDE + thread_index() * 8, x, &squares);
        UNROLL
        for (uint32_t i = 0; i < loads; i++)
            peak = __builtin_fmaxf(peak, largest_magnitude(x[i]));
    }
    squares = lanes_sum(exchange_warps(lanes_sum(squares, WARP), exchange, ROW_THREADS), WARP);
    peak = lanes_max(exchange_warps(lanes_max(peak, WARP), exchange + WARP, ROW_THREADS), WARP);
    peak = __builtin_fmaxf(peak, 1e-30f);
    if (thread_index() == 0)
        a->scales[token] = norm_scale(a, squares) * (peak / INPUT_PEAK);

    u32x4 *out =
        (u32x4 *)a->converted + (a->interleaved ? interleaved_row(a, token) : token * (padded / 8));
    float gain = INPUT_PEAK / peak;
    NO_UNROLL
    for (uint32_t round = rounds; round-- > 0;) {
        uint32_t first = round * loads * INPUT_STRIDE + thread_index() * 8;
        if (round + 1 < rounds)
            load_inputs(a, loads, first, x, &squares);
        UNROLL
        for (uint32_t i = 0; i < loads; i++) {
            uint32_t at = first + i * INPUT_STRIDE;
            if (at >= padded)
                continue;
            uint32_t piece = a->interleaved ? interleaved_piece(at / GROUP, at / 8 % 4) : at / 8;
            f32x4 low = x[i].low * gain, high = x[i].high * gain;
            out[piece] = (u32x4){pack_halves(low[0], low[1]), pack_halves(low[2], low[3]),
                                 pack_halves(high[0], high[1]), pack_halves(high[2], high[3])};
        }
    }
}

EARLY_KERNEL(input_to_halves, ROW_THREADS, 5, project_args) {
    SHARED float spare[2 * WARP];
    convert_row(&a, ROW_LOADS, shared_pointer(float, spare));
}

/* For a few long rows with no norm, whose time is that of their trips to memory. */
EARLY_KERNEL(long_input_to_halves, ROW_THREADS, 2, project_args) {
    SHARED float spare[2 * WARP];
    if (a.norm) /* which would take as many registers again */
        __builtin_trap();
    convert_row(&a, LONG_ROW_LOADS, shared_pointer(float, spare));
}
