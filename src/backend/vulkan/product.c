/* Chooses the shaders for a matrix product. */
#include "backend/vulkan/product.h"

#include <float.h>

_Static_assert(MOST_MATRICES == MAX_MATRICES && RUN_BYTES == 16, "see group_pairs.comp");
_Static_assert(HALVES_ALIGN % SLICE == 0, "see to_halves.comp");

#define MATVEC_THREADS 512u
#define SHORT_INPUT_GROUPS 256u
#define LONG_INPUT_GROUPS 1024u
#define FEWEST_TILE_TOKENS 32u

/* Above these, tiles are faster than a mat-vec. */
#define MAX_BATCH_TOKENS (4 * MATVEC_BATCH)
#define MAX_PAIRS_PER_MATRIX 2
#define MAX_FLOAT_MATVEC_RESULTS 32768

/* In time, reading a weight from memory is worth this many multiply-adds. */
#define WORK_OF_A_READ 8
#define PASSES_IN_A_TRIP 2 /* likewise, a mat-vec's wait for memory */

typedef enum {
    PATH_STAGED,
    PATH_BATCH,
    PATH_FLOAT,
    PATH_DOT_TILES, /* this and the rest are tiles */
    PATH_FLOAT_TILES,
    PATH_COOP_TILES,
} path;

typedef struct {
    recorder *r;
    const vulkan_adapter *adapter;
    const vulkan_product *p;
    uint32_t tokens, pairs, inputs, width;
    bool stacked;
    product_scratch at;
} job;

/* The most groups of input that the mat-vec has room for. Short inputs leave the rest free. */
static uint32_t staged_groups(const vulkan_adapter *adapter, uint32_t width) {
    uint32_t room = (uint32_t)(adapter->shared_bytes - 2 * KIB) / GROUP_BYTES;
    return width <= SHORT_INPUT_GROUPS * GROUP ? SHORT_INPUT_GROUPS : MIN(room, LONG_INPUT_GROUPS);
}

bool vulkan_stages_input(const recorder *r, uint32_t width) {
    return width <= staged_groups(&r->dev->adapter, width) * GROUP;
}

/* F32 weights never meet f16 tiles: whoever keeps a matrix in F32 wants the precision. */
static path choose_path(const job *j, const buffer *weight) {
    bool sparse = j->stacked && j->pairs <= MAX_PAIRS_PER_MATRIX * j->p->matrices;
    if (dtype_block_values(weight->type) == 1) {
        bool cooperative = j->adapter->tile && weight->type != DTYPE_F32 && j->width % GROUP == 0 &&
                           j->tokens > MAX_BATCH_TOKENS;
        bool small = !cooperative && j->pairs * weight->rows <= MAX_FLOAT_MATVEC_RESULTS &&
                     weight->rows < TILE_ROWS;
        if (sparse || small || j->tokens <= MATVEC_BATCH)
            return PATH_FLOAT;
        return cooperative ? PATH_COOP_TILES : PATH_FLOAT_TILES;
    }
    if ((sparse || j->pairs == 1) && vulkan_stages_input(j->r, j->width))
        return PATH_STAGED;
    if (!j->stacked && j->tokens <= MAX_BATCH_TOKENS)
        return PATH_BATCH;
    return j->adapter->tile ? PATH_COOP_TILES : PATH_DOT_TILES;
}

static bool takes_converted(path way) {
    return way == PATH_BATCH || way == PATH_DOT_TILES || way == PATH_COOP_TILES;
}

static uint32_t cooperative_threads(const vulkan_adapter *a) {
    return MIN(8 * a->subgroup, ROW_THREADS);
}

/* Long runs do more for each weight that they decode, but must not leave much of the GPU idle.
 * The choice for a stack depends on no part, since they share their runs. */
static uint32_t choose_run_length(const job *j, path way, uint32_t row_groups) {
    if (j->adapter->small_tiles)
        return FEWEST_TILE_TOKENS;
    bool roomy = j->adapter->shared_bytes >= 40 * KIB || j->adapter->tile == 8;
    uint32_t length = way == PATH_COOP_TILES && roomy && !j->stacked ? 128 : 64;
    while (length > FEWEST_TILE_TOKENS) {
        bool half_empty = j->pairs / j->p->matrices <= length / 2;
        bool too_few = div_up(j->pairs, length) * row_groups < j->adapter->units * 3 / 4;
        if (!half_empty && (j->stacked || !too_few))
            break;
        length /= 2;
    }
    return length;
}

static void record_conversion(const job *j, path way) {
    convert_args args = {.count = row_count_address(j->r, j->p->op),
                         .x = j->p->x,
                         .norm = j->p->norm,
                         .converted = j->p->scratch + j->at.converted,
                         .scales = j->p->scratch + j->at.scales,
                         .width = j->width,
                         .rows_per_token = j->inputs / j->tokens,
                         .eps = j->p->eps};
    shader_id shader = way == PATH_COOP_TILES ? SHADER_to_halves : SHADER_to_bytes;
    launch l = {{shader, .threads = ROW_THREADS}, .grid = {j->inputs}};
    record_launch(j->r, l, &args, sizeof args);
}

static void record_grouping(const job *j, path way) {
    grouping_args args = {.count = row_count_address(j->r, j->p->op),
                          .choices = j->p->choices,
                          .sorted = j->p->scratch + j->at.sorted,
                          .runs = j->p->scratch + j->at.runs,
                          .fan = j->p->fan,
                          .matrices = j->p->matrices,
                          .run_length = choose_run_length(j, way, 0)};
    args.n_runs = most_runs(j->pairs, args.matrices, args.run_length);
    launch l = {.kernel = {SHADER_group_pairs, .threads = MATVEC_THREADS}};
    record_launch(j->r, l, &args, sizeof args);
}

/* What the parts' launches need done first. */
static void record_preparation(const job *j) {
    bool converted = false, grouped = false;
    for (const vulkan_part *part = j->p->parts; part < j->p->parts + j->p->n_parts; part++) {
        path way = choose_path(j, buffer_of(j->r, part->weight));
        if (!converted && takes_converted(way)) {
            record_conversion(j, way);
            converted = true;
        }
        if (!grouped && j->stacked && way >= PATH_DOT_TILES) {
            record_grouping(j, way);
            grouped = true;
        }
    }
    if (converted || grouped)
        record_barrier(j->r);
}

static bool is_gated(const product_args *a) {
    return (a->result & ~RESULT_STEEP) == RESULT_GATED;
}

typedef struct {
    shader_id shader;
    uint32_t threads, tokens;
    uint32_t per_unit;    /* workgroups */
    uint32_t load_values; /* of a row, in one pass of a lane */
    uint32_t most_passes;
} matvec_kind;

static const matvec_kind matvec_kinds[] = {
    [PATH_STAGED] = {SHADER_matvec, MATVEC_THREADS, 1, 1, GROUP, 4},
    [PATH_BATCH] = {SHADER_matvec, ROW_THREADS, MATVEC_BATCH, 2, GROUP, 2},
    [PATH_FLOAT] = {SHADER_matvec_float, ROW_THREADS, 1, 4, 4, 4},
};

/* Each round of loads costs a trip to memory and its passes, even those past the end of a row. */
static void choose_rounds(const job *j, const matvec_kind *kind, uint32_t tasks, vulkan_kernel *k,
                          product_args *a) {
    /* Wave64 leaves a thread half the registers. */
    uint32_t most_passes = j->adapter->subgroup == 32 ? kind->most_passes : 2;
    uint32_t fewest_passes = j->adapter->small_tiles ? most_passes : 1;
    uint64_t cheapest = UINT64_MAX;
    for (uint32_t lanes = j->adapter->lanes; lanes >= 4; lanes /= 2) {
        for (uint32_t passes = most_passes; passes >= fewest_passes; passes--) {
            uint64_t rounds = div_up(tasks, a->workgroups * kind->threads / lanes) *
                              div_up(j->width, lanes * passes * kind->load_values);
            if (rounds * (PASSES_IN_A_TRIP + passes) < cheapest) {
                cheapest = rounds * (PASSES_IN_A_TRIP + passes);
                a->task_lanes = lanes;
                k->passes = passes;
            }
        }
    }
}

/* Parts run side by side, so each gets its `share` of the device. */
static launch plan_matvec(const job *j, path way, dtype type, double share, product_args *a) {
    const matvec_kind *kind = &matvec_kinds[way];
    launch l = {.kernel = vulkan_weight_kernel(kind->shader, kind->threads, type)};
    l.kernel.tokens = kind->tokens;
    l.kernel.staged_groups = way == PATH_STAGED ? staged_groups(j->adapter, j->width) : 1;
    uint32_t tasks = is_gated(a) ? a->rows : workgroups_for(a->rows, 2);
    l.grid[1] = workgroups_for(j->pairs, kind->tokens);
    uint32_t workgroups = (uint32_t)(j->adapter->units * kind->per_unit * share) / l.grid[1];
    l.grid[0] = a->workgroups = MIN(MAX(workgroups, 1), tasks);
    choose_rounds(j, kind, tasks, &l.kernel, a);
    bool long_rows = j->width > a->task_lanes * l.kernel.passes * kind->load_values;
    if (way == PATH_FLOAT && tasks <= 2 * a->workgroups && long_rows)
        a->task_lanes = kind->threads;
    return l;
}

static launch plan_tiles(const job *j, path way, dtype type, double share, product_args *a) {
    shader_id shader = way == PATH_DOT_TILES ? SHADER_matmul_dot : SHADER_matmul_float;
    uint32_t threads = ROW_THREADS;
    if (way == PATH_COOP_TILES) {
        shader = SHADER_matmul_coop;
        threads = cooperative_threads(j->adapter);
    }
    launch l = {.kernel = vulkan_weight_kernel(shader, threads, type)};
    l.grid[1] = workgroups_for(a->rows, threads / (is_gated(a) ? 4 : 2));
    l.kernel.tokens = choose_run_length(j, way, (uint32_t)(l.grid[1] / share));
    l.grid[0] = workgroups_for(j->pairs, l.kernel.tokens);
    a->choices = 0;
    if (j->stacked) {
        l.grid[0] = most_runs(j->pairs, a->matrices, l.kernel.tokens);
        a->choices = j->p->scratch + j->at.sorted;
        a->runs = j->p->scratch + j->at.runs;
    }
    return l;
}

/* `second` is `first` again, unless the result is RESULT_GATED. */
static void record_part(const job *j, const vulkan_part *first, const vulkan_part *second,
                        uint32_t result, double share) {
    const vulkan_product *p = j->p;
    const buffer *weight = buffer_of(j->r, first->weight);
    path way = choose_path(j, weight);
    product_args args = {.count = row_count_address(j->r, p->op),
                         .choices = p->choices,
                         .x = takes_converted(way) ? p->scratch + j->at.converted : p->x,
                         .norm = takes_converted(way) ? p->scratch + j->at.scales : p->norm,
                         .weights = address_of(j->r, first->weight),
                         .second_weights = address_of(j->r, second->weight),
                         .bias = address_of(j->r, first->bias),
                         .second_bias = address_of(j->r, second->bias),
                         .levels = vulkan_levels_address(j->r->dev, weight->type),
                         .y = first->y,
                         .width = j->width,
                         .rows = (uint32_t)(weight->rows / p->matrices),
                         .matrices = p->matrices,
                         .fan = p->fan,
                         .pairs_per_input = j->pairs / j->inputs,
                         .result = result | (p->finish == FINISH_SWIGLU_STEEP ? RESULT_STEEP : 0),
                         .eps = p->eps,
                         .limit = p->limit > 0 ? p->limit : FLT_MAX};
    launch l = way >= PATH_DOT_TILES ? plan_tiles(j, way, weight->type, share, &args)
                                     : plan_matvec(j, way, weight->type, share, &args);
    uint64_t reads = (uint64_t)MIN(j->pairs, p->matrices) * WORK_OF_A_READ;
    l.work = (j->pairs + reads) * args.rows * j->width * (first == second ? 1 : 2);
    record_launch(j->r, l, &args, sizeof args);
}

static void record_gated(const job *j) {
    const vulkan_part *gate = &j->p->parts[0], *up = &j->p->parts[1];
    if (buffer_of(j->r, gate->weight)->type == buffer_of(j->r, up->weight)->type) {
        record_part(j, gate, up, RESULT_GATED, 1);
        return;
    }
    record_part(j, gate, gate, RESULT_STORE, 1);
    record_barrier(j->r);
    record_part(j, up, up, RESULT_GATED_OUT, 1);
}

static void record_side_by_side(const job *j) {
    const vulkan_product *p = j->p;
    uint32_t result = p->finish == FINISH_STORE ? RESULT_STORE
                      : p->finish == FINISH_ADD ? RESULT_ADD
                                                : RESULT_RELU_SQUARED;
    double all_bytes = 0;
    for (uint32_t i = 0; i < p->n_parts; i++)
        all_bytes += (double)buffer_bytes(buffer_of(j->r, p->parts[i].weight));
    for (const vulkan_part *part = p->parts; part < p->parts + p->n_parts; part++) {
        double share = (double)buffer_bytes(buffer_of(j->r, part->weight)) / all_bytes;
        record_part(j, part, part, result, share);
    }
}

void record_product(recorder *r, const vulkan_product *p) {
    job j = {.r = r,
             .adapter = &r->dev->adapter,
             .p = p,
             .tokens = rows_of(r, p->op),
             .width = buffer_of(r, p->parts[0].weight)->width,
             .stacked = p->matrices > 1};
    j.pairs = j.tokens * p->fan;
    j.inputs = p->input_per_pair ? j.pairs : j.tokens;
    j.at = lay_out_product(j.inputs, j.width, j.pairs, p->matrices);
    record_preparation(&j);
    if (finish_is_gated(p->finish))
        record_gated(&j);
    else
        record_side_by_side(&j);
}
