#include "backend/vulkan/runner.h"

#include "backend/vulkan/ops.h"
#include "backend/vulkan/overlap.h"
#include "base/clock.h"
#include "base/log.h"

#include <stdlib.h>

#define MAX_SEQUENCES 17 /* sequence i serves up to 2^i rows */
#define PACED_SEQUENCES 5
#define FIRST_LARGE_SEQUENCE 5

/* A grid has a row of workgroups for no fewer than this many rows of a matrix. */
#define FEWEST_TILE_ROWS 16

typedef struct {
    runner base;
    vulkan_sequence sequences[MAX_SEQUENCES];
    uint64_t estimates[PACED_SEQUENCES]; /* how long each takes */
    vulkan_marks marks;
} vulkan_runner;

_Static_assert(LEADER_COLUMNS == 1024 && LEADER_RANKS == 3, "shaders/leaders.comp repeats these");

static const vulkan_kernel leaders_kernel = {SHADER_leaders, .threads = ROW_THREADS};

static op_recorder *const recorders[] = {
    [OP_EMBED] = record_embed,         [OP_GATHER] = record_gather,
    [OP_PROJECT] = record_project,     [OP_HEAD_PROJECT] = record_head_project,
    [OP_GATE] = record_gate,           [OP_EXPERTS] = record_experts,
    [OP_ATTENTION] = record_attention, [OP_RECURRENT] = record_recurrent,
};

static bool is_too_large(const buffer *b, const op *o) {
    if (b->role != BUFFER_MATRIX)
        return b->role == BUFFER_ROWS && b->width > MAX_GRID * ROW_THREADS;
    uint64_t matrices = o->kind == OP_EXPERTS ? o->experts.router.experts : 1;
    return b->rows / matrices > MAX_GRID * FEWEST_TILE_ROWS;
}

status vulkan_supports(const program *p, const op *o, diag *d) {
    TRY(check_shared_limits(p, o, d));
    buffer_use uses[MAX_USES];
    for (uint32_t i = op_uses(o, uses); i-- > 0;) {
        const buffer *b = &p->buffers[uses[i].id];
        if (is_too_large(b, o))
            return fail(d, ERR_UNSUPPORTED, "%s is too large for Vulkan; use -dev none", b->name);
    }
    return o->kind == OP_ATTENTION ? vulkan_attention_supported(p, &o->attention, d) : OK;
}

static const op *op_at(const stage *s, uint32_t i) {
    return &s->program->ops[s->first_op + i];
}

uint64_t vulkan_workspace_bytes(const device_info *info, const stage *s) {
    (void)info;
    return MAX(scratch_end(s, vulkan_attention_bytes), VULKAN_SLOT_BYTES);
}

static uint32_t sequence_for(const stage *s, uint32_t rows) {
    uint32_t i = s->large_only ? FIRST_LARGE_SEQUENCE : 0;
    while (1u << i < rows)
        i++;
    return i;
}

/* With nothing to record `into`, this only wants pipelines. */
static status go_through(vulkan_device *dev, const stage *s, vulkan_runner *into, diag *d) {
    const vulkan_marks *marks = into ? &into->marks : NULL;
    uint32_t max_rows = s->program->limits.rows;
    for (uint32_t i = sequence_for(s, 1); i <= sequence_for(s, max_rows); i++) {
        recorder r = {dev, s, MIN(1u << i, max_rows), into ? &into->sequences[i] : NULL, .d = d};
        recorder_begin(&r);
        const op *unfenced = op_at(s, 0); /* the first op since a barrier between ops */
        for (uint32_t k = 0; k < s->n_ops; k++) {
            const op *o = op_at(s, k);
            record_mark(&r, marks, k);
            if (!vulkan_may_overlap(&r, unfenced, o)) {
                record_barrier(&r);
                unfenced = o;
            }
            if (rows_of(&r, o) > 0)
                recorders[o->kind](&r, o);
        }
        record_mark(&r, marks, s->n_ops);
        TRY(recorder_end(&r));
    }
    return OK;
}

static status for_quantised_types(vulkan_device *dev, const stage *s,
                                  status (*visit)(vulkan_device *, dtype, diag *), diag *d) {
    for (uint32_t k = 0; k < s->n_ops; k++) {
        buffer_use uses[MAX_USES];
        for (uint32_t i = op_uses(op_at(s, k), uses); i-- > 0;) {
            const buffer *b = &s->program->buffers[uses[i].id];
            if (b->role == BUFFER_MATRIX && dtype_block_values(b->type) > 1)
                TRY(visit(dev, b->type, d));
        }
    }
    return OK;
}

static status want_repacking(vulkan_device *dev, dtype type, diag *d) {
    vulkan_kernel kernel = vulkan_repack_kernel(type);
    return vulkan_want_pipeline(dev, &kernel, d);
}

status vulkan_compile(vulkan_device *dev, const stage *s, diag *d) {
    TRY(go_through(dev, s, NULL, d));
    TRY(for_quantised_types(dev, s, want_repacking, d));
    TRY(vulkan_want_pipeline(dev, &leaders_kernel, d));
    return vulkan_build_pipelines(dev, d);
}

static status prepare(vulkan_device *dev, const stage *s, vulkan_runner *r, diag *d) {
    TRY(vulkan_compile(dev, s, d));
    TRY(for_quantised_types(dev, s, vulkan_load_tables, d));
    TRY(vulkan_marks_open(dev, s, &r->marks, d));
    return go_through(dev, s, r, d);
}

status vulkan_bind(device *dev, const stage *s, runner **r, diag *d) {
    vulkan_runner *made = calloc(1, sizeof *made);
    if (!made)
        return fail(d, ERR_MEMORY, "no memory to set up %s; free some", dev->info.name);
    made->base.device = dev;
    status result = prepare(vulkan_of(dev), s, made, d);
    if (result == OK)
        *r = &made->base;
    else
        vulkan_unbind(&made->base);
    return result;
}

void vulkan_unbind(runner *r) {
    vulkan_device *dev = vulkan_of(r->device);
    diag lost;
    dev->step_estimate = NULL;
    if (vulkan_wait(dev, &lost) != OK)
        log_debug("%s", lost.text);
    for (size_t i = 0; i < MAX_SEQUENCES; i++)
        sequence_free(dev, &((vulkan_runner *)r)->sequences[i]);
    vulkan_marks_close(dev, &((vulkan_runner *)r)->marks);
    free(r);
}

status vulkan_run(runner *r, const step *s, diag *d) {
    vulkan_device *dev = vulkan_of(r->device);
    vulkan_runner *bound = (vulkan_runner *)r;
    uint32_t i = sequence_for(&r->stage, s->n_rows);
    dev->step_began = clock_now();
    dev->step_estimate = i < PACED_SEQUENCES ? &bound->estimates[i] : NULL;
    TRY(vulkan_upload(r->device, r->stage.workspace, memory_source(s), step_used_bytes(s), d));
    return vulkan_flush(dev, &bound->sequences[i], d);
}

status vulkan_find_leaders(runner *r, address rows, uint32_t width, uint32_t n_rows, address *found,
                           diag *d) {
    vulkan_device *dev = vulkan_of(r->device);
    *found = r->stage.workspace;
    found->offset += scratch_offset(r->stage.program);
    leaders_args args = {vulkan_address(dev, rows), vulkan_address(dev, *found), width};
    vulkan_slot *slot;
    TRY(vulkan_claim(dev, 0, &slot, NULL, d));
    vulkan_use_pipeline(dev, slot->commands, &leaders_kernel, &args, sizeof args);
    uint32_t workgroups = LEADER_COLUMNS * dev->adapter.lanes / ROW_THREADS;
    dev->vk.CmdDispatchBase(slot->commands, 0, 0, 0, workgroups, n_rows, 1);
    return OK;
}

status vulkan_times(runner *r, double *op_ns, diag *d) {
    return vulkan_marks_read(vulkan_of(r->device), &((vulkan_runner *)r)->marks, op_ns, d);
}
