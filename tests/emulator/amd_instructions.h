/* amd_instructions.h: the AMD instructions that move or multiply data across lanes, as AMD's ISA
 * manuals and its matrix instruction calculator define them. What a chip leaves undefined aborts.
 */
#ifndef KEEL_TESTS_EMULATOR_AMD_INSTRUCTIONS_H
#define KEEL_TESTS_EMULATOR_AMD_INSTRUCTIONS_H

#include <stdbool.h>
#include <stdint.h>

bool amd_is_uniform(uint32_t value); /* over the warp, as a constant is */

uint32_t amd_perm(uint32_t high, uint32_t low, uint32_t selectors);
uint32_t amd_bpermute(uint32_t wave_lanes, uint32_t address, uint32_t value);
uint32_t amd_dpp(uint32_t value, uint32_t control);
uint32_t amd_permlanex16(uint32_t value, uint32_t first_eight, uint32_t last_eight);
float amd_dot2(uint32_t a, uint32_t b, float sum);

/* v_wmma_f32_16x16x16_f16. `a` and `b` are the lane's 16 halves on gfx11, and its 8 on gfx12. */
void amd_wmma_gfx11(const void *a, const void *b, float sums[8]);
void amd_wmma_gfx12(const void *a, const void *b, float sums[8]);

#endif
