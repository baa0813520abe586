/* The list of devices, and what a back end arranges before its driver is loaded. */
#include "support/test.h"

#include "backend/registry.h"
#include "support/fake_gpu.h"
#include "support/tiny_model.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static void a_card_with_two_drivers_is_one_gpu(void **state) {
    (void)state;
    device_info devices[] = {
        {.uuid = {1}}, {.uuid = {2}}, {.uuid = {1}}, {.index = 0}, {.index = 1}};
    registry_mark_twins(devices, COUNT(devices));
    for (size_t i = 0; i < COUNT(devices); i++)
        assert_int_equal(devices[i].is_twin, i == 2);
}

static void naming_the_host_lists_no_gpu(void **state) {
    (void)state;
    device_info devices[MAX_DEVICES];
    assert_int_equal(device_list(devices, "cpu"), 2);
    assert_string_equal(devices[0].name, "CPU");
    assert_true(devices[1].only_if_named);
}

static status fail_to_open(const device_info *info, device **dev, diag *d) {
    (void)dev;
    return fail(d, ERR_DEVICE, "%s is broken", info->name);
}

static void the_next_driver_comes_before_the_cpu(void **state) {
    (void)state;
    const device_info *usual = fake_gpu_devices()->items;
    backend broken = *usual[0].backend;
    broken.open = fail_to_open;
    device_choices devices = {{usual[0], usual[0], usual[0], usual[1]}, 4};
    devices.items[0].backend = &broken;
    devices.items[1].only_if_named = true;
    devices.items[0].uuid[0] = devices.items[2].uuid[0] = 1;
    devices.items[2].is_twin = true;
    for (int i = 0; i < 3; i++)
        devices.items[i].name[strlen("Fake")] = (char)('0' + i);

    diag d;
    engine *e = NULL;
    engine_options options = engine_default_options();
    options.model_path = tiny_model_write(&tiny_dense);
    assert_ok(engine_open_on(&devices, &options, &e, &d));
    assert_string_equal(engine_describe(e)->plan.devices[0].name, "Fake2");
    engine_close(e);
    options.device = "Fake0";
    assert_fails(engine_open_on(&devices, &options, &e, &d), ERR_DEVICE, "Fake0 is broken");
}

#ifdef KEEL_WITH_CUDA

static const char *cache_with_home(const char *home) {
    unsetenv("CUDA_CACHE_PATH");
    setenv("HOME", home, 1);
    cuda_backend.prepare();
    return getenv("CUDA_CACHE_PATH");
}

static void compiled_kernels_are_kept_without_a_home(void **state) {
    (void)state;
    setenv("TMPDIR", gguf_sample_folder(), 1);
    assert_null(cache_with_home(gguf_sample_folder()));
    const char *folder = cache_with_home("/no/such/folder");
    assert_non_null(folder);
    char *copy = strdup(folder);
    assert_int_equal(chmod(copy, 0777), 0);
    assert_null(cache_with_home("/no/such/folder")); /* Anyone could have filled it. */
    assert_int_equal(rmdir(copy), 0);
    free(copy);
}

#endif

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_card_with_two_drivers_is_one_gpu),
        cmocka_unit_test(naming_the_host_lists_no_gpu),
        cmocka_unit_test(the_next_driver_comes_before_the_cpu),
#ifdef KEEL_WITH_CUDA
        cmocka_unit_test(compiled_kernels_are_kept_without_a_home),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
