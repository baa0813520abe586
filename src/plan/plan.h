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

#define PLAN_MAX_GPUS (MAX_DEVICES - 2)
#define PLAN_MAX_RANKS 8

/* A plan's devices, by number: the GPUs of this host, the host, and other ranks. */
enum {
    PLAN_GPU = 0,
    PLAN_HOST = PLAN_MAX_GPUS,
    PLAN_PEER = PLAN_HOST + 1,
    PLAN_DEVICES = PLAN_PEER + PLAN_MAX_RANKS - 1,
};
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
    device_info info;
    uint64_t cap_bytes;    /* the most to take of it, the driver's share included; 0: no cap */
    uint64_t margin_bytes; /* what fitting leaves free on it */
    double share;          /* of the layers; either all GPUs have one, or memory decides */
} plan_gpu;

/* Two names for one card draw on one budget. */
bool plan_same_card(const device_info *a, const device_info *b);

/* Another rank. It plans its layers itself, so its addresses are {buffer id, offset}. */
typedef struct {
    device_info info;
    uint32_t end_layer; /* it has those before this one that the peers before it do not have */
} plan_peer;

typedef struct {
    const device_info *host;
    const plan_gpu *gpus; /* in the order of their layers */
    uint32_t n_gpus;

    /* The layers to plan, which all settings below speak of; an end of 0 is after the head. Those
     * before them are the peers'. If there are no peers, what other layers give is put into the
     * host's buffers from outside, and what they need is left there. */
    uint32_t first_layer, end_layer;
    const plan_peer *peers;
    uint32_t n_peers;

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
    uint64_t spare_bytes; /* host memory that the caller can use, but that is given up first */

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
    uint32_t first_layer;
    uint32_t layers; /* from that one on, with the head if it is among them */
    program program; /* with every size filled in */
    plan_device devices[PLAN_DEVICES];
    uint32_t n_gpus;
    uint32_t first_gpu;   /* that is used, or 0; it is the one that weights are streamed through */
    uint64_t relay_bytes; /* of host memory, for hand-offs of which the host is neither end */
    plan_stage *stages;
    uint32_t n_stages;      /* the first ones, in which every op runs where its weights are */
    uint32_t n_main_stages; /* of those, the ones before the draft network's */
    uint32_t n_main_ops;
    uint32_t n_streaming_stages; /* the rest; if any, they run steps of `stream_rows` or more */
    uint32_t stream_rows;        /* 0 if the host has no weights that could be streamed */
    bool linked;                 /* the first GPU's hand-offs go through its link */
    uint32_t ruled_ops;          /* that op_devices put on the host */
    uint32_t blamed;             /* after ERR_UNSUPPORTED: the device that cannot run an op */

    /* The planner's own. */
    bool has_experts;
    bool tied;             /* the head uses the embedding's table, on the same GPU */
    uint32_t inner_layers; /* `layers`, without the head */
    uint32_t
        gpu_ends[PLAN_MAX_GPUS]; /* of each GPU's run, counting from the first layer on a GPU */
    uint64_t *layer_bytes;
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

/* What the plan takes of a device's memory, under all the names that share it. */
uint64_t plan_demand(const plan *p, uint32_t device_index);

/* The room that a rank has for layers. */
typedef struct {
    uint64_t gpu_bytes, host_bytes;
    double share; /* if any rank has one, shares decide instead */
} plan_offer;

plan_offer plan_make_offer(const plan_request *request, uint64_t own_host_bytes);

/* Gives each of `n` ranks a run of layers, in the order of their offers: those before `ends[i]`.
 * The request's devices and layers are not looked at. */
MUST_USE status plan_ranks(const program *unsized, const plan_request *request,
                           const plan_offer *offers, uint32_t n, uint32_t *ends, diag *d);

#endif
