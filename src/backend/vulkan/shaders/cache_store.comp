#version 460
// The first half of attention, for one of q, k and v, whose form and size are given as the key's:
// norms and rotates a head, and stores it. A workgroup is one subgroup; x is the head, y the row.
#include "common.glsl"

ARGUMENTS(store_args);

#include "cache.glsl"

const uint HEAD_ROOM = KEY_SLICES * SLICE;
#include "rotation.glsl"

shared uint codes[HEAD_ROOM];

const uint LOADS = (KEY_SIZE + THREADS - 1) / THREADS;

// Normed if there are weights: alone, or as part of the whole row.
void load_part(uint64_t rows, uint64_t norm, uint size, uint to) {
    floats row = floats(rows + gl_WorkGroupID.y * a.heads * size * 4);
    uint first = gl_WorkGroupID.x * size;
    bool whole = a.whole_norm != 0 && norm != 0;
    float values[LOADS], squares = 0;
    UNROLL
    for (uint n = 0; n < LOADS; n++) { // with no branch, so that all the loads are in flight
        uint wanted = n * THREADS + thread_index(), i = min(wanted, size - 1);
        float x = row.at[first + i];
        squares += wanted < size && !whole ? x * x : 0;
        values[n] =
            x * uintBitsToFloat(optional_word(norm, (whole ? first + i : i), floatBitsToUint(1.0)));
    }
    uint run = whole ? a.heads * size : size;
    for (uint i = thread_index(); whole && i < run; i += THREADS)
        squares += row.at[i] * row.at[i];
    float scale = norm != 0 ? inversesqrt(subgroupAdd(squares) / run + a.eps) : 1;
    UNROLL
    for (uint n = 0; n < LOADS; n++) {
        if (n * THREADS + thread_index() < size)
            head[to + n * THREADS + thread_index()] = values[n] * scale;
    }
}

const uint PAIRS = (LOADS + 1) / 2; // that a thread may have to rotate
uvec2 frequencies[PAIRS];

void load_frequencies() {
    word_pairs table = word_pairs(a.rope != 0 ? a.rope : a.y);
    UNROLL
    for (uint n = 0; n < PAIRS; n++)
        frequencies[n] = table.at[min(n * THREADS + thread_index(), max(a.rope_pairs, 1) - 1)];
}

void apply_rope(uint pos) {
    UNROLL
    for (uint n = 0; n < PAIRS; n++) {
        uint i = n * THREADS + thread_index();
        if (i >= a.rope_pairs)
            continue;
        // Whole turns wrap away, which leaves an angle small enough for the fast sine.
        uint64_t turns = packUint2x32(frequencies[n]) * pos;
        float angle = int(turns >> 32) * (6.28318531 / 4294967296.0);
        float s = sin(angle) * a.rope_magnitude, c = cos(angle) * a.rope_magnitude;
        uint first = a.lead_size + (a.rope_adjacent != 0 ? 2 * i : i);
        uint second = first + (a.rope_adjacent != 0 ? 1 : a.rope_pairs);
        float u = head[first], v = head[second];
        head[first] = u * c - v * s;
        head[second] = u * s + v * c;
    }
}

// Swapped, if keys will be decoded that way.
void store_query() {
    uint query = gl_WorkGroupID.y * a.heads + gl_WorkGroupID.x;
    for (uint i = thread_index() * 4; i < HEAD_ROOM; i += THREADS * 4) {
        vec4 x = vec4(head[i], head[i + 1], head[i + 2], head[i + 3]) * (a.scale * LOG2_E);
        x = is_coded(KEY_FORM) ? x.xzyw : x;
        out_word_pairs(a.y).at[(query * HEAD_ROOM + i) / 4] = pack_halves(x);
    }
}

uint to_half(float x) {
    return pack_halves(vec4(x)).x & 0xffffu;
}

void store_floats(uint64_t slab, uint row) {
    for (uint i = thread_index(); i < KEY_SIZE; i += THREADS) {
        uint at = row * KEY_SIZE + i, bits = floatBitsToUint(head[i]);
        uint bfloat = isnan(head[i]) ? 0x7fc0u : (bits + 0x7fffu + (bits >> 16 & 1)) >> 16;
        if (KEY_BITS == 32)
            out_words(slab).at[at] = bits;
        else
            out_shorts(slab).at[at] =
                uint16_t(KEY_KIND == CACHE_BFLOAT ? bfloat : to_half(head[i]));
    }
}

// Eight lanes share a block.
void code_block(uint64_t slab, uint row, uint first) {
    uint begin = first + thread_index() % 8, end = first + KEY_BLOCK;
    float lowest = head[begin], highest = lowest, squares = 0, level_squares = 0;
    for (uint i = begin; i < end; i += 8) {
        lowest = min(lowest, head[i]);
        highest = max(highest, head[i]);
        squares += head[i] * head[i];
    }
    lowest = -lanes_max(-lowest, 8);
    squares = lanes_sum(squares, 8);
    float step_size = cache_step(KEY_FORM, lowest, lanes_max(highest, 8), squares);
    float base = cache_base(KEY_FORM, lowest);
    for (uint i = begin; i < end; i += 8) {
        codes[i] = cache_code(KEY_FORM, head[i], base, step_size);
        float level = cache_level(KEY_FORM, codes[i]);
        level_squares += level * level;
    }
    float scale = cache_scale(KEY_FORM, step_size, squares, lanes_sum(level_squares, 8));
    out_shorts scales = out_shorts(slab + cache_scale_at(KEY_FORM, KEY_SIZE, row, first));
    if (begin == first)
        scales.at[0] = uint16_t(to_half(isnan(squares) || isinf(squares) ? squares : scale));
    if (begin == first && KEY_KIND == CACHE_OFFSET)
        scales.at[1] = uint16_t(to_half(base));
}

void store_codes(uint64_t slab, uint row) {
    for (uint block = thread_index() / 8; block < KEY_SIZE / KEY_BLOCK; block += THREADS / 8)
        code_block(slab, row, block * KEY_BLOCK);
    barrier();
    for (uint w = thread_index(); w < KEY_SIZE / CACHE_GROUP * KEY_BITS; w += THREADS) {
        uint first = w / KEY_BITS * CACHE_GROUP, k = w % KEY_BITS, word = 0;
        for (uint i = 0; i < CACHE_GROUP; i++)
            word |= cache_word_part(KEY_FORM, k, i, codes[first + i]);
        out_words(slab + cache_word_at(KEY_FORM, KEY_SIZE, row, first, k)).at[0] = word;
    }
}

void main() {
    step_row me = step_rows(a.rows).at[gl_WorkGroupID.y];
    uint n_rows = COUNT_OF(a);
    load_frequencies();
    for (uint i = KEY_SIZE + thread_index(); i < HEAD_ROOM; i += THREADS)
        head[i] = 0;
    if (a.lead_size > 0)
        load_part(a.lead, a.lead_norm, a.lead_size, 0);
    load_part(a.x, a.norm, KEY_SIZE - a.lead_size, a.lead_size);
    if (gl_WorkGroupID.y >= n_rows) // only now, so that no load has waited to learn it
        return;
    barrier();
    apply_rope(me.pos);
    barrier();
    if (is_coded(KEY_FORM)) {
        flip_signs(KEY_SIZE, KEY_SPAN);
        transform(KEY_SIZE, KEY_SPAN);
    }
    if (a.is_query != 0) {
        store_query();
        return;
    }
    uint cell = a.windowed != 0 ? me.window_cell : me.cell;
    uint64_t slab = a.y + (cell / PAGE_TOKENS * a.heads + gl_WorkGroupID.x) * a.slab_bytes;
    if (is_coded(KEY_FORM))
        store_codes(slab, cell % PAGE_TOKENS);
    else
        store_floats(slab, cell % PAGE_TOKENS);
}
