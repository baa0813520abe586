/* layout.h: the part of planning that has no choices: from a shape to stages and addresses. */
#ifndef KEEL_PLAN_LAYOUT_H
#define KEEL_PLAN_LAYOUT_H

#include "plan/plan.h"

/* What the layout knows of a buffer that shares its memory with others. */
struct buffer_life {
    uint32_t last_op;  /* the last that uses it */
    bool outputs_only; /* it has a row for each output, not for each token */
    bool streamed;     /* a weight of the host's that visits the GPU */
    uint32_t writer;   /* while cutting: the device that wrote it last, */
    uint32_t current;  /* and a bit for each device that has those values */
};

/* layout.c */

/* Fills in p->program, the stages and the devices for p->shape. May be called again and again. */
MUST_USE status lay_out(plan *p, const plan_request *request, diag *d);

uint64_t gpu_limit_bytes(const plan_gpu *gpu);

/* split.c */

bool splits_by_memory(const plan_request *request);

/* Sets p->gpu_ends, once the buffers have their sizes. A GPU's overhead is what it needs beside its
 * layers: a guess at first, and then measured on the layout that the guess gave. */
void split_layers(plan *p, const plan_request *request, const uint64_t *overheads);
void measure_overheads(const plan *p, uint64_t *overheads);

/* As plan_ranks, of a plan that is laid out with all layers. */
void split_ranks(plan *p, const plan_offer *offers, uint32_t n, uint32_t *ends);

/* stages.c */

#define NO_DEVICE PLAN_DEVICES /* of an op that this plan leaves to others */

/* An op's layer among those that are planned; p->layers or more if it is another rank's. */
uint32_t own_layer(const plan *p, uint32_t op_index);

/* Whether an op is on the GPU that has its layer, whichever that is. */
bool goes_with_layer(const plan *p, const plan_request *request, const plan_shape *shape,
                     uint32_t op_index);

/* The device that keeps an op's weights, cache and state. */
uint32_t home_of(const plan *p, const plan_request *request, const plan_shape *shape,
                 uint32_t op_index);

/* Makes both lists of stages, and notes which buffers each device holds. */
MUST_USE status cut_stages(plan *p, const plan_request *request, diag *d);

/* liveness.c */

/* Whether a buffer is in a device's pool: activations are, and weights that only visit. */
bool in_pool(const plan *p, uint32_t device_index, buffer_id id);

/* Gives those buffers offsets in the pool, and returns its size. */
uint64_t share_pool(plan *p, uint32_t device_index);

#endif
