/* Gives slots their drafts, and learns from what became of them. */
#include "engine/scheduler.h"

/* Slots that generate together share a step's fixed cost, so a further row weighs more for each. */
static draft_cost cost_among(const drafter *dr, uint32_t slots) {
    draft_cost alone = dr->row_cost;
    if (slots == 1)
        return alone;
    float step_cost = 1 + alone.first + alone.token * (float)(slots - 1);
    return (draft_cost){.token = alone.token * (float)slots / step_cost};
}

static bool may_draft(const slot_work *w) {
    return w->rows == 1 && w->has_output && !w->takes_snapshot &&
           w->slot->job->timings.generated > 0;
}

/* The longest draft that the job could use all of, and that its cache could take back. */
static uint32_t room_for_draft(const scheduler *s, const slot_work *w, uint32_t most) {
    const slot *place = w->slot;
    const job *j = place->job;
    most = MIN(most, s->shape.slot_context - place->n_tokens - 1);
    most = MIN(most, UNREAD_TOKENS - j->n_unread - 1);
    if (j->request.max_tokens > 0)
        most = MIN(most, (uint32_t)j->request.max_tokens - j->timings.generated - 1);
    if (s->shape.recurrent)
        most = MIN(most, s->shape.limits.held);

    /* A step that ends at a snapshot has no draft. */
    slot_work longest = {.slot = w->slot, .rows = most + 1};
    reuse_limit_rows(s, &longest);
    most = longest.rows - 1 - longest.takes_snapshot;

    /* A guess is not worth another sequence's page. */
    if (!cache_has_room(s->cache, place->cached, place->n_tokens + most))
        most = MIN(most, place->cached->full.n_pages * PAGE_TOKENS - place->n_tokens);
    return most;
}

static draft_choice weigh_network(const scheduler *s, slot *place, draft_cost cost, uint32_t room) {
    const drafter *dr = &s->drafter;
    uint32_t most = MIN(room, dr->network_most);
    if (most == 0 || most < dr->options.least || !draft_network_is_near(s, place))
        return (draft_choice){0};
    cost.token += dr->pass_cost;
    draft_choice choice = choose_from_network(&place->job->drafting, cost, most);
    if (choice.length > 0)
        choice.length = MAX(choice.length, dr->options.least);
    return choice;
}

static draft choose_draft(const scheduler *s, slot *place, draft_cost cost, uint32_t room) {
    const drafter *dr = &s->drafter;
    text_match match = {0};
    if (dr->ngram_most > 0)
        match = find_match((token_list){place->tokens, place->n_tokens}, dr->options.least_match);
    draft_choice copied =
        choose_from_match(&place->job->drafting, match, cost, MIN(room, dr->ngram_most));
    draft_choice guessed = weigh_network(s, place, cost, room);
    if (guessed.length > 0 && (copied.length == 0 || guessed.speed > copied.speed))
        return (draft){.length = guessed.length, .by_network = true, .match = match};

    /* One at a time, since a passage that repeats itself runs into the draft. */
    for (uint32_t i = 0; i < copied.length; i++)
        place->tokens[place->n_tokens + i] = place->tokens[match.next + i];
    return (draft){.length = copied.length, .match = match};
}

void drafts_deal(scheduler *s) {
    const drafter *dr = &s->drafter;
    uint32_t most = MAX(dr->ngram_most, dr->network_most), takers = 0;
    if (most == 0)
        return;
    uint32_t rows = s->shape.limits.rows, outputs = s->shape.limits.outputs;
    for (const slot_work *w = s->work; w < s->work + s->n_work; w++) {
        rows -= w->rows;
        outputs -= w->has_output;
        takers += may_draft(w);
    }
    uint32_t spare = MIN(rows, outputs);
    draft_cost cost = cost_among(dr, MAX(takers, 1));
    for (slot_work *w = s->work; w < s->work + s->n_work; w++) {
        if (!may_draft(w))
            continue;
        slot *place = w->slot;
        uint32_t share = (uint32_t)div_up(spare, MAX(takers, 1));
        takers--;
        w->draft = choose_draft(s, place, cost, room_for_draft(s, w, MIN(most, share)));
        spare -= w->draft.length;
        cache_reserve(s->cache, place->cached, place->n_tokens + w->draft.length, s->step);
    }
}

void drafts_learn(const slot_work *w, uint32_t accepted) {
    const slot *place = w->slot;
    draft_record *record = &place->job->drafting;
    token_list text = {place->tokens, place->n_tokens};
    learn_from_match(record, w->draft.match, text, accepted + 1);
    if (w->draft.by_network)
        learn_from_network(record, MAX(w->draft.length, 1), accepted);
}
