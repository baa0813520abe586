/* forms.h: how quantised matrices lie on a GPU. Both C and GLSL.
 *
 * A matrix is a run of groups of 32 weights, row after row. Each group has some bytes of its own,
 * codes first, and in most types shares some more with the eight of its block. Both kinds are cut
 * into pieces of 16, 8, 4, 2 and 1 bytes, the largest that fit, and each piece has a plane to
 * itself. So every load is aligned, and neighbouring lanes read neighbouring bytes. pack.h makes
 * the groups from the file's blocks, with the same total size and the same values. */
#ifndef KEEL_BACKEND_GPU_CODEC_FORMS_H
#define KEEL_BACKEND_GPU_CODEC_FORMS_H

#include "backend/gpu/codec/dialect.h"

#define CODES_LINEAR 0u
#define CODES_LEVELS 1u  /* places in a list of 16 levels */
#define CODES_SIGNED 2u  /* points of a grid, and a sign for each value */
#define CODES_TERNARY 3u /* points of IQ1's grid */

/* What follows the codes, and what the block has. Groups that share a word count from bit 0. */
#define SCALE_HALF 0u        /* an f16 */
#define SCALE_HALF_OFFSET 1u /* an f16 scale and an f16 offset */
#define SCALE_POWER 2u       /* a float's exponent */
#define SCALE_K_NIBBLES 3u   /* two bytes as in Q2_K. Block: d and dmin */
/* A byte with a signed 6-bit scale over the low bits of a second. Block: a nibble each with the
 * rest of that, and d. */
#define SCALE_K_SPLIT 4u
/* Block: d and dmin; a byte each with a 6-bit scale under the low bits of a minimum; a nibble each
 * with the rest of that. */
#define SCALE_K_MIN 5u
#define SCALE_K_SIGNED 6u  /* two signed bytes. Block: d */
#define SCALE_SIX_BITS 7u  /* Block: a signed 6-bit scale each, and d */
#define SCALE_STEP 8u      /* a grid type's step, for the whole group */
#define SCALE_TWO_STEPS 9u /* or for each half */

STRUCT(weight_form) {
    uint32_t type;
    uint32_t codes;
    uint32_t bits; /* of a code, unless it has a grid */
    uint32_t scales;
    uint32_t own_bytes, block_bytes;
};

/* X(the fields of a weight_form). Kernels stamp out a body for each row, with all constant. */
#define QUANTISED_TYPES(X)                                                                         \
    X(DTYPE_Q4_0, CODES_LINEAR, 4, SCALE_HALF, 18, 0)                                              \
    X(DTYPE_Q4_1, CODES_LINEAR, 4, SCALE_HALF_OFFSET, 20, 0)                                       \
    X(DTYPE_Q5_0, CODES_LINEAR, 5, SCALE_HALF, 22, 0)                                              \
    X(DTYPE_Q5_1, CODES_LINEAR, 5, SCALE_HALF_OFFSET, 24, 0)                                       \
    X(DTYPE_Q8_0, CODES_LINEAR, 8, SCALE_HALF, 34, 0)                                              \
    X(DTYPE_Q2_K, CODES_LINEAR, 2, SCALE_K_NIBBLES, 10, 4)                                         \
    X(DTYPE_Q3_K, CODES_LINEAR, 3, SCALE_K_SPLIT, 13, 6)                                           \
    X(DTYPE_Q4_K, CODES_LINEAR, 4, SCALE_K_MIN, 16, 16)                                            \
    X(DTYPE_Q5_K, CODES_LINEAR, 5, SCALE_K_MIN, 20, 16)                                            \
    X(DTYPE_Q6_K, CODES_LINEAR, 6, SCALE_K_SIGNED, 26, 2)                                          \
    X(DTYPE_IQ4_NL, CODES_LEVELS, 4, SCALE_HALF, 18, 0)                                            \
    X(DTYPE_IQ4_XS, CODES_LEVELS, 4, SCALE_SIX_BITS, 16, 8)                                        \
    X(DTYPE_MXFP4, CODES_LEVELS, 4, SCALE_POWER, 17, 0)                                            \
    X(DTYPE_IQ1_S, CODES_TERNARY, 0, SCALE_STEP, 6, 2)                                             \
    X(DTYPE_IQ1_M, CODES_TERNARY, 0, SCALE_TWO_STEPS, 6, 8)                                        \
    X(DTYPE_IQ2_XXS, CODES_SIGNED, 0, SCALE_STEP, 8, 2)                                            \
    X(DTYPE_IQ2_XS, CODES_SIGNED, 0, SCALE_TWO_STEPS, 9, 2)                                        \
    X(DTYPE_IQ2_S, CODES_SIGNED, 0, SCALE_TWO_STEPS, 10, 2)                                        \
    X(DTYPE_IQ3_XXS, CODES_SIGNED, 0, SCALE_STEP, 12, 2)                                           \
    X(DTYPE_IQ3_S, CODES_SIGNED, 0, SCALE_STEP, 13, 6)

#ifndef VULKAN
/* For the host. All but `type` is zero for a float type. */
static inline weight_form form_of_type(uint32_t type) {
#define FORM_OF(id, ...)                                                                           \
    case id:                                                                                       \
        return (weight_form){id, __VA_ARGS__};
    switch (type) {
        QUANTISED_TYPES(FORM_OF)
    default:
        return (weight_form){.type = type};
    }
}
#endif

#define OWN_WORDS 9
#define BLOCK_WORDS 4

/* A group as it was loaded. Fetching is apart from decoding, so that many loads can be in flight.
 */
STRUCT(packed_group) {
    uint32_t own[OWN_WORDS], block[BLOCK_WORDS];
};

/* Where in a record of `bytes` its piece of 8, 4, 2 or 1 starts: after all the larger ones. No
 * record has both a piece of 2 and one of 1. */
INLINE uint32_t piece_start(uint32_t bytes, uint32_t size) {
    return bytes & ~(2 * size - 1);
}

/* Linear codes are stored less half their range, as two's complement. Placed at the top of a byte
 * they read as signed bytes, which dot products take as they are.
 *
 * A code is cut into its 8, 4 or 2 highest bits and the rest. Parts of n bits fill n words: that of
 * value 4w + b is in byte b of word w % n, under those of the values before it. */
INLINE uint32_t high_bits(weight_form form) {
    return form.bits == 8 ? 8u : form.bits >= 4 ? 4u : 2u;
}

/* A word has eight places in a list of levels: the three low bits of place i where the vendor's
 * look_up_at(i) says, and the fourth here. */
INLINE uint32_t fourth_bit_at(uint32_t i) {
    return i % 4 * 8 + (i < 4 ? 7u : 3u);
}

/* MXFP4's zeros may have any exponent, but as an f16 a large one is infinite, and would make them
 * NaN. */
INLINE packed_group tame_zeros(weight_form form, packed_group g) {
    uint32_t sizes = (g.own[0] | g.own[1] | g.own[2] | g.own[3]) & 0x77777777u;
    if (form.scales == SCALE_POWER && sizes == 0)
        g.own[4] = 0;
    return g;
}

/* In the types of format/grids.h, a group has a word of signs (but in IQ1), and then its points'
 * numbers end to end. The rest:
 *
 *            after the points     in the block
 *   IQ1_S    the step, the sign   d
 *   IQ1_M    four signs           two steps each, d
 *   IQ2_XXS                       d
 *   IQ2_XS   the second step      d
 *   IQ2_S    both steps           d
 *   IQ3_XXS                       d
 *   IQ3_S                         a step each, d
 *
 * Where the file leaves out each run's eighth sign, so that there is no other room, the first step
 * hides in the signs: its bit r is the parity of run r. */

#define HIDDEN_STEP_AT 24 /* the signs of the runs' last values */

INLINE bool has_grid(weight_form form) {
    return form.codes == CODES_SIGNED || form.codes == CODES_TERNARY;
}

INLINE bool hides_step(weight_form form) {
    return form.type == DTYPE_IQ2_XXS || form.type == DTYPE_IQ2_XS || form.type == DTYPE_IQ3_XXS;
}

/* These three give a bit of the group's own. */

INLINE uint32_t sign_at(uint32_t value) {
    return value % 4 * 8 + value / 8 + (value % 8 < 4 ? 4u : 0u);
}

INLINE uint32_t point_at(weight_form form, uint32_t i) {
    return (form.codes == CODES_SIGNED ? 32u : 0u) + i * grid_of(form.type).bits;
}

INLINE uint32_t after_points(weight_form form) {
    return point_at(form, GROUP / grid_of(form.type).values);
}

#endif
