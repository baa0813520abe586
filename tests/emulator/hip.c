/* What only the emulated libamdhip64 has. It behaves as the runtime's source says that the real one
 * does, and goes wrong where owners have seen that go wrong. */
#include "backend/gpu/hip_api.h"
#include "emulator/amd_lanes.h"
#include "emulator/rocm_part.h"
#include "emulator/vendor.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* NOLINTNEXTLINE(bugprone-macro-parentheses): these are declarators */
#define DECLARE(field, symbol, parameters) EXPORT int symbol parameters;
HIP_FUNCTIONS(DECLARE) /* NOLINT(misc-use-internal-linkage): found by dlsym */

#define NO_BINARY_FOR_GPU 209
#define FIRST_WITH_GENERIC_CODE 60400000
#define CHIP_BYTES 32

static bool sleeps[MAX_EMULATED_CARDS];

static uint64_t number_for(const char *variable, int card, uint64_t otherwise) {
    const char *text = card_setting(variable, card);
    return text ? strtoull(text, NULL, 10) : otherwise;
}

static int runtime_version(void) {
    return (int)number_for("KEEL_EMULATOR_ROCM", 0, 70100000);
}

/* An override changes only what the runtime claims. */
static void name_chip(int card, char chip[CHIP_BYTES]) {
    char *override = getenv("HSA_OVERRIDE_GFX_VERSION");
    if (override) {
        unsigned long parts[3];
        for (size_t i = 0; i < COUNT(parts); i++)
            parts[i] = strtoul(override + (*override == '.'), &override, 10);
        snprintf(chip, CHIP_BYTES, "gfx%lu%lx%lx", parts[0], parts[1], parts[2]);
        return;
    }
    const char *named = card_setting("KEEL_EMULATOR_CHIP", card);
    named = named ? named : "gfx1200";
    snprintf(chip, CHIP_BYTES, "%.*s", (int)strcspn(named, ","), named);
}

/* Keeps the cards that a list names, in its order, up to its first bad item. */
static int keep_listed(const char *list, int cards[MAX_EMULATED_CARDS], int count) {
    if (!list)
        return count;
    int before[MAX_EMULATED_CARDS], kept = 0;
    memcpy(before, cards, sizeof before);
    for (char *end = NULL; kept < count; list = end + (*end == ',')) {
        long index = strtol(list, &end, 10);
        if (end == list || index < 0 || index >= count)
            break;
        cards[kept++] = before[index];
    }
    return kept;
}

static int visible_cards(int cards[MAX_EMULATED_CARDS]) {
    for (int i = 0; i < MAX_EMULATED_CARDS; i++)
        cards[i] = i;
    int count = keep_listed(getenv("ROCR_VISIBLE_DEVICES"), cards, count_cards());
    const char *list = getenv("HIP_VISIBLE_DEVICES");
    return keep_listed(list ? list : getenv("CUDA_VISIBLE_DEVICES"), cards, count);
}

static bool find_card(int device, int *card) {
    int cards[MAX_EMULATED_CARDS];
    if (device < 0 || device >= visible_cards(cards))
        return false;
    *card = cards[device];
    return true;
}

int vendor_count_devices(void) {
    int cards[MAX_EMULATED_CARDS];
    return visible_cards(cards);
}

uint64_t vendor_total_bytes(void) {
    uint64_t claimed = number_for("KEEL_EMULATOR_APU_MIB", current_card, 0) * MIB;
    return claimed ? claimed : card_bytes(current_card);
}

uint64_t vendor_largest_block(void) {
    return vendor_total_bytes() / 100 * 85;
}

/* One part is a dependency, and the other is opened by name. Whatever fails is "out of memory". */
int vendor_check_stream(void) {
    static bool (*compiler_works)(void);
    void *compiler = dlopen("libamd_comgr.so.2", RTLD_NOW);
    *(void **)&compiler_works = compiler ? dlsym(compiler, "rocm_part_works") : NULL;
    return rocm_part_works() && compiler_works && compiler_works() ? 0 : GPU_OUT_OF_MEMORY;
}

/* The real one would spin. */
int vendor_check_wait(void) {
    return sleeps[current_card] ? 0 : INVALID_VALUE;
}

int vendor_copy_pageable(void) {
    for (;;)
        pause();
}

/* "gfx10-3-generic" is for gfx103x, and "gfx11-generic" for gfx11xx. */
static bool is_generic_for(const char *target, const char *chip) {
    for (; *target && strcmp(target, "-generic") != 0; target++) {
        if (*target != '-' && *target != *chip++)
            return false;
    }
    return *target && runtime_version() >= FIRST_WITH_GENERIC_CODE;
}

int vendor_check_image(const void *image) {
    const char *target = amd_lanes_target(image);
    char chip[CHIP_BYTES];
    name_chip(current_card, chip);
    bool fits = target && (strcmp(target, chip) == 0 || is_generic_for(target, chip));
    return fits ? 0 : NO_BINARY_FOR_GPU;
}

bool vendor_find_kernel(const void *image, const char *name, gpu_function *found) {
    const amd_kernel *kernel = amd_lanes_find(image, name);
    if (kernel)
        *found = (gpu_function){kernel, image, kernel->threads, kernel->args_bytes, 0};
    return kernel != NULL;
}

void vendor_run(const gpu_function *kernel, const uint32_t grid[3], const void *args) {
    amd_lanes_dry = keel_emulator.is_dry;
    amd_lanes_launch(kernel->code, kernel->image, grid, args);
}

uint64_t vendor_clock(void) {
    return amd_lanes_clock();
}

int hipRuntimeGetVersion(int *version) {
    COUNT_CALL();
    *version = runtime_version();
    return 0;
}

int hipGetDevicePropertiesR0600(hip_properties *properties, int device) {
    COUNT_CALL();
    int card;
    if (!find_card(device, &card))
        return INVALID_DEVICE;
    char chip[CHIP_BYTES];
    name_chip(card, chip);
    bool is_gfx9 = strncmp(chip, "gfx9", 4) == 0;
    *properties = (hip_properties){.name = "emulated Radeon",
                                   .units = is_gfx9 ? 4 : 2,
                                   .integrated = number_for("KEEL_EMULATOR_APU_MIB", card, 0) > 0};
    snprintf(properties->chip, sizeof properties->chip, "%s%s", chip,
             is_gfx9 ? ":sramecc+:xnack-" : "");
    return 0;
}

int hipDeviceGetPCIBusId(char *text, int size, int device) {
    COUNT_CALL();
    int card;
    if (!find_card(device, &card))
        return INVALID_DEVICE;
    uint64_t bus = number_for("KEEL_EMULATOR_BUS", card, 0xf0 + (uint64_t)card);
    snprintf(text, (size_t)size, "0000:%02x:00.0", (unsigned)bus);
    return 0;
}

int hipSetDevice(int device) {
    return find_card(device, &current_card) ? 0 : INVALID_DEVICE;
}

int hipSetDeviceFlags(unsigned flags) {
    COUNT_CALL();
    sleeps[current_card] = flags == HIP_SCHEDULE_BLOCKING;
    return 0;
}
