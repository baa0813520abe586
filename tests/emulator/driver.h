/* driver.h: what a test can see and set in the emulated driver, as its symbol `keel_emulator`.
 *
 * Tests of the whole program use the environment instead:
 * - KEEL_EMULATOR_MIB is the size of its memory. "4096,2048" makes two cards.
 * - KEEL_EMULATOR_OTHERS_MIB is what other programs hold of it, and it still reports as free.
 * - KEEL_EMULATOR_DRY_MIB is the size of block from which on it is dry.
 * - KEEL_EMULATOR_COUNTER names a file, in which it keeps the MiB that are in use.
 * - KEEL_EMULATOR_FAULT is "ACT FUNCTION [N]". From its Nth call in a process on, that function
 * will crash, exit, hang, spin, poll, compile (once, for seconds), skip its work, or return the
 * error with the number ACT.
 * - KEEL_EMULATOR_TRIGGER names a file. The fault waits until it exists.
 * - KEEL_EMULATOR_NO_PINNING makes libcuda refuse to pin ordinary memory.
 *
 * libamdhip64 reads ROCm's own variables, and these, which may also have an item for each card:
 * - KEEL_EMULATOR_CHIP, by default gfx1200, and KEEL_EMULATOR_BUS, its PCI bus in decimal.
 * - KEEL_EMULATOR_APU_MIB makes it an APU, which claims this as its total.
 * - KEEL_EMULATOR_ROCM is its version, such as 60300000.
 * It hangs on any copy of pageable memory. Its streams fail if a part is broken (rocm_part.h). */
#ifndef KEEL_TESTS_EMULATOR_DRIVER_H
#define KEEL_TESTS_EMULATOR_DRIVER_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint64_t calls;        /* that could have failed */
    uint64_t failing_call; /* the call with this number fails; 0 for none */
    bool (*fails)(void);   /* optional: asked at each call */
    bool is_dry;           /* its memory is only counted and reads as zeros; no kernel runs */
    int64_t live_objects;
    uint64_t device_bytes;
} emulator_state;

#endif
