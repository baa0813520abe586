/* A recurrent layer: the convolution, the scan over time, and the gated norm. */
#include "backend/vulkan/ops.h"

#define SCAN_THREADS 128u
#define NORM_THREADS 128u

_Static_assert(MAX_CONV_TAPS <= CONV_TAPS && CONV_TAPS <= CONV_CHUNK, "see convolve.comp");
_Static_assert(LONGEST_SCAN_KEY == SCAN_KEY_SIZE, "see scan.comp");

static void record_convolution(recorder *r, const op_recurrent *layer) {
    convolve_args args = {.count = find_step(r).n_spans,
                          .spans = find_step(r).spans,
                          .x = address_of(r, layer->x),
                          .dt = address_of(r, layer->dt),
                          .beta = address_of(r, layer->beta),
                          .conv = address_of(r, layer->conv),
                          .conv_bias = address_of(r, layer->conv_bias),
                          .a = address_of(r, layer->a),
                          .dt_bias = address_of(r, layer->dt_bias),
                          .history = address_of(r, layer->conv_state),
                          .held_inputs = address_of(r, layer->log),
                          .mixed = scratch_address(r),
                          .channels = recurrent_channels(layer),
                          .heads = layer->value_heads,
                          .mixed_width = mixed_width(layer),
                          .taps = layer->taps,
                          .held = r->stage->program->limits.held};
    launch l = {{SHADER_convolve, .threads = ROW_THREADS},
                .grid = {workgroups_for(args.mixed_width, ROW_THREADS),
                         workgroups_for(r->batch, CONV_CHUNK), spans_of(r)}};
    record_launch(r, l, &args, sizeof args);
}

static void record_scan(recorder *r, const op_recurrent *layer) {
    recurrent_offsets at = recurrent_layout(layer);
    scan_args args = {.count = find_step(r).n_spans,
                      .spans = find_step(r).spans,
                      .mixed = scratch_address(r),
                      .skip = address_of(r, layer->skip),
                      .state = address_of(r, layer->state),
                      .y = address_of(r, layer->out),
                      .channels = recurrent_channels(layer),
                      .mixed_width = mixed_width(layer),
                      .held = r->stage->program->limits.held,
                      .q_at = at.q,
                      .k_at = at.k,
                      .v_at = at.v,
                      .key_heads = layer->key_heads,
                      .value_heads = layer->value_heads,
                      .value_size = layer->value_size,
                      .tiled_heads = layer->tiled_heads,
                      .delta = layer->rule == RECURRENT_DELTA,
                      .eps = layer->eps};
    launch l = {{SHADER_scan, SCAN_THREADS, .key_size = layer->key_size},
                {workgroups_for(layer->value_size, SCAN_THREADS / SCAN_LANES), layer->value_heads,
                 spans_of(r)},
                (uint64_t)8 * r->batch * buffer_of(r, layer->state)->width};
    record_launch(r, l, &args, sizeof args);
}

static void record_norm(recorder *r, const op_recurrent *layer) {
    gated_norm_args args = {.count = find_step(r).n_rows,
                            .y = address_of(r, layer->out),
                            .z = address_of(r, layer->z),
                            .norm = address_of(r, layer->norm),
                            .width = layer->value_heads * layer->value_size,
                            .delta = layer->rule == RECURRENT_DELTA,
                            .eps = layer->eps};
    args.size = args.delta ? layer->value_size : args.width / layer->key_heads;
    launch l = {{SHADER_gated_norm, .threads = NORM_THREADS},
                .grid = {args.width / args.size, r->batch}};
    record_launch(r, l, &args, sizeof args);
}

void record_recurrent(recorder *r, const op *o) {
    record_convolution(r, &o->recurrent);
    record_barrier(r);
    record_scan(r, &o->recurrent);
    record_barrier(r);
    record_norm(r, &o->recurrent);
}
