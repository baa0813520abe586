/* The second half of attention, for prompts and for single tokens alike.
 *
 * A block takes ATTEND_QUERIES pairs of token and query head that share a sequence and a KV head,
 * so each cached value is read once for the whole group. It walks the pages in place, a tile at a
 * time, with a running softmax.
 *
 * In latent attention one wide row is both key and value. There the warps of a block share
 * LATENT_QUERIES queries, which stay in shared memory, and each takes a run of value columns.
 *
 * Grid: x counts runs of queries, y is (KV head, split, run of value columns), z is the span. */
#define HOLDS_LEFT_TILES /* the queries, from the first key to the last */
#include "backend/gpu/kernels/cache.h"
#include "backend/gpu/kernels/splits.h"

#define WARPS (ATTEND_THREADS / WARP)
#define ROW_PAD 8u
#define MAX_KEY_TILES 4u

typedef struct {
    uint32_t depth, keys, columns; /* constants: padded key size, keys a tile, value columns */
    bool latent;                   /* a constant too */
    f16 *query_tile, *key_tile, *value_tile; /* shared */
    step_span span;
    const uint32_t *pages;
    uint32_t first_entry; /* of the span's, among those */
    uint32_t group;       /* query heads for each KV head */
    uint32_t kv_head, split, first_column;
    uint32_t first_query, n_queries; /* query i of the span is head i % group of token i / group */
} work;

INLINE uint32_t block_queries(const work *w) {
    return w->latent ? LATENT_QUERIES : ATTEND_QUERIES;
}

/* The index of a query among all rows and heads. */
INLINE size_t query_index(const attention_args *a, const work *w, uint32_t query) {
    size_t row = w->span.first_row + query / w->group;
    return row * a->heads + w->kv_head * w->group + query % w->group;
}

/* A warp's 16 queries. */
typedef struct {
    tile_left q[MAX_HEAD_SIZE / 16];
    tile_sum out[ATTEND_VALUES / 16];
    uint32_t first_pos[TILE_LANE_ROWS], last_pos[TILE_LANE_ROWS]; /* the keys that each may see */
    float peak[TILE_LANE_ROWS];
    float total[TILE_LANE_ROWS]; /* this lane's share */
} warp_state;

INLINE float across_row(float value, bool sum) {
    const uint32_t masks[] = TILE_ROW_MASKS;
    UNROLL
    for (uint32_t i = 0; i < sizeof masks / sizeof *masks; i++) {
        float other = shuffle_xor(value, masks[i]);
        value = sum ? value + other : __builtin_fmaxf(value, other);
    }
    return value;
}

INLINE void load_queries(const attention_args *a, const work *w, uint32_t mine, warp_state *s) {
    f16 *shared = w->query_tile;
    uint32_t across = w->depth / 8, stride = w->depth + ROW_PAD;
    uint32_t used = least(ceil_div(w->n_queries - w->first_query, 16) * 16, block_queries(w));
    for (uint32_t i = thread_index(); i < used * across; i += ATTEND_THREADS) {
        uint32_t query = least(w->first_query + i / across, w->n_queries - 1);
        const u32x4 *from = (const u32x4 *)(a->queries + query_index(a, w, query) * w->depth);
        *(u32x4 *)(shared + i / across * stride + i % across * 8) = from[i % across];
    }
    barrier();
    UNROLL
    for (uint32_t k = 0; !w->latent && k < w->depth / 16; k++)
        s->q[k] = tile_load_left(shared + mine * stride + k * 16, stride);
    UNROLL
    for (uint32_t slot = 0; slot < TILE_LANE_ROWS; slot++) {
        uint32_t query = least(w->first_query + mine + tile_row(slot), w->n_queries - 1);
        s->last_pos[slot] = w->span.first_pos + query / w->group;
        s->first_pos[slot] = first_visible(a, s->last_pos[slot]);
        s->peak[slot] = NO_SCORE;
        s->total[slot] = 0;
    }
    UNROLL
    for (uint32_t j = 0; j < w->columns / 16; j++)
        s->out[j] = (tile_sum){0};
}

INLINE void hide_unseen(const work *w, uint32_t first_key, const warp_state *s, tile_sum *scores) {
    UNROLL
    for (uint32_t n = 0; n < w->keys / 2; n++) {
        uint32_t slot = tile_slot(n % 8), pos = first_key + n / 8 * 16 + tile_column(n % 8);
        if (pos < s->first_pos[slot] || pos > s->last_pos[slot])
            scores[n / 8].v[n % 8] = -__builtin_inff();
    }
}

/* Shrinks what was summed under the old peaks. */
INLINE void raise_peaks(const work *w, const float *peak, warp_state *s) {
    float shrink[TILE_LANE_ROWS];
    UNROLL
    for (uint32_t slot = 0; slot < TILE_LANE_ROWS; slot++) {
        shrink[slot] = fast_exp2(s->peak[slot] - peak[slot]);
        s->peak[slot] = peak[slot];
        s->total[slot] *= shrink[slot];
    }
    UNROLL
    for (uint32_t n = 0; n < w->columns / 2; n++)
        s->out[n / 8].v[n % 8] *= shrink[tile_slot(n % 8)];
}

/* Turns scores into weights under the new peak. */
INLINE void update_softmax(const work *w, uint32_t first_key, tile_sum *scores, warp_state *s) {
    float peak[TILE_LANE_ROWS];
    bool at_edge = false, moved = false;
    UNROLL
    for (uint32_t slot = 0; slot < TILE_LANE_ROWS; slot++) {
        peak[slot] = s->peak[slot];
        at_edge |= first_key < s->first_pos[slot] || first_key + w->keys - 1 > s->last_pos[slot];
    }
    if (at_edge)
        hide_unseen(w, first_key, s, scores);
    UNROLL
    for (uint32_t n = 0; n < w->keys / 2; n++)
        peak[tile_slot(n % 8)] = __builtin_fmaxf(peak[tile_slot(n % 8)], scores[n / 8].v[n % 8]);
    UNROLL
    for (uint32_t slot = 0; slot < TILE_LANE_ROWS; slot++) {
        peak[slot] = across_row(peak[slot], false);
        moved |= peak[slot] > s->peak[slot];
    }
    if (moved) /* which is rare, deep in a sequence */
        raise_peaks(w, peak, s);
    UNROLL
    for (uint32_t n = 0; n < w->keys / 2; n++) {
        float *score = &scores[n / 8].v[n % 8];
        *score = fast_exp2(*score - peak[tile_slot(n % 8)]);
        s->total[tile_slot(n % 8)] += *score;
    }
}

INLINE void find_scores(const work *w, const warp_state *s, tile_sum *scores) {
    uint32_t stride = w->depth + ROW_PAD;
    if (w->latent) {
        TILE_LOOP
        for (uint32_t at = 0; at < w->depth; at += 16)
            tile_multiply_add(scores, tile_load_left(w->query_tile + at, stride),
                              tile_load_columns(w->key_tile + at, stride));
        return;
    }
    UNROLL
    for (uint32_t k = 0; k < w->depth / 16; k++) {
        UNROLL
        for (uint32_t t = 0; t < w->keys / 16; t++) {
            tile_right key = tile_load_columns(w->key_tile + t * 16 * stride + k * 16, stride);
            tile_multiply_add(&scores[t], s->q[k], key);
        }
    }
}

INLINE void attend_tile(const work *w, uint32_t first_key, warp_state *s) {
    tile_sum scores[MAX_KEY_TILES] = {0};
    find_scores(w, s, scores);
    update_softmax(w, first_key, scores, s);
    uint32_t stride = (w->latent ? w->depth : w->columns) + ROW_PAD;
    UNROLL
    for (uint32_t t = 0; t < w->keys / 16; t++) {
        tile_left weights = tile_to_left(&scores[t]);
        UNROLL
        for (uint32_t j = 0; j < w->columns / 16; j++) {
            tile_right value = tile_load_rows(w->value_tile + t * 16 * stride + j * 16, stride);
            tile_multiply_add(&s->out[j], weights, value);
        }
    }
}

/* With a tile's worth of queries or fewer, as in generation, warps share the keys instead: each of
 * the first few takes 16 of every tile, and in the end the first adds up what they found. */
INLINE bool shares_keys(const work *w) {
    return w->keys > 16 && w->n_queries <= 16;
}

INLINE void attend_share(const work *w, uint32_t first_key, warp_state *s) {
    work share = *w;
    uint32_t first = warp_index() * 16;
    share.keys = 16;
    share.key_tile += first * (w->depth + ROW_PAD);
    share.value_tile += first * (w->columns + ROW_PAD);
    attend_tile(&share, first_key + first, s);
}

INLINE void join_shares(const work *w, warp_state *s) {
    uint32_t sums = w->columns / 2, each = (sums + 2 * TILE_LANE_ROWS) * WARP;
    float *first = (float *)w->key_tile + lane_index(), *peaks = first + sums * WARP;
    float *totals = peaks + TILE_LANE_ROWS * WARP;
    barrier(); /* Every warp is done with the last tile. */
    if (warp_index() > 0 && warp_index() < w->keys / 16) {
        uint32_t at = (warp_index() - 1) * each;
        UNROLL
        for (uint32_t n = 0; n < sums; n++)
            first[at + n * WARP] = s->out[n / 8].v[n % 8];
        UNROLL
        for (uint32_t slot = 0; slot < TILE_LANE_ROWS; slot++) {
            peaks[at + slot * WARP] = s->peak[slot];
            totals[at + slot * WARP] = s->total[slot];
        }
    }
    barrier();
    NO_UNROLL
    for (uint32_t at = 0; warp_index() == 0 && at < (w->keys / 16 - 1) * each; at += each) {
        float peak[TILE_LANE_ROWS], weight[TILE_LANE_ROWS];
        UNROLL
        for (uint32_t slot = 0; slot < TILE_LANE_ROWS; slot++)
            peak[slot] = __builtin_fmaxf(s->peak[slot], peaks[at + slot * WARP]);
        raise_peaks(w, peak, s);
        UNROLL
        for (uint32_t slot = 0; slot < TILE_LANE_ROWS; slot++) {
            weight[slot] = fast_exp2(peaks[at + slot * WARP] - peak[slot]);
            s->total[slot] += weight[slot] * totals[at + slot * WARP];
        }
        UNROLL
        for (uint32_t n = 0; n < sums; n++)
            s->out[n / 8].v[n % 8] += weight[tile_slot(n % 8)] * first[at + n * WARP];
    }
}

typedef struct {
    slab_part keys, values;
} tile_parts;

INLINE tile_parts find_tile(const attention_args *a, const work *w, uint32_t page,
                            uint32_t first_key, uint32_t end, uint32_t thread) {
    slab_part keys = {.cache = a->keys,
                      .slab = find_slab(a->keys, a->kv_heads, page, w->kv_head),
                      .first_row = first_key % PAGE_TOKENS,
                      .n_rows = end - first_key,
                      .rows = w->keys,
                      .columns = w->depth,
                      .thread = thread};
    slab_part values = keys;
    values.cache = a->values;
    values.slab = find_slab(a->values, a->kv_heads, page, w->kv_head);
    values.first_column = w->first_column;
    values.columns = w->columns;
    return (tile_parts){keys, values};
}

/* A page's number is asked for a tile before it is needed. */
INLINE uint32_t page_of(const work *w, uint32_t key, uint32_t end) {
    return w->pages[w->first_entry + least(key, end - 1) / PAGE_TOKENS];
}

INLINE void load_halves(const attention_args *a, const work *w, uint32_t first_key, uint32_t end,
                        uint32_t *page) {
    tile_parts t = find_tile(a, w, *page, first_key, end, thread_index());
    *page = page_of(w, first_key + w->keys, end);
    fetched_floats keys, values;
    fetch_floats(t.keys, &keys);
    if (!w->latent)
        fetch_floats(t.values, &values);
    barrier(); /* Every warp is done with the last tile. */
    put_floats(t.keys, false, &keys, w->key_tile, w->depth + ROW_PAD);
    if (!w->latent)
        put_floats(t.values, false, &values, w->value_tile, w->columns + ROW_PAD);
    barrier();
}

/* Codes are small enough to wait in registers, so they arrive while the tile before is worked on.
 */
typedef struct {
    uint32_t page, page_after;
    fetched_codes keys, values;
} next_tile;

INLINE void fetch_next(const attention_args *a, const work *w, uint32_t first_key, uint32_t end,
                       next_tile *next) {
    if (first_key >= end)
        return;
    next->page = next->page_after;
    next->page_after = page_of(w, first_key + w->keys, end);
    tile_parts t = find_tile(a, w, next->page, first_key, end, afresh(thread_index()));
    if (is_coded(a->keys))
        fetch_codes(t.keys, &next->keys);
    if (!w->latent && is_coded(a->values))
        fetch_codes(t.values, &next->values);
}

INLINE void load_any(const attention_args *a, const work *w, uint32_t first_key, uint32_t end,
                     next_tile *next) {
    tile_parts t = find_tile(a, w, next->page, first_key, end, afresh(thread_index()));
    barrier(); /* Every warp is done with the last tile. */
    put_tile(t.keys, &next->keys, w->key_tile, w->depth + ROW_PAD);
    if (!w->latent)
        put_tile(t.values, &next->values, w->value_tile, w->columns + ROW_PAD);
    fetch_next(a, w, first_key + w->keys, end, next);
    barrier();
}

/* One round of the Walsh-Hadamard transform, between a lane's sums n and n + apart. */
INLINE void mix_sums(const work *w, uint32_t apart, tile_sum *out) {
    UNROLL
    for (uint32_t n = 0; n < w->columns / 2; n++) {
        if (n & apart)
            continue;
        float *low = &out[n / 8].v[n % 8], *high = &out[(n + apart) / 8].v[(n + apart) % 8];
        float difference = *low - *high;
        *low += *high;
        *high = difference;
    }
}

/* Undoes the rotation of the values. Each bit of a column's number is a bit of the sum's number in
 * its lane, or of the lane's, and takes one round; their order does not matter. */
INLINE void rotate_back(const work *w, uint32_t span, tile_sum *out) {
    const uint32_t masks[] = TILE_ROW_MASKS;
    UNROLL
    for (uint32_t apart = 1; apart < w->columns / 2; apart *= 2) {
        if (apart < 8 ? tile_slot(apart) == 0 : apart < span / 2)
            mix_sums(w, apart, out);
    }
    float size = fast_rsqrt((float)span);
    UNROLL
    for (uint32_t n = 0; n < w->columns / 2; n++) {
        float *sum = &out[n / 8].v[n % 8];
        UNROLL
        for (uint32_t i = 0; i < sizeof masks / sizeof *masks; i++)
            *sum = mix_lanes(*sum, masks[i]);
        *sum *= size * cache_sign((n / 8 * 16 & (span - 1)) + tile_column(n % 8));
    }
}

INLINE void put_results(const attention_args *a, const work *w, uint32_t mine, bool whole,
                        const warp_state *s) {
    uint32_t size = a->values.size;
    UNROLL
    for (uint32_t slot = 0; slot < TILE_LANE_ROWS; slot++) {
        float total = across_row(s->total[slot], true);
        uint32_t query = w->first_query + mine + tile_row(slot);
        if (query >= w->n_queries)
            continue;
        size_t index = query_index(a, w, query);
        float *out = whole ? a->out + index * size : find_partial(a, index, w->split);
        uint32_t head = w->kv_head * w->group + query % w->group;
        float scale = whole ? final_scale(a, head, s->peak[slot], total) : 1;
        UNROLL
        for (uint32_t n = 0; n < w->columns / 2; n++) {
            uint32_t column = w->first_column + n / 8 * 16 + tile_column(n % 8);
            if (tile_slot(n % 8) == slot && column < size)
                out[column] = s->out[n / 8].v[n % 8] * scale;
        }
        if (!whole && w->first_column + tile_column(0) == 0) {
            out[size] = s->peak[slot];
            out[size + 1] = total;
        }
    }
}

INLINE work find_work(const attention_args *a, uint32_t depth, uint32_t keys, f16 *shared) {
    work w = {.depth = depth,
              .keys = keys,
              .columns = least(depth, ATTEND_VALUES),
              .latent = depth == LATENT_SIZE,
              .query_tile = shared,
              .key_tile = shared,
              .value_tile = shared + keys * (depth + ROW_PAD),
              .span = step_spans(a->step)[block_z()],
              .group = a->heads / a->kv_heads,
              .kv_head = block_y() % a->kv_heads,
              .split = block_y() / a->kv_heads % a->splits,
              .first_column = block_y() / a->kv_heads / a->splits * ATTEND_VALUES};
    w.pages = step_pages(a->step);
    w.first_entry = a->window ? w.span.first_window_page : w.span.first_page;
    w.first_query = block_x() * block_queries(&w);
    w.n_queries = w.span.n_rows * w.group;
    if (w.latent) {
        w.first_column = warp_index() * ATTEND_VALUES;
        w.key_tile = shared + LATENT_QUERIES * (depth + ROW_PAD);
        w.value_tile = w.key_tile + w.first_column;
    }
    return w;
}

INLINE void attend(const attention_args *a, uint32_t depth, uint32_t keys, bool halves,
                   f16 *shared) {
    if (block_z() >= a->step->n_spans)
        return;
    work w = find_work(a, depth, keys, shared);
    split_plan plan = plan_splits(a, w.span);
    if (w.first_query >= w.n_queries || w.split >= plan.used)
        return;

    uint32_t last_query = least(w.first_query + block_queries(&w), w.n_queries) - 1;
    uint32_t oldest = first_visible(a, w.span.first_pos + w.first_query / w.group);
    uint32_t begin = (plan.first_page + w.split * plan.pages_each) * PAGE_TOKENS;
    uint32_t end =
        least(begin + plan.pages_each * PAGE_TOKENS, w.span.first_pos + last_query / w.group + 1);
    uint32_t key = oldest > begin ? oldest / keys * keys : begin;
    next_tile next = {.page_after = key < end ? page_of(&w, key, end) : 0};
    await_previous();

    bool sharing = shares_keys(&w);
    uint32_t mine = w.latent || sharing ? 0 : warp_index() * 16;
    bool busy = sharing ? warp_index() < keys / 16
                        : w.first_query + mine < w.n_queries && w.first_column < a->values.size;
    if (!halves)
        fetch_next(a, &w, key, end, &next);
    warp_state s;
    load_queries(a, &w, mine, &s);
    NO_UNROLL
    for (; key < end; key += keys) {
        if (halves)
            load_halves(a, &w, key, end, &next.page_after);
        else
            load_any(a, &w, key, end, &next);
        if (busy && sharing)
            attend_share(&w, key, &s);
        else if (busy)
            attend_tile(&w, key, &s);
    }
    if (sharing) {
        join_shares(&w, &s);
        busy = warp_index() == 0;
    }
    if (busy && !halves && is_coded(a->values))
        rotate_back(&w, a->values.form.span, s.out);
    if (busy)
        put_results(a, &w, mine, plan.used == 1, &s);
}

/* Shared memory holds the queries first, and then a tile each of keys and values. Each size has a
 * kernel for f16 alone, whose tiles take all the registers that are left, and one for any types. */
#define ATTEND_KERNELS(name, blocks, depth, keys, shared_rows)                                     \
    EARLY_KERNEL(name##_f16, ATTEND_THREADS, blocks, attention_args) {                             \
        SHARED f16 shared[(shared_rows) * ((depth) + ROW_PAD)];                                    \
        attend(&a, depth, keys, true, shared_pointer(f16, shared));                                \
    }                                                                                              \
    EARLY_KERNEL(name, ATTEND_THREADS, blocks, attention_args) {                                   \
        SHARED f16 shared[(shared_rows) * ((depth) + ROW_PAD)];                                    \
        attend(&a, depth, keys, false, shared_pointer(f16, shared));                               \
    }

ATTEND_KERNELS(attend_64, 3, 64, 64, 2 * 64)
ATTEND_KERNELS(attend_128, 2, 128, TILE_KEYS_128, 2 * TILE_KEYS_128)
ATTEND_KERNELS(attend_256, 2, 256, TILE_KEYS_128 / 2, ATTEND_QUERIES)
ATTEND_KERNELS(attend_latent, 2, LATENT_SIZE, 16, LATENT_QUERIES + 16)
