// Fetching the planes of codec/forms.h, and what codec/decode.h needs. The type is a constant of
// the pipeline, and `a.levels` its table.

#include "form.glsl"

const bool IS_FLOAT = OWN_BYTES == 0;

// Word `w` of record `i`, of `count` records with `size` bytes each, unless it is in a wider piece.
uint record_word(uint64_t planes, uint count, uint size, uint i, uint w) {
    uint64_t plane = planes + uint64_t(count) * 4 * w;
    if (4 * w + 4 <= size)
        return words(plane).at[i];
    if (4 * w + 2 == size)
        return uint(shorts(plane).at[i]);
    return 4 * w + 1 == size ? uint(bytes(plane).at[i]) : 0u;
}

// Words `w` to `w` + 3.
uvec4 record_quad(uint64_t planes, uint count, uint size, uint i, uint w) {
    uint64_t plane = planes + uint64_t(count) * 4 * w;
    if (4 * w + 16 <= size)
        return word_quads(plane).at[i];
    if (4 * w + 8 <= size)
        return uvec4(word_pairs(plane).at[i], record_word(planes, count, size, i, w + 2),
                     record_word(planes, count, size, i, w + 3));
    return uvec4(record_word(planes, count, size, i, w), record_word(planes, count, size, i, w + 1),
                 0, 0);
}

// `groups` is of the whole matrix, or stack.
packed_group fetch_group(uint64_t matrix, uint groups, uint group) {
    uvec4 low = record_quad(matrix, groups, OWN_BYTES, group, 0);
    uvec4 high = record_quad(matrix, groups, OWN_BYTES, group, 4);
    uint last = record_word(matrix, groups, OWN_BYTES, group, 8);
    uint64_t blocks = matrix + uint64_t(groups) * OWN_BYTES;
    uvec4 block = record_quad(blocks, groups / 8, BLOCK_BYTES, group / 8, 0);
    return packed_group(uint[](low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w, last),
                        uint[](block.x, block.y, block.z, block.w));
}

// Of a matrix of a float type: value `i`, and the four from 4 * i on.

float float_weight(uint64_t matrix, uint i) {
    if (TYPE == DTYPE_F32)
        return floats(matrix).at[i];
    uint bits = uint(shorts(matrix).at[i]);
    return TYPE == DTYPE_F16 ? unpackHalf2x16(bits).x : uintBitsToFloat(bits << 16);
}

vec4 float_weights(uint64_t matrix, uint i) {
    if (TYPE == DTYPE_F32)
        return float_quads(matrix).at[i];
    uvec2 bits = word_pairs(matrix).at[i];
    return TYPE == DTYPE_F16 ? unpack_halves(bits) : unpack_bfloats(bits);
}

#define as_float uintBitsToFloat
#define low_half(bits) unpackHalf2x16(bits).x
#define high_half(bits) unpackHalf2x16(bits).y

uint sign_masks(uint four) {
    return (four >> 7 & 0x01010101u) * 255;
}

// OpSDot of packed bytes, by number, since older compilers do not know it by name.
// clang-format off
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019], id = 4450)
int packed_dot(uint left, uint right, spirv_literal int packing);
// clang-format on

int dot4(uint left, uint right, int sum) {
    return packed_dot(left, right, 0) + sum;
}

// `signs` has the lowest bit of a byte set. The sum is 128 too high, so that no byte carries.
uint negate_where(uint sizes, uint signs) {
    return ((sizes ^ (0x80808080u - signs)) + signs) ^ 0x80808080u;
}

// MXFP4's sizes are 0 to 4, 6, 8 and 12, which a few steps give for all eight nibbles at once.
uvec2 mxfp4_codes(uint places) {
    uint beyond_four = places & (places >> 2 & 0x11111111u) * 3;
    uint sevens = beyond_four & beyond_four << 1 & 0x22222222u;
    uint sizes = (places & 0x77777777u) + beyond_four + sevens;
    return uvec2(negate_where(sizes & 0x0f0f0f0fu, places >> 7 & 0x01010101u),
                 negate_where(sizes >> 4 & 0x0f0f0f0fu, places >> 3 & 0x01010101u));
}

// For each byte of places, the table has the two levels in its bytes 0 and 2.
uvec2 level_codes(weight_form form, uint places) {
    if (form.type == DTYPE_MXFP4)
        return mxfp4_codes(places);
    words table = words(a.levels);
    uint low = table.at[places & 255] | table.at[places >> 8 & 255] << 8;
    uint high = table.at[places >> 16 & 255] | table.at[places >> 24] << 8;
    return uvec2(low & 0xffffu | high << 16, low >> 16 | high & 0xffff0000u);
}

#define four_levels(form, point) words(a.levels).at[point]
#define eight_levels(form, point) word_pairs(a.levels).at[point]

#include "backend/gpu/codec/decode.h"
