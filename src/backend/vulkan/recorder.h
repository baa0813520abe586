/* recorder.h: turns a stage's ops into a sequence of launches.
 *
 * A stage is gone through twice: first only to want pipelines, so that they can be built side by
 * side, and then to record. The first failure sticks, and makes the calls after it do nothing. */
#ifndef KEEL_BACKEND_VULKAN_RECORDER_H
#define KEEL_BACKEND_VULKAN_RECORDER_H

#include "backend/scratch.h"
#include "backend/vulkan/marks.h"

#define ROW_THREADS 256u

typedef struct {
    vulkan_device *dev;
    const stage *stage;
    uint32_t batch;            /* the most rows of a step that this sequence serves */
    vulkan_sequence *sequence; /* NULL the first time through */
    uint64_t work;             /* in its last part */
    status result;
    diag *d;
} recorder;

typedef struct {
    vulkan_kernel kernel;
    uint32_t grid[3];
    uint64_t work; /* multiply-adds at the worst, where they are many */
} launch;

void recorder_begin(recorder *r);
MUST_USE status recorder_end(recorder *r);
void sequence_free(vulkan_device *dev, vulkan_sequence *s); /* takes an unfinished one too */

/* Launches with no barrier between them run side by side. */
void record_launch(recorder *r, launch l, const void *args, size_t args_bytes);
void record_barrier(recorder *r);
void record_mark(recorder *r, const vulkan_marks *marks, uint32_t n_done);

static inline const buffer *buffer_of(const recorder *r, buffer_id id) {
    return &r->stage->program->buffers[id];
}

/* Addresses as shaders see them. That of NO_BUFFER is 0. */
static inline uint64_t address_of(const recorder *r, buffer_id id) {
    return id == NO_BUFFER ? 0 : vulkan_address(r->dev, r->stage->at[id]);
}

static inline uint64_t scratch_address(const recorder *r) {
    return vulkan_address(r->dev, r->stage->workspace) + scratch_offset(r->stage->program);
}

/* Of the counts and lists in the step record. */
typedef struct {
    uint64_t n_rows, n_spans, n_outputs;
    uint64_t rows, spans, outputs, pages;
} step_addresses;

step_addresses find_step(const recorder *r);

/* The most rows that an op has in this sequence, and where shaders find the true number. */
uint32_t rows_of(const recorder *r, const op *o);
uint64_t row_count_address(const recorder *r, const op *o);

static inline uint32_t spans_of(const recorder *r) {
    return MIN(r->batch, r->stage->program->limits.spans);
}

static inline uint32_t workgroups_for(uint64_t items, uint64_t each) {
    return (uint32_t)div_up(items, each);
}

#endif
