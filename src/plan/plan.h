/* plan.h: decides what runs where, and gives every buffer its address. A plan is a pure function of
 * a program, settings and device descriptions: it opens no device. The loader takes exactly the
 * blocks that it lists, so the figures that users see cannot drift from what is allocated.
 * Lengths are in tokens unless a name ends in _bytes. */
#ifndef KEEL_PLAN_PLAN_H
#define KEEL_PLAN_PLAN_H

#include "backend/device.h"
#include "base/carver.h"

#define CONTEXT_STEP 256u        /* contexts are multiples of this */
#define MIN_FITTED_CONTEXT 4096u /* by default, fitting spills rather than go below this */
#define MAX_CONTEXT ((uint32_t)1 << 30)
#define MAX_SLOTS 256u
#define MAX_BATCH 65536u
#define HELD_TOKENS 8u /* what windows and recurrent layers can take back of the last step */

/* What fitting may change, and what follows from it. */
typedef struct {
    uint32_t context;            /* the whole cache */
    uint32_t gpu_layers;         /* the last ones, the head among them */
    uint32_t host_expert_layers; /* the first ones, whose experts are on the host */
    bool host_embedding;
    uint32_t batch;
    bool streams;           /* large steps may send the host's weights through the GPU */
    uint64_t landing_bytes; /* the most of them that may be sent ahead of their op */
    dtype key_type, value_type;
    uint64_t spare_bytes; /* as much of the request's as fits */

    uint32_t slots;
    uint32_t slot_context; /* the most that one sequence may use */
    step_limits limits;
    uint32_t window;       /* the widest of any layer; 0 if none has one */
    uint32_t window_cells; /* the whole window pool */
    bool recurrent;        /* some layer has recurrent state */
    uint64_t step_scores;  /* the pairs of a token and an earlier one that a step should keep to */
} plan_shape;

/* The most tokens that should follow `depth` others in one step, with `scores` left to spend. */
uint32_t plan_chunk(const plan_shape *shape, uint64_t scores, uint32_t depth);

enum { PLAN_GPU, PLAN_HOST, PLAN_DEVICES };
#define PLAN_ANY_DEVICE PLAN_DEVICES

/* A program's last ops may be a second network, which drafts tokens. It shares the first one's
 * pages and slots, lives with its head, and has steps and stages of its own. */
typedef struct {
    uint32_t first_op;            /* 0 if there is none */
    uint32_t host_before;         /* its ops before this one are on the host, */
    uint32_t host_experts_before; /* and its experts before this one */
    buffer_id kept;               /* optional: rows of the first network that outlast a step */
    dtype key_type, value_type;
} plan_drafts;

typedef struct {
    const device_info *host;
    const device_info *gpu; /* optional */
    uint64_t gpu_cap_bytes; /* the most to take of it, the driver's share included; 0: no cap */

    uint32_t context;
    bool fit_context;
    uint32_t least_context; /* that fitting shrinks to; 0: the default */
    uint32_t gpu_layers;    /* more than there are means all */
    bool fit_layers;
    uint32_t host_expert_layers;
    bool fit_experts; /* only if layers are fitted too */
    bool host_cache;  /* attention and recurrent ops, and so their memory, are on the host */
    const uint8_t *op_devices; /* optional, by op: a device that overrides the above, or any */
    bool streams;
    uint32_t slots;
    bool shared_context;
    uint32_t batch;
    uint32_t most_batch; /* that fitting may raise it to, if weights are streamed */
    uint32_t logit_rows;
    dtype key_type, value_type;
    plan_drafts drafts;
    uint64_t margin_bytes; /* what fitting leaves free on the GPU */
    uint64_t spare_bytes;  /* host memory that the caller can use, but that is given up first */

    /* All that the caller will hold on the host if the plan has this shape. Saturates. */
    uint64_t (*host_bytes)(const void *caller, const plan_shape *shape);
    const void *caller;
} plan_request;

typedef struct {
    device_info info;
    uint64_t limit_bytes; /* what is free, or the cap */
    bool used;            /* if not, it is not opened */
    uint32_t layers;
    uint32_t expert_layers; /* whose experts it keeps, wherever the rest of them is */
    uint32_t n_blocks;
    uint64_t block_bytes[MAX_BLOCKS];
    bool pinned[MAX_BLOCKS]; /* the host's blocks that a GPU's link copies from or to */
    address *at;             /* by buffer id */
    bool *holds;             /* by buffer id; a weight that is only streamed through is not held */
    address landing;         /* for its link */
    uint64_t landing_bytes;
    const char *oversized; /* what no block of this device can hold, or NULL */
    uint64_t weights_bytes, kv_bytes, state_bytes, scratch_bytes, runtime_bytes;
    uint64_t total_bytes;
} plan_device;

/* What must come over before a stage runs: activations that another device wrote last, or streamed
 * weights. */
typedef struct {
    buffer_id id;
    uint32_t from_device;
    bool outputs_only;
} handoff;

typedef struct {
    uint32_t device;
    stage stage;
    const handoff *handoffs;
    uint32_t n_handoffs;
} plan_stage;

typedef struct buffer_life buffer_life;

/* It points into itself, so it stays where it was made. It borrows the program's ops. */
typedef struct {
    bool fits;
    diag refusal; /* if it does not fit: why, and settings that would */
    plan_shape shape;
    uint32_t layers; /* with the head */
    program program; /* with every size filled in */
    plan_device devices[PLAN_DEVICES];
    plan_stage *stages;
    uint32_t n_stages;      /* the first ones, in which every op runs where its weights are */
    uint32_t n_main_stages; /* of those, the ones before the draft network's */
    uint32_t n_main_ops;
    uint32_t n_streaming_stages; /* the rest; if any, they run steps of `stream_rows` or more */
    uint32_t stream_rows;        /* 0 if the host has no weights that could be streamed */
    bool linked;                 /* hand-offs go through the GPU's link */
    uint32_t ruled_ops;          /* that op_devices put on the host */

    /* The planner's own. */
    bool has_experts;
    bool tied; /* the head uses the embedding's table */
    buffer *buffers;
    buffer_life *lives;
    buffer_id *alive;
    handoff *handoffs;
    carver memory;
} plan;

/* A program that does not fit gives OK, and a plan that says so. ERR_UNSUPPORTED: a device cannot
 * run its ops. ERR_INPUT: bad settings. After a failure there is nothing to free. */
MUST_USE status plan_make(const program *unsized, const plan_request *request, plan *p, diag *d);
void plan_free(plan *p); /* takes a zeroed one too */

#endif
