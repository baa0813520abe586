/* amd_lanes.h: runs a kernel of an AMD code object, for the test libamdhip64.
 *
 * What runs is the kernel's source, built for the CPU with the wave size and the tiles of the
 * object's family; or the machine code itself, if amd_machine.h is given an emulator.
 *
 * Launches also move a clock, by a microsecond for each block. With KEEL_EMULATOR_WIDE set it is
 * the other way round, as on a chip that is never full: the more blocks, the sooner they finish. */
#ifndef KEEL_TESTS_EMULATOR_AMD_LANES_H
#define KEEL_TESTS_EMULATOR_AMD_LANES_H

#include "emulator/lanes.h"

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    const char *name;
    uint32_t threads;
    size_t args_bytes;
    emulated_kernel *run;
} amd_kernel;

extern bool amd_lanes_dry; /* launches only move the clock */

/* "gfx1151" or "gfx12-generic", by the ELF header; NULL if it is no AMD code object of ours. */
const char *amd_lanes_target(const void *image);

const amd_kernel *amd_lanes_find(const void *image, const char *name); /* NULL if there is none */
void amd_lanes_launch(const amd_kernel *k, const void *image, const uint32_t grid[3],
                      const void *args);
uint64_t amd_lanes_clock(void); /* in nanoseconds */

#endif
