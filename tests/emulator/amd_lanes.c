#include "emulator/amd_lanes.h"

#include "backend/gpu/kernels/kernels.h"
#include "base/clock.h"
#include "base/common.h"
#include "emulator/amd_machine.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

bool amd_lanes_dry;
static uint64_t now;

/* Only the families of this build's chips are linked in. */
#define DECLARE(name, threads, args)                                                               \
    __attribute__((weak)) emulated_kernel gfx9_##name, gfx10_##name, gfx11_##name, gfx12_##name;
GPU_KERNELS(DECLARE)

#define GFX9(name, threads, args) {#name, threads, sizeof(args), gfx9_##name},
#define GFX10(name, threads, args) {#name, threads, sizeof(args), gfx10_##name},
#define GFX11(name, threads, args) {#name, threads, sizeof(args), gfx11_##name},
#define GFX12(name, threads, args) {#name, threads, sizeof(args), gfx12_##name},
static const amd_kernel gfx9[] = {GPU_KERNELS(GFX9)}, gfx10[] = {GPU_KERNELS(GFX10)},
                        gfx11[] = {GPU_KERNELS(GFX11)}, gfx12[] = {GPU_KERNELS(GFX12)};

typedef struct {
    uint32_t machine; /* EF_AMDGPU_MACH */
    const char *name;
    const amd_kernel *kernels;
} target;

static const target targets[] = {
    {0x2f, "gfx906", gfx9},           {0x36, "gfx1030", gfx10},       {0x3d, "gfx1035", gfx10},
    {0x53, "gfx10-3-generic", gfx10}, {0x41, "gfx1100", gfx11},       {0x46, "gfx1101", gfx11},
    {0x47, "gfx1102", gfx11},         {0x44, "gfx1103", gfx11},       {0x43, "gfx1150", gfx11},
    {0x4a, "gfx1151", gfx11},         {0x54, "gfx11-generic", gfx11}, {0x48, "gfx1200", gfx12},
    {0x4e, "gfx1201", gfx12},         {0x59, "gfx12-generic", gfx12},
};

static const target *target_of(const void *image) {
    const Elf64_Ehdr *header = image;
    if (memcmp(image, ELFMAG, SELFMAG) != 0 || header->e_machine != EM_AMDGPU)
        return NULL;
    for (const target *t = targets; t < targets + COUNT(targets); t++) {
        if (t->machine == (header->e_flags & 0xff))
            return t;
    }
    return NULL;
}

const char *amd_lanes_target(const void *image) {
    const target *t = target_of(image);
    return t ? t->name : NULL;
}

const amd_kernel *amd_lanes_find(const void *image, const char *name) {
    const target *t = target_of(image);
    for (size_t i = 0; t && i < COUNT(gfx9); i++) {
        if (t->kernels[i].run && strcmp(t->kernels[i].name, name) == 0)
            return &t->kernels[i];
    }
    return NULL;
}

void amd_lanes_launch(const amd_kernel *k, const void *image, const uint32_t grid[3],
                      const void *args) {
    uint64_t blocks = (uint64_t)grid[0] * grid[1] * grid[2];
    now += getenv("KEEL_EMULATOR_WIDE") ? MILLISECOND / MAX(blocks, 1) : MICROSECOND * blocks;
    if (amd_lanes_dry || amd_machine_launch(image, k->name, grid, k->threads, args, k->args_bytes))
        return;
    uint32_t block[3];
    for (block[2] = 0; block[2] < grid[2]; block[2]++) {
        for (block[1] = 0; block[1] < grid[1]; block[1]++) {
            for (block[0] = 0; block[0] < grid[0]; block[0]++)
                emulate_block(k->run, args, k->threads, block);
        }
    }
}

uint64_t amd_lanes_clock(void) {
    return now;
}
