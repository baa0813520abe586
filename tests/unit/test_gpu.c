/* The GPU kernels against the reference. By default they run lane by lane on the CPU, behind an
 * emulated driver; with --real [CUDA0 | ROCm0], on the machine's own GPU and at larger sizes too.
 */
#include "support/test.h"

#include "backend/registry.h"
#include "support/failing_calls.h"
#include "support/op_check.h"

#include <dlfcn.h>
#include <stdio.h>

#ifdef KEEL_WITH_CUDA

static device_info gpu;
static emulator_state *emulator;

static void any_driver_call_may_fail(void **state) {
    (void)state;
    fail_each_driver_call(&gpu, emulator, "CUDA could not ");
}

int main(int argc, char **argv) {
    bool real = argc > 1 && strcmp(argv[1], "--real") == 0;
    if (!real) {
        /* The loader finds a library of the driver's name among those already loaded. */
        void *library = dlopen(EMULATOR_PATH, RTLD_NOW);
        emulator = library ? dlsym(library, "keel_emulator") : NULL;
        if (!emulator) {
            fprintf(stderr, "%s\n", dlerror());
            return 1;
        }
    }
    diag d = {.text = "the driver lists none"};
    uint32_t count = 0;
    const backend *b = &cuda_backend;
#ifdef KEEL_WITH_HIP
    if (real && argc > 2 && strncmp(argv[2], hip_backend.name, strlen(hip_backend.name)) == 0)
        b = &hip_backend;
#endif
    if (b->list(&gpu, 1, &count, &d) != OK || count == 0) {
        fprintf(stderr, "no GPU: %s\n", d.text);
        return 1;
    }
    if (real)
        return check_all_ops(gpu.description, &gpu, true);
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_driver_call_may_fail)};
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    return failures + check_all_ops(gpu.description, &gpu, false);
}

#else

int main(int argc, char **argv) {
    (void)argv;
    fprintf(stderr, "this build has no GPU back end\n");
    return argc > 1 ? 1 : check_all_ops("emulated GPU", NULL, false);
}

#endif
