/* The ops that only move or scale rows. */
#include "backend/check/checks.h"

#include <math.h>

void check_embed(op_rig *rig, dtype type) {
    static const int32_t tokens[] = {36, 0, 5, 5, 17};
    static const uint32_t page = 0;
    step_limits limits = {.rows = 7, .spans = 1, .outputs = 1, .pages = 1};
    uint32_t block = dtype_block_values(type);
    uint32_t width = block == 1 ? 1101 : 5 * block;
    rig_begin(rig, &limits, "embed %s", dtype_name(type));
    op o = {.kind = OP_EMBED};
    o.embed.table = rig_buffer(rig, BUFFER_MATRIX, type, width, 37);
    o.embed.out = rig_buffer(rig, BUFFER_ROWS, DTYPE_F32, width, limits.rows);
    rig_bind(rig, &o);
    rig_fill(rig, o.embed.table, 1);
    step_add_span(rig_step(rig), 0, tokens, COUNT(tokens), 0, &page, 1);
    rig_run(rig);
    rig_compare(rig, o.embed.out, COUNT(tokens), 1e-6);
    rig_end(rig);
}

void check_gather(op_rig *rig) {
    static const int32_t tokens[5] = {0};
    static const uint32_t pages[] = {0, 1, 2};
    step_limits limits = {.rows = 12, .spans = 3, .outputs = 4, .pages = 3};
    rig_begin(rig, &limits, "gather");
    op o = {.kind = OP_GATHER, .outputs_only = true};
    o.gather.in = rig_buffer(rig, BUFFER_ROWS, DTYPE_F32, 1101, limits.rows);
    o.gather.out = rig_buffer(rig, BUFFER_ROWS, DTYPE_F32, 1101, limits.outputs);
    rig_bind(rig, &o);
    rig_fill(rig, o.gather.in, 1);
    step *s = rig_step(rig);
    step_add_span(s, 0, tokens, 5, 0, &pages[0], 2);
    step_add_span(s, 1, tokens, 3, 0, &pages[1], 0);
    step_add_span(s, 2, tokens, 1, 0, &pages[2], 1);
    rig_run(rig);
    rig_compare(rig, o.gather.out, 3, 0);
    /* A step with no outputs leaves them alone. */
    rig_fill(rig, o.gather.out, 1);
    step_add_span(rig_step(rig), 0, tokens, 1, 0, pages, 0);
    rig_run(rig);
    rig_compare(rig, o.gather.out, 0, 0);
    rig_end(rig);
}

/* Few values, so that many tie, and some that are not numbers. */
static void fill_with_ties(op_rig *rig, buffer_id id, size_t count) {
    static const float odd[] = {NAN, -INFINITY, INFINITY, 0.0f, -0.0f};
    float *values = rig_draft(rig, id);
    for (size_t i = 0; i < count; i++) {
        uint32_t drawn = rng_below(rig_random(rig), 300);
        values[i] = drawn < COUNT(odd) ? odd[drawn] : (float)drawn - 280;
    }
    rig_write(rig, id);
}

/* No op is run: the gather only gives the rows a stage. */
void check_leaders(op_rig *rig) {
    static const uint32_t widths[] = {5, 2049, 270001};
    step_limits limits = {.rows = 2, .spans = 1, .outputs = 1, .pages = 1};
    for (size_t i = 0; i < COUNT(widths); i++) {
        rig_begin(rig, &limits, "leaders of %u", widths[i]);
        op o = {.kind = OP_GATHER, .outputs_only = true};
        o.gather.in = rig_buffer(rig, BUFFER_ROWS, DTYPE_F32, widths[i], limits.rows);
        o.gather.out = rig_buffer(rig, BUFFER_ROWS, DTYPE_F32, widths[i], limits.outputs);
        rig_bind(rig, &o);
        fill_with_ties(rig, o.gather.in, (size_t)limits.rows * widths[i]);
        rig_compare_leaders(rig, o.gather.in, limits.rows);
        rig_end(rig);
    }
}

void check_gate(op_rig *rig) {
    static const int32_t tokens[5] = {0};
    static const uint32_t page = 0, gate_widths[] = {1, 3, 333};
    step_limits limits = {.rows = 7, .spans = 1, .outputs = 6, .pages = 1};
    for (size_t i = 0; i < COUNT(gate_widths); i++) {
        rig_begin(rig, &limits, "gate %u wide", gate_widths[i]);
        op o = {.kind = OP_GATE, .outputs_only = i == 0};
        o.gate.x = rig_buffer(rig, BUFFER_ROWS, DTYPE_F32, 333, op_max_rows(&o, &limits));
        o.gate.gate =
            rig_buffer(rig, BUFFER_ROWS, DTYPE_F32, gate_widths[i], op_max_rows(&o, &limits));
        rig_bind(rig, &o);
        rig_fill(rig, o.gate.x, 1);
        rig_fill(rig, o.gate.gate, 3);
        step *s = rig_step(rig);
        step_add_span(s, 0, tokens, COUNT(tokens), 0, &page, 2);
        rig_run(rig);
        rig_compare(rig, o.gate.x, op_rows(&o, s), 1e-5);
        rig_end(rig);
    }
}
