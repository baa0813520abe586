/* cache.h: what the devices remember of each slot's sequence, and how far it can be wound back.
 *
 * Full attention can be cut anywhere, a window only where its pages still reach, and recurrent
 * state only within its log. Those two are a sequence's *tail*. A sequence that is cut further back
 * keeps its full pages but is stale: it cannot grow until it gets a tail back, or is cut to
 * nothing. This keeps the books only, never allocates, and is for the thread that makes the steps.
 */
#ifndef KEEL_ENGINE_CACHE_H
#define KEEL_ENGINE_CACHE_H

#include "engine/pages.h"
#include "plan/plan.h"

/* How far a draft network has read a sequence, and how much of that is in its recurrent state. */
typedef struct {
    uint32_t length, settled;
} draft_marks;

typedef struct {
    sequence full;    /* kept for every model, since it is what counts against the context */
    sequence window;  /* empty unless the model has windows */
    uint32_t settled; /* tokens in the recurrent state; the rest are in its log */
    bool stale;
    draft_marks draft;
    uint32_t hidden_from; /* the host has the hidden states from here on, for an MTP block */
} cached_sequence;

/* What a sequence's tail covers. Its length may be lowered as far as `earliest`. */
typedef struct {
    uint32_t length, earliest;
    uint32_t settled;
    uint32_t first_page; /* of its window */
    draft_marks draft;
} cache_tail;

typedef struct {
    plan_shape shape;
    page_pool full, window;
    cached_sequence *sequences; /* by slot */
} model_cache;

/* If the carver has memory, leaves every sequence empty. */
void cache_carve(model_cache *c, carver *memory, const plan_shape *shape);

static inline uint32_t cached_length(const cached_sequence *s) {
    return s->full.length;
}

static inline uint32_t common_length(const int32_t *a, const int32_t *b, uint32_t limit) {
    uint32_t length = 0;
    while (length < limit && a[length] == b[length])
        length++;
    return length;
}

/* The length of `s` if it were cut to at most `length`, or 0 if it would then be stale. */
uint32_t cache_reusable(const model_cache *c, const cached_sequence *s, uint32_t length);

/* Keeps at most `length` tokens, and gives back every page that they do not need. */
void cache_cut(model_cache *c, cached_sequence *s, uint32_t length);

/* Gives back the last page of the full pool. */
void cache_drop_page(model_cache *c, cached_sequence *s);

/* Recurrent state stays in its slot. */
static inline bool cache_shares_tails(const model_cache *c) {
    return !c->shape.recurrent;
}

/* Makes `s` the first `length` tokens of `source`, which may be `s` itself. */
void cache_share(model_cache *c, cached_sequence *s, const cached_sequence *source,
                 uint32_t length);

/* Whether the full pool lets `s` grow to `length` tokens, which is more than it has. */
bool cache_has_room(const model_cache *c, const cached_sequence *s, uint32_t length);

/* Takes that room. The step must then run, since a page may have to be copied. */
void cache_reserve(model_cache *c, cached_sequence *s, uint32_t length, step *next);

/* The same in the window pool, for `n` more tokens. cache_add_span does it if nothing has. */
void cache_reserve_window(model_cache *c, cached_sequence *s, uint32_t n, step *next);

/* The first position whose whole window `s` still has. */
uint32_t cache_first_whole_window(const model_cache *c, const cached_sequence *s);

/* Gives the step's newest span, which begins at `first`, its pages in the window pool. */
void cache_set_window(const model_cache *c, const cached_sequence *s, uint32_t first, step *next);

/* Adds `n` more tokens of `s` to a step, within the room that it has reserved. The window pool is
 * planned so that it serves any step that keeps to the limits. */
void cache_add_span(model_cache *c, cached_sequence *s, const int32_t *tokens, uint32_t n,
                    uint32_t n_outputs, step *next);

/* Notes that the step with those `n` tokens has run. */
void cache_advance(const model_cache *c, cached_sequence *s, uint32_t n);

/* Sequences that come back from the host. The caller fills the pages and the state. */

static inline bool cache_has_tails(const model_cache *c) {
    return c->shape.window || c->shape.recurrent;
}

/* Of a sequence that is not stale. It reaches back over the held tokens, where it can. */
cache_tail cache_tail_of(const model_cache *c, const cached_sequence *s);

/* Sets `earliest` from the other fields. False if no sequence could have such a tail. */
bool cache_complete_tail(const model_cache *c, cache_tail *tail);

/* The window pages in this tail, and in the longest. */
uint32_t cache_tail_pages(const model_cache *c, cache_tail tail);
uint32_t cache_most_tail_pages(const model_cache *c);

/* Lengthens `s`, which ends at a page's end and has the room. It loses its tail. */
void cache_refill(model_cache *c, cached_sequence *s, uint32_t length);

/* Gives `s` a tail of its own length, in window pages that it shares with no one. */
void cache_resume(model_cache *c, cached_sequence *s, cache_tail tail);

/* As cache_cut, but in place of going stale `s` gets a tail of whatever the memory holds. */
void cache_cut_anyhow(model_cache *c, cached_sequence *s, uint32_t length);

#endif
