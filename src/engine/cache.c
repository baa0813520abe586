#include "engine/cache.h"

#include <assert.h>

void cache_carve(model_cache *c, carver *memory, const plan_shape *shape) {
    c->shape = *shape;
    page_pool_carve(&c->full, memory, shape->context / PAGE_TOKENS);
    page_pool_carve(&c->window, memory, shape->window_cells / PAGE_TOKENS);
    c->sequences = carve(memory, shape->slots, sizeof *c->sequences);
    uint32_t entries = shape->slot_context / PAGE_TOKENS;
    for (uint32_t i = 0; i < shape->slots; i++) {
        cached_sequence s = {0};
        s.full.pages = carve(memory, entries, sizeof(uint32_t));
        s.window.pages = carve(memory, shape->window ? entries : 0, sizeof(uint32_t));
        if (c->sequences)
            c->sequences[i] = s;
    }
}

/* The oldest key that a windowed layer shows to the token at `pos`. */
static uint32_t oldest_visible(const model_cache *c, uint32_t pos) {
    return pos >= c->shape.window ? pos - c->shape.window + 1 : 0;
}

/* Winding back */

uint32_t cache_reusable(const model_cache *c, const cached_sequence *s, uint32_t length) {
    length = MIN(length, cached_length(s));
    bool has_window = oldest_visible(c, length) / PAGE_TOKENS >= s->window.first_page;
    return !s->stale && has_window && length >= s->settled ? length : 0;
}

static void forget_tail(model_cache *c, cached_sequence *s) {
    sequence_cut(&c->window, &s->window, 0);
    s->settled = 0;
    s->stale = cache_has_tails(c) && cached_length(s) > 0;
}

/* A draft network's state may keep a token that was cut off, which costs it only a guess. */
static draft_marks marks_within(draft_marks marks, uint32_t length) {
    return (draft_marks){MIN(marks.length, length), MIN(marks.settled, length)};
}

static void take_marks(cached_sequence *s, draft_marks marks) {
    s->draft = marks_within(marks, cached_length(s));
    s->hidden_from = cached_length(s);
}

void cache_cut(model_cache *c, cached_sequence *s, uint32_t length) {
    bool keeps_tail = cache_reusable(c, s, length) > 0;
    sequence_cut(&c->full, &s->full, length);
    s->draft = marks_within(s->draft, cached_length(s));
    s->hidden_from = MIN(s->hidden_from, cached_length(s));
    if (keeps_tail)
        sequence_cut(&c->window, &s->window, length);
    else
        forget_tail(c, s);
}

void cache_drop_page(model_cache *c, cached_sequence *s) {
    uint32_t last_page_start = (s->full.n_pages - 1) * PAGE_TOKENS;
    if (last_page_start < cached_length(s))
        cache_cut(c, s, last_page_start);
    else
        sequence_drop_page(&c->full, &s->full);
}

void cache_share(model_cache *c, cached_sequence *s, const cached_sequence *source,
                 uint32_t length) {
    cache_cut(c, s, s == source ? length : 0);
    if (s == source)
        return;
    sequence_share(&c->full, &s->full, &source->full, length);
    take_marks(s, source->draft);
    if (!cache_shares_tails(c) || cache_reusable(c, source, length) == 0)
        forget_tail(c, s);
    else if (c->shape.window)
        sequence_share(&c->window, &s->window, &source->window, length);
}

/* Growing */

bool cache_has_room(const model_cache *c, const cached_sequence *s, uint32_t length) {
    return sequence_needs(&c->full, &s->full, length) <= c->full.n_free;
}

void cache_reserve(model_cache *c, cached_sequence *s, uint32_t length, step *next) {
    step_copy copy;
    if (sequence_reserve(&c->full, &s->full, length, &copy))
        step_add_copy(next, copy.from, copy.to);
}

/* The first page that a window needs if its held tokens are taken back. */
static uint32_t first_needed_page(const model_cache *c, const sequence *window) {
    uint32_t certain = window->length - MIN(window->length, c->shape.limits.held);
    return MAX(window->first_page, oldest_visible(c, certain) / PAGE_TOKENS);
}

/* Spare pages go only when they are needed: until then, they let a sequence be cut further back. */
static void make_window_room(model_cache *c, sequence *window, uint32_t length) {
    sequence *giver = window;
    uint32_t next_slot = 0;
    while (sequence_needs(&c->window, window, length) > c->window.n_free) {
        if (giver->first_page < first_needed_page(c, giver)) {
            sequence_drop_first_page(&c->window, giver);
        } else {
            assert(next_slot < c->shape.slots);
            giver = &c->sequences[next_slot++].window;
        }
    }
}

void cache_reserve_window(model_cache *c, cached_sequence *s, uint32_t n, step *next) {
    if (!c->shape.window)
        return;
    sequence *window = &s->window;
    make_window_room(c, window, window->length + n);
    step_copy copy;
    if (sequence_reserve(&c->window, window, window->length + n, &copy))
        step_add_window_copy(next, copy.from, copy.to);
}

static uint32_t first_whole_window(const model_cache *c, uint32_t first_page) {
    return first_page > 0 ? first_page * PAGE_TOKENS + c->shape.window - 1 : 0;
}

uint32_t cache_first_whole_window(const model_cache *c, const cached_sequence *s) {
    return first_whole_window(c, s->window.first_page);
}

void cache_set_window(const model_cache *c, const cached_sequence *s, uint32_t first, step *next) {
    uint32_t oldest = oldest_visible(c, first);
    step_set_window(next, s->window.pages + oldest / PAGE_TOKENS, oldest);
}

static uint32_t held_of(const model_cache *c, uint32_t n) {
    return MIN(n, c->shape.limits.held);
}

void cache_add_span(model_cache *c, cached_sequence *s, const int32_t *tokens, uint32_t n,
                    uint32_t n_outputs, step *next) {
    assert(!s->stale);
    uint32_t slot = (uint32_t)(s - c->sequences);
    step_add_span(next, slot, tokens, n, cached_length(s), s->full.pages, n_outputs);
    cache_reserve_window(c, s, n, next);
    if (c->shape.window)
        cache_set_window(c, s, cached_length(s), next);
    if (c->shape.recurrent)
        step_set_undo(next, cached_length(s) - s->settled, held_of(c, n));
}

void cache_advance(const model_cache *c, cached_sequence *s, uint32_t n) {
    s->full.length += n;
    if (c->shape.window)
        s->window.length += n;
    if (c->shape.recurrent)
        s->settled = cached_length(s) - held_of(c, n);
}

/* Coming back from the host */

static uint32_t earliest_of(const model_cache *c, cache_tail tail) {
    return MAX(tail.settled, first_whole_window(c, tail.first_page));
}

cache_tail cache_tail_of(const model_cache *c, const cached_sequence *s) {
    assert(!s->stale);
    cache_tail tail = {.length = cached_length(s),
                       .settled = s->settled,
                       .draft = s->draft,
                       .first_page = c->shape.window ? first_needed_page(c, &s->window) : 0};
    tail.earliest = earliest_of(c, tail);
    return tail;
}

bool cache_complete_tail(const model_cache *c, cache_tail *tail) {
    uint32_t length = tail->length;
    uint32_t least_settled = c->shape.recurrent ? length - held_of(c, length) : 0;
    uint32_t most_settled = c->shape.recurrent ? length : 0;
    uint32_t latest_page = c->shape.window ? oldest_visible(c, length) / PAGE_TOKENS : 0;
    tail->earliest = earliest_of(c, *tail);
    return cache_has_tails(c) && length > 0 && tail->settled >= least_settled &&
           tail->settled <= most_settled && tail->first_page <= latest_page &&
           cache_tail_pages(c, *tail) <= cache_most_tail_pages(c);
}

uint32_t cache_tail_pages(const model_cache *c, cache_tail tail) {
    return c->shape.window ? pages_for(tail.length) - tail.first_page : 0;
}

uint32_t cache_most_tail_pages(const model_cache *c) {
    if (!c->shape.window)
        return 0;
    uint64_t tokens = (uint64_t)c->shape.window - 1 + c->shape.limits.held;
    uint64_t padded = tokens + (uint64_t)2 * (PAGE_TOKENS - 1);
    return (uint32_t)(MIN(padded, c->shape.slot_context) / PAGE_TOKENS);
}

void cache_refill(model_cache *c, cached_sequence *s, uint32_t length) {
    assert(cached_length(s) % PAGE_TOKENS == 0);
    sequence_reserve(&c->full, &s->full, length, &(step_copy){0});
    s->full.length = length;
    take_marks(s, (draft_marks){length, length});
    forget_tail(c, s);
}

void cache_resume(model_cache *c, cached_sequence *s, cache_tail tail) {
    assert(tail.length == cached_length(s) && tail.length >= tail.earliest);
    forget_tail(c, s);
    s->stale = false;
    s->settled = tail.settled;
    take_marks(s, tail.draft);
    if (!c->shape.window)
        return;
    sequence *window = &s->window;
    window->first_page = window->n_pages = tail.first_page;
    window->length = tail.first_page * PAGE_TOKENS;
    if (tail.length > window->length) {
        make_window_room(c, window, tail.length);
        sequence_reserve(&c->window, window, tail.length, &(step_copy){0});
    }
    window->length = tail.length;
}

void cache_cut_anyhow(model_cache *c, cached_sequence *s, uint32_t length) {
    cache_cut(c, s, length);
    if (!s->stale)
        return;
    cache_tail tail = {.length = cached_length(s)};
    tail.settled = c->shape.recurrent ? tail.length : 0;
    tail.first_page = c->shape.window ? oldest_visible(c, tail.length) / PAGE_TOKENS : 0;
    cache_resume(c, s, tail);
}
