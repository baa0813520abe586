#include "engine/pipeline.h"

#include "backend/trial.h"
#include "engine/handoff.h"

static uint32_t count_stages(const plan *p) {
    return p->n_stages + p->n_streaming_stages;
}

/* Trials come first, since a child process cannot use a driver that its parent has opened. */
static status open_devices(pipeline *p, uint32_t *at, diag *d) {
    const plan_device *planned = p->plan->devices;
    for (*at = 0; *at < PLAN_DEVICES; ++*at) {
        if (planned[*at].used && planned[*at].info.needs_trial)
            TRY(trial_run(&planned[*at].info, d));
    }
    for (*at = 0; *at < PLAN_DEVICES; ++*at) {
        device *opened = NULL;
        if (planned[*at].used)
            TRY(device_open(&planned[*at].info, &opened, d));
        p->devices[*at] = opened;
    }
    return OK;
}

status pipeline_open(pipeline *p, const plan *layout, buffer_id logits, uint32_t *blamed, diag *d) {
    *p = (pipeline){.plan = layout, .logits = logits, .in_use = PTHREAD_MUTEX_INITIALIZER};
    status result = open_devices(p, blamed, d);
    if (result != OK)
        pipeline_close(p);
    return result;
}

void pipeline_close(pipeline *p) {
    handoff_close(p);
    for (uint32_t i = 0; p->runners && i < count_stages(p->plan); i++)
        runner_free(p->runners[i]);
    for (uint32_t i = 0; i < PLAN_DEVICES; i++)
        device_close(p->devices[i]);
    carver_free(&p->memory);
    *p = (pipeline){0};
}

static void carve_lists(pipeline *p) {
    p->runners = carve(&p->memory, count_stages(p->plan), sizeof(runner *));
    p->relay = carve(&p->memory, p->plan->relay_bytes, 1);
}

static status bind_stage(pipeline *p, uint32_t index, diag *d) {
    const plan_stage *planned = &p->plan->stages[index];
    stage s = planned->stage;
    s.continues &= p->link || !s.large_only; /* Without a link, streaming writes matrices. */
    runner *bound = NULL;
    TRY(runner_bind(p->devices[planned->device], &s, &bound, d));
    p->runners[index] = bound;
    return OK;
}

status pipeline_reserve(pipeline *p, const atomic_bool *cancel, diag *d) {
    carve_lists(p);
    TRY(carver_commit(&p->memory, d));
    carve_lists(p);
    for (uint32_t i = 0; i < PLAN_DEVICES; i++) {
        const plan_device *planned = &p->plan->devices[i];
        for (uint32_t block = 0; block < planned->n_blocks; block++) {
            TRY(check_cancel(cancel, d));
            TRY(device_take(p->devices[i], planned->block_bytes[block], d));
        }
    }
    TRY(handoff_open(p, cancel, d));
    for (uint32_t i = 0; i < count_stages(p->plan); i++)
        TRY(bind_stage(p, i, d));
    return OK;
}

void pipeline_lock(pipeline *p) {
    for (uint32_t i = 0; i < PLAN_DEVICES; i++) {
        if (p->devices[i])
            device_lock(p->devices[i]);
    }
}

typedef struct {
    uint32_t first, end;
} stage_range;

static stage_range stages_for(const plan *p, const step *s) {
    if (p->n_streaming_stages > 0 && s->n_rows >= p->stream_rows)
        return (stage_range){p->n_stages, count_stages(p)};
    return (stage_range){0, p->n_main_stages};
}

static stage_range draft_stages(const plan *p) {
    return (stage_range){p->n_main_stages, p->n_stages};
}

static status rehearse_stages(pipeline *p, stage_range stages, const step *s, diag *d) {
    for (uint32_t i = stages.first; i < stages.end; i++) {
        TRY(handoff_before(p, i, s, d));
        if (p->plan->stages[i].device < PLAN_HOST)
            TRY(runner_run(p->runners[i], s, d));
    }
    return pipeline_wait(p, d);
}

status pipeline_rehearse(pipeline *p, const step *s, diag *d) {
    TRY(rehearse_stages(p, stages_for(p->plan, s), s, d));
    return rehearse_stages(p, draft_stages(p->plan), s, d);
}

static status queue_stages(pipeline *p, stage_range stages, const step *s, diag *d) {
    const plan *layout = p->plan;
    for (uint32_t i = stages.first; i < stages.end; i++) {
        if (op_rows(&layout->program.ops[layout->stages[i].stage.first_op], s) == 0)
            break; /* All that is left works on outputs, and there are none. */
        TRY(handoff_before(p, i, s, d));
        TRY(runner_run(p->runners[i], s, d));
    }
    if (s->n_outputs > 0)
        p->copying = false; /* Reading them waits for the last stage, and so for all before it. */
    return OK;
}

static status run_stages(pipeline *p, stage_range stages, const step *s, row_port logits, diag *d) {
    TRY(queue_stages(p, stages, s, d));
    if (s->n_outputs == 0)
        return OK;
    return runner_read(p->runners[stages.end - 1], logits.id, s->n_outputs, logits.host, d);
}

status pipeline_run(pipeline *p, const step *s, float *logits, diag *d) {
    pthread_mutex_lock(&p->in_use);
    status result = run_stages(p, stages_for(p->plan, s), s, (row_port){p->logits, logits}, d);
    pthread_mutex_unlock(&p->in_use);
    return result;
}

status pipeline_run_part(pipeline *p, const step *s, diag *d) {
    TRY(queue_stages(p, stages_for(p->plan, s), s, d));
    return p->copying ? pipeline_wait(p, d) : OK;
}

static runner *last_runner(const pipeline *p, const step *s) {
    return p->runners[stages_for(p->plan, s).end - 1];
}

bool pipeline_finds_leaders(const pipeline *p, const step *s) {
    return runner_finds_leaders(last_runner(p, s));
}

status pipeline_queue(pipeline *p, const step *s, diag *d) {
    pthread_mutex_lock(&p->in_use);
    status result = queue_stages(p, stages_for(p->plan, s), s, d);
    pthread_mutex_unlock(&p->in_use);
    return result;
}

status pipeline_read_leaders(pipeline *p, const step *s, row_leaders *leaders, diag *d) {
    pthread_mutex_lock(&p->in_use);
    status result = runner_read_leaders(last_runner(p, s), p->logits, s->n_outputs, leaders, d);
    pthread_mutex_unlock(&p->in_use);
    return result;
}

status pipeline_read_output(pipeline *p, const step *s, uint32_t output, float *logits, diag *d) {
    pthread_mutex_lock(&p->in_use);
    status result = runner_read_row(last_runner(p, s), p->logits, output, logits, d);
    pthread_mutex_unlock(&p->in_use);
    return result;
}

status pipeline_read_kept(pipeline *p, const step *s, uint32_t writer, row_port kept, diag *d) {
    uint32_t i = stages_for(p->plan, s).end - 1;
    while (p->plan->stages[i].stage.first_op > writer)
        i--;
    pthread_mutex_lock(&p->in_use);
    status result = runner_read(p->runners[i], kept.id, s->n_rows, kept.host, d);
    pthread_mutex_unlock(&p->in_use);
    return result;
}

static status run_draft_stages(pipeline *p, const step *s, const draft_ports *ports, diag *d) {
    stage_range stages = draft_stages(p->plan);
    runner *first = p->runners[stages.first], *last = p->runners[stages.end - 1];
    if (ports->in.id)
        TRY(runner_write(first, ports->in.id, s->n_rows, memory_source(ports->in.host), d));
    TRY(queue_stages(p, stages, s, d));
    if (s->n_outputs == 0)
        return OK;
    if (ports->leaders)
        TRY(runner_read_leaders(last, ports->logits.id, s->n_outputs, ports->leaders, d));
    else
        TRY(runner_read(last, ports->logits.id, s->n_outputs, ports->logits.host, d));
    if (!ports->hidden.id)
        return OK;
    return runner_read(last, ports->hidden.id, s->n_outputs, ports->hidden.host, d);
}

bool pipeline_finds_draft_leaders(const pipeline *p) {
    return runner_finds_leaders(p->runners[p->plan->n_stages - 1]);
}

status pipeline_draft(pipeline *p, const step *s, const draft_ports *ports, diag *d) {
    pthread_mutex_lock(&p->in_use);
    status result = run_draft_stages(p, s, ports, d);
    pthread_mutex_unlock(&p->in_use);
    return result == OK && s->n_outputs == 0 ? pipeline_wait(p, d) : result;
}

static status wait_for_all_but(pipeline *p, uint32_t spared, diag *d) {
    status result = OK;
    pthread_mutex_lock(&p->in_use);
    for (uint32_t i = 0; i < PLAN_DEVICES && result == OK; i++) {
        if (p->devices[i] && i != spared)
            result = device_wait(p->devices[i], d);
    }
    pthread_mutex_unlock(&p->in_use);
    return result;
}

status pipeline_wait(pipeline *p, diag *d) {
    return wait_for_all_but(p, PLAN_DEVICES, d);
}

status pipeline_pace(pipeline *p, diag *d) {
    uint32_t last = p->plan->stages[p->plan->n_main_stages - 1].device;
    bool has_company = false;
    for (uint32_t i = 0; i < PLAN_DEVICES; i++)
        has_company |= p->devices[i] && i != last && i != PLAN_HOST;
    return wait_for_all_but(p, has_company ? last : PLAN_DEVICES, d);
}

uint64_t pipeline_gpu_peak(pipeline *p, uint32_t index) {
    device *gpu = p->devices[index];
    _Atomic uint64_t *peak = &p->gpu_peak_bytes[index];
    if (gpu && pthread_mutex_trylock(&p->in_use) == 0) {
        diag ignored;
        uint64_t before = gpu->info.free_bytes, now = 0;
        if (device_free_bytes(gpu, &now, &ignored) == OK && now < before && before - now > *peak)
            *peak = before - now;
        pthread_mutex_unlock(&p->in_use);
    }
    return *peak;
}
