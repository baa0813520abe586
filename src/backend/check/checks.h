/* checks.h: the conformance suite: every op of a device against the reference, for every type and
 * option, at sizes below, at and above those of any tile. The tests and `keel doctor` run it. */
#ifndef KEEL_BACKEND_CHECK_CHECKS_H
#define KEEL_BACKEND_CHECK_CHECKS_H

#include "backend/check/rig.h"

#define MAX_OP_CHECKS 256

typedef struct op_check op_check;

/* `large` adds the sizes of real models, which are too slow for emulators. */
typedef void op_checker(op_rig *rig, const op_check *check, bool large);

struct op_check {
    char name[48];
    op_checker *run;
    dtype type;
    recurrent_rule rule;
    void (*plain)(op_rig *rig);
};

/* The whole suite. Returns the number of its checks. */
size_t op_checks_list(op_check checks[MAX_OP_CHECKS]);

/* Runs one, and returns what made the rig give up; this replaces the rig's handler. */
MUST_USE status op_check_run(op_rig *rig, const op_check *check, bool large, diag *d);

#define N_CACHE_TYPES 10
extern const dtype checked_cache_types[N_CACHE_TYPES];

/* The parts, for a back end that has only some ops. */
void check_embed(op_rig *rig, dtype type);
void check_gather(op_rig *rig);
void check_leaders(op_rig *rig);
void check_project(op_rig *rig, dtype type, bool large);
void check_project_mixed_types(op_rig *rig);
void check_project_finishes(op_rig *rig);
void check_head_project(op_rig *rig, dtype type);
void check_gate(op_rig *rig);
void check_experts(op_rig *rig, dtype type, bool large);
void check_expert_routing(op_rig *rig, bool large);
void check_attention(op_rig *rig, dtype key_type, dtype value_type, bool large);
void check_attention_variants(op_rig *rig, dtype type, bool large); /* windows, latent, ... */
void check_attention_prompt(op_rig *rig, dtype type); /* one case, which spans pages */
void check_attention_pair(op_rig *rig, dtype key_type, dtype value_type);
void check_attention_pairs(op_rig *rig, dtype key_type); /* with every type of values */
void check_recurrent(op_rig *rig, recurrent_rule rule, bool large);

#endif
