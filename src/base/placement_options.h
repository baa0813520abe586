/* placement_options.h: what the user said about where a model goes, beyond -ngl. Zeros leave it all
 * to fitting. It is here because the command line and the engine both need it. */
#ifndef KEEL_BASE_PLACEMENT_OPTIONS_H
#define KEEL_BASE_PLACEMENT_OPTIONS_H

#include "base/str.h"

#define ALL_LAYERS INT32_MAX

#define MAX_FIGURES 16

/* A number for each GPU, in the order of --device or of --list-devices; or one for each rank. */
typedef struct {
    uint32_t count;
    double items[MAX_FIGURES];
} figure_list;

typedef enum {
    SPLIT_IF_BETTER, /* several GPUs if they are named, or hold more than one does */
    SPLIT_NEVER,
    SPLIT_ALWAYS,
} split_choice;

/* Another machine to plan for. Its GPUs, if it has any, are as large as their caps. */
typedef struct {
    bool described;
    bool unified;        /* its GPU shares the host's memory */
    uint64_t host_bytes; /* 0: the GPU's if that is shared, or else what is free here */
} machine_options;

typedef struct {
    bool fixed_experts;          /* fitting leaves the next number alone */
    uint32_t host_expert_layers; /* the first ones, whose experts stay on the host */
    string_list tensor_rules;    /* each PATTERN=DEVICE; the first that matches wins */
    bool host_cache;             /* --no-kv-offload */
    bool no_streaming;           /* --no-op-offload */
    uint32_t least_context;      /* that fitting shrinks to */
    uint32_t most_batch;         /* that fitting may raise the batch to, if weights are streamed */
    split_choice split;
    figure_list gpu_shares;   /* -ts; a GPU without a figure gets nothing */
    figure_list rank_shares;  /* likewise */
    uint64_t gpu_cap_bytes;   /* the most to take of a GPU, the driver's share included */
    figure_list gpu_caps;     /* in bytes; they replace that cap for the first GPUs, */
    figure_list gpu_margins;  /* as these replace the margin */
    bool margin_below_cap;    /* the user set the margin, so it comes off the cap too */
    uint64_t host_free_bytes; /* as measured before the caller took its share */
    machine_options machine;
} placement_options;

#endif
