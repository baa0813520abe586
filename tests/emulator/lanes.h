/* lanes.h: runs one block of a kernel at a time, each of its threads on a stack of its own.
 * A thread runs until it needs the others, so a missing barrier gives wrong results. */
#ifndef KEEL_TESTS_EMULATOR_LANES_H
#define KEEL_TESTS_EMULATOR_LANES_H

#include <stdint.h>

typedef void emulated_kernel(const void *args);

typedef struct {
    uint32_t thread;
    uint32_t block[3];
} emulated_place;

extern emulated_place emulated_self;

/* Aborts with a message if only part of a warp reaches a shuffle. */
void emulate_block(emulated_kernel *kernel, const void *args, uint32_t threads,
                   const uint32_t block[3]);

/* For kernels. */
void emulate_barrier(void);
uint32_t emulate_shuffle(uint32_t value, uint32_t from_lane);

/* An instruction of the whole warp: runs once, when every lane has brought its operands. */
typedef void warp_instruction(void *const operands[32]);
void emulate_together(warp_instruction *instruction, void *mine);

#endif
