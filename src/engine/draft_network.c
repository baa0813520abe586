/* Runs the draft network. It reads the same tokens as the main one, into the same pages, but may be
 * a few behind: it catches up when it next drafts, or in one step for several tokens. Whatever it
 * has missed for good only makes its guesses worse. */
#include "engine/scheduler.h"

#include <math.h>

#define CATCH_UP 256 /* the most tokens of a backlog that it reads between two steps */
#define LANES 8

static const draft_network *network_of(const scheduler *s) {
    return &s->drafter.model->draft;
}

/* Hidden states, for an MTP block */

static float *ring_row(const scheduler *s, const slot *place, uint32_t pos) {
    const drafter *dr = &s->drafter;
    size_t row = (size_t)(place - s->slots) * dr->ring_rows + pos % dr->ring_rows;
    return dr->memory.rings + row * dr->model->width;
}

static const float *kept_row(const scheduler *s, const slot_work *w, uint32_t pos) {
    const step_span *span = &step_spans(s->step)[w - s->work];
    size_t row = span->first_row + pos - span->first_pos;
    return s->drafter.memory.kept + row * s->drafter.model->width;
}

/* The main network's hidden state before the token at `pos`, or NULL if it is not known. */
static const float *hidden_before(const scheduler *s, const slot_work *w, uint32_t pos) {
    const cached_sequence *cached = w->slot->cached;
    if (pos <= cached->hidden_from)
        return NULL;
    return pos > cached_length(cached) ? kept_row(s, w, pos - 1) : ring_row(s, w->slot, pos - 1);
}

static void remember_hidden(const scheduler *s, const slot_work *w) {
    const drafter *dr = &s->drafter;
    cached_sequence *cached = w->slot->cached;
    uint32_t end = cached_length(cached) + w->rows + w->draft.length;
    cached->hidden_from = MAX(cached->hidden_from, end - MIN(end, dr->ring_rows));
    for (uint32_t pos = MAX(cached_length(cached), cached->hidden_from); pos < end; pos++)
        memcpy(ring_row(s, w->slot, pos), kept_row(s, w, pos), dr->model->width * sizeof(float));
}

static float mean_square(const float *x, uint32_t n) {
    float sums[LANES] = {0}, total = 0;
    uint32_t at = 0;
    for (; at + LANES <= n; at += LANES) {
        for (uint32_t i = 0; i < LANES; i++)
            sums[i] += x[at + i] * x[at + i];
    }
    for (; at < n; at++)
        total += x[at] * x[at];
    for (uint32_t i = 0; i < LANES; i++)
        total += sums[i];
    return total / (float)n;
}

/* `hidden` and `norm` are optional. */
static void put_input(const scheduler *s, uint32_t row, const float *hidden, const float *norm) {
    const model *m = s->drafter.model;
    float *restrict out = s->drafter.memory.input + (size_t)row * m->width;
    if (!hidden) {
        memset(out, 0, m->width * sizeof *out);
    } else if (!norm) {
        memcpy(out, hidden, m->width * sizeof *out);
    } else {
        float eps = m->program.ops[m->program.n_ops - 1].project.eps;
        float scale = 1 / sqrtf(mean_square(hidden, m->width) + eps);
        for (uint32_t i = 0; i < m->width; i++)
            out[i] = hidden[i] * scale * norm[i];
    }
}

/* Steps */

static step *begin_step(scheduler *s) {
    return step_init(s->drafter.memory.step, &s->shape.limits);
}

static bool guesses_by_leaders(const scheduler *s) {
    return s->drafter.options.least_chance <= 0 && pipeline_finds_draft_leaders(s->pipeline);
}

static status run(scheduler *s, diag *d) {
    const draft_memory *memory = &s->drafter.memory;
    const draft_network *network = network_of(s);
    draft_ports ports = {.in = {network->input, memory->input},
                         .logits = {network->logits, memory->logits},
                         .hidden = {network->hidden, memory->hidden},
                         .leaders = guesses_by_leaders(s) ? s->leaders : NULL};
    return memory->step->n_rows > 0 ? pipeline_draft(s->pipeline, memory->step, &ports, d) : OK;
}

static void add_span(scheduler *s, slot_work *w, uint32_t first, uint32_t n, bool has_output) {
    const slot *place = w->slot;
    step *next = s->drafter.memory.step;
    w->draft.output = next->n_outputs;
    step_add_span(next, (uint32_t)(place - s->slots), place->tokens + first, n, first,
                  place->cached->full.pages, has_output);
    if (s->drafter.windowed)
        cache_set_window(s->cache, place->cached, first, next);

    /* Two models' tables may be padded differently. */
    step_row *rows = (step_row *)step_rows(next);
    for (uint32_t i = next->n_rows - n; i < next->n_rows; i++)
        rows[i].token = rows[i].token < network_of(s)->n_vocab ? rows[i].token : 0;
}

/* Adds the next `n` tokens that the network has yet to read. */
static void add_known(scheduler *s, slot_work *w, uint32_t n, bool has_output) {
    step *next = s->drafter.memory.step;
    draft_marks *marks = &w->slot->cached->draft;
    for (uint32_t i = 0; network_of(s)->input && i < n; i++)
        put_input(s, next->n_rows + i, hidden_before(s, w, marks->length + i),
                  s->drafter.memory.main_norm);
    add_span(s, w, marks->length, n, has_output);
    uint32_t hold = s->drafter.recurrent ? MIN(n, s->shape.limits.held) : 0;
    step_set_undo(next, marks->length - marks->settled, hold);
    *marks = (draft_marks){marks->length + n, marks->length + n - hold};
}

/* Adds the `nth` token of the draft, counting from 1. Recurrent state takes in no guess, so there
 * each step has all the guesses so far. */
static void add_guess(scheduler *s, slot_work *w, uint32_t nth) {
    const drafter *dr = &s->drafter;
    step *next = dr->memory.step;
    draft_marks *marks = &w->slot->cached->draft;
    if (network_of(s)->input)
        put_input(s, next->n_rows, dr->memory.hidden + (size_t)w->draft.output * dr->model->width,
                  dr->memory.norm);
    uint32_t n = dr->recurrent ? nth : 1;
    add_span(s, w, marks->length + nth - n, n, true);
    step_set_undo(next, marks->length - marks->settled, dr->recurrent ? n : 0);
    marks->settled = marks->length;
}

/* Following the main network */

/* Where it can go on from: tokens whose hidden states or windows are gone are passed over. */
static uint32_t first_readable(const scheduler *s, const slot *place) {
    const drafter *dr = &s->drafter;
    const cached_sequence *cached = place->cached;
    uint32_t first = cached->draft.length;
    if (dr->model->draft.input)
        first = MAX(first, cached->hidden_from);
    return dr->windowed ? MAX(first, cache_first_whole_window(s->cache, cached)) : first;
}

static void skip_unreadable(const scheduler *s, const slot *place) {
    uint32_t first = first_readable(s, place);
    if (first > place->cached->draft.length)
        place->cached->draft = (draft_marks){first, first};
}

bool draft_network_is_near(const scheduler *s, const slot *place) {
    return cached_length(place->cached) - first_readable(s, place) <= s->drafter.ring_rows;
}

/* Brings every slot in the step to its `draft_goal`. */
static status catch_up(scheduler *s, diag *d) {
    for (bool is_behind = true; is_behind;) {
        const step *next = begin_step(s);
        is_behind = false;
        for (slot_work *w = s->work; w < s->work + s->n_work; w++) {
            uint32_t at = w->slot->cached->draft.length, left = MAX(w->draft_goal, at) - at;
            uint32_t n = MIN(left, plan_chunk(&s->shape, s->shape.step_scores, at));
            n = MIN(n, s->shape.limits.rows - next->n_rows);
            if (n > 0)
                add_known(s, w, n, false);
            is_behind |= n < left;
        }
        TRY(run(s, d));
    }
    return OK;
}

status draft_network_follow(scheduler *s, diag *d) {
    const draft_network *network = network_of(s);
    if (network->input) {
        row_port kept = {network->main_hidden, s->drafter.memory.kept};
        TRY(pipeline_read_kept(s->pipeline, s->step, network->main_writer, kept, d));
    }
    for (slot_work *w = s->work; w < s->work + s->n_work; w++) {
        uint32_t at = w->slot->cached->draft.length,
                 known = cached_length(w->slot->cached) + w->rows;
        bool is_due = w->rows > 1 || known - at >= s->drafter.patience;
        w->draft_goal = is_due ? MIN(known, at + w->rows + CATCH_UP) : 0;
    }
    TRY(catch_up(s, d));
    for (const slot_work *w = s->work; network->input && w < s->work + s->n_work; w++)
        remember_hidden(s, w);
    return OK;
}

/* Drafting */

/* NO_TOKEN if the network is not sure enough. */
static token_id best_guess(const scheduler *s, uint32_t output) {
    uint32_t width = network_of(s)->n_vocab, n_tokens = MIN(width, s->sampler.n_tokens);
    if (guesses_by_leaders(s))
        return logits_best_leader(&s->leaders[output], n_tokens);
    const float *logits = s->drafter.memory.logits + (size_t)output * width;
    token_id best = logits_best(logits, n_tokens);
    float least = s->drafter.options.least_chance;
    if (best == NO_TOKEN || least <= 0)
        return best;
    return 1 / logits_mass(logits, n_tokens, logits[best], 1) >= least ? best : NO_TOKEN;
}

/* Takes the `nth` token of a draft from the network's last step, or ends the draft before it. */
static void take_guess(scheduler *s, slot_work *w, uint32_t nth) {
    const drafter *dr = &s->drafter;
    token_id best = best_guess(s, w->draft.output);
    if (best != NO_TOKEN && !tokenizer_ends_generation(s->tokenizer, best))
        w->slot->tokens[w->slot->n_tokens + nth] = best;
    else
        w->draft.length = nth < dr->options.least ? 0 : nth;
}

static bool wants_guess(const slot_work *w, uint32_t nth) {
    return w->draft.by_network && nth < w->draft.length;
}

/* The first step of the drafts has all that their slots have yet to read, if that fits. */
static status make_room_for_first(scheduler *s, diag *d) {
    uint64_t rows = 0;
    for (slot_work *w = s->work; w < s->work + s->n_work; w++) {
        const cached_sequence *cached = w->slot->cached;
        w->draft_goal = wants_guess(w, 0) ? cached_length(cached) : 0;
        rows += wants_guess(w, 0) ? w->slot->n_tokens - cached->draft.length : 0;
    }
    return rows > s->shape.limits.rows ? catch_up(s, d) : OK;
}

static status copy_pages(scheduler *s, diag *d) {
    pipeline *p = s->pipeline;
    status result = OK;
    pthread_mutex_lock(&p->in_use);
    for (uint32_t i = p->plan->n_main_stages; i < p->plan->n_stages && result == OK; i++)
        result = runner_copy_pages(p->runners[i], s->step, d);
    pthread_mutex_unlock(&p->in_use);
    return result;
}

status draft_network_guess(scheduler *s, diag *d) {
    TRY(copy_pages(s, d));
    for (const slot_work *w = s->work; w < s->work + s->n_work; w++)
        skip_unreadable(s, w->slot);
    TRY(make_room_for_first(s, d));
    for (uint32_t nth = 0; nth < s->drafter.network_most; nth++) {
        begin_step(s);
        for (slot_work *w = s->work; w < s->work + s->n_work; w++) {
            if (wants_guess(w, nth) && nth == 0)
                add_known(s, w, w->slot->n_tokens - w->slot->cached->draft.length, true);
            else if (wants_guess(w, nth))
                add_guess(s, w, nth);
        }
        TRY(run(s, d));
        for (slot_work *w = s->work; w < s->work + s->n_work; w++) {
            if (wants_guess(w, nth))
                take_guess(s, w, nth);
        }
    }
    return OK;
}
