/* vendor.h: between driver.c, which is both emulated drivers' common part, and cuda.c or hip.c. */
#ifndef KEEL_TESTS_EMULATOR_VENDOR_H
#define KEEL_TESTS_EMULATOR_VENDOR_H

#include "backend/gpu/driver.h"
#include "emulator/driver.h"
#include "emulator/faults.h"

#define EXPORT __attribute__((visibility("default")))
#define MAX_EMULATED_CARDS 8

enum { INVALID_VALUE = 1, INVALID_DEVICE = 101, INVALID_HANDLE = 400, UNKNOWN_ERROR = 999 };

/* Every call that can fail on a real driver begins with this. */
#define COUNT_CALL_OF(symbol)                                                                      \
    do {                                                                                           \
        int fault = fault_of(symbol);                                                              \
        if (fault)                                                                                 \
            return fault == SKIP_CALL ? 0 : fault;                                                 \
    } while (0)
#define COUNT_CALL() COUNT_CALL_OF(__func__)

/* driver.c */
EXPORT extern emulator_state keel_emulator;
extern _Thread_local int current_card;
int fault_of(const char *function);
int count_cards(void);
uint64_t card_bytes(int card);
int register_memory(void *memory, size_t bytes);
int unregister_memory(void *memory);

/* A card's item in a variable's list, or the last item if the list is shorter. NULL if the variable
 * is not set. The item ends at a comma. */
const char *card_setting(const char *variable, int card);

/* The vendor's file. What returns an int returns 0 or an error. */
struct gpu_function {
    const void *code;  /* the vendor's own */
    const void *image; /* that it was found in */
    uint32_t threads;
    size_t args_bytes;
    int card; /* set by driver.c */
};

int vendor_count_devices(void);
uint64_t vendor_total_bytes(void); /* as it is reported */
uint64_t vendor_largest_block(void);
int vendor_check_stream(void);
int vendor_check_wait(void);
int vendor_copy_pageable(void);
int vendor_check_image(const void *image);
bool vendor_find_kernel(const void *image, const char *name, gpu_function *found);
void vendor_run(const gpu_function *kernel, const uint32_t grid[3], const void *args);
uint64_t vendor_clock(void); /* the GPU's, in nanoseconds */

#endif
