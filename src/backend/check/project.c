#include "backend/check/checks.h"

#include <math.h>

/* Fast kernels may round activations to 8 bits, or 16-bit and quantised weights to f16. Rounding
 * to 8 bits costs about 1%, which could hide a misread weight; so most cases use "exact" inputs,
 * which that rounding keeps as they are. */
#define TOLERANCE_F32 2e-5
#define TOLERANCE_EXACT 4e-3
#define TOLERANCE_ROUNDED 2.5e-2

#define MAX_TOKENS 520

typedef struct {
    uint32_t width; /* rounded up to whole blocks */
    uint32_t tokens;
    uint32_t rows[MAX_PARTS];
    project_finish finish;
    float limit;
    bool norm, bias, outputs_only;
    bool rounded; /* any inputs, not exact ones */
    float size;   /* of the inputs, as a power of two; 0 means 1 */
} project_case;

static const project_case small_cases[] = {
    {.width = 32, .tokens = 1, .rows = {33}},
    {.width = 896, .tokens = 1, .rows = {67, 18, 31}, .norm = true, .bias = true},
    {.width = 2275, .tokens = 1, .rows = {41}, .finish = FINISH_ADD, .rounded = true},
    {.width = 576, .tokens = 1, .rows = {45, 45}, .finish = FINISH_SWIGLU, .norm = true},
    {.width = 90, .tokens = 2, .rows = {64}, .finish = FINISH_ADD, .bias = true},
    {.width = 288, .tokens = 3, .rows = {35}, .norm = true, .outputs_only = true, .rounded = true},
    {.width = 160, .tokens = 5, .rows = {48, 48}, .finish = FINISH_SWIGLU, .bias = true},
    {.width = 576, .tokens = 17, .rows = {40, 17, 32}, .norm = true, .bias = true, .rounded = true},
    {.width = 100, .tokens = 33, .rows = {70, 70}, .finish = FINISH_SWIGLU, .norm = true},
    {.width = 96, .tokens = 49, .rows = {35, 35}, .finish = FINISH_SWIGLU, .bias = true},
    /* Real activations can pass the largest f16. */
    {.width = 96, .tokens = 9, .rows = {30}, .outputs_only = true, .size = 0x1p20f},
    {.width = 64, .tokens = 131, .rows = {131}, .finish = FINISH_ADD},
};

static const project_case large_cases[] = {
    {.width = 4096, .tokens = 1, .rows = {1024, 256, 256}, .norm = true, .rounded = true},
    {.width = 14336, .tokens = 1, .rows = {130}, .finish = FINISH_ADD},
    {.width = 36864, .tokens = 2, .rows = {50}, .finish = FINISH_ADD},
    {.width = 256, .tokens = 1, .rows = {20011}, .norm = true},
    {.width = 4864, .tokens = 16, .rows = {200}, .finish = FINISH_ADD, .bias = true},
    {.width = 896, .tokens = 64, .rows = {257, 257}, .finish = FINISH_SWIGLU, .norm = true},
    {.width = 288, .tokens = 200, .rows = {2311, 2311}, .finish = FINISH_SWIGLU, .bias = true},
    {.width = 32, .tokens = 9, .rows = {9001}, .finish = FINISH_ADD},
    {.width = 256, .tokens = 515, .rows = {256, 70, 129}, .norm = true, .bias = true},
};

/* Whole numbers up to 127, with 127 itself in every 32, times a power of two that changes every
 * 256. Otherwise any values, with a size that changes every 32. */
static void write_input(op_rig *rig, buffer_id id, const project_case *c, uint32_t width,
                        uint32_t rows) {
    rng *r = rig_random(rig);
    float *x = rig_draft(rig, id), unit = 0;
    for (uint32_t row = 0; row < rows; row++) {
        for (uint32_t i = 0; i < width; i++) {
            if (i % (c->rounded ? 32 : 256) == 0)
                unit = (c->size > 0 ? c->size : 1) / (float)(64 << rng_below(r, 2));
            float value = (float)rng_below(r, 255) - 127;
            if (c->rounded)
                value += rng_unit(r);
            else if (i % 32 == row % 32)
                value = copysignf(127, value);
            *x++ = value * unit;
        }
    }
    rig_write(rig, id);
}

static void write_norm(op_rig *rig, buffer_id id, const project_case *c, uint32_t width) {
    float *w = rig_draft(rig, id);
    for (uint32_t i = 0; i < width; i++) {
        float size = c->rounded ? 0.5f + rng_unit(rig_random(rig)) : 1;
        w[i] = rng_below(rig_random(rig), 2) ? size : -size;
    }
    rig_write(rig, id);
}

static op describe(op_rig *rig, const project_case *c, const dtype *types, uint32_t width,
                   uint32_t max_rows) {
    op o = {.kind = OP_PROJECT, .outputs_only = c->outputs_only};
    op_project *p = &o.project;
    *p = (op_project){.finish = c->finish, .limit = c->limit, .eps = 0.01f};
    p->in = rig_buffer(rig, BUFFER_ROWS, DTYPE_F32, width, max_rows);
    if (c->norm)
        p->norm = rig_buffer(rig, BUFFER_VECTOR, DTYPE_F32, width, 1);
    for (uint32_t i = 0; i < MAX_PARTS && c->rows[i]; i++) {
        project_part *part = &p->parts[p->n_parts++];
        part->weight = rig_buffer(rig, BUFFER_MATRIX, types[i], width, c->rows[i]);
        if (c->bias)
            part->bias = rig_buffer(rig, BUFFER_VECTOR, DTYPE_F32, c->rows[i], 1);
        if (finish_is_gated(c->finish) && i > 0)
            part->out = p->parts[0].out;
        else
            part->out = rig_buffer(rig, BUFFER_ROWS, DTYPE_F32, c->rows[i], max_rows);
    }
    return o;
}

static void run_case(op_rig *rig, const project_case *c, const dtype types[MAX_PARTS]) {
    static const int32_t tokens[MAX_TOKENS];
    static const uint32_t pages[MAX_TOKENS / PAGE_TOKENS + 1];
    uint32_t width = c->width;
    bool all_f32 = true;
    for (uint32_t i = 0; i < MAX_PARTS; i++) {
        width = (uint32_t)round_up(width, dtype_block_values(types[i]));
        all_f32 = all_f32 && types[i] == DTYPE_F32;
    }
    step_limits limits = {
        .rows = c->tokens + 3, .spans = 1, .outputs = c->tokens + 1, .pages = COUNT(pages)};
    uint32_t max_rows = c->outputs_only ? limits.outputs : limits.rows;
    rig_begin(rig, &limits, "project %s/%s/%s, %u wide, %u rows, %u tokens", dtype_name(types[0]),
              dtype_name(types[1]), dtype_name(types[2]), width, c->rows[0], c->tokens);
    op o = describe(rig, c, types, width, max_rows);
    const op_project *p = &o.project;
    rig_bind(rig, &o);

    write_input(rig, p->in, c, width, max_rows);
    if (p->norm)
        write_norm(rig, p->norm, c, width);
    for (const project_part *part = p->parts; part < p->parts + p->n_parts; part++) {
        rig_fill(rig, part->weight, 1 / sqrtf((float)width));
        rig_fill(rig, part->out, 1);
        if (part->bias)
            rig_fill(rig, part->bias, 1);
    }
    if (c->outputs_only)
        step_add_span(rig_step(rig), 0, tokens, c->tokens + 2, 0, pages, c->tokens);
    else
        step_add_span(rig_step(rig), 0, tokens, c->tokens, 0, pages, 1);
    rig_run(rig);

    double tolerance = c->rounded ? TOLERANCE_ROUNDED : TOLERANCE_EXACT;
    for (const project_part *part = p->parts; part < p->parts + p->n_parts; part++)
        rig_compare(rig, part->out, c->tokens, all_f32 ? TOLERANCE_F32 : tolerance);
    rig_end(rig);
}

void check_project(op_rig *rig, dtype type, bool large) {
    const dtype types[MAX_PARTS] = {type, type, type, type};
    for (size_t i = 0; i < COUNT(small_cases); i++)
        run_case(rig, &small_cases[i], types);
    for (size_t i = 0; large && i < COUNT(large_cases); i++)
        run_case(rig, &large_cases[i], types);
    /* Longer than a block converts in one round, which is the same for every type. */
    if (type == DTYPE_Q8_0)
        run_case(rig, &(project_case){.width = 18464, .tokens = 13, .rows = {9}}, types);
    /* Enough for the largest tiles on the largest GPU. The reference is too slow for every type. */
    if (large && type == DTYPE_Q8_0)
        run_case(rig, &(project_case){.width = 96, .tokens = 515, .rows = {20403}}, types);
}

void check_project_mixed_types(op_rig *rig) {
    static const dtype mixes[][MAX_PARTS] = {
        {DTYPE_Q4_K, DTYPE_Q5_0, DTYPE_Q6_K, DTYPE_Q8_0},
        {DTYPE_F16, DTYPE_Q8_0, DTYPE_F32, DTYPE_F16},
        {DTYPE_Q5_1, DTYPE_F32, DTYPE_BF16, DTYPE_Q4_0},
    };
    static const project_case cases[] = {
        {.width = 512, .tokens = 1, .rows = {37, 20, 19, 1}, .norm = true, .bias = true},
        {.width = 256, .tokens = 1, .rows = {37, 37}, .finish = FINISH_SWIGLU, .norm = true},
        {.width = 256, .tokens = 19, .rows = {37, 20, 19, 22}, .norm = true},
        {.width = 256, .tokens = 19, .rows = {37, 37}, .finish = FINISH_SWIGLU},
    };
    for (size_t m = 0; m < COUNT(mixes); m++) {
        for (size_t i = 0; i < COUNT(cases); i++)
            run_case(rig, &cases[i], mixes[m]);
    }
}

/* The limits are low enough to be met. Each finish meets each way of multiplying. */
void check_project_finishes(op_rig *rig) {
    static const dtype mixes[][MAX_PARTS] = {
        {DTYPE_F32, DTYPE_F32},
        {DTYPE_Q8_0, DTYPE_Q8_0},
        {DTYPE_Q4_0, DTYPE_F16},
    };
    static const project_case finishes[] = {
        {.rows = {53, 53}, .finish = FINISH_SWIGLU, .limit = 0.6f},
        {.rows = {53, 53}, .finish = FINISH_SWIGLU_STEEP, .limit = 0.7f, .bias = true},
        {.rows = {53, 53}, .finish = FINISH_SWIGLU_STEEP},
        {.rows = {53, 40}, .finish = FINISH_RELU_SQUARED, .norm = true},
    };
    static const uint32_t tokens[] = {1, 3, 20};
    for (size_t m = 0; m < COUNT(mixes); m++) {
        for (size_t i = 0; i < COUNT(finishes) * COUNT(tokens); i++) {
            project_case c = finishes[i / COUNT(tokens)];
            c.width = 96;
            c.tokens = tokens[i % COUNT(tokens)];
            run_case(rig, &c, mixes[m]);
        }
    }
}
