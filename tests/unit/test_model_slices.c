/* Fused tensors, on a Qwen3-Next of two layers in which each value is its row's number. */
#include "support/test.h"

#include "format/half.h"
#include "model/model.h"
#include "support/gguf_sample.h"

#include <stdio.h>

enum { WIDTH = 4, MOST_ROWS = 64, EXPERTS = 3, USED = 2, HIDDEN = 2 };

static const struct {
    const char *key;
    uint32_t value;
} keys[] = {
    {"block_count", 2},          {"context_length", 64},      {"embedding_length", WIDTH},
    {"attention.head_count", 2}, {"attention.key_length", 8}, {"full_attention_interval", 2},
    {"ssm.conv_kernel", 2},      {"ssm.group_count", 2},      {"ssm.time_step_rank", 4},
    {"ssm.state_size", 1},       {"ssm.inner_size", 4},       {"expert_count", EXPERTS},
    {"expert_used_count", USED},
};

typedef struct {
    const char *name;
    uint64_t dims[3];
} tensor;

#define EXPERT_TENSORS(layer)                                                                      \
    {layer "attn_norm.weight", {WIDTH, 1, 1}},                                                     \
        {layer "post_attention_norm.weight", {WIDTH, 1, 1}},                                       \
        {layer "ffn_gate_inp.weight", {WIDTH, EXPERTS, 1}},                                        \
        {layer "ffn_gate_up_exps.weight", {WIDTH, 2 * HIDDEN, EXPERTS}},                           \
        {layer "ffn_down_exps.weight", {HIDDEN, WIDTH, EXPERTS}},                                  \
        {layer "ffn_gate_inp_shexp.weight", {WIDTH, 1, 1}},                                        \
        {layer "ffn_gate_shexp.weight", {WIDTH, 5, 1}},                                            \
        {layer "ffn_up_shexp.weight", {WIDTH, 5, 1}}, {                                            \
        layer "ffn_down_shexp.weight", {5, WIDTH, 1}                                               \
    }

static const tensor tensors[] = {
    {"token_embd.weight", {WIDTH, 7, 1}},
    {"output_norm.weight", {WIDTH, 1, 1}},
    {"blk.0.ssm_in.weight", {WIDTH, 12, 1}},
    {"blk.0.ssm_ba.weight", {WIDTH, 8, 1}},
    {"blk.0.ssm_conv1d.weight", {2, 1, 8}}, /* with the middle axis that checkpoints have */
    {"blk.0.ssm_a", {4, 1, 1}},
    {"blk.0.ssm_dt", {4, 1, 1}},
    {"blk.0.ssm_norm.weight", {1, 1, 1}},
    {"blk.0.ssm_out.weight", {4, WIDTH, 1}},
    {"blk.1.attn_qkv.weight", {WIDTH, 64, 1}},
    {"blk.1.attn_q_norm.weight", {8, 1, 1}},
    {"blk.1.attn_k_norm.weight", {8, 1, 1}},
    {"blk.1.attn_output.weight", {16, WIDTH, 1}},
    EXPERT_TENSORS("blk.0."),
    EXPERT_TENSORS("blk.1."),
};

static gguf *file;
static model built;

static void write_data(gguf_writer *w) {
    for (const tensor *t = tensors; t < tensors + COUNT(tensors); t++) {
        for (uint64_t i = 0; i < t->dims[0] * t->dims[1] * t->dims[2]; i++) {
            uint64_t row = i / t->dims[0];
            gguf_sample_data(w, &(float){(float)row}, sizeof(float));
        }
    }
    for (int first = 0; first < 64; first += 32) {
        block_q8_0 block = {.d = f16_from_float(1)};
        for (int i = 0; i < 32; i++)
            block.qs[i] = (int8_t)(first + i);
        gguf_sample_data(w, &block, sizeof block);
    }
}

static int build(void **state) {
    (void)state;
    gguf_writer *w = gguf_sample_begin();
    gguf_put_string(w, "general.architecture", str_from("qwen3next"));
    gguf_put_f32(w, "qwen3next.attention.layer_norm_rms_epsilon", 1e-6f);
    for (size_t i = 0; i < COUNT(keys); i++) {
        char key[64];
        snprintf(key, sizeof key, "qwen3next.%s", keys[i].key);
        gguf_put_u32(w, key, keys[i].value);
    }
    for (const tensor *t = tensors; t < tensors + COUNT(tensors); t++)
        gguf_add_tensor(w, str_from(t->name), DTYPE_F32, 3, t->dims);
    gguf_sample_tensor(w, "blk.1.attn_qkv.bias", DTYPE_Q8_0, 64, 0);
    write_data(w);
    file = gguf_sample_open(w);
    diag d;
    rope_options rope = rope_options_unset();
    assert_ok(model_build(file, &rope, &built, &d));
    return 0;
}

static int release(void **state) {
    (void)state;
    model_free(&built);
    gguf_close(file);
    return 0;
}

static const op *first_op(op_kind kind) {
    for (uint32_t i = 0; i < built.program.n_ops; i++) {
        if (built.program.ops[i].kind == kind)
            return &built.program.ops[i];
    }
    test_fail("there is no op of kind %d", (int)kind);
}

/* The part of the op before `o` that writes `rows`. */
static const project_part *part_for(const op *o, buffer_id rows) {
    for (uint32_t i = 0; i < o[-1].project.n_parts; i++) {
        if (o[-1].project.parts[i].out == rows)
            return &o[-1].project.parts[i];
    }
    test_fail("nothing writes %s", built.program.buffers[rows].name);
}

/* Reads in pieces of every size, most of which end inside a value. */
static void check_rows(buffer_id id, const float *expected, size_t count) {
    assert_int_equal(built.program.buffers[id].rows, count);
    size_t bytes = count * WIDTH * sizeof(float);
    for (size_t piece = 1; piece <= bytes; piece++) {
        diag d;
        float values[MOST_ROWS * WIDTH + 1] = {0};
        for (size_t at = 0; at < bytes; at += piece)
            assert_ok(
                model_read_matrix(&built, id, at, (char *)values + at, MIN(piece, bytes - at), &d));
        for (size_t i = 0; i < count * WIDTH; i++)
            assert_true(values[i] == expected[i / WIDTH]);
        assert_true(values[count * WIDTH] == 0);
    }
}

#define CHECK_ROWS(id, ...)                                                                        \
    check_rows(id, (const float[]){__VA_ARGS__}, COUNT(((const float[]){__VA_ARGS__})))

static void a_delta_nets_inputs_are_gathered_from_each_key_head(void **state) {
    (void)state;
    const op *o = first_op(OP_RECURRENT);
    CHECK_ROWS(part_for(o, o->recurrent.x)->weight, 0, 6, 1, 7, 2, 3, 8, 9);
    CHECK_ROWS(part_for(o, o->recurrent.z)->weight, 4, 5, 10, 11);
    CHECK_ROWS(part_for(o, o->recurrent.beta)->weight, 0, 1, 4, 5);
    CHECK_ROWS(part_for(o, o->recurrent.dt)->weight, 2, 3, 6, 7);
}

static void each_expert_has_its_gate_before_its_up(void **state) {
    (void)state;
    const op_experts *e = &first_op(OP_EXPERTS)->experts;
    CHECK_ROWS(e->gate.weight, 0, 1, 4, 5, 8, 9);
    CHECK_ROWS(e->up.weight, 2, 3, 6, 7, 10, 11);
}

/* Two heads of 8 rows each. */
static void check_heads(const op *o, buffer_id rows, int first, int second) {
    diag d;
    float expected[16], bias[16];
    for (int i = 0; i < 8; i++) {
        expected[i] = (float)(first + i);
        expected[8 + i] = (float)(second + i);
    }
    check_rows(part_for(o, rows)->weight, expected, 16);
    assert_ok(model_read_vector(&built, part_for(o, rows)->bias, bias, &d));
    assert_memory_equal(bias, expected, sizeof bias);
}

static void attention_is_split_with_its_quantized_bias(void **state) {
    (void)state;
    const op *o = first_op(OP_ATTENTION);
    assert_int_equal(o[1].kind, OP_GATE);
    check_heads(o, o->attention.q, 0, 16);
    check_heads(o, o[1].gate.gate, 8, 24);
    check_heads(o, o->attention.k, 32, 40);
    check_heads(o, o->attention.v, 48, 56);
}

static void a_token_reads_only_the_chosen_experts(void **state) {
    (void)state;
    uint64_t values = 64 + WIDTH; /* the bias, and a row of the table that the head reads too */
    for (const tensor *t = tensors; t < tensors + COUNT(tensors); t++)
        values += t->dims[0] * t->dims[1] * (strstr(t->name, "_exps") ? USED : t->dims[2]);
    values += 2 * 2 * WIDTH; /* router, shared expert and experts each read their norm */
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < built.program.n_ops; i++)
        bytes += model_op_bytes(&built, &built.program.ops[i]);
    assert_int_equal(bytes, values * sizeof(float));
    size_t unused = 0;
    assert_null(model_unused_tensor(&built, &unused));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_delta_nets_inputs_are_gathered_from_each_key_head),
        cmocka_unit_test(each_expert_has_its_gate_before_its_up),
        cmocka_unit_test(attention_is_split_with_its_quantized_bias),
        cmocka_unit_test(a_token_reads_only_the_chosen_experts),
    };
    return cmocka_run_group_tests(tests, build, release);
}
