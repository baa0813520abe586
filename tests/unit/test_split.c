/* Which GPUs a model is spread over, and that it answers there as on one. */
#include "support/test.h"

#include "base/log.h"
#include "support/fake_gpu.h"
#include "support/tiny_model.h"

#include <stdio.h>

#define LONG_CONTEXT (1u << 20) /* 128 MiB of cache in each of the two layers */

static device_choices devices;
static engine_options options;

static device_info *add_gpu(const char *name, uint8_t card, uint64_t mib) {
    device_info *gpu = &devices.items[devices.count - 1];
    devices.items[devices.count++] = *gpu; /* The host stays last. */
    *gpu = fake_gpu_devices()->items[0];
    snprintf(gpu->name, sizeof gpu->name, "%s", name);
    gpu->uuid[0] = card;
    gpu->free_bytes = gpu->total_bytes = mib * MIB;
    gpu->max_block_bytes = GIB;
    return gpu;
}

static int start_with_the_host(void **state) {
    log_set_level(LOG_ERROR);
    devices = (device_choices){{fake_gpu_devices()->items[1]}, 1};
    options = engine_default_options();
    options.model_path = tiny_model_write(*state ? *state : &tiny_dense);
    options.context = LONG_CONTEXT;
    options.fit_context = false;
    options.margin_bytes = 0;
    options.max_jobs = 0;
    return 0;
}

static memory_plan made;

/* As "A:1 B:2 CPU:0": each device of the plan with its layers. */
static const char *describe(const memory_plan *shown) {
    static char text[256];
    size_t used = 0;
    for (const device_usage *u = shown->devices; u < shown->devices + shown->n_devices; u++)
        used += (size_t)snprintf(text + used, sizeof text - used, " %s:%u", u->name, u->layers);
    return text + 1;
}

static const char *placement(void) {
    diag d;
    assert_ok(engine_plan_on(&devices, &options, &made, &d));
    return made.fits ? describe(&made) : made.refusal.text;
}

static void a_second_card_is_used_only_for_its_room(void **state) {
    (void)state;
    device_info *first = add_gpu("A0", 1, 400), *second = add_gpu("A1", 2, 200);
    assert_string_equal(placement(), "A0:3 CPU:0");
    first->free_bytes = 200 * MIB;
    assert_string_equal(placement(), "A0:1 A1:2 CPU:0");
    second->free_bytes = 400 * MIB;
    assert_string_equal(placement(), "A1:3 CPU:0");
}

static void flags_say_whether_to_split(void **state) {
    (void)state;
    add_gpu("A0", 1, 400);
    add_gpu("B0", 2, 400);
    options.device = "B0,A0";
    assert_string_equal(placement(), "B0:1 A0:2 CPU:0");
    options.main_gpu = 1;
    assert_string_equal(placement(), "A0:3 CPU:0");
    options.placement.split = SPLIT_ALWAYS;
    assert_string_equal(placement(), "B0:1 A0:2 CPU:0");
    options.device = NULL;
    assert_string_equal(placement(), "A0:1 B0:2 CPU:0");
    options.placement.split = SPLIT_NEVER;
    assert_string_equal(placement(), "B0:3 CPU:0");
}

static void shares_count_layers_as_llama_cpp_does(void **state) {
    (void)state;
    add_gpu("A0", 1, 400);
    add_gpu("A1", 2, 400);
    add_gpu("A2", 3, 400);
    static const struct {
        figure_list shares;
        const char *expected;
    } cases[] = {{{2, {1, 1}}, "A0:2 A1:1 CPU:0"},
                 {{3, {1, 1, 1}}, "A0:1 A1:1 A2:1 CPU:0"},
                 {{3, {0, 0.1, 0.9}}, "A1:1 A2:2 CPU:0"},
                 {{2, {0, 5}}, "A1:3 CPU:0"},
                 {{4, {0, 0, 0, 1}}, "A0:3 CPU:0"}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        options.placement.gpu_shares = cases[i].shares;
        assert_string_equal(placement(), cases[i].expected);
    }
    options.placement.gpu_shares = cases[0].shares;
    options.gpu_layers = 2;
    assert_string_equal(placement(), "A0:1 A1:1 CPU:1");
}

static void each_card_is_checked_and_named(void **state) {
    (void)state;
    add_gpu("A0", 1, 200);
    add_gpu("A1", 2, 150);
    options.gpu_layers = GPU_LAYERS_ALL;
    options.placement.gpu_shares = (figure_list){2, {9, 1}};
    assert_non_null(strstr(placement(), "on A0, where 200 MiB are free"));
    assert_non_null(strstr(placement(), "no -ts"));
    options.placement.gpu_shares = (figure_list){2, {1, 9}};
    options.placement.gpu_cap_bytes = 100 * MIB;
    options.placement.gpu_caps = (figure_list){2, {200.0 * MIB, 100.0 * MIB}};
    assert_non_null(strstr(placement(), "on A1, where 100 MiB are allowed by --gpu-memory"));
}

static void what_no_card_holds_spills_to_the_host(void **state) {
    (void)state;
    add_gpu("A0", 1, 150);
    add_gpu("A1", 2, 150);
    options.placement.gpu_margins = (figure_list){2, {0, 100.0 * MIB}};
    options.device = "A0,A1";
    assert_non_null(strstr(placement(), "CPU:1"));
    options.placement.gpu_margins.count = 0;
    options.fit_context = true;
    options.context = MAX_CONTEXT;
    assert_string_equal(placement(), "A0:1 A1:2 CPU:0");
    for (uint32_t i = 0; i < 2; i++)
        assert_in_range(made.devices[i].total_bytes, 148 * MIB, 150 * MIB);
}

static void a_card_counts_once_under_any_name(void **state) {
    (void)state;
    add_gpu("A0", 1, 200);
    add_gpu("B0", 1, 200)->is_twin = true;
    assert_string_equal(placement(), "A0:2 CPU:1");
    options.gpu_layers = GPU_LAYERS_ALL;
    static const char *const lists[] = {"A0,B0", "A0,A0"};
    for (size_t i = 0; i < COUNT(lists); i++) {
        options.device = lists[i];
        assert_non_null(strstr(placement(), "where 200 MiB are free"));
    }
    options.context /= 2;
    assert_string_equal(placement(), "A0:3 CPU:0");
}

static void an_integrated_gpu_beside_a_card_must_be_asked_for(void **state) {
    (void)state;
    add_gpu("A0", 1, 200);
    add_gpu("A1", 2, 200)->is_host = true;
    assert_string_equal(placement(), "A0:2 CPU:1");
    options.placement.gpu_shares = (figure_list){2, {1, 2}};
    assert_string_equal(placement(), "A0:1 A1:2 CPU:0");

    uint64_t with_integrated = made.devices[1].total_bytes + made.devices[2].total_bytes;
    options.gpu_layers = GPU_LAYERS_ALL;
    options.placement.host_free_bytes = with_integrated - MIB;
    assert_non_null(strstr(placement(), "MiB on CPU"));
}

static status refuse_to_open(const device_info *info, device **dev, diag *d) {
    (void)info, (void)dev;
    return fail(d, ERR_DEVICE, "the driver is broken");
}

static void a_card_whose_driver_fails_is_reached_by_another(void **state) {
    (void)state;
    add_gpu("A0", 1, 3);
    device_info *broken = add_gpu("A1", 2, 3);
    add_gpu("B0", 1, 3)->is_twin = true;
    add_gpu("B1", 2, 3)->is_twin = true;
    backend broken_backend = *broken->backend;
    broken_backend.open = refuse_to_open;
    broken->backend = &broken_backend;
    options.context = 16384;
    options.batch = 8;

    diag d;
    engine *e = NULL;
    assert_ok(engine_open_on(&devices, &options, &e, &d));
    assert_string_equal(describe(&engine_describe(e)->plan), "A0:1 B1:2 CPU:0");
    engine_close(e);
    options.device = "A0,A1";
    assert_fails(engine_open_on(&devices, &options, &e, &d), ERR_DEVICE, "broken");
}

static uint32_t waits[2];

static status count_wait(device *dev, diag *d) {
    (void)d;
    waits[dev->info.uuid[0] - 1]++;
    return OK;
}

static void only_the_last_of_several_gpus_may_lag(void **state) {
    (void)state;
    backend counting = *add_gpu("A0", 1, 100)->backend;
    counting.wait = count_wait;
    devices.items[0].backend = add_gpu("A1", 2, 100)->backend = &counting;
    options.context = 256;
    static const char *const lists[] = {"A0,A1", "A1"};
    for (uint32_t alone = 0; alone < COUNT(lists); alone++) {
        diag d;
        engine *e = NULL;
        options.device = lists[alone];
        assert_ok(engine_open_on(&devices, &options, &e, &d));
        waits[0] = waits[1] = 0;
        assert_ok(pipeline_pace(&e->pipeline, &d));
        assert_int_equal(waits[0], !alone);
        assert_int_equal(waits[1], alone);
        engine_close(e);
    }
}

#define PROMPT 80u /* enough to stream */

static void compute(const char *names, float logits[2][TINY_VOCAB]) {
    token_id tokens[PROMPT];
    for (uint32_t i = 0; i < PROMPT; i++)
        tokens[i] = (token_id)(i * 7 % TINY_LETTERS);
    options.device = names;
    diag d;
    engine *e = NULL;
    const float *row = NULL;
    assert_ok(engine_open_on(&devices, &options, &e, &d));
    for (uint32_t i = 0; i < 2; i++) {
        assert_ok(engine_eval(e, tokens, i == 0 ? PROMPT : 1, 1, &row, &d));
        memcpy(logits[i], row, sizeof logits[i]);
    }
    uint64_t peaks[ENGINE_MAX_DEVICES];
    engine_measure(e, peaks);
    const memory_plan *shown = &engine_describe(e)->plan;
    for (uint32_t i = 0; i + 1 < shown->n_devices; i++)
        assert_in_range(peaks[i], 1, shown->devices[i].total_bytes);
    engine_close(e);
}

static void every_split_gives_the_same_logits(void **state) {
    (void)state;
    add_gpu("A0", 1, 100);
    add_gpu("A1", 2, 100);
    add_gpu("A2", 3, 100);
    options.context = 256;
    float whole[2][TINY_VOCAB], split[2][TINY_VOCAB];
    compute("A0", whole);
    static const char *rule[] = {"blk.0.ffn=A2"};
    static const struct {
        const char *names;
        int32_t gpu_layers;
        placement_options placement;
    } cases[] = {{"A0,A1", GPU_LAYERS_ALL, {0}},
                 {"A0,A0", GPU_LAYERS_ALL, {.gpu_shares = {2, {1, 2}}}},
                 {"A2,A1,A0", GPU_LAYERS_ALL, {.gpu_shares = {3, {1, 1, 1}}}},
                 {"A0,A1", 2, {.gpu_shares = {2, {1, 1}}}},
                 {"A0,A1", GPU_LAYERS_ALL, {.gpu_shares = {2, {1, 2}}, .host_cache = true}},
                 {"A0,A2", GPU_LAYERS_ALL, {.gpu_shares = {2, {2, 1}}, .tensor_rules = {rule, 1}}}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        options.gpu_layers = cases[i].gpu_layers;
        options.placement = cases[i].placement;
        compute(cases[i].names, split);
        assert_memory_equal(whole, split, sizeof whole);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_second_card_is_used_only_for_its_room, start_with_the_host),
        cmocka_unit_test_setup(flags_say_whether_to_split, start_with_the_host),
        cmocka_unit_test_setup(shares_count_layers_as_llama_cpp_does, start_with_the_host),
        cmocka_unit_test_setup(each_card_is_checked_and_named, start_with_the_host),
        cmocka_unit_test_setup(what_no_card_holds_spills_to_the_host, start_with_the_host),
        cmocka_unit_test_setup(a_card_counts_once_under_any_name, start_with_the_host),
        cmocka_unit_test_setup(an_integrated_gpu_beside_a_card_must_be_asked_for,
                               start_with_the_host),
        cmocka_unit_test_setup(a_card_whose_driver_fails_is_reached_by_another,
                               start_with_the_host),
        cmocka_unit_test_setup(only_the_last_of_several_gpus_may_lag, start_with_the_host),
        TINY_TEST_EACH(every_split_gives_the_same_logits, start_with_the_host),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
