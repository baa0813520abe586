/* What the scheduler has done and holds, for those who watch it. */
#include "engine/core.h"

static bool is_generating(const slot_work *w) {
    return w->rows == 1 && w->has_output && w->slot->report.timings.generated > 0;
}

void count_step(scheduler *s, uint64_t took_ns) {
    engine_totals *t = &s->totals;
    uint32_t prompt_rows = 0;
    for (const slot_work *w = s->work; w < s->work + s->n_work; w++) {
        prompt_rows += is_generating(w) ? 0 : w->rows;
        t->drafts += w->draft.length > 0;
        t->drafted_tokens += w->draft.length;
        t->longest = MAX(t->longest, cached_length(w->slot->cached) + w->rows);
    }
    uint64_t prompt_ns = took_ns * prompt_rows / s->step->n_rows;
    t->prompt_tokens += prompt_rows;
    t->prompt_ns += prompt_ns;
    t->generate_ns += took_ns - prompt_ns;
    t->steps++;
    t->step_slots += s->n_work;
}

/* Sequences only share beginnings, so a page has the same place in every table that lists it. */
static uint32_t pages_in_common(const sequence *a, const sequence *b) {
    uint32_t same = 0, end = MIN(a->n_pages, b->n_pages);
    while (same < end) {
        uint32_t middle = same + (end - same) / 2;
        if (a->pages[middle] == b->pages[middle])
            same = middle + 1;
        else
            end = middle;
    }
    return same;
}

/* By slots that have a job. */
static uint32_t pages_in_use(const scheduler *s) {
    uint32_t pages = 0;
    for (const slot *place = s->slots; place < s->slots + s->shape.slots; place++) {
        if (!place->job)
            continue;
        uint32_t counted = 0;
        for (const slot *other = s->slots; other < place; other++) {
            uint32_t common = pages_in_common(&place->cached->full, &other->cached->full);
            counted = other->job ? MAX(counted, common) : counted;
        }
        pages += place->cached->full.n_pages - counted;
    }
    return pages;
}

void engine_stats(engine *e, engine_statistics *out) {
    scheduler *s = &e->host.scheduler;
    const page_pool *pool = &s->cache->full;
    pthread_mutex_lock(&s->lock);
    uint32_t in_use = pages_in_use(s);
    *out = (engine_statistics){
        .totals = s->totals,
        .cache_size = pool->n_pages * PAGE_TOKENS,
        .cache_in_use = in_use * PAGE_TOKENS,
        .cache_remembered = (pool->n_pages - pool->n_free - in_use) * PAGE_TOKENS,
        .snapshots = s->snapshots.count,
        .snapshots_used = snapshots_used(&s->snapshots),
        .tier_bytes = s->tier.n_pages * tier_page_cost(s->tier.page_bytes),
        .tier_used_bytes = s->tier.n_used * tier_page_cost(s->tier.page_bytes),
    };
    for (const slot *place = s->slots; place < s->slots + s->shape.slots; place++) {
        out->running += place->job != NULL;
        out->paused += place->job && place->starved;
    }
    for (const job *j = s->queue; j; j = j->next)
        out->waiting++;
    pthread_mutex_unlock(&s->lock);
}

void engine_report_slot(engine *e, uint32_t index, slot_report *out) {
    _Static_assert(MAX_SLOTS <= ENGINE_MAX_SLOTS, "callers have room for every slot");
    scheduler *s = &e->host.scheduler;
    const slot *place = &s->slots[index];
    pthread_mutex_lock(&s->lock);
    *out = place->report;
    out->busy = place->job != NULL;
    out->tokens = cached_length(place->cached);
    pthread_mutex_unlock(&s->lock);
}
