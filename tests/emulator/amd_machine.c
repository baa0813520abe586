#include "emulator/amd_machine.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int (*run_text)(const char *source);

static void find(void *python, const char *name, void *function) {
    void *found = python ? dlsym(python, name) : NULL;
    if (!found) {
        fprintf(stderr, "emulator: %s\n", dlerror());
        exit(1);
    }
    memcpy(function, (const void *)&found, sizeof found);
}

static void run(const char *source) {
    if (run_text(source) != 0)
        exit(1);
}

static void start_python(const char *library) {
    void *python = dlopen(library, RTLD_NOW | RTLD_GLOBAL);
    void (*initialise)(int signal_handlers);
    find(python, "Py_InitializeEx", (void *)&initialise);
    find(python, "PyRun_SimpleString", (void *)&run_text);
    initialise(0);
    run("import amd_machine");
}

bool amd_machine_launch(const void *image, const char *kernel, const uint32_t grid[3],
                        uint32_t threads, const void *args, size_t args_bytes) {
    const char *library = getenv("KEEL_EMULATOR_PYTHON");
    if (!library)
        return false;
    if (!run_text)
        start_python(library);
    char call[256];
    snprintf(call, sizeof call,
             "amd_machine.launch(%" PRIuPTR ", '%s', (%u, %u, %u), %u, %" PRIuPTR ", %zu)",
             (uintptr_t)image, kernel, grid[0], grid[1], grid[2], threads, (uintptr_t)args,
             args_bytes);
    run(call);
    return true;
}
