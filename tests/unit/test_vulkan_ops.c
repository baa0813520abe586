/* The Vulkan shaders against the reference, with the validation layer silent.
 *
 *   test_vulkan_ops [--matrices | --wide | --all | --real] [PATTERN]
 *
 * lavapipe takes a second to compile a pipeline. So by default every shader and every type is
 * tried, but not every pairing of the two. --matrices does that for the shaders with cooperative
 * matrices, --wide needs subgroups of 16 or more, --all runs the whole conformance suite, and
 * --real adds the sizes of real models. */
#include "support/test.h"

#include "support/vulkan_rig.h"

#ifdef KEEL_WITH_VULKAN

#include "backend/vulkan/context.h"
#include "support/op_check.h"

#include <stdio.h>
#include <stdlib.h>

static op_rig *rig;

static vulkan_device *open_rig(void) {
    rig = rig_open(need_vulkan());
    return vulkan_of(rig_device(rig));
}

static vulkan_device *open_rig_with_matrices(void) {
    vulkan_device *dev = open_rig();
    if (dev->adapter.tile == 0) {
        print_message("skipped: this driver or this build has no cooperative matrices\n");
        skip();
    }
    return dev;
}

/* The layer also reports objects that outlive their device. */
static int close_rig(void **state) {
    rig_close(rig);
    rig = NULL;
    return expect_silence(state);
}

static void rows(void **state) {
    (void)state;
    open_rig();
    check_gather(rig);
    check_leaders(rig);
    check_gate(rig);
    for (uint32_t id = 0; id < DTYPE_LIMIT; id++) {
        if (dtype_supported(id))
            check_embed(rig, (dtype)id);
    }
}

static void products_of_every_type(void **state) {
    (void)state;
    open_rig();
    for (uint32_t id = 0; id < DTYPE_LIMIT; id++) {
        if (dtype_supported(id))
            check_project(rig, (dtype)id, false);
    }
    check_project_mixed_types(rig);
    check_project_finishes(rig);
}

static void stacked_products(void **state) {
    (void)state;
    open_rig();
    check_experts(rig, DTYPE_MXFP4, false);
    check_experts(rig, DTYPE_F16, false);
    check_expert_routing(rig, false);
    check_head_project(rig, DTYPE_Q4_K);
    check_head_project(rig, DTYPE_F32);
}

static void attention(void **state) {
    (void)state;
    open_rig();
    check_attention(rig, DTYPE_F16, DTYPE_F16, false);
    check_attention_variants(rig, DTYPE_Q8_0, false);
    for (size_t i = 0; i < N_CACHE_TYPES; i++)
        check_attention_pair(rig, checked_cache_types[i],
                             checked_cache_types[(i + 1) % N_CACHE_TYPES]);
}

static void recurrent_layers(void **state) {
    (void)state;
    open_rig();
    check_recurrent(rig, RECURRENT_DELTA, false);
    check_recurrent(rig, RECURRENT_MAMBA2, false);
}

static void large_tiles(void **state) {
    (void)state;
    vulkan_adapter *a = &open_rig()->adapter;
    a->small_tiles = false;
    a->units = 1;
    check_project(rig, DTYPE_Q6_K, false);
    check_project(rig, DTYPE_BF16, false);
    check_attention_prompt(rig, DTYPE_Q4_0);
}

/* As with wave64, where a subgroup holds two warps. lavapipe's widest subgroup is 16. */
static void two_warps_in_a_subgroup(void **state) {
    (void)state;
    vulkan_adapter *a = &open_rig()->adapter;
    assert_true(a->subgroup >= 16);
    a->lanes = a->subgroup / 2;
    check_project(rig, DTYPE_Q4_K, false);
    check_project(rig, DTYPE_F32, false);
}

static uint32_t submissions_with(vulkan_device *dev, uint64_t most_work) {
    dev->adapter.most_work = most_work;
    new_submissions();
    check_attention_prompt(rig, DTYPE_Q8_0);
    check_experts(rig, DTYPE_MXFP4, false);
    return new_submissions();
}

static void long_launches_are_cut_for_the_watchdog(void **state) {
    (void)state;
    vulkan_device *dev = open_rig();
    count_submissions(&dev->base);
    uint32_t whole = submissions_with(dev, UINT64_MAX);
    assert_true(submissions_with(dev, 20000) > whole + 50);
}

static void products_on_matrices(void **state) {
    (void)state;
    vulkan_adapter *a = &open_rig_with_matrices()->adapter;
    check_experts(rig, DTYPE_MXFP4, false);
    check_project(rig, DTYPE_BF16, false);
    a->small_tiles = false;
    a->units = 1;
    check_project(rig, DTYPE_Q4_K, false);
}

static void attention_on_matrices(void **state) {
    (void)state;
    open_rig_with_matrices();
    check_attention_prompt(rig, DTYPE_F16);
    check_attention_prompt(rig, DTYPE_Q4_0);
}

static void the_layer_was_silent(void **state) {
    (void)state;
    need_validation();
    assert_string_equal(new_log_text(), "");
}

#define TEST(name) cmocka_unit_test_teardown(name, close_rig)

static int check_whole_suite(bool real) {
    const device_info *info = find_vulkan();
    if (real && !info) {
        fprintf(stderr, "there is no Vulkan device\n");
        return 1;
    }
    const struct CMUnitTest last[] = {cmocka_unit_test(the_layer_was_silent)};
    int failures = check_all_ops("Vulkan", info, real);
    return failures + cmocka_run_group_tests(last, NULL, NULL);
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 && argv[1][0] == '-' ? argv[1] : "";
    if (argc > 1 && argv[argc - 1] != mode)
        cmocka_set_test_filter(argv[argc - 1]);
    if (strcmp(mode, "--all") == 0 || strcmp(mode, "--real") == 0)
        return check_whole_suite(strcmp(mode, "--real") == 0);

    const struct CMUnitTest on_matrices[] = {TEST(products_on_matrices),
                                             TEST(attention_on_matrices)};
    const struct CMUnitTest wide[] = {TEST(two_warps_in_a_subgroup)};
    const struct CMUnitTest plain[] = {
        TEST(rows),
        TEST(products_of_every_type),
        TEST(stacked_products),
        TEST(attention),
        TEST(recurrent_layers),
        TEST(large_tiles),
        TEST(long_launches_are_cut_for_the_watchdog),
    };
    bool matrices = strcmp(mode, "--matrices") == 0;
    if (!matrices)
        setenv("GGML_VK_DISABLE_COOPMAT", "1", 1);
    find_vulkan();
    if (strcmp(mode, "--wide") == 0)
        return cmocka_run_group_tests(wide, NULL, NULL);
    return matrices ? cmocka_run_group_tests(on_matrices, NULL, NULL)
                    : cmocka_run_group_tests(plain, NULL, NULL);
}

#else

int main(void) {
    return skip_vulkan_tests();
}

#endif
