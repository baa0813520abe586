#include "emulator/amd_machine.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int (*run_text)(const char *source);

/* tinygrad compiles each instruction to a function, which takes some of a wave's six memories. */
typedef struct {
    void (*run)(void *, void *, void *, void *, void *, void *);
    uint8_t takes[8];
} instruction;

/* The loop that would be slow in Python: runs a wave up to an instruction that has no function.
 * `code` has an entry for each word from address `base` on. */
static uint64_t run_wave(void *const memories[6], const uint64_t *counter, const instruction *code,
                         uint64_t base) {
    for (;;) {
        const instruction *next = &code[(*counter - base) / 4];
        if (!next->run)
            return *counter;
        const uint8_t *at = next->takes;
        next->run(memories[at[0]], memories[at[1]], memories[at[2]], memories[at[3]],
                  memories[at[4]], memories[at[5]]);
    }
}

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
    /* NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): the test names it */
    void *python = dlopen(library, RTLD_NOW | RTLD_GLOBAL);
    void (*initialise)(int signal_handlers);
    find(python, "Py_InitializeEx", (void *)&initialise);
    find(python, "PyRun_SimpleString", (void *)&run_text);
    initialise(0);
    char call[96];
    snprintf(call, sizeof call, "import amd_machine; machine = amd_machine.Machine(%" PRIuPTR ")",
             (uintptr_t)run_wave);
    run(call);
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
             "machine.launch(%" PRIuPTR ", '%s', (%u, %u, %u), %u, %" PRIuPTR ", %zu)",
             (uintptr_t)image, kernel, grid[0], grid[1], grid[2], threads, (uintptr_t)args,
             args_bytes);
    run(call);
    return true;
}
