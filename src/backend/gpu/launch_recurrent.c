/* Launches a recurrent layer. */
#include "backend/gpu/launch.h"
#include "backend/order.h"

#include <string.h>

_Static_assert(MAX_CONV_TAPS <= CONV_TAPS && CONV_TAPS <= CONV_CHUNK, "see `convolve`");
_Static_assert(LONGEST_SCAN_KEY == SCAN_KEY_SIZE, "see `scan`");

#define SCAN_BLOCKS_PER_UNIT 3u

/* More blocks to a unit gain something only if they would otherwise take turns. */
static kernel_id choose_scan(const launcher *l, grid blocks) {
    bool one_chunk = l->shape.longest_span <= SCAN_THREADS / SCAN_LANES;
    uint64_t room = (uint64_t)SCAN_BLOCKS_PER_UNIT * l->gpu->base.info.units;
    bool take_turns = (uint64_t)blocks.x * blocks.y * blocks.z > room;
    return one_chunk && take_turns ? KERNEL_scan_short : KERNEL_scan;
}

status launch_recurrent(const launcher *l, const op_recurrent *r, diag *d) {
    recurrent_offsets at = recurrent_layout(r);
    uint32_t width = r->value_heads * r->value_size;
    recurrent_args args = {.step = as_argument(l->step),
                           .x = launch_pointer(l, r->x),
                           .z = launch_pointer(l, r->z),
                           .dt = launch_pointer(l, r->dt),
                           .beta = launch_pointer(l, r->beta),
                           .conv = launch_pointer(l, r->conv),
                           .conv_bias = launch_pointer(l, r->conv_bias),
                           .a = launch_pointer(l, r->a),
                           .dt_bias = launch_pointer(l, r->dt_bias),
                           .norm = launch_pointer(l, r->norm),
                           .skip = launch_pointer(l, r->skip),
                           .conv_state = launch_pointer(l, r->conv_state),
                           .state = launch_pointer(l, r->state),
                           .log = launch_pointer(l, r->log),
                           .mixed = as_argument(l->scratch),
                           .out = launch_pointer(l, r->out),
                           .channels = recurrent_channels(r),
                           .mixed_width = mixed_width(r),
                           .taps = r->taps,
                           .held = l->stage->program->limits.held,
                           .q_at = at.q,
                           .k_at = at.k,
                           .v_at = at.v,
                           .key_heads = r->key_heads,
                           .value_heads = r->value_heads,
                           .key_size = r->key_size,
                           .value_size = r->value_size,
                           .norm_size =
                               r->rule == RECURRENT_DELTA ? r->value_size : width / r->key_heads,
                           .tiled_heads = r->tiled_heads,
                           .eps = r->eps};

    grid inputs = {(uint32_t)div_up(args.mixed_width, ROW_THREADS),
                   (uint32_t)div_up(l->shape.longest_span, CONV_CHUNK), l->shape.spans};
    TRY(gpu_launch(l->gpu, KERNEL_convolve, inputs, &args, d));
    grid columns = {(uint32_t)div_up(r->value_size, SCAN_THREADS / SCAN_LANES), r->value_heads,
                    l->shape.spans};
    TRY(gpu_launch(l->gpu, choose_scan(l, columns), columns, &args, d));
    grid runs = {width / args.norm_size, l->shape.rows, 1};
    return gpu_launch(l->gpu, KERNEL_gated_norm, runs, &args, d);
}

/* Mamba-2 has no beta, and the kernels log dt a second time in its place. */
static void reorder_log(const op_recurrent *r, const reordering *change) {
    size_t gate_bytes = r->value_heads * sizeof(float);
    size_t row_bytes = recurrent_channels(r) * sizeof(float) + 2 * gate_bytes;
    for (size_t end = row_bytes; end <= change->bytes; end += row_bytes) {
        uint8_t *beta = change->to + end - gate_bytes;
        if (change->to_device)
            memcpy(beta, beta - gate_bytes, gate_bytes);
        else
            memset(beta, 0, gate_bytes);
    }
}

void gpu_reorder(const runner *r, const op *o, buffer_id id, const reordering *change) {
    (void)r;
    if (o->kind != OP_RECURRENT)
        return;
    const op_recurrent *layer = &o->recurrent;
    if (id == layer->conv_state) /* which lies in [tap][channel] order */
        reorder_matrix(change, 0, recurrent_channels(layer), layer->taps - 1, sizeof(float));
    else if (id == layer->log && !layer->beta)
        reorder_log(layer, change);
}
