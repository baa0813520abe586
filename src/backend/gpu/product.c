/* Chooses the kernels for a matrix product. */
#include "backend/gpu/launch.h"

#include <math.h>

_Static_assert(MAX_PARTS <= KERNEL_PARTS && MOST_MATRICES == MAX_MATRICES, "see kernels.h");
_Static_assert(SHORTEST_RUN == THIN_TOKENS && RUN_BYTES >= sizeof(pair_run), "likewise");
_Static_assert(HALVES_ALIGN == HALVES_PAD, "likewise");

/* Above these, tiles are faster than the mat-vec; the first is for a device without thin ones. */
#define MAX_BATCH_TOKENS (3 * MATVEC_BATCH)
#define MAX_PAIRS_PER_MATRIX 2
#define MAX_FLOAT_TOKENS 16

/* Above this many pairs for each matrix, square tiles are faster than thin ones. */
#define MAX_THIN_PAIRS (3 * THIN_TOKENS)

/* Wide tiles fit their runs to the GPU, which gains nothing from this many blocks a unit on. */
#define MANY_LARGE_BLOCKS 6
#define DECODING_TOKENS 48 /* their decoding of weights takes as long as multiplying this many */

typedef enum { PATH_BYTES, PATH_FLOAT, PATH_FLOAT_TILES, PATH_TILES, N_PATHS } path;

typedef struct {
    const launcher *launcher;
    const product *product;
    uint32_t pairs, inputs, width;
    bool stacked;
    gpu_pointer scratch;
    product_scratch at;
} product_job;

static uint32_t units_of(const product_job *job) {
    return job->launcher->gpu->base.info.units;
}

static bool has_thin_tiles(const product_job *job) {
    return !job->launcher->gpu->variants[CHOICE_NO_THIN];
}

/* F32 weights never meet f16 tiles: whoever keeps a matrix in F32 wants the precision. */
static path choose_path(const product_job *job, matrix weight, result_kind result) {
    const product *p = job->product;
    dtype type = weight.type;
    bool quantised = dtype_block_values(type) > 1, plain = !job->stacked && p->pairs.fan == 1;
    if (type == DTYPE_F32 && plain && result != RESULT_GATED && job->width % 4 == 0 &&
        p->tokens > MAX_FLOAT_TOKENS && weight.rows <= MAX_GRID / MAX_PARTS * FLOAT_SIDE)
        return PATH_FLOAT_TILES;
    if (type == DTYPE_F32 || job->width % GROUP)
        return PATH_FLOAT;
    bool batches = quantised && !job->stacked && !has_thin_tiles(job);
    bool few = p->tokens <= (batches ? MAX_BATCH_TOKENS : MATVEC_BATCH);
    if (job->stacked && job->pairs <= MAX_PAIRS_PER_MATRIX * p->matrices)
        few = true;
    if (!few || (job->stacked && job->width > MATVEC_MAX_WIDTH))
        return PATH_TILES;
    return quantised ? PATH_BYTES : PATH_FLOAT;
}

/* Numbers the tasks of `rows` weight rows each. Gate and up share theirs. */
static void cut_tasks(project_args *a, uint32_t rows) {
    bool gated = a->result == RESULT_GATED;
    a->n_tasks = 0;
    for (size_t i = 0; i < COUNT(a->parts); i++) {
        a->parts[i].first_task = a->n_tasks;
        if (!gated || i == 0)
            a->n_tasks += (uint32_t)div_up(a->parts[i].rows, gated ? rows / 2 : rows);
    }
}

typedef struct {
    kernel_id id;
    uint32_t threads, blocks_per_unit;
    uint32_t lane_values; /* of a row, that a lane loads in one round */
} matvec_kernel;

static const matvec_kernel one_input = {KERNEL_matvec, MATVEC_THREADS, 1, 4 * GROUP};
static const matvec_kernel batch_inputs = {KERNEL_matvec_batch, MATVEC_BATCH_THREADS, 2, 2 * GROUP};
static const matvec_kernel float_weights = {KERNEL_matvec_float, MATVEC_BATCH_THREADS, 2,
                                            8 * FLOAT_PASSES};

static uint32_t bits_of(uint32_t power_of_two) {
    return (uint32_t)__builtin_ctz(power_of_two);
}

/* Each round of loads costs a trip to memory, so take the lanes a task that need the fewest. */
static uint32_t choose_task_lanes(const project_args *a, const matvec_kernel *k) {
    uint32_t best = WARP;
    uint64_t fewest = UINT64_MAX;
    for (uint32_t lanes = WARP; lanes >= 4; lanes /= 2) {
        uint64_t rounds = div_up(a->n_tasks, a->blocks * k->threads / lanes) *
                          div_up(a->width, lanes * k->lane_values);
        if (rounds < fewest) {
            fewest = rounds;
            best = lanes;
        }
    }
    return best;
}

/* The `passes` (pairs, or batches of tokens) share the GPU. */
static status launch_matvec(const product_job *job, const matvec_kernel *k, grid passes,
                            project_args *a, diag *d) {
    gpu_device *gpu = job->launcher->gpu;
    cut_tasks(a, 2);
    launch_choice choice = k == &one_input ? CHOICE_MATVEC_BLOCKS : CHOICE_BATCH_BLOCKS;
    uint32_t blocks = units_of(job) * k->blocks_per_unit << gpu->variants[choice];
    passes.x = a->blocks = MIN(MAX(blocks / (passes.y * passes.z), 1), a->n_tasks);
    a->task_bits = bits_of(choose_task_lanes(a, k));
    bool few_tasks = (uint64_t)a->n_tasks * job->pairs <= 2 * (uint64_t)blocks;
    if (k->id == KERNEL_matvec_float && few_tasks && a->width > WARP * k->lane_values) {
        passes.x = a->blocks = a->n_tasks;
        a->task_bits = bits_of(k->threads);
    }
    /* The kernel just before the experts' first product is the one that chooses them. */
    if (gpu->launches_early && (!a->pairs.choices || job->product->input_per_pair))
        choose_early_ranges(a, job->stacked ? job->pairs : 1);
    return gpu_launch(gpu, k->id, passes, a, d);
}

static grid each_pair(const product_job *job) {
    return (grid){.y = job->product->pairs.fan, .z = job->product->tokens};
}

static status launch_bytes(const product_job *job, project_args *a, diag *d) {
    if (job->stacked || (job->pairs == 1 && job->width <= MATVEC_MAX_WIDTH))
        return launch_matvec(job, &one_input, each_pair(job), a, d);
    TRY(gpu_launch(job->launcher->gpu, KERNEL_input_to_bytes, (grid){job->inputs, 1, 1}, a, d));
    grid batches = {.y = (uint32_t)div_up(job->pairs, MATVEC_BATCH), .z = 1};
    return launch_matvec(job, &batch_inputs, batches, a, d);
}

static status launch_float_tiles(const product_job *job, project_args *a, diag *d) {
    cut_tasks(a, FLOAT_SIDE);
    grid blocks = {(uint32_t)div_up(job->pairs, FLOAT_SIDE), a->n_tasks, 1};
    return gpu_launch(job->launcher->gpu, KERNEL_matmul_float, blocks, a, d);
}

/* Warps share a task until there are enough to fill the GPU, or too few groups for each. */
static uint32_t choose_thin_threads(const product_job *job, uint64_t tasks, uint32_t per_unit) {
    uint64_t room = (uint64_t)units_of(job) * per_unit * MATMUL_THREADS;
    uint32_t threads = WARP;
    while (threads < MATMUL_THREADS && tasks * threads * 2 <= room && threads * 8 <= job->width)
        threads *= 2;
    return threads;
}

static status launch_thin(const product_job *job, project_args *a, uint32_t runs, diag *d) {
    gpu_device *gpu = job->launcher->gpu;
    uint64_t tasks = (uint64_t)runs * a->n_tasks;
    bool alone = gpu->driver->roomy_kernels && tasks <= 2 * (uint64_t)units_of(job);
    uint32_t threads = choose_thin_threads(job, tasks, alone ? 1 : 2);
    a->task_bits = bits_of(threads);
    grid blocks = {runs, (uint32_t)div_up(a->n_tasks, MATMUL_THREADS / threads), 1};
    return gpu_launch(gpu, alone ? KERNEL_matmul_thin_alone : KERNEL_matmul_thin, blocks, a, d);
}

/* Two blocks share a unit, and all take turns. A stack's runs are as long as they can be. */
static uint32_t choose_wide_run(const product_job *job, uint32_t tasks) {
    uint32_t best = MATMUL_LARGE;
    uint64_t cheapest = UINT64_MAX;
    for (uint32_t run = MATMUL_LARGE; run >= MATMUL_SMALL && !job->stacked; run -= WIDE_STEP) {
        uint64_t turns = div_up(div_up(job->pairs, run) * tasks, 2 * (uint64_t)units_of(job));
        if (turns * (run + DECODING_TOKENS) < cheapest) {
            cheapest = turns * (run + DECODING_TOKENS);
            best = run;
        }
    }
    return best;
}

typedef struct {
    kernel_id kernel;
    uint32_t run_length, task_rows;
} tiling;

/* Large blocks do more for each byte that they load, but must not leave much of the GPU idle. */
static tiling choose_tiling(const product_job *job, project_args *a) {
    const gpu_device *gpu = job->launcher->gpu;
    uint32_t tokens = job->pairs / job->product->matrices;
    if (has_thin_tiles(job) && tokens <= MAX_THIN_PAIRS)
        return (tiling){KERNEL_matmul_thin, THIN_TOKENS, THIN_ROWS};
    cut_tasks(a, MATMUL_LARGE);
    uint64_t large_blocks = div_up(job->pairs, MATMUL_LARGE) * a->n_tasks, units = units_of(job);
    if (gpu->driver->roomy_kernels && (job->stacked || large_blocks < MANY_LARGE_BLOCKS * units)) {
        uint32_t run = choose_wide_run(job, a->n_tasks);
        if (job->stacked || div_up(job->pairs, run) * a->n_tasks >= units)
            return (tiling){KERNEL_matmul_wide, run, MATMUL_LARGE};
    }
    if (tokens > MATMUL_SMALL && large_blocks >= units * 3 / 4 &&
        !gpu->variants[CHOICE_SMALL_TILES])
        return (tiling){KERNEL_matmul_large, MATMUL_LARGE, MATMUL_LARGE};
    return (tiling){KERNEL_matmul_small, MATMUL_SMALL, MATMUL_SMALL};
}

static status launch_grouping(const product_job *job, project_args *a, uint32_t n_runs, diag *d) {
    grouping_args grouping = {.pairs = a->pairs,
                              .sorted = as_argument(job->scratch + job->at.sorted),
                              .runs = as_argument(job->scratch + job->at.runs),
                              .matrices = job->product->matrices,
                              .n_runs = n_runs,
                              .run_length = a->run_length};
    a->sorted = grouping.sorted;
    a->runs = grouping.runs;
    return gpu_launch(job->launcher->gpu, KERNEL_group_pairs, (grid){1, 1, 1}, &grouping, d);
}

static status launch_conversion(const product_job *job, project_args *a, diag *d) {
    bool is_long = a->width > ROW_THREADS * ROW_LOADS * 8;
    bool few = job->inputs <= MAX(2 * units_of(job), THIN_TOKENS);
    kernel_id id =
        is_long && few && !a->norm ? KERNEL_long_input_to_halves : KERNEL_input_to_halves;
    return gpu_launch(job->launcher->gpu, id, (grid){job->inputs, 1, 1}, a, d);
}

static status launch_tiles(const product_job *job, project_args *a, diag *d) {
    gpu_device *gpu = job->launcher->gpu;
    tiling t = choose_tiling(job, a);
    cut_tasks(a, t.task_rows);
    a->run_length = t.run_length;
    a->interleaved = t.kernel == KERNEL_matmul_thin || t.kernel == KERNEL_matmul_wide;
    TRY(launch_conversion(job, a, d));
    grid blocks = {(uint32_t)div_up(job->pairs, t.run_length), a->n_tasks, 1};
    if (job->stacked) {
        blocks.x = most_runs(job->pairs, job->product->matrices, t.run_length);
        TRY(launch_grouping(job, a, blocks.x, d));
    }
    if (t.kernel == KERNEL_matmul_thin)
        return launch_thin(job, a, blocks.x, d);
    return gpu_launch(gpu, t.kernel, blocks, a, d);
}

/* One launch takes all of the given parts that go the same way, whatever their types. */
static status launch_parts(const product_job *job, uint32_t first, uint32_t count,
                           result_kind result, diag *d) {
    const product *p = job->product;
    for (path way = 0; way < N_PATHS; way++) {
        project_args a = {.pairs = p->pairs,
                          .pairs_per_input = job->pairs / job->inputs,
                          .width = job->width,
                          .in = p->in,
                          .norm = p->norm,
                          .eps = p->eps,
                          .converted = as_argument(job->scratch + job->at.converted),
                          .scales = as_argument(job->scratch + job->at.scales),
                          .result = result,
                          .steep = p->finish == FINISH_SWIGLU_STEEP,
                          .limit = p->limit > 0 ? p->limit : INFINITY};
        uint32_t taken = 0;
        for (uint32_t i = first; i < first + count; i++) {
            matrix weight = launch_matrix(job->launcher, p->parts[i].weight);
            a.has_small_grid |= weight.type == DTYPE_IQ3_S || weight.type == DTYPE_IQ3_XXS;
            if (choose_path(job, weight, result) == way)
                a.parts[taken++] =
                    (part_args){.weight = weight,
                                .rows = weight.rows / p->matrices,
                                .bias = launch_pointer(job->launcher, p->parts[i].bias),
                                .out = p->parts[i].out};
        }
        if (taken == 0)
            continue;
        if (way == PATH_BYTES)
            TRY(launch_bytes(job, &a, d));
        else if (way == PATH_FLOAT)
            TRY(launch_matvec(job, &float_weights, each_pair(job), &a, d));
        else if (way == PATH_FLOAT_TILES)
            TRY(launch_float_tiles(job, &a, d));
        else
            TRY(launch_tiles(job, &a, d));
    }
    return OK;
}

status launch_product(const launcher *l, const product *p, gpu_pointer scratch, diag *d) {
    const buffer *first = launch_buffer(l, p->parts[0].weight);
    product_job job = {.launcher = l,
                       .product = p,
                       .pairs = p->tokens * p->pairs.fan,
                       .width = first->width,
                       .stacked = p->matrices > 1,
                       .scratch = scratch};
    job.inputs = p->input_per_pair ? job.pairs : p->tokens;
    job.at = lay_out_product(job.inputs, job.width, job.pairs, p->matrices);

    if (p->finish == FINISH_STORE)
        return launch_parts(&job, 0, p->n_parts, RESULT_STORE, d);
    if (p->finish == FINISH_ADD)
        return launch_parts(&job, 0, p->n_parts, RESULT_ADD, d);
    if (p->finish == FINISH_RELU_SQUARED)
        return launch_parts(&job, 0, p->n_parts, RESULT_RELU_SQUARED, d);
    if (first->type == launch_buffer(l, p->parts[1].weight)->type)
        return launch_parts(&job, 0, 2, RESULT_GATED, d);
    TRY(launch_parts(&job, 0, 1, RESULT_STORE, d));
    return launch_parts(&job, 1, 1, RESULT_GATED_OUT, d);
}
