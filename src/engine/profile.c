#include "engine/profile.h"

#include "engine/core.h"
#include "engine/traffic.h"

#include <assert.h>
#include <stdio.h>

static const char *const kind_names[] = {
    [OP_EMBED] = "embed",         [OP_GATHER] = "gather",
    [OP_PROJECT] = "project",     [OP_HEAD_PROJECT] = "head project",
    [OP_GATE] = "gate",           [OP_EXPERTS] = "experts",
    [OP_ATTENTION] = "attention", [OP_RECURRENT] = "recurrent",
};

/* A program is cut twice at most, so neither stages nor lines outnumber twice its ops. */
void profile_carve(const engine *e, carver *c, profiler *p) {
    *p = (profiler){0};
    if (!e->options.profile)
        return;
    uint64_t n_ops = e->model.program.n_ops;
    p->spare = carve(c, 2 * n_ops, sizeof(runner *));
    p->op_ns = carve(c, n_ops, sizeof *p->op_ns);
    p->lines = carve(c, 2 * n_ops, sizeof *p->lines);
}

status profile_open(engine *e, diag *d) {
    profiler *p = &e->host.profile;
    while (p->spare && p->n_spare < e->plan.n_stages + e->plan.n_streaming_stages) {
        const runner *plain = e->pipeline.runners[p->n_spare];
        if (e->plan.stages[p->n_spare].device >= PLAN_PEER)
            return fail(d, ERR_UNSUPPORTED,
                        "ops on other ranks cannot be timed; leave out --profile");
        stage s = plain->stage;
        s.timed = true;
        TRY(runner_bind(plain->device, &s, &p->spare[p->n_spare], d));
        p->n_spare++;
    }
    return OK;
}

void profile_close(engine *e) {
    profiler *p = &e->host.profile;
    while (p->n_spare > 0)
        runner_free(p->spare[--p->n_spare]);
}

static void swap_runners(engine *e) {
    profiler *p = &e->host.profile;
    for (uint32_t i = 0; i < p->n_spare; i++) {
        runner *spare = p->spare[i];
        p->spare[i] = e->pipeline.runners[i];
        e->pipeline.runners[i] = spare;
    }
    p->on = !p->on;
}

void engine_profile_begin(engine *e) {
    assert(e->options.profile && !e->host.profile.on);
    e->host.profile.n_lines = 0;
    swap_runners(e);
}

uint32_t engine_profile_end(engine *e, const profile_line **lines) {
    assert(e->host.profile.on);
    swap_runners(e);
    *lines = e->host.profile.lines;
    return e->host.profile.n_lines;
}

/* "blk.7.attn_q.weight" gives "attn_q". */
static str short_name(const buffer *b) {
    const char *name = b->name;
    if (strncmp(name, "blk.", 4) == 0)
        name += 4 + strspn(name + 4, "0123456789.");
    return (str){name, strcspn(name, ".")};
}

/* The kind and the matrices or caches, which is alike for the same op in most layers. */
static void name_op(const program *p, const op *o, char *name, size_t name_bytes) {
    bool windowed = o->kind == OP_ATTENTION && o->attention.window;
    snprintf(name, name_bytes, "%s%s", windowed ? "windowed " : "", kind_names[o->kind]);
    buffer_use uses[MAX_USES];
    uint32_t n_uses = op_uses(o, uses);
    for (uint32_t i = 0; i < n_uses; i++) {
        const buffer *b = &p->buffers[uses[i].id];
        size_t length = strlen(name);
        if (b->role == BUFFER_MATRIX || b->role == BUFFER_CACHE)
            snprintf(name + length, name_bytes - length, " %.*s:%s", STR_ARG(short_name(b)),
                     dtype_name(b->type));
    }
}

static profile_line *find_line(engine *e, uint32_t stage_index, const op *o) {
    profiler *p = &e->host.profile;
    uint32_t home = e->plan.stages[stage_index].device;
    profile_line wanted = {.device = e->plan.devices[home].info.name,
                           .bandwidth = e->bandwidth[home]};
    name_op(&e->plan.program, o, wanted.name, sizeof wanted.name);
    for (profile_line *line = p->lines; line < p->lines + p->n_lines; line++) {
        if (line->device == wanted.device && strcmp(line->name, wanted.name) == 0)
            return line;
    }
    p->lines[p->n_lines] = wanted;
    return &p->lines[p->n_lines++];
}

static double mean_length(const step *s) {
    double sum = 0;
    for (const step_span *span = step_spans(s); span < step_spans(s) + s->n_spans; span++)
        sum += span->first_pos + span->n_rows;
    return sum / s->n_spans;
}

static status add_stage(engine *e, uint32_t index, const step *s, diag *d) {
    runner *r = e->pipeline.runners[index];
    double *op_ns = e->host.profile.op_ns, depth = mean_length(s);
    TRY(runner_times(r, op_ns, d));
    for (uint32_t i = 0; i < r->stage.n_ops; i++) {
        const op *o = &r->stage.program->ops[r->stage.first_op + i];
        if (op_rows(o, s) == 0)
            continue;
        profile_line *line = find_line(e, index, o);
        line->calls++;
        line->ns += op_ns[i];
        line->bytes += op_traffic(e, o, op_rows(o, s), s->n_spans, depth);
    }
    return OK;
}

status profile_step(engine *e, const step *s, diag *d) {
    const profiler *p = &e->host.profile;
    for (uint32_t i = 0; p->on && i < p->n_spare; i++) {
        if (e->pipeline.runners[i]->has_times)
            TRY(add_stage(e, i, s, d));
    }
    return OK;
}
