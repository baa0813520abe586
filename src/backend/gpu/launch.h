/* launch.h: turning ops into kernel launches. */
#ifndef KEEL_BACKEND_GPU_LAUNCH_H
#define KEEL_BACKEND_GPU_LAUNCH_H

#include "backend/gpu/gpu.h"
#include "backend/scratch.h"

/* Upper bounds of a step. Launches depend on these alone, so one sequence serves any step within.
 */
typedef struct {
    uint32_t rows, outputs, spans, longest_span;
} step_shape;

typedef struct {
    gpu_device *gpu;
    const stage *stage;
    step_shape shape;
    gpu_pointer step;    /* the record */
    gpu_pointer scratch; /* for the op at hand */
} launcher;

static inline const buffer *launch_buffer(const launcher *l, buffer_id id) {
    return &l->stage->program->buffers[id];
}

/* NULL for an optional buffer that is left out. */
static inline void *launch_pointer(const launcher *l, buffer_id id) {
    return id == NO_BUFFER ? NULL : as_argument(gpu_address(l->gpu, l->stage->at[id]));
}

static inline matrix launch_matrix(const launcher *l, buffer_id id) {
    const buffer *b = launch_buffer(l, id);
    return (matrix){launch_pointer(l, id), b->type, b->width, (uint32_t)b->rows};
}

/* The most rows that an op has in this step, and where kernels find the true number. */
static inline uint32_t launch_rows(const launcher *l, const op *o) {
    return o->outputs_only ? l->shape.outputs : l->shape.rows;
}

static inline const uint32_t *launch_row_count(const launcher *l, const op *o) {
    return as_argument(l->step +
                       (o->outputs_only ? offsetof(step, n_outputs) : offsetof(step, n_rows)));
}

/* product.c: products that share an input, with plain or stacked matrices (see `pairing`). */

typedef struct {
    buffer_id weight, bias;
    float *out;
} product_part;

typedef struct {
    uint32_t tokens; /* at most */
    pairing pairs;
    uint32_t matrices; /* in each stack; 1 for a plain product */
    bool input_per_pair;
    const float *in, *norm;
    float eps;
    project_finish finish;
    float limit;
    uint32_t n_parts;
    product_part parts[MAX_PARTS];
} product;

MUST_USE status launch_product(const launcher *l, const product *p, gpu_pointer scratch, diag *d);

/* early_ranges.c: which weights a mat-vec prefetches, if it reads `matrices` of each stack. */
void choose_early_ranges(project_args *a, uint32_t matrices);

/* The ops' launches. */

MUST_USE status launch_project(const launcher *l, const op *o, diag *d);
MUST_USE status launch_head_project(const launcher *l, const op *o, diag *d);
MUST_USE status launch_experts(const launcher *l, const op *o, diag *d);
MUST_USE status launch_recurrent(const launcher *l, const op_recurrent *r, diag *d);

MUST_USE status attention_supported(const program *p, const op_attention *a, diag *d);
uint64_t attention_scratch_bytes(const program *p, const op_attention *a);
MUST_USE status launch_attention(const launcher *l, const op_attention *a, diag *d);

#endif
