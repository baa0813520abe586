/* Runs a stage. Small steps replay launch sequences that were recorded at start-up and never
 * change, since kernels read all that varies from the step record. Large ones launch plainly, and
 * so do all with a driver that is not trusted with replays. */
#include "backend/gpu/launch.h"
#include "backend/gpu/marks.h"
#include "base/clock.h"

#include <stdlib.h>

static const uint32_t recorded_rows[] = {1, 2, MATVEC_BATCH, 2 * MATVEC_BATCH, THIN_TOKENS};

typedef struct {
    runner base;
    gpu_replay *replays[COUNT(recorded_rows)];
    uint64_t estimates[COUNT(recorded_rows)]; /* how long each takes, for gpu_wait */
    gpu_marks marks;
} gpu_runner;

status gpu_supports(const program *p, const op *o, diag *d) {
    TRY(check_shared_limits(p, o, d));
    buffer_use uses[MAX_USES];
    uint32_t n_uses = op_uses(o, uses);
    for (uint32_t i = 0; i < n_uses; i++) {
        const buffer *b = &p->buffers[uses[i].id];
        bool too_large = (o->kind != OP_EXPERTS && b->rows > MAX_GRID * MATMUL_SMALL / MAX_PARTS) ||
                         b->rows * b->width / GROUP > UINT32_MAX;
        if (b->role == BUFFER_MATRIX && too_large)
            return fail(d, ERR_UNSUPPORTED, "%s is too large for the GPU kernels; use -dev none",
                        b->name);
    }
    return o->kind == OP_ATTENTION ? attention_supported(p, &o->attention, d) : OK;
}

uint64_t gpu_workspace_bytes(const device_info *info, const stage *s) {
    (void)info;
    return MAX(scratch_end(s, attention_scratch_bytes), STAGING_BYTES);
}

static status launch_embed(const launcher *l, const op_embed *e, diag *d) {
    embed_args args = {as_argument(l->step), launch_matrix(l, e->table), launch_pointer(l, e->out)};
    return gpu_launch(l->gpu, KERNEL_embed, (grid){l->shape.rows, 1, 1}, &args, d);
}

static status launch_gather(const launcher *l, const op_gather *g, diag *d) {
    gather_args args = {as_argument(l->step), launch_pointer(l, g->in), launch_pointer(l, g->out),
                        launch_buffer(l, g->in)->width};
    grid blocks = {l->shape.outputs, (uint32_t)div_up(args.width, ROW_THREADS), 1};
    return gpu_launch(l->gpu, KERNEL_gather, blocks, &args, d);
}

static status launch_gate(const launcher *l, const op *o, diag *d) {
    const op_gate *g = &o->gate;
    gate_args args = {launch_row_count(l, o), launch_pointer(l, g->x), launch_pointer(l, g->gate),
                      launch_buffer(l, g->x)->width, launch_buffer(l, g->gate)->width};
    grid blocks = {(uint32_t)div_up(args.width, ROW_THREADS), launch_rows(l, o), 1};
    return gpu_launch(l->gpu, KERNEL_gate, blocks, &args, d);
}

static status launch_op(const launcher *l, const op *o, diag *d) {
    switch (o->kind) {
    case OP_EMBED:
        return launch_embed(l, &o->embed, d);
    case OP_GATHER:
        return launch_gather(l, &o->gather, d);
    case OP_PROJECT:
        return launch_project(l, o, d);
    case OP_HEAD_PROJECT:
        return launch_head_project(l, o, d);
    case OP_GATE:
        return launch_gate(l, o, d);
    case OP_EXPERTS:
        return launch_experts(l, o, d);
    case OP_ATTENTION:
        return launch_attention(l, &o->attention, d);
    case OP_RECURRENT:
        return launch_recurrent(l, &o->recurrent, d);
    }
    return OK;
}

static status launch_stage(gpu_device *gpu, const stage *s, const gpu_marks *marks,
                           step_shape shape, diag *d) {
    const program *p = s->program;
    gpu_pointer workspace = gpu_address(gpu, s->workspace);
    launcher l = {gpu, s, shape, workspace, workspace + scratch_offset(p)};
    for (uint32_t i = 0; i < s->n_ops; i++) {
        const op *o = &p->ops[s->first_op + i];
        TRY(marks_launch(gpu, marks, i, d));
        if (launch_rows(&l, o) > 0)
            TRY(launch_op(&l, o, d));
    }
    return marks_launch(gpu, marks, s->n_ops, d);
}

static status record(gpu_device *gpu, const stage *s, const gpu_marks *marks, uint32_t rows,
                     gpu_replay **replay, diag *d) {
    const gpu_driver *driver = gpu->driver;
    const step_limits *limits = &s->program->limits;
    rows = MIN(rows, limits->rows);
    step_shape shape = {rows, MIN(rows, limits->outputs), MIN(rows, limits->spans), rows};

    GPU_TRY(gpu, capture_begin, "record launches", gpu->stream, GPU_CAPTURE_THREAD_LOCAL);
    gpu->launches_early = driver->launch_early != NULL;
    status launched = launch_stage(gpu, s, marks, shape, d);
    gpu->launches_early = false;
    gpu_graph *graph = NULL;
    int result = driver->capture_end(gpu->stream, &graph);
    if (launched == OK && result == 0)
        result = driver->replay_create(replay, graph, 0);
    if (graph)
        driver->graph_destroy(graph);
    TRY(launched);
    TRY(driver_check(driver, result, "record launches", d));
    /* Otherwise the driver takes the memory for it at the first launch. */
    GPU_TRY(gpu, replay_upload, "record launches", *replay, gpu->stream);
    return OK;
}

status gpu_bind(device *dev, const stage *s, runner **r, diag *d) {
    gpu_device *gpu = (gpu_device *)dev;
    TRY(gpu_enter(gpu, d));
    gpu_runner *bound = calloc(1, sizeof *bound);
    if (!bound)
        return fail(d, ERR_MEMORY, "no host memory to set up %s; free some", dev->info.name);
    bound->base.device = dev;
    status result = marks_open(gpu, s, &bound->marks, d);
    bool replays = gpu->driver->replays && !s->large_only;
    for (size_t i = 0; i < COUNT(recorded_rows) && replays && result == OK; i++)
        result = record(gpu, s, &bound->marks, recorded_rows[i], &bound->replays[i], d);
    if (result == OK)
        *r = &bound->base;
    else
        gpu_unbind(&bound->base);
    return result;
}

void gpu_unbind(runner *r) {
    gpu_device *gpu = (gpu_device *)r->device;
    gpu_runner *bound = (gpu_runner *)r;
    gpu->step_estimate = NULL;
    gpu->driver->context_enter(gpu->context);
    for (size_t i = 0; i < COUNT(recorded_rows) && bound->replays[i]; i++)
        gpu->driver->replay_destroy(bound->replays[i]);
    marks_close(gpu, &bound->marks);
    free(bound);
}

static step_shape shape_of(const step *s) {
    step_shape shape = {s->n_rows, s->n_outputs, s->n_spans, 0};
    for (uint32_t i = 0; i < s->n_spans; i++)
        shape.longest_span = MAX(shape.longest_span, step_spans(s)[i].n_rows);
    return shape;
}

status gpu_run(runner *r, const step *s, diag *d) {
    gpu_device *gpu = (gpu_device *)r->device;
    gpu_runner *bound = (gpu_runner *)r;
    TRY(gpu_enter(gpu, d));
    gpu_pointer record_at = gpu_address(gpu, r->stage.workspace);
    if (!r->stage.continues)
        TRY(gpu_upload(gpu, record_at, memory_source(s), 0, step_used_bytes(s), d));
    gpu->step_estimate = NULL;
    for (size_t i = 0; i < COUNT(recorded_rows); i++) {
        if (s->n_rows > recorded_rows[i])
            continue;
        gpu->step_began = clock_now();
        gpu->step_estimate = &bound->estimates[i];
        if (!bound->replays[i])
            break;
        GPU_TRY(gpu, replay_launch, "launch a step", bound->replays[i], gpu->stream);
        return OK;
    }
    return launch_stage(gpu, &r->stage, &bound->marks, shape_of(s), d);
}

status gpu_find_leaders(runner *r, address rows, uint32_t width, uint32_t n_rows, address *found,
                        diag *d) {
    gpu_device *gpu = (gpu_device *)r->device;
    TRY(gpu_enter(gpu, d));
    *found = r->stage.workspace;
    found->offset += scratch_offset(r->stage.program);
    leaders_args args = {as_argument(gpu_address(gpu, rows)), as_argument(gpu_address(gpu, *found)),
                         width};
    grid columns = {LEADER_COLUMNS / (ROW_THREADS / WARP), n_rows, 1};
    return gpu_launch(gpu, KERNEL_leaders, columns, &args, d);
}

status gpu_times(runner *r, double *op_ns, diag *d) {
    return marks_read((gpu_device *)r->device, &((gpu_runner *)r)->marks, op_ns, d);
}
