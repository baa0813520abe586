/* Layers with a state of fixed size in place of a cache: gated delta nets and Mamba-2. */
#include "model/layers.h"

static op_recurrent read_shape(builder *b, recurrent_rule rule) {
    op_recurrent r = {.rule = rule, .eps = b->eps};
    r.taps = key_count(b, "ssm.conv_kernel", REQUIRED, MAX_DIMENSION);
    r.key_heads = key_count(b, "ssm.group_count", REQUIRED, MAX_HEADS);
    r.value_heads = key_count(b, "ssm.time_step_rank", REQUIRED, MAX_HEADS);
    r.key_size = key_count(b, "ssm.state_size", REQUIRED, MAX_HEAD_SIZE);
    uint32_t values = key_count(b, "ssm.inner_size", REQUIRED, r.value_heads * MAX_HEAD_SIZE);
    r.value_size = values / r.value_heads;
    check_multiple(b, values, "recurrent values", r.value_heads, "heads");
    check_multiple(b, r.value_heads, "recurrent heads", r.key_heads, "groups");
    if (r.taps < 2 || r.taps > MAX_CONV_TAPS)
        builder_fail(b, ERR_UNSUPPORTED,
                     "its convolutions have %u taps, but keel runs 2 to %u; use another model",
                     r.taps, MAX_CONV_TAPS);
    return r;
}

/* Adds what the two rules have in common, once the inputs are projected. */
static void finish_layer(builder *b, op_recurrent *r) {
    uint32_t channels = recurrent_channels(r), values = r->value_heads * r->value_size;
    tensor_shape per_head = {{r->value_heads}};
    r->conv = add_vector(b, "ssm_conv1d", ".weight", (tensor_shape){{r->taps, channels}});
    r->conv_bias = add_bias(b, all_rows("ssm_conv1d", channels));
    r->a = add_vector(b, "ssm_a", "", per_head);
    r->dt_bias = add_vector(b, "ssm_dt", find_tensor(b, "ssm_dt", "") ? "" : ".bias", per_head);

    uint64_t history = (uint64_t)(r->taps - 1) * channels;
    r->conv_state = add_buffer(b, "conv_state", BUFFER_STATE, DTYPE_F32, history);
    r->state = add_buffer(b, "state", BUFFER_STATE, DTYPE_F32, (uint64_t)values * r->key_size);
    r->log = add_buffer(b, "log", BUFFER_LOG, DTYPE_F32, channels + 2 * r->value_heads);
    r->out = add_rows(b, "recalled", values);
    add_op(b, (op){.kind = OP_RECURRENT, .recurrent = *r});
    add_to_stream(b, "ssm_out", r->out);
}

bool layer_is_delta_net(builder *b) {
    if (b->mtp)
        return false;
    if (find_key(b, "attention.recurrent_layers"))
        return key_flag(b, "attention.recurrent_layers", false);
    if (key_extremes(b, "attention.head_count_kv").least == 0)
        return key_count_or_zero(b, "attention.head_count_kv", MAX_HEADS) == 0;
    return (b->layer + 1) % key_count(b, "full_attention_interval", 4, UINT32_MAX) != 0;
}

/* Older files have one tensor for x and z, which holds [q, k, v, z] for each key head in turn. */
static void add_delta_inputs(builder *b, op_project *in, op_recurrent *r) {
    slice x = all_rows("attn_qkv", recurrent_channels(r));
    slice z = all_rows("attn_gate", r->value_heads * r->value_size);
    if (has_weight(b, "ssm_in")) {
        uint32_t keys = r->key_size, values = z.rows / r->key_heads, stride = 2 * (keys + values);
        x = rows_of_groups("ssm_in", r->key_heads, stride, 0, keys);
        x.maps[1] = (row_map){keys, keys, stride, r->key_heads};
        x.maps[2] = (row_map){2 * keys, values, stride, r->key_heads};
        z = rows_of_groups("ssm_in", r->key_heads, stride, 2 * keys + values, values);
    }
    r->x = add_output(b, in, "x", x);
    r->z = add_output(b, in, "z", z);
}

/* One tensor may hold both: for each key head, the betas of its value heads and then their dts. */
static void add_delta_gates(builder *b, op_project *in, op_recurrent *r) {
    slice beta = all_rows("ssm_beta", r->value_heads), dt = all_rows("ssm_alpha", r->value_heads);
    if (has_weight(b, "ssm_ba") || (!r->tiled_heads && !has_weight(b, "ssm_beta"))) {
        uint32_t run = r->value_heads / r->key_heads;
        beta = rows_of_groups("ssm_ba", r->key_heads, 2 * run, 0, run);
        dt = rows_of_groups("ssm_ba", r->key_heads, 2 * run, run, run);
    }
    r->dt = add_output(b, in, "dt", dt);
    r->beta = add_output(b, in, "beta", beta);
}

void add_delta_net(builder *b, bool tiled_heads) {
    op_recurrent r = read_shape(b, RECURRENT_DELTA);
    r.tiled_heads = key_flag(b, "ssm.v_head_reordered", tiled_heads);
    op_project in = from_stream(b, "attn_norm");
    add_delta_inputs(b, &in, &r);
    add_delta_gates(b, &in, &r);
    add_project(b, &in);
    r.norm = add_norm(b, "ssm_norm", r.value_size);
    finish_layer(b, &r);
}

void add_mamba2(builder *b) {
    op_recurrent r = read_shape(b, RECURRENT_MAMBA2);
    uint32_t values = r.value_heads * r.value_size, channels = recurrent_channels(&r);
    uint32_t dt_at = values + channels, rows = dt_at + r.value_heads;
    op_project in = from_stream(b, "attn_norm");
    r.z = add_output(b, &in, "z", rows_of_groups("ssm_in", 1, rows, 0, values));
    r.x = add_output(b, &in, "x", rows_of_groups("ssm_in", 1, rows, values, channels));
    r.dt = add_output(b, &in, "dt", rows_of_groups("ssm_in", 1, rows, dt_at, r.value_heads));
    add_project(b, &in);
    tensor_shape groups = {{values / r.key_heads, r.key_heads}};
    r.norm = add_vector(b, "ssm_norm", ".weight", groups);
    r.skip = add_vector(b, "ssm_d", "", (tensor_shape){{r.value_heads}});
    finish_layer(b, &r);
}
