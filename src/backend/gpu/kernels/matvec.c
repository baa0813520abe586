/* Quantised products with a few tokens, where speed is the rate at which weights are read. They
 * meet an input that is rounded to bytes, with a scale a group. */
#include "backend/gpu/kernels/tasks.h"

typedef struct {
    u32x4 *low, *high; /* values 0 to 15 and 16 to 31 of each group */
    f32x2 *scale_and_sum;
} byte_input;

INLINE byte_input find_bytes(void *memory, uint32_t width, uint32_t token) {
    u32x4 *low = (u32x4 *)((uint8_t *)memory + token * quantised_input_bytes(width));
    uint32_t groups = width / GROUP;
    return (byte_input){low, low + groups, (f32x2 *)(low + 2 * groups)};
}

/* The nearest integer, ties to even, in the low byte: adding 1.5 * 2^23 does the rounding. Only for
 * packing into words, as NVIDIA's assembler turns a byte store of this into a conversion. */
INLINE uint32_t round_to_byte(float value) {
    return as_bits(value + 0x1.8p23f) & 0xff;
}

INLINE uint32_t pack_bytes(f32x4 x) {
    return round_to_byte(x[0]) | round_to_byte(x[1]) << 8 | round_to_byte(x[2]) << 16 |
           round_to_byte(x[3]) << 24;
}

/* Four lanes to a group. */
INLINE void quantise_eight(const project_args *a, eight_floats x, uint32_t at, byte_input out) {
    f32x4 both = x.low + x.high;
    float sum = lanes_sum((both[0] + both[1]) + (both[2] + both[3]), 4);
    float scale = lanes_max(largest_magnitude(x), 4) * (1.0f / 127);
    float inverse = scale > 1e-30f ? fast_inverse(scale) : 0;
    if (at < a->width) {
        u32x2 *half = (u32x2 *)((at % GROUP < 16 ? out.low : out.high) + at / GROUP);
        half[at / 8 % 2] = (u32x2){pack_bytes(x.low * inverse), pack_bytes(x.high * inverse)};
        if (at % GROUP == 0)
            out.scale_and_sum[at / GROUP] = (f32x2){scale, sum};
    }
}

#define INPUT_LOADS 4u /* that a lane has in flight */

/* The whole block rounds one token's input. Ends in a barrier, and returns the norm's scale. */
INLINE float quantise_input(const project_args *a, uint32_t token, byte_input out, float *spare,
                            uint32_t threads) {
    float squares = 0;
    uint32_t stride = threads * 8;
    NO_UNROLL
    for (uint32_t first = warp_index() * WARP * 8; first < a->width;
         first += INPUT_LOADS * stride) {
        fetched_input fetched[INPUT_LOADS];
        UNROLL
        for (uint32_t i = 0; i < INPUT_LOADS; i++)
            fetched[i] = fetch_input(a, token, first + i * stride + lane_index() * 8);
        UNROLL
        for (uint32_t i = 0; i < INPUT_LOADS; i++) {
            uint32_t at = first + i * stride;
            if (at < a->width)
                quantise_eight(a, normed_input(a, fetched[i], &squares), at + lane_index() * 8,
                               out);
        }
    }
    if (!a->norm) {
        barrier();
        return 1;
    }
    squares = exchange_warps(lanes_sum(squares, WARP), spare, threads);
    return norm_scale(a, lanes_sum(squares, WARP));
}

INLINE void dot_rows_of(weight_form form, const project_args *a, row_pair rows,
                        const byte_input *inputs, uint32_t tokens, f32x2 *sums) {
    uint32_t groups = a->width / GROUP, lanes = task_lanes(a);
    uint32_t passes = tokens == 1 ? MATVEC_PASSES : 2;
    weight_planes planes[2] = {find_planes(form, rows.weights[0]),
                               find_planes(form, rows.weights[1])};
    NO_UNROLL
    for (uint32_t first = task_lane(a); first < groups; first += passes * lanes) {
        packed_group packed[MATVEC_PASSES][2];
        UNROLL
        for (uint32_t i = 0; i < passes; i++) {
            /* Past the end, load group 0 and ignore it: a branch would serialise the loads. */
            uint32_t g = first + i * lanes < groups ? first + i * lanes : 0;
            packed[i][0] = fetch_group(form, planes[0], rows.rows[0] * groups + g);
            packed[i][1] = fetch_group(form, planes[1], rows.rows[1] * groups + g);
        }
        UNROLL
        for (uint32_t i = 0; i < passes; i++) {
            bool inside = first + i * lanes < groups;
            uint32_t g = inside ? first + i * lanes : 0;
            weight_group w[2] = {decode_group(form, packed[i][0], g),
                                 decode_group(form, packed[i][1], g)};
            UNROLL
            for (uint32_t t = 0; t < tokens; t++) {
                u32x4 low = inputs[t].low[g], high = inputs[t].high[g];
                f32x2 scale_and_sum = inside ? inputs[t].scale_and_sum[g] : (f32x2){0, 0};
                sums[t][0] += dot_group(form, w[0], low, high, scale_and_sum);
                sums[t][1] += dot_group(form, w[1], low, high, scale_and_sum);
            }
        }
    }
}

INLINE void dot_rows(const project_args *a, row_pair rows, const byte_input *inputs,
                     uint32_t tokens, f32x2 *sums) {
#define DOT_ROWS(type, ...)                                                                        \
    case type:                                                                                     \
        dot_rows_of((weight_form){type, __VA_ARGS__}, a, rows, inputs, tokens, sums);              \
        break;
    switch (rows.weights[0].type) {
        QUANTISED_TYPES(DOT_ROWS)
    default:
        break;
    }
}

/* Every block rounds its input for itself, which costs less than another launch. It does so before
 * it knows whether the step has that pair, to overlap the two loads. */
EARLY_KERNEL(matvec, MATVEC_THREADS, 1, project_args) {
    SHARED uint8_t bytes[MATVEC_MAX_WIDTH / GROUP * 40];
    SHARED float spare[WARP];
    block_pair pair = find_pair(&a);
    uint32_t n_pairs = count_pairs(&a);
    prefetch_weights(&a, pair, MATVEC_THREADS);
    if (a.has_small_grid)
        stage_small_grids(MATVEC_THREADS);
    await_previous();
    uint32_t matrix_index = find_matrix(&a, pair);
    byte_input input = find_bytes(shared_pointer(uint8_t, bytes), a.width, 0);
    float scale =
        quantise_input(&a, pair.input, input, shared_pointer(float, spare), MATVEC_THREADS);
    if (pair.number >= n_pairs)
        return;
    for (uint32_t task = first_task(&a); task < a.n_tasks;
         task += task_stride(&a, MATVEC_THREADS)) {
        row_pair rows = find_rows(&a, task, matrix_index);
        result_place place = find_place(&a, rows, pair.number);
        f32x2 sums = {0, 0};
        dot_rows(&a, rows, &input, 1, &sums);
        finish_rows(&a, place, sums, scale);
    }
}

/* One block a token. */
KERNEL(input_to_bytes, ROW_THREADS, 1, project_args) {
    SHARED float spare[WARP];
    uint32_t token = block_x();
    if (token >= count_pairs(&a))
        return;
    byte_input out = find_bytes(a.converted, a.width, token);
    float scale = quantise_input(&a, token, out, shared_pointer(float, spare), ROW_THREADS);
    if (thread_index() == 0)
        a.scales[token] = scale;
}

/* For plain products, after input_to_bytes. Block y takes MATVEC_BATCH tokens. */
KERNEL(matvec_batch, MATVEC_BATCH_THREADS, 2, project_args) {
    uint32_t first = block_y() * MATVEC_BATCH, n_tokens = count_pairs(&a);
    if (first >= n_tokens)
        return;
    provide_grids(&a, MATVEC_BATCH_THREADS);
    byte_input inputs[MATVEC_BATCH];
    UNROLL
    for (uint32_t t = 0; t < MATVEC_BATCH; t++)
        inputs[t] = find_bytes(a.converted, a.width, least(first + t, n_tokens - 1));
    uint32_t stride = task_stride(&a, MATVEC_BATCH_THREADS);
    for (uint32_t task = first_task(&a); task < a.n_tasks; task += stride) {
        row_pair rows = find_rows(&a, task, 0);
        f32x2 sums[MATVEC_BATCH] = {0};
        dot_rows(&a, rows, inputs, MATVEC_BATCH, sums);
        UNROLL
        for (uint32_t t = 0; t < MATVEC_BATCH; t++) {
            if (first + t < n_tokens)
                finish_rows(&a, find_place(&a, rows, first + t), sums[t], a.scales[first + t]);
        }
    }
}
