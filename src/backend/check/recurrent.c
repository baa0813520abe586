#include "backend/check/checks.h"

#define TOLERANCE 1e-4 /* all of it is F32 */

#define SEQUENCES 3
#define MAX_HELD 4
#define MAX_ROWS 320

typedef struct {
    uint32_t key_heads, value_heads, key_size, value_size, taps;
    bool tiled_heads;
    uint32_t prompt; /* tokens */
} recurrent_case;

static const recurrent_case small_cases[] = {
    {2, 6, 16, 16, 4, true, 37},
    {2, 6, 24, 10, 3, false, 19},
    {1, 2, 128, 64, 4, false, 6},
};

static const recurrent_case large_cases[] = {
    {4, 8, 128, 128, 4, true, 300},
    {2, 16, 128, 64, 4, false, 131},
    {2, 40, 32, 128, 4, false, 7}, /* more short scans than the largest GPU runs at once */
};

/* What one step does with one sequence. `drop` takes back that many of the tokens that it held. */
typedef struct {
    uint32_t rows, hold, drop;
    bool restart;
} move;

#define PROMPT UINT32_MAX

static const move script[][SEQUENCES] = {
    {{.rows = PROMPT}},
    {{.rows = 1}, {.rows = 2, .hold = 2}},
    {{.rows = 4, .hold = 4}, {.rows = 1, .hold = 1, .drop = 1}, {.rows = PROMPT, .hold = 1}},
    {{.rows = 1, .hold = 1, .drop = 1}},
    {{.rows = 5, .hold = 3, .drop = 1}, {.rows = 1}, {.rows = 1, .drop = 1}},
    {{.rows = PROMPT, .drop = 1}, {.rows = 3, .restart = true}},
    {{.rows = 1}, {.rows = 1}, {.rows = 1}},
};

static buffer_id add_vector(op_rig *rig, uint32_t width) {
    return rig_buffer(rig, BUFFER_VECTOR, DTYPE_F32, width, 1);
}

static op describe(op_rig *rig, const recurrent_case *c, recurrent_rule rule, uint32_t rows) {
    op o = {.kind = OP_RECURRENT};
    op_recurrent *r = &o.recurrent;
    *r = (op_recurrent){.rule = rule,
                        .eps = 0.01f,
                        .taps = c->taps,
                        .key_heads = c->key_heads,
                        .value_heads = c->value_heads,
                        .key_size = c->key_size,
                        .value_size = c->value_size,
                        .tiled_heads = c->tiled_heads};
    uint32_t channels = recurrent_channels(r), heads = c->value_heads;
    uint32_t width = heads * c->value_size;
    r->x = rig_buffer(rig, BUFFER_ROWS, DTYPE_F32, channels, rows);
    r->z = rig_buffer(rig, BUFFER_ROWS, DTYPE_F32, width, rows);
    r->dt = rig_buffer(rig, BUFFER_ROWS, DTYPE_F32, heads, rows);
    r->out = rig_buffer(rig, BUFFER_ROWS, DTYPE_F32, width, rows);
    r->conv = add_vector(rig, channels * c->taps);
    r->a = add_vector(rig, heads);
    r->dt_bias = add_vector(rig, heads);
    r->norm = add_vector(rig, rule == RECURRENT_DELTA ? c->value_size : width);
    if (rule == RECURRENT_DELTA) {
        r->beta = rig_buffer(rig, BUFFER_ROWS, DTYPE_F32, heads, rows);
    } else {
        r->conv_bias = add_vector(rig, channels);
        r->skip = add_vector(rig, heads);
    }
    r->conv_state = rig_buffer(rig, BUFFER_STATE, DTYPE_F32, channels * (c->taps - 1), SEQUENCES);
    r->state = rig_buffer(rig, BUFFER_STATE, DTYPE_F32, width * c->key_size, SEQUENCES);
    r->log = rig_buffer(rig, BUFFER_LOG, DTYPE_F32, channels + 2 * heads, SEQUENCES * MAX_HELD);
    return o;
}

static void fill_all(op_rig *rig, const buffer_id *ids, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (ids[i])
            rig_fill(rig, ids[i], 1);
    }
}

static void write_constants(op_rig *rig, const op_recurrent *r) {
    const buffer_id random[] = {r->conv, r->conv_bias, r->norm, r->skip};
    fill_all(rig, random, COUNT(random));
    /* Slow decays, so that old tokens still count; one head's softplus meets a large input. */
    float *a = rig_draft(rig, r->a);
    for (uint32_t i = 0; i < r->value_heads; i++)
        a[i] = i == 0 ? -0.002f : -0.2f * rng_unit(rig_random(rig));
    rig_write(rig, r->a);
    float *bias = rig_draft(rig, r->dt_bias);
    for (uint32_t i = 0; i < r->value_heads; i++)
        bias[i] = i == 0 && r->rule == RECURRENT_DELTA ? 100 : -4 * rng_unit(rig_random(rig));
    rig_write(rig, r->dt_bias);
}

static void run_case(op_rig *rig, const recurrent_case *c, recurrent_rule rule) {
    static const int32_t tokens[MAX_ROWS];
    static const uint32_t pages[3 * MAX_ROWS / PAGE_TOKENS];
    step_limits limits = {c->prompt + 7, SEQUENCES, SEQUENCES, SEQUENCES * COUNT(pages), MAX_HELD};
    rig_begin(rig, &limits, "recurrent rule %d, %u/%u heads of %u by %u", (int)rule, c->key_heads,
              c->value_heads, c->key_size, c->value_size);
    op o = describe(rig, c, rule, limits.rows);
    const op_recurrent *r = &o.recurrent;
    rig_bind(rig, &o);
    write_constants(rig, r);

    uint32_t length[SEQUENCES] = {0}, held[SEQUENCES] = {0};
    for (size_t i = 0; i < COUNT(script); i++) {
        step *s = rig_step(rig);
        for (uint32_t slot = SEQUENCES; slot-- > 0;) {
            move m = script[i][slot];
            uint32_t rows = m.rows == PROMPT ? c->prompt : m.rows;
            if (rows == 0)
                continue;
            if (m.restart)
                length[slot] = held[slot] = 0;
            step_add_span(s, slot, tokens, rows, length[slot] - m.drop, pages, 1);
            step_set_undo(s, held[slot] - m.drop, m.hold);
            length[slot] += rows - m.drop;
            held[slot] = m.hold;
        }
        const buffer_id inputs[] = {r->x, r->z, r->dt, r->beta, r->out};
        fill_all(rig, inputs, COUNT(inputs));
        rig_run(rig);
        rig_compare(rig, r->out, s->n_rows, TOLERANCE);
    }
    rig_end(rig);
}

void check_recurrent(op_rig *rig, recurrent_rule rule, bool large) {
    for (size_t i = 0; i < COUNT(small_cases); i++)
        run_case(rig, &small_cases[i], rule);
    for (size_t i = 0; large && i < COUNT(large_cases); i++)
        run_case(rig, &large_cases[i], rule);
}
