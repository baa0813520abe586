/* What only the emulated libcuda has. */
#include "backend/gpu/kernels/kernels.h"
#include "base/clock.h"
#include "emulator/lanes.h"
#include "emulator/vendor.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* NOLINTNEXTLINE(bugprone-macro-parentheses): these are declarators */
#define DECLARE(field, symbol, parameters) EXPORT int symbol parameters;
CUDA_FUNCTIONS(DECLARE) /* NOLINT(misc-use-internal-linkage): found by dlsym */

#define UNITS 4

typedef struct {
    const char *name;
    emulated_kernel *run;
    uint32_t threads;
    size_t args_bytes;
} kernel_row;

#define DECLARE_KERNEL(name, threads, args) emulated_kernel emulated_##name;
GPU_KERNELS(DECLARE_KERNEL)
#define KERNEL_ROW(name, threads, args) {#name, emulated_##name, threads, sizeof(args)},
static const kernel_row kernels[] = {GPU_KERNELS(KERNEL_ROW)};

static char contexts[MAX_EMULATED_CARDS];

int vendor_count_devices(void) {
    return count_cards();
}

uint64_t vendor_total_bytes(void) {
    return card_bytes(current_card);
}

uint64_t vendor_largest_block(void) {
    return UINT64_MAX;
}

int vendor_check_stream(void) {
    return 0;
}

int vendor_check_wait(void) {
    return 0;
}

int vendor_copy_pageable(void) {
    return INVALID_VALUE;
}

int vendor_check_image(const void *image) {
    return image ? 0 : INVALID_VALUE;
}

/* An image is PTX text, of which only the names of the entry points are read. */
bool vendor_find_kernel(const void *image, const char *name, gpu_function *found) {
    char entry[64];
    snprintf(entry, sizeof entry, ".entry %s(", name);
    if (!keel_emulator.is_dry && !strstr(image, entry))
        return false;
    for (const kernel_row *k = kernels; k < kernels + COUNT(kernels); k++) {
        if (strcmp(k->name, name) == 0) {
            *found = (gpu_function){k, image, k->threads, k->args_bytes, 0};
            return true;
        }
    }
    return false;
}

void vendor_run(const gpu_function *kernel, const uint32_t grid[3], const void *args) {
    if (keel_emulator.is_dry)
        return;
    const kernel_row *row = kernel->code;
    uint32_t block[3];
    for (block[2] = 0; block[2] < grid[2]; block[2]++) {
        for (block[1] = 0; block[1] < grid[1]; block[1]++) {
            for (block[0] = 0; block[0] < grid[0]; block[0]++)
                emulate_block(row->run, args, row->threads, block);
        }
    }
}

uint64_t vendor_clock(void) {
    return clock_now();
}

/* The signatures are the driver's. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

int cuDeviceGetName(char *name, int size, int device) {
    COUNT_CALL();
    snprintf(name, (size_t)size, "emulated GPU");
    return 0;
}

int cuDeviceGetUuid(uint8_t *uuid, int device) {
    COUNT_CALL();
    memset(uuid, 'e' + device, 16);
    return 0;
}

int cuDeviceGetPCIBusId(char *text, int size, int device) {
    COUNT_CALL();
    snprintf(text, (size_t)size, "0000:E%X:00.0", device);
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    COUNT_CALL();
    *value = attribute == CUDA_ATTRIBUTE_UNITS ? UNITS : 8;
    return 0;
}

int cuDevicePrimaryCtxRetain(gpu_context **context, int device) {
    COUNT_CALL();
    if (device >= count_cards())
        return INVALID_DEVICE;
    keel_emulator.live_objects++;
    *context = (gpu_context *)&contexts[device];
    return 0;
}

int cuDevicePrimaryCtxRelease_v2(int device) {
    keel_emulator.live_objects--;
    return 0;
}

int cuCtxSetCurrent(gpu_context *context) {
    current_card = (int)((char *)context - contexts);
    return 0;
}

int cuMemHostRegister_v2(void *memory, size_t bytes, unsigned flags) {
    COUNT_CALL();
    return getenv("KEEL_EMULATOR_NO_PINNING") ? GPU_OUT_OF_MEMORY : register_memory(memory, bytes);
}

int cuMemHostUnregister(void *memory) {
    return unregister_memory(memory);
}

/* NOLINTEND(misc-unused-parameters) */
