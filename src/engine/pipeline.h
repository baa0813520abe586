/* pipeline.h: a plan made real: open devices, their memory, and a runner for each stage.
 * One thread runs steps at a time. The plan outlives the pipeline. */
#ifndef KEEL_ENGINE_PIPELINE_H
#define KEEL_ENGINE_PIPELINE_H

#include "backend/link.h"
#include "model/model.h"
#include "plan/plan.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct {
    const plan *plan;
    buffer_id logits;
    device *devices[PLAN_DEVICES]; /* NULL for one that has no work */
    runner **runners;              /* by stage */
    host_link *link;               /* optional: the first GPU's */
    void *relay;                   /* plan.relay_bytes */
    bool copying;                  /* the link may still be using the host's activations */
    carver memory;

    pthread_mutex_t in_use; /* keeps measuring off a device that is at work */
    _Atomic uint64_t gpu_peak_bytes[PLAN_MAX_GPUS];
} pipeline;

/* Opens the devices, and takes no memory yet. After a failure there is nothing to close, and
 * `*blamed` is the device that it came from. */
MUST_USE status pipeline_open(pipeline *p, const plan *layout, buffer_id logits, uint32_t *blamed,
                              diag *d);
void pipeline_close(pipeline *p); /* takes a zeroed one too */

static inline status check_cancel(const atomic_bool *cancel, diag *d) {
    return cancel && atomic_load(cancel) ? fail(d, ERR_CANCELLED, "loading was cancelled") : OK;
}

/* Takes every block of the plan and binds the stages. `cancel` is optional. */
MUST_USE status pipeline_reserve(pipeline *p, const atomic_bool *cancel, diag *d);

void pipeline_lock(pipeline *p);

/* Runs the GPUs' share of a step, for its effect on their drivers. It needs no weights. */
MUST_USE status pipeline_rehearse(pipeline *p, const step *s, diag *d);

/* Runs a step. If it has outputs, waits for them and copies them to `logits`. */
MUST_USE status pipeline_run(pipeline *p, const step *s, float *logits, diag *d);

/* Whether the device that yields this step's logits can find their leaders (backend/leaders.h). */
bool pipeline_finds_leaders(const pipeline *p, const step *s);

/* If so, the first two run a step that has outputs, and copy only their leaders. Until the next
 * step the third can still copy the whole of an output. */
MUST_USE status pipeline_queue(pipeline *p, const step *s, diag *d);
MUST_USE status pipeline_read_leaders(pipeline *p, const step *s, row_leaders *leaders, diag *d);
MUST_USE status pipeline_read_output(pipeline *p, const step *s, uint32_t output, float *logits,
                                     diag *d);

/* Rows on the host that go to a buffer before a step, or come from one after it. */
typedef struct {
    buffer_id id; /* NO_BUFFER for none */
    float *host;
} row_port;

/* After pipeline_run: copies out plan_drafts.kept, which the op `writer` wrote last. */
MUST_USE status pipeline_read_kept(pipeline *p, const step *s, uint32_t writer, row_port kept,
                                   diag *d);

typedef struct {
    row_port in;             /* for its first op: a row for each token */
    row_port logits, hidden; /* of its last op: a row for each output */
    row_leaders *leaders;    /* optional, if its device finds them: in place of the logits */
} draft_ports;

bool pipeline_finds_draft_leaders(const pipeline *p);

/* Runs a step of the draft network, and waits for it. */
MUST_USE status pipeline_draft(pipeline *p, const step *s, const draft_ports *ports, diag *d);

/* For a plan without the head. When it returns, the host has all that later layers need. */
MUST_USE status pipeline_run_part(pipeline *p, const step *s, diag *d);

/* Sleeps until every step so far is done. */
MUST_USE status pipeline_wait(pipeline *p, diag *d);

/* Likewise, but the last of several GPUs or ranks may go on while the others begin the next step.
 * Its staging ring keeps it from falling far behind. */
MUST_USE status pipeline_pace(pipeline *p, diag *d);

/* The most that a GPU's free memory was seen to have fallen by. Any thread may call; while a step
 * runs it gives the last figure instead of waiting. */
uint64_t pipeline_gpu_peak(pipeline *p, uint32_t index);

#endif
