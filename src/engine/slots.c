/* Who gets a slot, and who gives up pages when they run out. */
#include "engine/scheduler.h"

#include <assert.h>

#define LEAST_SHIFTED 4 /* tokens at the end of the context that `keep` cannot claim */

static bool has_pages(const slot *place) {
    return place->cached->full.n_pages > 0;
}

void slots_retire(scheduler *s) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < s->n_running; i++) {
        slot *place = s->running[i];
        if (place->job) {
            s->running[kept++] = place;
        } else {
            cache_cut(s->cache, place->cached, cached_length(place->cached));
            place->last_used = ++s->tick;
        }
    }
    s->n_running = kept;
}

slot *slots_stalest(scheduler *s, bool with_pages) {
    slot *found = NULL;
    for (slot *place = s->slots; place < s->slots + s->shape.slots; place++) {
        if (!place->job && has_pages(place) == with_pages &&
            (!found || place->last_used < found->last_used))
            found = place;
    }
    return found;
}

static slot *wanted_slot(scheduler *s, const job *j) {
    return j->request.has_slot ? &s->slots[j->request.slot] : NULL;
}

static void occupy(scheduler *s, slot *place, job *j) {
    place->job = j;
    s->running[s->n_running++] = place;
    j->slot = place;
    j->slot_index = (int32_t)(place - s->slots);
}

static void start_errand(scheduler *s, slot *place, job *j) {
    assert(place);
    if (j->errand->action == SLOT_RESTORE) {
        prefix_take(s, (token_list){0}, place, &(uint32_t){0});
        place->n_tokens = j->errand->tokens;
    }
    occupy(s, place, j);
}

static slot_report first_report(const job *j) {
    slot_report report = {.job_number = j->number,
                          .max_tokens = j->request.max_tokens,
                          .shift = j->request.shift,
                          .sampling = j->request.sampling,
                          .timings = j->timings};
    report.sampling.biases = NULL;
    report.sampling.dry_breakers = NULL;
    report.sampling.n_biases = report.sampling.n_dry_breakers = 0;
    report.sampling.constraint = NULL;
    return report;
}

static void start_job(scheduler *s, job *j) {
    token_list prompt = j->parked ? j->parked->tokens : j->request.prompt;
    token_list reusable = j->request.cache_prompt ? prompt : (token_list){0};
    uint32_t known = 0;
    slot *place = prefix_take(s, reusable, wanted_slot(s, j), &known);
    memcpy(place->tokens, prompt.ids, prompt.count * sizeof *prompt.ids);
    place->n_tokens = (uint32_t)prompt.count;
    occupy(s, place, j);
    reuse_begin(s, place, known);
    place->report = first_report(j);
    job_unpark(j);
}

static parking_place *free_parking(scheduler *s) {
    for (parking_place *p = s->parking; p < s->parking + PARKED_JOBS; p++) {
        if (p->tokens.ids && !p->taken)
            return p;
    }
    return NULL;
}

static job *longest_stalled(const scheduler *s, const slot *wanted) {
    job *found = NULL;
    for (uint32_t i = 0; i < s->n_running; i++) {
        job *j = s->running[i]->job;
        if (wanted && j->slot != wanted)
            continue;
        if (j->stalled && (!found || j->stalled_at < found->stalled_at))
            found = j;
    }
    return found;
}

/* Frees the slot of a job that has been stalled for long enough, and returns that job; or NULL.
 * Without `wanted`, any slot will do. */
static job *park_stalled(scheduler *s, const slot *wanted) {
    parking_place *p = free_parking(s);
    job *j = longest_stalled(s, wanted);
    if (!p || !j)
        return NULL;
    uint64_t due = j->stalled_at + s->patience;
    if (clock_now() < due) {
        s->next_parking = s->next_parking ? MIN(s->next_parking, due) : due;
        return NULL;
    }
    memcpy(p->tokens.ids, j->slot->tokens, j->slot->n_tokens * sizeof(token_id));
    p->tokens.count = j->slot->n_tokens;
    p->taken = true;
    j->parked = p;
    j->slot->job = NULL;
    j->slot = NULL;
    slots_retire(s);
    return j;
}

void slots_admit(scheduler *s) {
    slots_retire(s);
    s->next_parking = 0;
    for (job **link = &s->queue; *link;) {
        job *j = *link;
        slot *wanted = wanted_slot(s, j);
        bool has_slot = wanted ? !wanted->job : s->n_running < s->shape.slots;
        job *parked = j->stalled || has_slot ? NULL : park_stalled(s, wanted);
        if (parked) {
            parked->next = j;
            *link = parked;
        } else if (!has_slot && !wanted && !j->stalled) {
            return;
        } else if (!has_slot || j->stalled || prefix_await(s, j)) {
            link = &j->next; /* It holds up no one. */
        } else {
            *link = j->next;
            if (j->errand)
                start_errand(s, wanted, j);
            else
                start_job(s, j);
        }
    }
}

/* Whose pages running[index] may have: remembered prefixes first, then jobs whose readers have
 * stalled, then younger jobs. None of these is in the step that is being put together. */
static slot *choose_victim(scheduler *s, uint32_t index) {
    slot *idle = slots_stalest(s, true);
    if (idle)
        return idle;
    for (uint32_t i = s->n_running; i-- > 0;) {
        if (s->running[i]->job->stalled && has_pages(s->running[i]))
            return s->running[i];
    }
    for (uint32_t i = s->n_running - 1; i > index; i--) {
        if (has_pages(s->running[i]))
            return s->running[i];
    }
    return NULL;
}

static void take_page_of(scheduler *s, slot *victim) {
    const sequence *full = &victim->cached->full;
    if (full->n_pages == pages_for(full->length)) { /* Else the last one is only reserved. */
        reuse_archive(s, victim);
        victim->may_recall = true;
    }
    cache_drop_page(s->cache, victim->cached);
}

/* Pages go one at a time from a victim's end, so it loses no more than it must. And since a job
 * only runs with room for all its known tokens, a victim waits instead of recomputing them only to
 * lose them again. The oldest job may take every page, and so always runs. */
bool slots_make_room(scheduler *s, uint32_t index) {
    const slot *place = s->running[index];
    while (!cache_has_room(s->cache, place->cached, place->n_tokens)) {
        slot *victim = choose_victim(s, index);
        if (!victim)
            return false;
        take_page_of(s, victim);
    }
    return true;
}

/* llama-server's counts, which leave out the newest token since it is not in the cache yet. */
void slots_shift(scheduler *s, slot *place) {
    job *j = place->job;
    const context_shift *shift = &j->request.shift;
    uint32_t keep = (uint32_t)j->request.prompt.count;
    if (shift->keep >= 0)
        keep = (uint32_t)shift->keep + tokenizer_describe(s->tokenizer)->adds_bos;
    keep = MIN(keep, place->n_tokens - LEAST_SHIFTED);
    uint32_t rest = place->n_tokens - 1 - keep;
    uint32_t gone = shift->discard > 0 ? MIN((uint32_t)shift->discard, rest - 1) : rest / 2;

    cache_cut(s->cache, place->cached, keep);
    place->n_tokens -= gone;
    memmove(place->tokens + keep, place->tokens + keep + gone,
            (place->n_tokens - keep) * sizeof *place->tokens);
    j->timings.forgotten += gone;
    place->report.timings = j->timings;
    reuse_begin(s, place, keep); /* A snapshot there spares later shifts the kept tokens. */
}
