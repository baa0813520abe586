/* --override-tensor. An op is not split, so it goes to the host if any of its matrices does. */
#include "engine/core.h"

#include "base/log.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

typedef struct {
    pcre2_code *pattern;
    uint8_t device;
} tensor_rule;

/* The names are those of llama.cpp's buffer types: CPU, CPU_REPACK, CUDA_Host, ROCm0. */
static status read_target(const char *name, uint8_t *device_index, diag *d) {
    size_t letters = 0;
    while (isalpha((unsigned char)name[letters]))
        letters++;
    const char *rest = name + letters;
    bool cpu = letters == 3 && strncasecmp(name, "CPU", 3) == 0 && (!*rest || *rest == '_');
    if (cpu || strcasecmp(rest, "_Host") == 0)
        *device_index = PLAN_HOST;
    else if (letters > 0 && *rest && rest[strspn(rest, "0123456789")] == '\0')
        *device_index = PLAN_GPU;
    else
        return fail(d, ERR_INPUT, "'%.64s' is no device; use CPU, or a name from --list-devices",
                    name);
    return OK;
}

static status compile_rule(const char *text, tensor_rule *rule, diag *d) {
    const char *equals = strrchr(text, '=');
    if (!equals)
        return fail(d, ERR_INPUT, "expected PATTERN=DEVICE, such as exps=CPU, not '%.64s'", text);
    TRY(read_target(equals + 1, &rule->device, d));
    int error;
    PCRE2_SIZE at;
    rule->pattern = pcre2_compile((PCRE2_SPTR)text, (size_t)(equals - text), 0, &error, &at, NULL);
    if (rule->pattern)
        return OK;
    PCRE2_UCHAR reason[128];
    pcre2_get_error_message(error, reason, sizeof reason);
    return fail(d, ERR_INPUT, "the pattern in '%.64s' is no regular expression: %s; correct it",
                text, (const char *)reason);
}

status engine_check_tensor_rule(const char *text, diag *d) {
    tensor_rule rule;
    TRY(compile_rule(text, &rule, d));
    pcre2_code_free(rule.pattern);
    return OK;
}

bool rules_name_a_gpu(string_list rules) {
    for (size_t i = 0; i < rules.count; i++) {
        const char *equals = strrchr(rules.items[i], '=');
        uint8_t target = PLAN_HOST;
        diag ignored;
        if (equals && read_target(equals + 1, &target, &ignored) == OK && target == PLAN_GPU)
            return true;
    }
    return false;
}

/* A name from another machine or back end goes by its number, and failing that means the first. */
static uint8_t find_named_gpu(const engine *e, const plan_request *request, const char *name) {
    unsigned long number = strtoul(name + strcspn(name, "0123456789"), NULL, 10);
    uint8_t by_number = PLAN_GPU;
    for (uint32_t i = 0; i < request->n_gpus; i++) {
        if (strcasecmp(request->gpus[i].info.name, name) == 0)
            return (uint8_t)i;
        if (e->gpu_positions[i] == number)
            by_number = (uint8_t)i;
    }
    return by_number;
}

/* Gives its device to each matrix that it matches, unless an earlier rule has. */
static status apply_rule(const engine *e, const plan_request *request, const char *text,
                         uint8_t *by_buffer, diag *d) {
    const program *p = &e->model.program;
    tensor_rule rule;
    TRY(compile_rule(text, &rule, d));
    if (rule.device == PLAN_GPU)
        rule.device = find_named_gpu(e, request, strrchr(text, '=') + 1);
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    int found = match ? PCRE2_ERROR_NOMATCH : PCRE2_ERROR_NOMEMORY;
    bool any = false;
    for (buffer_id id = 1; id < p->n_buffers && found >= PCRE2_ERROR_NOMATCH; id++) {
        const buffer *b = &p->buffers[id];
        if (b->role != BUFFER_MATRIX)
            continue;
        found = pcre2_match(rule.pattern, (PCRE2_SPTR)b->name, strlen(b->name), 0, 0, match, NULL);
        any |= found >= 0;
        if (found >= 0 && by_buffer[id] == PLAN_ANY_DEVICE)
            by_buffer[id] = rule.device;
    }
    pcre2_match_data_free(match);
    pcre2_code_free(rule.pattern);
    if (found < PCRE2_ERROR_NOMATCH)
        return fail(d, ERR_INPUT, "-ot '%.64s' is too hard to match; simplify it", text);
    if (!any && !e->rules_were_tried)
        log_warn("-ot '%.64s' matches none of the model's matrices", text);
    return OK;
}

static uint8_t device_of_op(const op *o, const uint8_t *by_buffer) {
    uint8_t chosen = PLAN_ANY_DEVICE;
    buffer_use uses[MAX_USES];
    for (uint32_t n = op_uses(o, uses); n-- > 0 && chosen != PLAN_HOST;) {
        if (by_buffer[uses[n].id] != PLAN_ANY_DEVICE)
            chosen = by_buffer[uses[n].id];
    }
    return chosen;
}

status apply_tensor_rules(engine *e, plan_request *request, arena *memory, diag *d) {
    const program *p = &e->model.program;
    string_list rules = e->options.placement.tensor_rules;
    TRY(arena_create(memory, p->n_buffers + p->n_ops + KIB, d));
    uint8_t *by_buffer = memset(arena_alloc(memory, p->n_buffers), PLAN_ANY_DEVICE, p->n_buffers);
    uint8_t *by_op = arena_alloc(memory, p->n_ops);
    for (size_t i = 0; i < rules.count; i++)
        TRY(apply_rule(e, request, rules.items[i], by_buffer, d));
    e->rules_were_tried = true;
    for (uint32_t i = 0; i < p->n_ops; i++)
        by_op[i] = device_of_op(&p->ops[i], by_buffer);
    request->op_devices = by_op;
    return OK;
}
