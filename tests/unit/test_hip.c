/* The HIP back end's host code, behind the emulated runtime. */
#include "support/test.h"

#include "backend/gpu/hip_runtime.h"
#include "backend/registry.h"
#include "base/child.h"
#include "support/failing_calls.h"

#include <dlfcn.h>
#include <stdlib.h>

#ifdef KEEL_WITH_HIP

#include <amd_targets.h>

static device_info gpu;
static emulator_state *emulator;

static int find_gpu(void **state) {
    (void)state;
#define TARGET(symbol, target) target,
    static const char *const targets[] = {AMD_TARGETS(TARGET)};
    setenv("KEEL_EMULATOR_CHIP", targets[0], 1);
    setenv("ROCM_PATH", EMULATED_ROCM, 1);
    setenv("HIP_VISIBLE_DEVICES", "0", 1);
    unsetenv("ROCR_VISIBLE_DEVICES");
    unsetenv("HSA_OVERRIDE_GFX_VERSION");
    diag d;
    uint32_t count = 0;
    if (hip_backend.list(&gpu, 1, &count, &d) != OK)
        return -1;
    emulator = dlsym(dlopen(hip_use_runtime(0), RTLD_NOW | RTLD_NOLOAD), "keel_emulator");
    return emulator ? 0 : -1;
}

static void any_driver_call_may_fail(void **state) {
    (void)state;
    emulator->is_dry = true;
    fail_each_driver_call(&gpu, emulator, "HIP could not ");
}

static status upload(void *data, diag *d) {
    const bool *pinned = data;
    const hip_library *hip;
    TRY(hip_load(&hip, d));
    static char pageable[64];
    void *from = pageable;
    gpu_pointer to = 0;
    gpu_stream *stream = NULL;
    int result = hip->driver.stream_create(&stream, 0) | hip->driver.allocate(&to, sizeof pageable);
    if (*pinned)
        result |= hip->driver.pinned_allocate(&from, sizeof pageable, 0);
    if (result == 0)
        result = hip->driver.upload(to, from, sizeof pageable, stream);
    return driver_check(&hip->driver, result, "copy", d);
}

/* So every model that loads through it shows that keel never does this. */
static void the_emulated_runtime_hangs_on_pageable_memory(void **state) {
    (void)state;
    diag d;
    bool pinned = true;
    assert_int_equal(child_call(upload, &pinned, sizeof pinned, 60000, "HIP", &d), OK);
    pinned = false;
    assert_int_equal(child_call(upload, &pinned, sizeof pinned, 200, "HIP", &d), ERR_DEVICE);
    assert_non_null(strstr(d.text, "gave no answer"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_driver_call_may_fail),
        cmocka_unit_test(the_emulated_runtime_hangs_on_pageable_memory),
    };
    return cmocka_run_group_tests(tests, find_gpu, NULL);
}

#else

static void this_build_has_no_hip(void **state) {
    (void)state;
    skip();
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(this_build_has_no_hip)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#endif
