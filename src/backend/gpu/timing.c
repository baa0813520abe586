/* Times the variants of a launch, on a few layers of a made-up model of about 8 billion weights.
 * They are all zeros, which take as long to read and to multiply as any other. */
#include "backend/gpu/variants.h"
#include "base/clock.h"

#include <assert.h>
#include <math.h>

enum { WIDTH = 4096, HEADS = 32, KV_HEADS = 8, HEAD = 128, CONTEXT = 8192, PROMPT = 512 };
enum { PAGES = CONTEXT / PAGE_TOKENS, MAX_OPS = 16, MAX_BUFFERS = 24 };

/* Variants take turns, so that none has the GPU's clock at its slowest. */
#define ROUNDS 8

typedef struct {
    buffer buffers[MAX_BUFFERS];
    address at[MAX_BUFFERS];
    op ops[MAX_OPS];
    program program;
    stage stage;
    _Alignas(16) char record[16 * KIB];
    runner *runners[MAX_VARIANTS];
    gpu_event *began, *ended;
} workload;

static buffer_id add_buffer(workload *w, buffer_role role, dtype type, uint32_t width,
                            uint64_t rows) {
    buffer_id id = w->program.n_buffers++;
    assert(id < MAX_BUFFERS);
    w->buffers[id] = (buffer){"timed", role, type, width, rows};
    return id;
}

static buffer_id add_rows(workload *w, uint32_t width) {
    return add_buffer(w, BUFFER_ROWS, DTYPE_F32, width, w->program.limits.rows);
}

static void add_products(workload *w, uint32_t tokens, uint32_t count) {
    w->program.limits.rows = tokens;
    op_project product = {.n_parts = 1};
    product.in = add_rows(w, WIDTH);
    product.parts[0].out = add_rows(w, WIDTH);
    while (w->program.n_ops < count) {
        product.parts[0].weight = add_buffer(w, BUFFER_MATRIX, DTYPE_Q4_K, WIDTH, WIDTH);
        w->ops[w->program.n_ops++] = (op){.kind = OP_PROJECT, .project = product};
    }
}

static void add_attention(workload *w, uint32_t count) {
    w->program.limits.rows = 1;
    op_attention a = {
        .heads = HEADS, .kv_heads = KV_HEADS, .key_size = HEAD, .value_size = HEAD, .scale = 1};
    a.q = add_rows(w, HEADS * HEAD);
    a.k = add_rows(w, KV_HEADS * HEAD);
    a.v = add_rows(w, KV_HEADS * HEAD);
    a.out = add_rows(w, HEADS * HEAD);
    while (w->program.n_ops < count) {
        a.k_cache = add_buffer(w, BUFFER_CACHE, DTYPE_F16, KV_HEADS * HEAD, CONTEXT);
        a.v_cache = add_buffer(w, BUFFER_CACHE, DTYPE_F16, KV_HEADS * HEAD, CONTEXT);
        w->ops[w->program.n_ops++] = (op){.kind = OP_ATTENTION, .attention = a};
    }
}

static void describe_work(workload *w, launch_choice choice) {
    w->program = (program){.buffers = w->buffers,
                           .n_buffers = 1,
                           .ops = w->ops,
                           .limits = {.spans = 1, .outputs = 1, .pages = PAGES}};
    if (choice == CHOICE_ATTEND_BLOCKS)
        add_attention(w, 5);
    else if (choice == CHOICE_SMALL_TILES)
        add_products(w, PROMPT, 2);
    else if (choice == CHOICE_NO_THIN)
        add_products(w, 2 * MATVEC_BATCH, MAX_OPS);
    else
        add_products(w, choice == CHOICE_BATCH_BLOCKS ? MATVEC_BATCH : 1, MAX_OPS);
}

static void place_work(workload *w, const device_info *info) {
    w->stage = (stage){.program = &w->program, .n_ops = w->program.n_ops, .at = w->at};
    region block = {.align = DEVICE_ALIGN};
    for (buffer_id id = 1; id < w->program.n_buffers; id++)
        w->at[id].offset = region_take(&block, info->backend->buffer_bytes(&w->buffers[id]));
    w->stage.workspace.offset = region_take(&block, gpu_workspace_bytes(info, &w->stage));
    assert(block.used <= TIMING_BYTES);
}

/* The step ends the context. */
static const step *make_step(workload *w) {
    static const int32_t tokens[PROMPT];
    const step_limits *limits = &w->program.limits;
    uint32_t pages[PAGES];
    for (uint32_t i = 0; i < PAGES; i++)
        pages[i] = i;
    assert(step_bytes(limits) <= sizeof w->record);
    step *s = step_init(w->record, limits);
    step_add_span(s, 0, tokens, limits->rows, CONTEXT - limits->rows, pages, 1);
    return s;
}

static status time_step(gpu_device *gpu, const workload *w, runner *r, const step *s,
                        float *shortest, diag *d) {
    GPU_TRY(gpu, event_record, "time a kernel", w->began, gpu->stream);
    TRY(runner_run(r, s, d));
    GPU_TRY(gpu, event_record, "time a kernel", w->ended, gpu->stream);
    GPU_TRY(gpu, event_wait, "time a kernel", w->ended);
    float milliseconds = INFINITY;
    GPU_TRY(gpu, event_elapsed, "time a kernel", &milliseconds, w->began, w->ended);
    *shortest = fminf(*shortest, milliseconds);
    return OK;
}

/* A small step gets its variant when it is bound, and a large one when it runs. */
static status take_turns(gpu_device *gpu, workload *w, uint8_t *variant, uint32_t count,
                         uint64_t deadline, float *milliseconds, diag *d) {
    GPU_TRY(gpu, event_create, "create an event", &w->began, GPU_EVENT_BLOCKING);
    GPU_TRY(gpu, event_create, "create an event", &w->ended, GPU_EVENT_BLOCKING);
    for (*variant = 0; *variant < count; ++*variant) {
        TRY(runner_bind(&gpu->base, &w->stage, &w->runners[*variant], d));
        milliseconds[*variant] = INFINITY;
    }
    const step *s = make_step(w);
    for (uint32_t turn = 0; turn < ROUNDS * count && clock_now() < deadline; turn++) {
        *variant = (uint8_t)(turn % count);
        TRY(time_step(gpu, w, w->runners[*variant], s, &milliseconds[*variant], d));
    }
    return OK;
}

status gpu_time_variants(gpu_device *gpu, launch_choice choice, uint32_t count, uint64_t deadline,
                         float milliseconds[MAX_VARIANTS], bool *finished, diag *d) {
    assert(count <= MAX_VARIANTS);
    workload w = {0};
    describe_work(&w, choice);
    place_work(&w, &gpu->base.info);
    status result = take_turns(gpu, &w, &gpu->variants[choice], count, deadline, milliseconds, d);
    *finished = clock_now() < deadline;

    gpu->variants[choice] = 0;
    for (size_t v = 0; v < count; v++)
        runner_free(w.runners[v]);
    if (w.began)
        gpu->driver->event_destroy(w.began);
    if (w.ended)
        gpu->driver->event_destroy(w.ended);
    return result;
}
