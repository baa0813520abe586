#include "backend/check/checks.h"

#include <assert.h>
#include <setjmp.h>
#include <stdio.h>

static void run_plain(op_rig *rig, const op_check *c, bool large) {
    (void)large;
    c->plain(rig);
}

static void run_embed(op_rig *rig, const op_check *c, bool large) {
    (void)large;
    check_embed(rig, c->type);
}

static void run_project(op_rig *rig, const op_check *c, bool large) {
    check_project(rig, c->type, large);
}

static void run_experts(op_rig *rig, const op_check *c, bool large) {
    check_experts(rig, c->type, large);
}

static void run_routing(op_rig *rig, const op_check *c, bool large) {
    (void)c;
    check_expert_routing(rig, large);
}

static void run_head_project(op_rig *rig, const op_check *c, bool large) {
    (void)large;
    check_head_project(rig, c->type);
}

static void run_recurrent(op_rig *rig, const op_check *c, bool large) {
    check_recurrent(rig, c->rule, large);
}

static void run_attention(op_rig *rig, const op_check *c, bool large) {
    check_attention(rig, c->type, c->type, large);
}

static void run_variants(op_rig *rig, const op_check *c, bool large) {
    check_attention_variants(rig, c->type, large);
}

static void run_pairs(op_rig *rig, const op_check *c, bool large) {
    (void)large;
    check_attention_pairs(rig, c->type);
}

static op_check of_type(const char *what, op_checker *run, dtype type) {
    op_check typed = {.run = run, .type = type};
    snprintf(typed.name, sizeof typed.name, "%s_%s", what, dtype_name(type));
    return typed;
}

size_t op_checks_list(op_check checks[MAX_OP_CHECKS]) {
    size_t n = 0;
    checks[n++] = (op_check){"gather", run_plain, .plain = check_gather};
    checks[n++] = (op_check){"leaders", run_plain, .plain = check_leaders};
    checks[n++] = (op_check){"gate", run_plain, .plain = check_gate};
    for (uint32_t id = 0; id < DTYPE_LIMIT; id++) {
        if (!dtype_supported(id))
            continue;
        checks[n++] = of_type("embed", run_embed, (dtype)id);
        checks[n++] = of_type("project", run_project, (dtype)id);
        checks[n++] = of_type("experts", run_experts, (dtype)id);
    }
    checks[n++] = (op_check){"project_mixed_types", run_plain, .plain = check_project_mixed_types};
    checks[n++] = (op_check){"project_finishes", run_plain, .plain = check_project_finishes};
    checks[n++] = (op_check){"expert_routing", .run = run_routing};
    static const dtype head_types[] = {DTYPE_F32, DTYPE_F16, DTYPE_Q5_0, DTYPE_Q4_K};
    for (size_t i = 0; i < COUNT(head_types); i++)
        checks[n++] = of_type("head_project", run_head_project, head_types[i]);
    checks[n++] = (op_check){"delta_rule", run_recurrent, .rule = RECURRENT_DELTA};
    checks[n++] = (op_check){"mamba2", run_recurrent, .rule = RECURRENT_MAMBA2};
    for (size_t i = 0; i < N_CACHE_TYPES; i++) {
        checks[n++] = of_type("attention", run_attention, checked_cache_types[i]);
        checks[n++] = of_type("attention_variants", run_variants, checked_cache_types[i]);
        checks[n++] = of_type("attention_pairs", run_pairs, checked_cache_types[i]);
    }
    assert(n <= MAX_OP_CHECKS);
    return n;
}

typedef struct {
    jmp_buf back;
    diag *d;
} escape;

static void leave_check(void *context, const diag *why) {
    escape *e = context;
    *e->d = *why;
    longjmp(e->back, 1);
}

status op_check_run(op_rig *rig, const op_check *check, bool large, diag *d) {
    escape e = {.d = d};
    d->code = OK;
    rig_on_trouble(rig, leave_check, &e);
    if (setjmp(e.back) == 0)
        check->run(rig, check, large);
    rig_on_trouble(rig, NULL, NULL);
    return d->code;
}
