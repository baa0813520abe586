/* Opening the engine on various devices, and engine_eval. */
#include "support/test.h"

#include "base/log.h"
#include "support/fake_gpu.h"
#include "support/tiny_model.h"

#include <math.h>

#define LENGTH 100
#define ROWS 20

static const device_choices *devices;
static engine_options options;
static token_id tokens[LENGTH];

static int set_up(void **state) {
    devices = fake_gpu_devices();
    options = engine_default_options();
    options.model_path = tiny_model_write(*state ? *state : &tiny_dense);
    options.max_jobs = 0;
    options.logit_rows = ROWS;
    options.batch = LENGTH;
    for (int i = 0; i < LENGTH; i++)
        tokens[i] = i * i % TINY_TOKENS;
    return 0;
}

static engine *open_engine(void) {
    diag d;
    engine *e = NULL;
    assert_ok(engine_open_on(devices, &options, &e, &d));
    return e;
}

typedef struct {
    float rows[ROWS][TINY_VOCAB];
} last_logits;

static last_logits evaluate(void) {
    diag d;
    last_logits out;
    const float *logits = NULL;
    engine *e = open_engine();
    assert_ok(engine_eval(e, tokens, LENGTH, ROWS, &logits, &d));
    memcpy(&out, logits, sizeof out);
    engine_close(e);
    return out;
}

static void every_split_and_batch_gives_the_same_logits(void **state) {
    (void)state;
    options.gpu_layers = 0;
    last_logits expected = evaluate();
    assert_int_equal(fake_gpu.steps, 0);
    assert_memory_not_equal(expected.rows[0], expected.rows[1], sizeof expected.rows[0]);
    const uint32_t batches[] = {1, 7, 64, LENGTH};
    for (options.gpu_layers = 0; options.gpu_layers <= TINY_LAYERS + 1; options.gpu_layers++) {
        for (size_t i = 0; i < COUNT(batches); i++) {
            options.batch = batches[i];
            last_logits got = evaluate();
            assert_memory_equal(&got, &expected, sizeof got);
        }
    }
    assert_true(fake_gpu.steps > 0);
}

static void ops_on_the_host_give_the_same_logits(void **state) {
    (void)state;
    last_logits expected = evaluate();
    static const char *const rules[] = {"ffn_up=CPU", "token_embd=CPU"};
    const placement_options placements[] = {
        {.host_cache = true},
        {.tensor_rules = {rules, COUNT(rules)}},
        {.tensor_rules = {rules, COUNT(rules)}, .no_streaming = true},
        {.tensor_rules = {rules, 1}, .host_cache = true},
    };
    for (size_t i = 0; i < COUNT(placements); i++) {
        options.placement = placements[i];
        options.batch = 70; /* one step that streams, and one that does not */
        last_logits got = evaluate();
        assert_memory_equal(&got, &expected, sizeof got);
    }
}

static void truncating_takes_tokens_back(void **state) {
    (void)state;
    diag d;
    last_logits expected = evaluate();
    const float *logits = NULL;
    engine *e = open_engine();
    assert_ok(engine_eval(e, tokens, 70, 0, &logits, &d));
    assert_ok(engine_eval(e, tokens, LENGTH, 1, &logits, &d));
    assert_int_equal(engine_truncate(e, 70), 70);
    assert_ok(engine_eval(e, tokens + 70, LENGTH - 70, ROWS, &logits, &d));
    assert_memory_equal(logits, &expected, sizeof expected);

    token_id too_many[TINY_CONTEXT] = {0}, unknown = TINY_VOCAB;
    assert_fails(engine_eval(e, too_many, TINY_CONTEXT, 0, &logits, &d), ERR_CONTEXT, "raise -c");
    assert_fails(engine_eval(e, &unknown, 1, 0, &logits, &d), ERR_INPUT, "no token 100");
    const float padded[TINY_VOCAB] = {[17] = 1, [TINY_TOKENS] = 2};
    assert_int_equal(engine_best_token(e, padded), 17);
    engine_close(e);
}

static void a_sequence_that_cannot_be_cut_starts_over(void **state) {
    (void)state;
    diag d;
    const float *logits = NULL;
    last_logits expected = evaluate();
    const token_id wrong[TINY_CONTEXT / 2] = {0};
    const uint32_t right = LENGTH - ROWS;
    options.slots = 1;
    engine *e = open_engine();
    assert_ok(engine_eval(e, wrong, COUNT(wrong), 0, &logits, &d));
    assert_int_equal(engine_truncate(e, right), 0);

    token_id drafted[LENGTH] = {0};
    memcpy(drafted, tokens, right * sizeof *drafted);
    assert_ok(engine_eval(e, drafted, right + HELD_TOKENS, 0, &logits, &d));
    assert_int_equal(engine_truncate(e, LENGTH), right + HELD_TOKENS);
    assert_int_equal(engine_truncate(e, right), right);
    assert_ok(engine_eval(e, wrong, 1, 1, &logits, &d));
    assert_int_equal(engine_truncate(e, right), right);
    assert_ok(engine_eval(e, tokens + right, ROWS, ROWS, &logits, &d));
    assert_memory_equal(logits, &expected, sizeof expected);
    engine_close(e);
}

static void only_full_attention_reads_more_with_depth(void **state) {
    const tiny_spec *spec = *state;
    const uint64_t cell_bytes = (uint64_t)2 * TINY_HEAD * sizeof(uint16_t);
    uint32_t full_layers = spec == &tiny_dense ? TINY_LAYERS : !spec->no_attention;
    engine *e = open_engine();
    const double depth = 1 << 20; /* beyond any window */
    double deep = engine_traffic(e, 1, depth).bytes;
    double each = engine_traffic(e, 1, depth + 1).bytes - deep;
    assert_int_equal(llround(each), full_layers * cell_bytes);

    double states_and_windows = deep - depth * (double)(full_layers * cell_bytes);
    for (uint32_t i = 0; i < model_main_ops(&e->model); i++)
        states_and_windows -= model_batch_bytes(&e->model, &e->model.program.ops[i], 1);
    assert_int_equal(llround(states_and_windows) > 0, spec != &tiny_dense);
    engine_close(e);
}

static void a_gpu_is_warmed_up_with_every_size_of_step(void **state) {
    (void)state;
    options.gpu_layers = 2;
    options.placement.no_streaming = true; /* so that the GPU has one stage */
    engine_close(open_engine());
    const uint32_t before_loading = LENGTH + 32 + 16 + 8 + 4 + 2 + 1;
    assert_int_equal(fake_gpu.rows, before_loading + 1);
    assert_true(fake_gpu.copies > 0);
}

static void the_plan_is_what_is_taken_and_then_locked(void **state) {
    (void)state;
    diag d;
    memory_plan planned;
    options.gpu_layers = 2;
    assert_ok(engine_plan_on(devices, &options, &planned, &d));
    assert_int_equal(planned.n_devices, 2);
    assert_string_equal(planned.devices[1].name, "CPU");

    engine *e = open_engine();
    uint64_t peaks[ENGINE_MAX_DEVICES];
    engine_measure(e, peaks);
    assert_int_equal(peaks[0], planned.devices[0].total_bytes);
    assert_true(peaks[1] > 0);
    assert_fails(device_take(e->pipeline.devices[PLAN_GPU], 1, &d), ERR_DEVICE, "after ready");
    assert_fails(device_take(e->pipeline.devices[PLAN_HOST], 1, &d), ERR_DEVICE, "after ready");
    engine_close(e);
}

static void a_cap_holds_even_if_the_driver_takes_more_than_it_said(void **state) {
    (void)state;
    diag d;
    memory_plan planned;
    static device_choices with_large_blocks;
    with_large_blocks = *devices;
    with_large_blocks.items[0].max_block_bytes = GIB;
    devices = &with_large_blocks;
    options.placement.gpu_cap_bytes = 64 * MIB;
    options.context = MAX_CONTEXT;
    assert_ok(engine_plan_on(devices, &options, &planned, &d));
    assert_in_range(planned.devices[0].total_bytes, 63 * MIB, 64 * MIB);

    fake_gpu.hidden_bytes = 20 * MIB;
    engine *e = open_engine();
    uint64_t peaks[ENGINE_MAX_DEVICES];
    engine_measure(e, peaks);
    assert_in_range(peaks[0], 40 * MIB, 64 * MIB);
    assert_true(peaks[0] <= engine_describe(e)->plan.devices[0].total_bytes);
    engine_close(e);
}

static void check_only_an_unnamed_gpu_is_replaced(status code, const char *cause) {
    options.device = NULL;
    engine *e = open_engine();
    assert_int_equal(engine_describe(e)->plan.gpu_layers, 0);
    assert_int_equal(engine_describe(e)->plan.n_devices, 1);
    engine_close(e);

    diag d;
    options.device = "Fake0";
    assert_fails(engine_open_on(devices, &options, &e, &d), code, cause);
}

static void a_useless_gpu_falls_back_unless_it_was_named(void **state) {
    (void)state;
    fake_gpu.fails_to_open = true;
    check_only_an_unnamed_gpu_is_replaced(ERR_DEVICE, "the driver is broken");
    fake_gpu.fails_to_open = false;
    fake_gpu.lacks_attention = true;
    check_only_an_unnamed_gpu_is_replaced(ERR_UNSUPPORTED,
                                          "model's attention: it has no attention");
}

static void opening_can_fail_cleanly(void **state) {
    (void)state;
    diag d;
    engine *e = NULL;
    fake_gpu.fails_to_run = true;
    assert_fails(engine_open_on(devices, &options, &e, &d), ERR_DEVICE, "was lost");

    atomic_bool cancel = true;
    options.cancel = &cancel;
    assert_fails(engine_open_on(devices, &options, &e, &d), ERR_CANCELLED, "cancelled");
    options.cancel = NULL;

    options.caller_bytes = UINT64_MAX / 2;
    assert_fails(engine_open_on(devices, &options, &e, &d), ERR_NO_FIT, "on CPU");
    options.device = "CUDA7";
    assert_fails(engine_open_on(devices, &options, &e, &d), ERR_INPUT, "one of Fake0, CPU");
    assert_null(e);
}

int main(void) {
    log_set_level(LOG_ERROR);
    const struct CMUnitTest tests[] = {
        TINY_TEST_EACH(every_split_and_batch_gives_the_same_logits, set_up),
        TINY_TEST_EACH(ops_on_the_host_give_the_same_logits, set_up),
        cmocka_unit_test_setup(truncating_takes_tokens_back, set_up),
        TINY_TEST(a_sequence_that_cannot_be_cut_starts_over, set_up, tiny_windowed),
        TINY_TEST(a_sequence_that_cannot_be_cut_starts_over, set_up, tiny_hybrid),
        TINY_TEST_EACH(only_full_attention_reads_more_with_depth, set_up),
        cmocka_unit_test_setup(a_gpu_is_warmed_up_with_every_size_of_step, set_up),
        cmocka_unit_test_setup(the_plan_is_what_is_taken_and_then_locked, set_up),
        cmocka_unit_test_setup(a_cap_holds_even_if_the_driver_takes_more_than_it_said, set_up),
        cmocka_unit_test_setup(a_useless_gpu_falls_back_unless_it_was_named, set_up),
        cmocka_unit_test_setup(opening_can_fail_cleanly, set_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
