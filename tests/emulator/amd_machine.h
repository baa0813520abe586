/* amd_machine.h: hands launches to tests/e2e/amd_machine.py, which runs the code object's machine
 * code under tinygrad's emulator. Kernels follow pointers, so Python has to run in this process.
 *
 * KEEL_EMULATOR_PYTHON names Python's shared library, and PYTHONPATH has the script and tinygrad.
 */
#ifndef KEEL_TESTS_EMULATOR_AMD_MACHINE_H
#define KEEL_TESTS_EMULATOR_AMD_MACHINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* False if the variable is not set. A failure ends the process, after Python has said why. */
bool amd_machine_launch(const void *image, const char *kernel, const uint32_t grid[3],
                        uint32_t threads, const void *args, size_t args_bytes);

#endif
