/* The ops that move or scale whole rows. */
#include "backend/vulkan/ops.h"

void record_embed(recorder *r, const op *o) {
    const buffer *table = buffer_of(r, o->embed.table);
    embed_args args = {.count = find_step(r).n_rows,
                       .rows = find_step(r).rows,
                       .matrix = address_of(r, o->embed.table),
                       .levels = vulkan_levels_address(r->dev, table->type),
                       .y = address_of(r, o->embed.out),
                       .width = table->width,
                       .matrix_rows = (uint32_t)table->rows};
    launch l = {vulkan_weight_kernel(SHADER_embed, ROW_THREADS, table->type), .grid = {r->batch}};
    record_launch(r, l, &args, sizeof args);
}

static launch for_each_value(const recorder *r, const op *o, shader_id shader, uint32_t width) {
    return (launch){{shader, .threads = ROW_THREADS},
                    .grid = {workgroups_for(width, ROW_THREADS), rows_of(r, o)}};
}

void record_gather(recorder *r, const op *o) {
    gather_args args = {.count = find_step(r).n_outputs,
                        .chosen = find_step(r).outputs,
                        .x = address_of(r, o->gather.in),
                        .y = address_of(r, o->gather.out),
                        .width = buffer_of(r, o->gather.in)->width};
    record_launch(r, for_each_value(r, o, SHADER_gather, args.width), &args, sizeof args);
}

void record_gate(recorder *r, const op *o) {
    gate_args args = {.count = row_count_address(r, o),
                      .x = address_of(r, o->gate.x),
                      .gate = address_of(r, o->gate.gate),
                      .width = buffer_of(r, o->gate.x)->width,
                      .gate_width = buffer_of(r, o->gate.gate)->width};
    record_launch(r, for_each_value(r, o, SHADER_gate, args.width), &args, sizeof args);
}
