/* Products with a few tokens, where speed is the rate at which weights are read.
 *
 * A task is two rows: neighbours, or one each of gate and up. It goes to a whole warp, or to part
 * of one if rows are short, and those lanes stride along both rows. Quantised weights meet an input
 * that is rounded to bytes, with a scale a group. */
#include "backend/gpu/kernels/project.h"

typedef struct {
    matrix weights[2]; /* of one type and shape */
    const float *biases[2];
    uint32_t rows[2]; /* in the stack */
    float *out;       /* the first row's result for pair 0 */
    uint32_t out_width;
    bool wanted; /* lanes past the last task repeat it, and drop the result */
} row_pair;

INLINE uint32_t task_lanes(const project_args *a) {
    return 1u << a->task_bits;
}

/* The tasks of a warp are a run, from first_task on and every task_stride. Consecutive runs go to
 * different blocks, so that a short matrix still uses every unit. */
INLINE uint32_t first_task(const project_args *a) {
    return (warp_index() * a->blocks + block_x()) * WARP >> a->task_bits;
}

INLINE uint32_t task_stride(const project_args *a, uint32_t threads) {
    return a->blocks * threads >> a->task_bits;
}

INLINE uint32_t task_lane(const project_args *a) {
    return thread_index() & (task_lanes(a) - 1);
}

/* In kernels where block y is a token's pair and block z the token. */
typedef struct {
    uint32_t number, input;
} block_pair;

INLINE block_pair find_pair(const project_args *a) {
    uint32_t pair = block_z() * a->pairs.fan + block_y();
    return (block_pair){pair, a->pairs_per_input == 1 ? pair : block_z()};
}

INLINE uint32_t find_matrix(const project_args *a, block_pair pair) {
    return a->pairs.choices ? a->pairs.choices[pair.number] : block_y();
}

/* By the last warp, which has the least of a short input to round. */
INLINE void prefetch_weights(const project_args *a, block_pair pair, uint32_t threads) {
    uint32_t i = threads - 1 - thread_index();
    if (i >= EARLY_RANGES || a->early[i].bytes == 0 || pair.number >= count_pairs(a))
        return;
    early_range range = a->early[i];
    size_t at = (size_t)find_matrix(a, pair) * range.matrix_bytes + block_x() * range.bytes;
    prefetch(range.start + at, range.bytes);
}

INLINE row_pair find_rows(const project_args *a, uint32_t warp_task, uint32_t matrix_index) {
    uint32_t wanted = warp_task + (lane_index() >> a->task_bits);
    uint32_t task = least(wanted, a->n_tasks - 1);
    bool gated = a->result == RESULT_GATED;
    const part_args *first = &a->parts[part_of_task(a, task)], *second = first + gated;
    uint32_t row = gated ? task : 2 * (task - first->first_task), base = matrix_index * first->rows;
    /* NOLINTBEGIN(clang-analyzer-security.ArrayBound): a gated task's part is the first of two */
    row_pair pair = {.weights = {first->weight, first->weight},
                     .biases = {first->bias, second->bias},
                     .rows = {base + row, base + least(row + !gated, first->rows - 1)},
                     .out = first->out + row,
                     .out_width = first->rows,
                     .wanted = task == wanted};
    pair.weights[1].data = second->weight.data;
    /* NOLINTEND(clang-analyzer-security.ArrayBound) */
    return pair;
}

/* Adds up over the lanes of a task that differ in `first_mask` and the bits above. */
INLINE float task_sum(const project_args *a, float value, uint32_t first_mask) {
    for (uint32_t mask = first_mask; mask < least(task_lanes(a), WARP); mask *= 2)
        value += shuffle_xor(value, mask);
    return value;
}

/* Where a lane's result goes, and what that needs from memory, which is asked for before the
 * weights. Even lanes have the first row and odd lanes the second. */
typedef struct {
    float *out; /* NULL in lanes that write nothing */
    float bias, old;
} result_place;

INLINE result_place find_place(const project_args *a, row_pair rows, uint32_t pair) {
    bool second = lane_index() % 2;
    const float *bias = second ? rows.biases[1] : rows.biases[0];
    result_place place = {.bias = bias ? bias[second ? rows.rows[1] : rows.rows[0]] : 0};
    if (rows.wanted && task_lane(a) <= rows.rows[1] - rows.rows[0]) {
        place.out = rows.out + (size_t)pair * rows.out_width + second;
        place.old = old_result(a, place.out);
    }
    return place;
}

/* `sums` are each lane's shares of the two rows' products with one input. */
INLINE void finish_rows(const project_args *a, result_place place, f32x2 sums, float scale) {
    bool second = lane_index() % 2;
    float y = (second ? sums[1] : sums[0]) + shuffle_xor(second ? sums[0] : sums[1], 1);
    y = task_sum(a, y, 2) * scale + place.bias;
    if (a->result == RESULT_GATED)
        y = gated_activation(a, y, shuffle_xor(y, 1));
    if (place.out)
        *place.out = new_result(a, place.old, y);
}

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

INLINE float dot_eight(uint32_t type, const uint8_t *data, size_t at, eight_floats x) {
    eight_floats w;
    if (type == DTYPE_F32) {
        w = *(const eight_floats *)((const float *)data + at);
    } else {
        u32x4 bits = load_once((const u32x4 *)((const uint16_t *)data + at));
        f32x2 p[4] = {float_pair(type, bits[0]), float_pair(type, bits[1]),
                      float_pair(type, bits[2]), float_pair(type, bits[3])};
        w.low = (f32x4){p[0][0], p[0][1], p[1][0], p[1][1]};
        w.high = (f32x4){p[2][0], p[2][1], p[3][0], p[3][1]};
    }
    f32x4 products = w.low * x.low + w.high * x.high;
    return (products[0] + products[1]) + (products[2] + products[3]);
}

INLINE f32x2 dot_float_rows(const project_args *a, uint32_t type, row_pair pair, uint32_t token,
                            float *squares) {
    const uint8_t *data[2] = {pair.weights[0].data, pair.weights[1].data};
    size_t start[2] = {(size_t)pair.rows[0] * a->width, (size_t)pair.rows[1] * a->width};
    f32x2 sums = {0, 0};
    if (a->width % 8 == 0) {
        for (uint32_t at = task_lane(a) * 8; at < a->width; at += task_lanes(a) * 8) {
            eight_floats x = load_input(a, token, at, squares);
            sums[0] += dot_eight(type, data[0], start[0] + at, x);
            sums[1] += dot_eight(type, data[1], start[1] + at, x);
        }
        return sums;
    }
    for (uint32_t at = task_lane(a); at < a->width; at += task_lanes(a)) {
        float x = a->in[(size_t)token * a->width + at];
        *squares += x * x;
        x *= a->norm ? a->norm[at] : 1;
        sums[0] += x * float_weight(type, data[0], start[0] + at);
        sums[1] += x * float_weight(type, data[1], start[1] + at);
    }
    return sums;
}

/* Float weights of any width, in full precision. Where tasks are few, as in a router, each has a
 * whole block, since every round of loads costs a trip to memory. */
EARLY_KERNEL(matvec_float, MATVEC_BATCH_THREADS, 4, project_args) {
    SHARED float spare[3 * WARP];
    block_pair pair = find_pair(&a);
    uint32_t n_pairs = count_pairs(&a);
    prefetch_weights(&a, pair, MATVEC_BATCH_THREADS);
    await_previous();
    if (pair.number >= n_pairs)
        return;
    bool whole_block = task_lanes(&a) > WARP;
    uint32_t stride = task_stride(&a, MATVEC_BATCH_THREADS);
    for (uint32_t task = whole_block ? block_x() : first_task(&a); task < a.n_tasks;
         task += stride) {
        row_pair rows = find_rows(&a, task, find_matrix(&a, pair));
        result_place place = find_place(&a, rows, pair.number);
        float squares = 0;
        f32x2 sums;
        if (rows.weights[0].type == DTYPE_F32)
            sums = dot_float_rows(&a, DTYPE_F32, rows, pair.input, &squares);
        else if (rows.weights[0].type == DTYPE_F16)
            sums = dot_float_rows(&a, DTYPE_F16, rows, pair.input, &squares);
        else
            sums = dot_float_rows(&a, DTYPE_BF16, rows, pair.input, &squares);
        if (whole_block) { /* It has no other task, so `spare` is used once. */
            float *exchange = shared_pointer(float, spare);
            f32x4 shares = {sums[0], sums[1], squares};
            UNROLL
            for (uint32_t i = 0; i < 3; i++)
                shares[i] = exchange_warps(lanes_sum(shares[i], WARP), exchange + i * WARP,
                                           MATVEC_BATCH_THREADS);
            sums = (f32x2){shares[0], shares[1]};
            squares = shares[2];
        }
        finish_rows(&a, place, sums, norm_scale(&a, task_sum(&a, squares, 1)));
    }
}
