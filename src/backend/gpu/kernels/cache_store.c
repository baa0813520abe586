/* The first half of attention: gives queries and keys their norms and RoPE, and stores keys and
 * values. A warp takes one head of q, k or v; block y is the row. */
#include "backend/gpu/kernels/cache.h"

#define WARPS (ATTEND_THREADS / WARP)

#define HEAD_LOADS 8u /* that a lane has in flight */

/* Copies head `head` of a row of `heads`, normed if there are weights: alone, or as part of the
 * whole row. */
INLINE void load_head(const attention_args *a, const float *row, uint32_t head, uint32_t heads,
                      uint32_t size, const float *norm, float *x) {
    const float *from = row + head * size;
    bool whole = norm && a->whole_norms;
    const float *weights = whole ? norm + head * size : norm;
    float squares = 0;
    NO_UNROLL
    for (uint32_t first = lane_index(); first < size; first += HEAD_LOADS * WARP) {
        float values[HEAD_LOADS], factors[HEAD_LOADS];
        UNROLL
        for (uint32_t i = 0; i < HEAD_LOADS; i++) {
            bool inside = first + i * WARP < size;
            values[i] = inside ? from[first + i * WARP] : 0;
            factors[i] = inside && norm ? weights[first + i * WARP] : 1;
        }
        UNROLL
        for (uint32_t i = 0; i < HEAD_LOADS; i++) {
            squares += whole ? 0 : values[i] * values[i];
            if (first + i * WARP < size)
                x[first + i * WARP] = values[i] * factors[i];
        }
    }
    if (!norm)
        return;
    uint32_t length = whole ? heads * size : size;
    for (uint32_t i = lane_index(); whole && i < length; i += WARP)
        squares += row[i] * row[i];
    float scale = fast_rsqrt(lanes_sum(squares, WARP) / (float)length + a->eps);
    for (uint32_t i = lane_index(); i < size; i += WARP)
        x[i] *= scale;
}

#define LANE_PAIRS 2u /* whose angles a lane finds before the head is there */

INLINE f32x2 rope_sin_cos(const attention_args *a, uint32_t pos, uint32_t i) {
    /* Whole turns wrap away, which leaves an angle small enough for the fast sine. */
    int32_t phase = (int32_t)(((i < a->rope_pairs ? a->rope[i] : 0) * pos) >> 32);
    return turn_sin_cos((float)phase * 0x1p-32f) * a->rope_magnitude;
}

INLINE void rotate_pair(const attention_args *a, uint32_t i, f32x2 sin_cos, float *x) {
    uint32_t first = a->rope_adjacent ? 2 * i : i;
    uint32_t second = a->rope_adjacent ? first + 1 : first + a->rope_pairs;
    float u = x[first], v = x[second];
    x[first] = u * sin_cos[1] - v * sin_cos[0];
    x[second] = u * sin_cos[0] + v * sin_cos[1];
}

INLINE void apply_rope(const attention_args *a, uint32_t pos, const f32x2 *known, float *x) {
    UNROLL
    for (uint32_t n = 0; n < LANE_PAIRS; n++) {
        if (n * WARP + lane_index() < a->rope_pairs)
            rotate_pair(a, n * WARP + lane_index(), known[n], x);
    }
    for (uint32_t i = LANE_PAIRS * WARP + lane_index(); i < a->rope_pairs; i += WARP)
        rotate_pair(a, i, rope_sin_cos(a, pos, i), x);
}

/* A warp rotates and codes CACHE_MAX_SPAN values at a time, four neighbours to a lane. */
#define GROUP_LANES (CACHE_GROUP / 4)

/* Values `column` and on, or zeros past the head's end. */
INLINE f32x4 load_rotated(cache_args c, const float *x, uint32_t column) {
    uint32_t span = c.form.span;
    f32x4 v = column < c.size ? *(const f32x4 *)(x + column) : (f32x4){0};
    UNROLL
    for (uint32_t i = 0; i < 4; i++)
        v[i] *= 1 / __builtin_sqrtf((float)span) * cache_sign((column + i) & (span - 1));
    v = (f32x4){v[0] + v[1], v[0] - v[1], v[2] + v[3], v[2] - v[3]};
    v = (f32x4){v[0] + v[2], v[1] + v[3], v[0] - v[2], v[1] - v[3]};
    for (uint32_t mask = 1; mask < span / 4; mask *= 2) {
        UNROLL
        for (uint32_t i = 0; i < 4; i++)
            v[i] = mix_lanes(v[i], mask);
    }
    return v;
}

/* Gives every lane the sum for its block. */
INLINE float block_sum(cache_form f, float value) {
    for (uint32_t mask = 1; mask < f.block / 4; mask *= 2)
        value += shuffle_xor(value, mask);
    return value;
}

/* The word of its group that this lane writes: the first lane has word 0, and so on. */
INLINE uint32_t pack_word(cache_form f, u32x4 codes) {
    uint32_t place = lane_index() % GROUP_LANES, mine = 0;
    if (f.bits == 8)
        return codes[0] | codes[1] << 8 | codes[2] << 16 | codes[3] << 24;
    for (uint32_t k = 0; k < f.bits; k++) {
        uint32_t word = 0;
        UNROLL
        for (uint32_t i = 0; i < 4; i++)
            word |= cache_word_part(f, k, 4 * place + i, codes[i]);
        UNROLL
        for (uint32_t mask = 1; mask < GROUP_LANES; mask *= 2)
            word |= shuffle_xor_bits(word, mask);
        mine = k == place ? word : mine;
    }
    return mine;
}

/* turbo3's blocks are longer than a group, but it has no use for their lowest and highest. */
INLINE void store_codes(cache_args c, uint8_t *slab, uint32_t row, uint32_t column, f32x4 v) {
    cache_form f = c.form;
    float lowest = v[0], highest = v[0], squares = 0, level_squares = 0;
    UNROLL
    for (uint32_t i = 0; i < 4; i++) {
        lowest = __builtin_fminf(lowest, v[i]);
        highest = __builtin_fmaxf(highest, v[i]);
        squares += v[i] * v[i];
    }
    lowest = -lanes_max(-lowest, GROUP_LANES);
    highest = lanes_max(highest, GROUP_LANES);
    squares = block_sum(f, squares);
    float step_size = cache_step(f, lowest, highest, squares), base = cache_base(f, lowest);
    u32x4 codes;
    UNROLL
    for (uint32_t i = 0; i < 4; i++) {
        codes[i] = cache_code(f, v[i], base, step_size);
        level_squares += cache_level(f, codes[i]) * cache_level(f, codes[i]);
    }
    if (f.kind == CACHE_LEVELS)
        level_squares = block_sum(f, level_squares);
    uint32_t word = pack_word(f, codes), k = lane_index() % GROUP_LANES;
    if (column < c.size && k < f.bits)
        *(uint32_t *)(slab + cache_word_at(f, c.size, row, column, k)) = word;
    if (column < c.size && (column & (f.block - 1)) == 0) {
        f16 *scale = (f16 *)(slab + cache_scale_at(f, c.size, row, column));
        scale[0] = (f16)cache_scale(f, step_size, squares, level_squares);
        if (f.kind == CACHE_OFFSET)
            scale[1] = (f16)base;
    }
}

/* Rounds to the nearest, ties to even, and keeps a NaN one. */
INLINE uint16_t to_bfloat(float x) {
    uint32_t bits = as_bits(x);
    return (uint16_t)(__builtin_isnan(x) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

INLINE void store_head(cache_args c, uint8_t *slab, uint32_t row, const float *x) {
    for (uint32_t at = 0; is_coded(c) && at < c.size; at += CACHE_MAX_SPAN) {
        uint32_t column = at + 4 * lane_index();
        store_codes(c, slab, row, column, load_rotated(c, x, column));
    }
    for (uint32_t i = lane_index(); !is_coded(c) && i < c.size; i += WARP) {
        uint32_t at = row * c.size + i;
        if (c.form.bits == 32)
            ((float *)slab)[at] = x[i];
        else if (c.form.kind == CACHE_BFLOAT)
            ((uint16_t *)slab)[at] = to_bfloat(x[i]);
        else
            ((f16 *)slab)[at] = (f16)x[i];
    }
}

INLINE void store_query(const attention_args *a, size_t index, const float *x) {
    f16 *out = (f16 *)a->queries + index * a->padded_size;
    float scale = a->scale * LOG2_E;
    for (uint32_t at = 0; is_coded(a->keys) && at < a->padded_size; at += CACHE_MAX_SPAN) {
        uint32_t column = at + 4 * lane_index();
        f32x4 v = load_rotated(a->keys, x, column) * scale;
        if (column < a->padded_size)
            *(u32x2 *)(out + column) = (u32x2){pack_halves(v[0], v[1]), pack_halves(v[2], v[3])};
    }
    for (uint32_t i = lane_index(); !is_coded(a->keys) && i < a->padded_size; i += WARP)
        out[i] = (f16)(i < a->keys.size ? x[i] * scale : 0);
}

EARLY_KERNEL(cache_store, ATTEND_THREADS, 1, attention_args) {
    SHARED float heads[WARPS * LATENT_SIZE];
    size_t row = block_y();
    if (row >= a.step->n_rows)
        return;
    step_row me = step_rows(a.step)[row];
    f32x2 angles[LANE_PAIRS];
    UNROLL
    for (uint32_t n = 0; n < LANE_PAIRS; n++)
        angles[n] = rope_sin_cos(&a, me.pos, n * WARP + lane_index());
    await_previous();
    float *x = shared_pointer(float, heads) + warp_index() * LATENT_SIZE;

    uint32_t head = block_x() * WARPS + warp_index();
    bool is_query = head < a.heads;
    bool is_key = !is_query && head < a.heads + a.kv_heads;
    bool is_value = !is_query && !is_key && !a.q_latent && head < a.heads + 2 * a.kv_heads;
    uint32_t kv_head = head - a.heads - (is_key ? 0 : a.kv_heads);
    uint32_t latent = a.q_latent ? a.values.size : 0, size = a.keys.size - latent;

    if (is_query)
        load_head(&a, a.q + row * a.heads * size, head, a.heads, size, a.q_norm, x + latent);
    if (is_query && latent)
        load_head(&a, a.q_latent + row * a.heads * latent, head, a.heads, latent, NULL, x);
    if (is_key)
        load_head(&a, a.k + row * a.kv_heads * size, kv_head, a.kv_heads, size, a.k_norm,
                  x + latent);
    if (is_value || (is_key && latent)) {
        const float *v = a.v + row * a.kv_heads * a.values.size;
        load_head(&a, v, kv_head, a.kv_heads, a.values.size, a.v_norm, x);
    }
    barrier();
    if (is_query || is_key)
        apply_rope(&a, me.pos, angles, x + latent);
    barrier();

    if (is_query) {
        store_query(&a, row * a.heads + head, x);
    } else if (is_key || is_value) {
        cache_args c = is_key ? a.keys : a.values;
        uint32_t cell = step_cell(&me, a.window);
        store_head(c, find_slab(c, a.kv_heads, cell / PAGE_TOKENS, kv_head), cell % PAGE_TOKENS, x);
    }
}
