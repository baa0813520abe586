/* rocm_part.h: what the emulated libamdhip64 needs of the two libraries that come with it. */
#ifndef KEEL_TESTS_EMULATOR_ROCM_PART_H
#define KEEL_TESTS_EMULATOR_ROCM_PART_H

#include <stdbool.h>

/* False if the folder that this copy was loaded from has a file named "broken". */
__attribute__((visibility("default"))) bool rocm_part_works(void);

#endif
