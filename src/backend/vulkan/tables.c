#include "backend/vulkan/tables.h"

#include "backend/vulkan/shaders/args.h"
#include "format/dtype.h"

#include <assert.h>
#include <string.h>

/* Four bits of a byte of places belong to each of two levels: see level_codes. */
static uint32_t look_up_at(uint32_t i) {
    return i % 4 * 8 + i / 4 * 4;
}

#include "backend/gpu/codec/pack.h"

#define MAX_BLOCK_BYTES 256

_Static_assert(MAP_WORDS == OWN_WORDS + BLOCK_WORDS, "a map has an entry for every word");

static void make_levels(weight_form form, uint32_t *levels) {
    if (has_grid(form)) {
        point_grid grid = grid_of(form.type);
        memcpy(levels, grid.points, (size_t)grid.values << grid.bits);
        return;
    }
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t first = (byte & 7) | (byte >> fourth_bit_at(0) & 1) << 3;
        uint32_t second = (byte >> look_up_at(4) & 7) | (byte >> fourth_bit_at(4) & 1) << 3;
        levels[byte] = (uint8_t)iq4_levels[first] | (uint32_t)(uint8_t)iq4_levels[second] << 16;
    }
}

static uint32_t word_of(const packed_group *g, uint32_t w) {
    return w < OWN_WORDS ? g->own[w] : g->block[w - OWN_WORDS];
}

/* Appends the terms that one byte of a block has in word `w`. `flips` are the group with each of
 * that byte's bits set. Bits that move equally far share a term. */
static uint32_t add_terms(const packed_group *zero, const packed_group flips[8], uint32_t byte,
                          uint32_t w, uint32_t (*map)[2], uint32_t n) {
    uint32_t masks[32] = {0};
    for (uint32_t bit = 0; bit < 8; bit++) {
        uint32_t changed = word_of(&flips[bit], w) ^ word_of(zero, w);
        for (; changed; changed &= changed - 1)
            masks[((uint32_t)__builtin_ctz(changed) - bit) % 32] |= changed & -changed;
    }
    for (uint32_t turn = 0; turn < 32; turn++) {
        if (masks[turn] == 0)
            continue;
        assert(n < MAX_MAP_ENTRIES);
        map[n][0] = masks[turn];
        map[n++][1] = byte | turn << 16;
    }
    return n;
}

/* pack.h needs pointers, which GLSL lacks. But each bit that it makes is an exclusive or of bits of
 * the block, so trying those one at a time tells all about it. */
static void make_map(weight_form form, uint32_t (*map)[2]) {
    uint32_t bytes = dtype_block_bytes(form.type), groups = dtype_block_values(form.type) / GROUP;
    uint32_t n = groups * MAP_WORDS + 1;
    for (uint32_t g = 0; g < groups; g++) {
        _Alignas(16) uint8_t block[MAX_BLOCK_BYTES] = {0};
        packed_group zero = pack_group(form, block, g), flips[MAX_BLOCK_BYTES][8] = {0};
        for (uint32_t bit = 0; bit < 8 * bytes; bit++) {
            block[bit / 8] = (uint8_t)(1u << bit % 8);
            flips[bit / 8][bit % 8] = pack_group(form, block, g);
            block[bit / 8] = 0;
        }
        for (uint32_t w = 0; w < MAP_WORDS; w++) {
            map[g * MAP_WORDS + w][0] = n;
            map[g * MAP_WORDS + w][1] = word_of(&zero, w);
            for (uint32_t byte = 0; byte < bytes && (g == 0 || w < OWN_WORDS); byte++)
                n = add_terms(&zero, flips[byte], byte, w, map, n);
        }
    }
    map[groups * MAP_WORDS][0] = n;
}

void make_type_tables(dtype type, type_tables *out) {
    memset(out, 0, sizeof *out);
    make_levels(form_of_type(type), out->levels);
    make_map(form_of_type(type), out->map);
}
