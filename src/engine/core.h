/* core.h: the engine's insides, for the files of this folder and for their tests. */
#ifndef KEEL_ENGINE_CORE_H
#define KEEL_ENGINE_CORE_H

#include "engine/profile.h"
#include "engine/scheduler.h"

/* What a rank other than 0 needs to move pages and states. */
typedef struct {
    item_part *parts; /* by buffer id */
    uint8_t *portable, *native;
} follower_memory;

/* All that the engine itself keeps on the host. One function counts it and carves it. */
typedef struct {
    step *step;
    float *logits;
    row_leaders *leaders; /* as many */
    uint32_t logit_rows;
    model_cache cache; /* engine_eval uses the first slot */
    scheduler scheduler;
    follower_memory follower;
    profiler profile;
} host_memory;

typedef struct {
    const device_info *info;
    uint32_t position; /* in --device, or among the cards: lists of figures go by it */
} chosen_gpu;

typedef struct {
    chosen_gpu items[PLAN_MAX_GPUS];
    uint32_t count;
} gpu_list;

/* Under mpirun: this rank's layers, as plan_request has them. Zeros mean the whole model. */
typedef struct {
    uint32_t first_layer, end_layer;
    plan_peer peers[PLAN_MAX_RANKS - 1];
    uint32_t n_peers;
    uint32_t most_context; /* that the peers can hold */
} model_part;

struct engine {
    engine_options options;
    engine_info info;
    gguf *file;
    gguf *draft_file; /* or NULL */
    tokenizer *tokenizer;
    model model;
    plan plan;
    pipeline pipeline;
    host_memory host;
    carver memory;
    double bandwidth[PLAN_DEVICES];              /* bytes a second; 0 unless it was measured */
    uint32_t gpu_positions[PLAN_MAX_GPUS];       /* of the plan's GPUs */
    uint64_t extra_reserve_bytes[PLAN_MAX_GPUS]; /* by position: what a driver was seen to take
                                                    beyond its reserve */
    bool rules_were_tried;
    model_part part;
    memory_plan peer_plans[PLAN_MAX_RANKS - 1];
};

typedef struct {
    device_info items[MAX_DEVICES]; /* as device_list gives them */
    uint32_t count;
} device_choices;

/* engine_plan and engine_open, on the devices given; NULL means this machine's. */
MUST_USE status engine_plan_on(const device_choices *devices, const engine_options *options,
                               memory_plan *out, diag *d);
MUST_USE status engine_open_on(const device_choices *devices, const engine_options *options,
                               engine **opened, diag *d);

/* The steps of opening, which follower.c takes one at a time. Setting up plans and takes the
 * memory; giving back undoes all but the reading of the header. */
MUST_USE status engine_read_header(engine *e, diag *d);
MUST_USE status choose_machine(const engine_options *o, bool open, device_choices *found, diag *d);
MUST_USE status engine_set_up(engine *e, const device_choices *devices, diag *d);
MUST_USE status engine_load_weights(engine *e, diag *d);
void engine_give_back(engine *e);

/* leader.c */

/* As place_model, once the other ranks, if this is rank 0 of several, have their layers. */
MUST_USE status place_on_ranks(engine *e, const device_choices *devices, bool open, diag *d);
MUST_USE status load_on_ranks(const engine *e, diag *d); /* pipeline_wait waits for them */
void add_peer_usage(const engine *e, memory_plan *out);
void measure_peers(const engine *e, uint64_t peak_bytes[ENGINE_MAX_DEVICES]);
void log_peers(const engine *e);

/* follower.c */

void follower_carve(const engine *e, const plan_shape *shape, carver *c, follower_memory *m);

/* host_memory.c */

void carve_host_memory(const engine *e, const plan_shape *shape, carver *c, host_memory *host);
uint64_t host_memory_bytes(const void *caller, const plan_shape *shape); /* of that engine */

/* reuse_size.c */

/* Adds to a scheduler all that it keeps of sequences on the host, within shape.spare_bytes. */
void reuse_carve(const engine *e, scheduler *s, carver *c);
reuse_plan reuse_describe(const engine *e);
void reuse_warn_of_shortfalls(const engine *e);
void reuse_log(const engine *e); /* the sizes, and those warnings */

/* draft_setup.c */

/* Adds to e->model the draft network that the options ask for, or logs why it cannot. */
void drafts_add_network(engine *e);

/* Turns off the costliest kind of draft that is on, and names it; or NULL. */
const char *drafts_give_up(engine_options *o);

uint32_t drafts_logit_rows(const engine *e); /* that a step needs, with those of its slots */
plan_drafts drafts_for_planner(const engine *e);
draft_plan drafts_describe(const engine *e);
void drafts_log(const engine *e);
void drafts_carve(const engine *e, const plan_shape *shape, carver *c, drafter *dr);
MUST_USE status drafts_start(const engine *e, drafter *dr, diag *d); /* once the plan is made */

/* placement.c */

uint64_t gpu_cap_at(const placement_options *o, uint32_t position); /* 0: none */
double gpu_share_at(const placement_options *o, uint32_t position);

/* Makes e->plan for these devices, in place of any that it had. */
MUST_USE status plan_on(engine *e, const device_info *host, const gpu_list *gpus, diag *d);

plan_request request_without_devices(const engine *e);

/* plan_make_offer and plan_ranks, for this engine. */
MUST_USE status offer_room(const engine *e, const device_choices *devices, plan_offer *offer,
                           diag *d);
MUST_USE status cut_for_ranks(const engine *e, const device_choices *devices,
                              const plan_offer *offers, uint32_t *ends, diag *d);

/* tensor_rules.c */

bool rules_name_a_gpu(string_list rules);

/* Sets request->op_devices, in an arena that it creates and the caller destroys. */
MUST_USE status apply_tensor_rules(engine *e, plan_request *request, arena *memory, diag *d);

/* machine.c */

/* The devices of options->placement.machine. */
MUST_USE status describe_machine(const engine_options *o, device_choices *devices, diag *d);
uint64_t stated_reserve_bytes(const backend *b); /* in such a machine */

/* notes.c */

void log_placement(const engine *e);

/* devices.c */

/* What the model may be placed on. */
typedef struct {
    const device_info *host;
    gpu_list gpus;
    uint32_t main; /* the one of them that --main-gpu picks */
    bool named;
    const device_info *spare; /* an integrated GPU that was left out for better ones, or NULL */
} candidates;

typedef uint32_t device_bits; /* a bit for each of a device_choices */

/* The names in --device; none if the choice is keel's. */
typedef struct {
    char items[PLAN_MAX_GPUS][64];
    uint32_t count;
} device_names;

MUST_USE status read_device_names(const engine_options *options, device_names *names, diag *d);
bool is_host_name(const char *name);
MUST_USE status find_devices(const engine_options *options, device_choices *devices, diag *d);
MUST_USE status find_candidates(const engine_options *options, const device_choices *devices,
                                device_bits failed, candidates *out, diag *d);

/* spreading.c */

/* The candidates that -sm and -ts allow. */
gpu_list usable_gpus(const engine_options *o, const candidates *c);

/* Chooses devices and makes e->plan. With `open`, a plan that does not fit is an error, and the
 * pipeline is opened. */
MUST_USE status place_model(engine *e, const device_choices *devices, bool open, diag *d);

/* summary.c */

uint32_t find_usage(const memory_plan *shown, const char *name); /* n_devices if there is none */
void fill_info(engine *e);
void log_summary(const engine *e);

#endif
