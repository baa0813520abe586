/* The ops that choose among stacked matrices: experts, and a matrix for each head. */
#include "backend/check/checks.h"

#include <math.h>

/* Fast kernels may round activations to 8 bits, which experts do twice. */
#define TOLERANCE_F32 3e-5
#define TOLERANCE_ROUNDED_ONCE 2.5e-2
#define TOLERANCE_ROUNDED_TWICE 4e-2

#define MAX_TOKENS 320

typedef struct {
    uint32_t experts, used, tokens;
    uint32_t width, hidden; /* rounded up to whole blocks */
    project_finish activation;
    float limit;
    bool sigmoid, keep_scores, choice_bias, biases, outputs_only;
    bool apart;  /* no norm, and stores in a narrower buffer instead of adding to its input */
    bool skewed; /* every token wants the last experts most */
} experts_case;

static const experts_case type_cases[] = {
    {5, 2, 1, 96, 64, FINISH_SWIGLU, .biases = true},
    {3, 2, 19, 64, 96, FINISH_SWIGLU, .apart = true},
};

static const experts_case large_type_cases[] = {
    {5, 4, 1, 2880, 256, FINISH_SWIGLU_STEEP, 1.5f, .biases = true},
    {4, 2, 150, 512, 288, FINISH_SWIGLU, .skewed = true},
};

static const experts_case routing_cases[] = {
    {205, 8, 1, 32, 32, FINISH_SWIGLU, .outputs_only = true},
    {205, 8, 14, 32, 32, FINISH_SWIGLU, .keep_scores = true},
    {6, 6, 3, 64, 32, FINISH_SWIGLU, 0.6f, .sigmoid = true, .keep_scores = true},
    {9, 1, 7, 64, 32, FINISH_SWIGLU_STEEP, 0.7f, .biases = true, .outputs_only = true},
    {4, 2, 70, 32, 64, FINISH_SWIGLU_STEEP, 0.7f, .biases = true, .skewed = true},
    {2, 2, 70, 32, 32, FINISH_SWIGLU, .biases = true},
    {512, 22, 2, 32, 32, FINISH_RELU_SQUARED, .sigmoid = true, .choice_bias = true, .apart = true},
    {7, 3, 21, 40, 24, FINISH_RELU_SQUARED, .sigmoid = true, .choice_bias = true},
};

static const experts_case large_routing_cases[] = {
    {MAX_EXPERTS, MAX_EXPERTS_USED, 40, 32, 32, FINISH_SWIGLU, .sigmoid = true},
    {256, 8, 300, 128, 64, FINISH_SWIGLU, .skewed = true},
};

static expert_part add_part(op_rig *rig, const experts_case *c, dtype type, uint32_t width,
                            uint32_t rows) {
    expert_part part = {.weight = rig_buffer(rig, BUFFER_MATRIX, type, width, c->experts * rows)};
    if (c->biases)
        part.bias = rig_buffer(rig, BUFFER_VECTOR, DTYPE_F32, c->experts * rows, 1);
    return part;
}

static void fill_part(op_rig *rig, expert_part part, uint32_t width) {
    if (part.weight)
        rig_fill(rig, part.weight, 1 / sqrtf((float)width));
    if (part.bias)
        rig_fill(rig, part.bias, 0.5f);
}

/* Logits come in a few hundred steps and biases in two, so that rounding cannot change a choice,
 * while exact ties, which the lower number must win, do happen. */
static void write_router(op_rig *rig, const experts_case *c, const expert_router *r,
                         uint32_t rows) {
    float *logits = rig_draft(rig, r->logits);
    for (uint32_t i = 0; i < rows * c->experts; i++) {
        logits[i] = (float)rng_below(rig_random(rig), 300) / 64 - 2;
        if (c->skewed && i % c->experts + c->used > c->experts)
            logits[i] += 4;
    }
    rig_write(rig, r->logits);
    if (r->bias) {
        float *bias = rig_draft(rig, r->bias);
        for (uint32_t i = 0; i < c->experts; i++)
            bias[i] = rng_below(rig_random(rig), 4) ? 0 : 1;
        rig_write(rig, r->bias);
    }
}

static void run_tokens(op_rig *rig, uint32_t n, bool outputs_only) {
    static const int32_t tokens[MAX_TOKENS];
    static const uint32_t pages[MAX_TOKENS / PAGE_TOKENS];
    step_add_span(rig_step(rig), 0, tokens, outputs_only ? n + 2 : n, 0, pages,
                  outputs_only ? n : 1);
    rig_run(rig);
}

static step_limits limits_for(uint32_t tokens) {
    return (step_limits){
        .rows = tokens + 3, .spans = 1, .outputs = tokens + 1, .pages = MAX_TOKENS / PAGE_TOKENS};
}

static void run_case(op_rig *rig, const experts_case *c, dtype gate, dtype up, dtype down) {
    uint32_t width =
        (uint32_t)round_up(c->width, MAX(dtype_block_values(gate), dtype_block_values(up)));
    uint32_t hidden = (uint32_t)round_up(c->hidden, dtype_block_values(down));
    uint32_t out_width = c->apart ? 45 : width;
    step_limits limits = limits_for(c->tokens);
    rig_begin(rig, &limits, "%u of %u experts, %s/%s/%s, %u tokens", c->used, c->experts,
              dtype_name(gate), dtype_name(up), dtype_name(down), c->tokens);
    op o = {.kind = OP_EXPERTS, .outputs_only = c->outputs_only};
    uint32_t rows = op_max_rows(&o, &limits);
    op_experts *e = &o.experts;
    *e = (op_experts){
        .eps = 0.01f, .activation = c->activation, .limit = c->limit, .add = !c->apart};
    e->router = (expert_router){.logits = rig_buffer(rig, BUFFER_ROWS, DTYPE_F32, c->experts, rows),
                                .experts = c->experts,
                                .used = c->used,
                                .sigmoid = c->sigmoid,
                                .renormalise = !c->keep_scores,
                                .scale = 2.5f};
    if (c->choice_bias)
        e->router.bias = rig_buffer(rig, BUFFER_VECTOR, DTYPE_F32, c->experts, 1);
    e->in = e->out = rig_buffer(rig, BUFFER_ROWS, DTYPE_F32, width, rows);
    if (c->apart)
        e->out = rig_buffer(rig, BUFFER_ROWS, DTYPE_F32, out_width, rows);
    else
        e->norm = rig_buffer(rig, BUFFER_VECTOR, DTYPE_F32, width, 1);
    if (finish_is_gated(c->activation))
        e->gate = add_part(rig, c, gate, width, hidden);
    e->up = add_part(rig, c, up, width, hidden);
    e->down = add_part(rig, c, down, hidden, out_width);
    rig_bind(rig, &o);

    /* A small residual, so that it cannot hide the experts' errors; the norm restores its size. */
    rig_fill(rig, e->in, c->apart ? 1 : 0.2f);
    rig_fill(rig, c->apart ? e->out : e->norm, 1);
    fill_part(rig, e->gate, width);
    fill_part(rig, e->up, width);
    fill_part(rig, e->down, hidden);
    write_router(rig, c, &e->router, rows);
    run_tokens(rig, c->tokens, c->outputs_only);
    bool all_f32 = gate == DTYPE_F32 && up == DTYPE_F32 && down == DTYPE_F32;
    rig_compare(rig, e->out, c->tokens, all_f32 ? TOLERANCE_F32 : TOLERANCE_ROUNDED_TWICE);
    rig_end(rig);
}

void check_experts(op_rig *rig, dtype type, bool large) {
    for (size_t i = 0; i < COUNT(type_cases); i++)
        run_case(rig, &type_cases[i], type, type, type);
    for (size_t i = 0; large && i < COUNT(large_type_cases); i++)
        run_case(rig, &large_type_cases[i], type, type, type);
}

void check_expert_routing(op_rig *rig, bool large) {
    for (size_t i = 0; i < COUNT(routing_cases); i++) {
        run_case(rig, &routing_cases[i], DTYPE_F32, DTYPE_F32, DTYPE_F32);
        if (routing_cases[i].experts < 10)
            run_case(rig, &routing_cases[i], DTYPE_Q8_0, DTYPE_Q5_0, DTYPE_F16);
    }
    for (size_t i = 0; large && i < COUNT(large_routing_cases); i++)
        run_case(rig, &large_routing_cases[i], DTYPE_Q8_0, DTYPE_Q8_0, DTYPE_Q4_0);
}

void check_head_project(op_rig *rig, dtype type) {
    static const uint32_t token_counts[] = {1, 3, 70};
    const uint32_t heads = 3, rows_each = 37;
    uint32_t width = (uint32_t)round_up(64, dtype_block_values(type));
    for (size_t i = 0; i < COUNT(token_counts); i++) {
        step_limits limits = limits_for(token_counts[i]);
        rig_begin(rig, &limits, "head products %s, %u tokens", dtype_name(type), token_counts[i]);
        op o = {.kind = OP_HEAD_PROJECT, .head_project.heads = heads};
        op_head_project *p = &o.head_project;
        p->in = rig_buffer(rig, BUFFER_ROWS, DTYPE_F32, heads * width, limits.rows);
        p->weight = rig_buffer(rig, BUFFER_MATRIX, type, width, heads * rows_each);
        p->out = rig_buffer(rig, BUFFER_ROWS, DTYPE_F32, heads * rows_each, limits.rows);
        rig_bind(rig, &o);
        rig_fill(rig, p->in, 1);
        rig_fill(rig, p->weight, 1);
        run_tokens(rig, token_counts[i], false);
        rig_compare(rig, p->out, token_counts[i],
                    type == DTYPE_F32 ? TOLERANCE_F32 : TOLERANCE_ROUNDED_ONCE);
        rig_end(rig);
    }
}
