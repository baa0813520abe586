#include "emulator/amd_instructions.h"

#include "emulator/lanes.h"
#include "format/half.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Noreturn void undefined(const char *what) {
    fprintf(stderr, "emulator: %s\n", what);
    abort();
}

static void compare_lanes(void *const operands[32]) {
    bool same = true;
    for (uint32_t lane = 0; lane < 32; lane++)
        same = same && *(uint32_t *)operands[lane] == *(uint32_t *)operands[0];
    for (uint32_t lane = 0; lane < 32; lane++)
        *(uint32_t *)operands[lane] = same;
}

bool amd_is_uniform(uint32_t value) {
    emulate_together(compare_lanes, &value);
    return value;
}

uint32_t amd_perm(uint32_t high, uint32_t low, uint32_t selectors) {
    uint64_t bytes = (uint64_t)high << 32 | low;
    uint32_t out = 0;
    for (uint32_t at = 0; at < 32; at += 8) {
        uint32_t selector = selectors >> at & 0xff, byte = selector == 12 ? 0 : 0xff;
        if (selector < 8)
            byte = bytes >> 8 * selector & 0xff;
        else if (selector < 12)
            byte = (bytes >> (16 * (selector - 8) + 15) & 1) * 0xff;
        out |= byte << at;
    }
    return out;
}

/* The other warp of a wave of 64 may be switched off, or somewhere else in the kernel. */
uint32_t amd_bpermute(uint32_t wave_lanes, uint32_t address, uint32_t value) {
    uint32_t from = address / 4 % wave_lanes;
    if (from / 32 != emulated_self.thread % wave_lanes / 32)
        undefined("a shuffle reads the other warp of its wave");
    return emulate_shuffle(value, from);
}

uint32_t amd_dpp(uint32_t value, uint32_t control) {
    uint32_t lane = emulated_self.thread;
    if (control < 0x100) /* quad_perm */
        return emulate_shuffle(value, lane / 4 * 4 + (control >> lane % 4 * 2 & 3));
    if (control > 0x120 && control < 0x130) /* row_ror */
        return emulate_shuffle(value, lane / 16 * 16 + (lane - control) % 16);
    if (control == 0x141) /* row_half_mirror */
        return emulate_shuffle(value, lane / 8 * 8 + 7 - lane % 8);
    undefined("this DPP control is not emulated");
}

uint32_t amd_permlanex16(uint32_t value, uint32_t first_eight, uint32_t last_eight) {
    uint32_t lane = emulated_self.thread, selectors = lane % 16 < 8 ? first_eight : last_eight;
    return emulate_shuffle(value, (lane / 16 * 16 ^ 16) + (selectors >> lane % 8 * 4 & 15));
}

/* Converting is most of the work of a product, on a processor that has no instruction for it. */
static float floats_of_halves[1 << 16];

__attribute__((constructor)) static void list_halves(void) {
    for (uint32_t bits = 0; bits < 1 << 16; bits++)
        floats_of_halves[bits] = f16_to_float((uint16_t)bits);
}

float amd_dot2(uint32_t a, uint32_t b, float sum) {
    return sum + floats_of_halves[a & 0xffff] * floats_of_halves[b & 0xffff] +
           floats_of_halves[a >> 16] * floats_of_halves[b >> 16];
}

typedef struct {
    uint16_t a[16], b[16];
    float *sums;
} wmma_lane;

/* A by rows and B by columns. */
typedef struct {
    float a[16][16], b[16][16];
} wmma_factors;

static float element(const wmma_factors *f, uint32_t row, uint32_t column) {
    float sum = 0;
    for (uint32_t k = 0; k < 16; k++)
        sum += f->a[row][k] * f->b[column][k];
    return sum;
}

static void multiply_gfx11(void *const operands[32]) {
    wmma_factors f;
    for (uint32_t lane = 0; lane < 16; lane++) {
        const wmma_lane *own = operands[lane], *twin = operands[lane + 16];
        if (memcmp(own->a, twin->a, sizeof own->a) != 0 ||
            memcmp(own->b, twin->b, sizeof own->b) != 0)
            undefined("the halves of a wave bring different operands to a WMMA");
        for (uint32_t k = 0; k < 16; k++) {
            f.a[lane][k] = floats_of_halves[own->a[k]];
            f.b[lane][k] = floats_of_halves[own->b[k]];
        }
    }
    for (uint32_t lane = 0; lane < 32; lane++) {
        for (uint32_t i = 0; i < 8; i++)
            ((wmma_lane *)operands[lane])->sums[i] += element(&f, 2 * i + lane / 16, lane % 16);
    }
}

static void multiply_gfx12(void *const operands[32]) {
    wmma_factors f;
    for (uint32_t lane = 0; lane < 32; lane++) {
        const wmma_lane *own = operands[lane];
        for (uint32_t i = 0; i < 8; i++) {
            uint32_t k = i / 4 * 8 + lane / 16 * 4 + i % 4;
            f.a[lane % 16][k] = floats_of_halves[own->a[i]];
            f.b[lane % 16][k] = floats_of_halves[own->b[i]];
        }
    }
    for (uint32_t lane = 0; lane < 32; lane++) {
        for (uint32_t i = 0; i < 8; i++)
            ((wmma_lane *)operands[lane])->sums[i] += element(&f, lane / 16 * 8 + i, lane % 16);
    }
}

static void wmma(warp_instruction *multiply, size_t halves, const void *a, const void *b,
                 float sums[8]) {
    wmma_lane mine;
    memcpy(mine.a, a, halves * sizeof *mine.a);
    memcpy(mine.b, b, halves * sizeof *mine.b);
    mine.sums = sums;
    emulate_together(multiply, &mine);
}

void amd_wmma_gfx11(const void *a, const void *b, float sums[8]) {
    wmma(multiply_gfx11, 16, a, b, sums);
}

void amd_wmma_gfx12(const void *a, const void *b, float sums[8]) {
    wmma(multiply_gfx12, 8, a, b, sums);
}
