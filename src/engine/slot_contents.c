/* Moves a slot's tokens, pages and tails to and from a file, which has them in the reference
 * device's order. The thread does this between two steps, and holds the lock only for the books. */
#include "engine/scheduler.h"

#include "backend/order.h"

void slot_staging_carve(slot_staging *staging, carver *c, const transfers *t) {
    uint64_t item_bytes = 0, part_bytes = 0;
    for (const item_layout *item = t->items; item < t->items + N_ITEM_KINDS; item++) {
        item_bytes = MAX(item_bytes, item->bytes);
        part_bytes = MAX(part_bytes, item->largest_part_bytes);
    }
    staging->item = carve(c, item_bytes, 1);
    staging->part = carve(c, part_bytes, 1);
}

/* One item on its way. */
typedef struct {
    item_kind kind;
    uint32_t index;  /* of its page or slot on the devices, */
    uint8_t *host;   /* unless it is a snapshot's, and here */
    uint32_t tokens; /* in the page or the log */
} filed_item;

typedef struct {
    scheduler *s;
    slot *place;
    errand *errand;
} trip;

static const buffer *buffer_of(const item_part *part) {
    return &part->runner->stage.program->buffers[part->id];
}

/* A file has no more of a log than is in use. */
static uint64_t filed_bytes(const item_part *part, uint32_t tokens) {
    const buffer *b = buffer_of(part);
    return b->role == BUFFER_LOG ? tokens * buffer_row_bytes(b) : part->bytes;
}

static status move_staged(const trip *t, transfer_direction direction, filed_item item, diag *d) {
    transfers_add(&t->s->transfers,
                  (transfer){direction, item.kind, item.index, t->s->staging.item});
    return transfers_run(&t->s->transfers, d);
}

static status write_item(const trip *t, filed_item item, diag *d) {
    if (!item.host)
        TRY(move_staged(t, TO_HOST, item, d));
    const item_layout *layout = &t->s->transfers.items[item.kind];
    const uint8_t *from = item.host ? item.host : t->s->staging.item;
    uint8_t *portable = t->s->staging.part;
    for (const item_part *part = layout->parts; part < layout->parts + layout->n_filed; part++) {
        runner_reorder(part->runner, part->op, part->id,
                       (reordering){.from = from, .to = portable, .bytes = part->bytes});
        if (buffer_of(part)->role == BUFFER_CACHE) /* The rest may be another client's. */
            clear_page_rows(part->runner->stage.program, &part->op->attention, part->id, portable,
                            item.tokens);
        TRY(slot_file_write(t->errand->file, portable, filed_bytes(part, item.tokens), d));
        from += part->bytes;
    }
    return OK;
}

static status read_item(const trip *t, filed_item item, diag *d) {
    const item_layout *layout = &t->s->transfers.items[item.kind];
    uint8_t *to = item.host ? item.host : t->s->staging.item, *portable = t->s->staging.part;
    for (const item_part *part = layout->parts; part < layout->parts + layout->n_filed; part++) {
        TRY(slot_file_read(t->errand->file, portable, filed_bytes(part, item.tokens), d));
        runner_reorder(
            part->runner, part->op, part->id,
            (reordering){.from = portable, .to = to, .bytes = part->bytes, .to_device = true});
        to += part->bytes;
    }
    memset(to, 0, layout->bytes - layout->filed_bytes);
    return item.host ? OK : move_staged(t, TO_DEVICE, item, d);
}

static status move_item(const trip *t, filed_item item, diag *d) {
    if (t->errand->given_up)
        return fail(d, ERR_CANCELLED, "the request was cancelled");
    return t->errand->action == SLOT_SAVE ? write_item(t, item, d) : read_item(t, item, d);
}

static uint32_t tokens_in_page(uint32_t length, uint32_t page) {
    return MIN(length - page * PAGE_TOKENS, PAGE_TOKENS);
}

static status move_pages(const trip *t, diag *d) {
    const sequence *full = &t->place->cached->full;
    for (uint32_t i = 0; i < pages_for(full->length); i++) {
        filed_item page = {ITEM_PAGE, full->pages[i], NULL, tokens_in_page(full->length, i)};
        TRY(move_item(t, page, d));
    }
    return OK;
}

/* Of a snapshot, or else of the slot. */
static status move_tail(const trip *t, cache_tail tail, const snapshot *held, diag *d) {
    uint32_t index = (uint32_t)(t->place - t->s->slots), logged = tail.length - tail.settled;
    TRY(move_item(t, (filed_item){ITEM_STATE, index, held ? held->bytes : NULL, logged}, d));
    for (uint32_t i = 0; i < cache_tail_pages(t->s->cache, tail); i++) {
        uint32_t at = tail.first_page + i;
        filed_item page = {.kind = ITEM_WINDOW_PAGE, .tokens = tokens_in_page(tail.length, at)};
        if (held)
            page.host = held->bytes + tail_bytes(t->s, i);
        else
            page.index = t->place->cached->window.pages[at];
        TRY(move_item(t, page, d));
    }
    return OK;
}

/* Saving */

typedef struct {
    cache_tail tail;
    const snapshot *held;
} chosen_tail;

/* The slot's own, and the snapshots nearest to its end: the next prompt often departs before it. */
static uint32_t choose_tails(const trip *t, chosen_tail chosen[SLOT_FILE_TAILS]) {
    const cached_sequence *cached = t->place->cached;
    uint32_t n = 0, below = cached_length(cached) + 1;
    if (cache_has_tails(t->s->cache) && !cached->stale && cached_length(cached) > 0) {
        chosen[n++] = (chosen_tail){cache_tail_of(t->s->cache, cached), NULL};
        below = chosen[0].tail.earliest;
    }
    while (n < SLOT_FILE_TAILS && below > 0) {
        snapshot_match found = snapshots_find(&t->s->snapshots, t->place->tokens, below - 1);
        if (!found.snapshot)
            break;
        chosen[n] = (chosen_tail){found.snapshot->tail, found.snapshot};
        chosen[n++].tail.length = found.length;
        below = found.snapshot->tail.earliest;
    }
    return n;
}

status slot_save(scheduler *s, slot *place, errand *e, diag *d) {
    const trip t = {s, place, e};
    chosen_tail tails[SLOT_FILE_TAILS];
    slot_header *h = &e->file->header;
    h->n_tokens = e->tokens = cached_length(place->cached);
    uint32_t n_tails = h->n_tails = choose_tails(&t, tails);
    for (uint32_t i = 0; i < n_tails; i++) {
        cache_tail tail = tails[i].tail;
        h->tails[i] = (saved_tail){tail.length, tail.settled, tail.first_page};
    }
    TRY(slot_file_write(e->file, h, sizeof *h, d));
    TRY(slot_file_write(e->file, place->tokens, h->n_tokens * sizeof(token_id), d));
    TRY(move_pages(&t, d));
    for (uint32_t i = 0; i < n_tails; i++)
        TRY(move_tail(&t, tails[i].tail, tails[i].held, d));
    return OK;
}

/* Restoring */

static bool read_tail(const scheduler *s, saved_tail saved, cache_tail *tail) {
    *tail = (cache_tail){
        .length = saved.length, .settled = saved.settled, .first_page = saved.first_page};
    return cache_complete_tail(s->cache, tail);
}

static uint64_t filed_tail_bytes(const scheduler *s, cache_tail tail) {
    const item_layout *state = &s->transfers.items[ITEM_STATE];
    uint64_t bytes =
        cache_tail_pages(s->cache, tail) * s->transfers.items[ITEM_WINDOW_PAGE].filed_bytes;
    for (uint32_t i = 0; i < state->n_filed; i++)
        bytes += filed_bytes(&state->parts[i], tail.length - tail.settled);
    return bytes;
}

status slot_check_contents(const scheduler *s, const slot_file *f, diag *d) {
    const slot_header *h = &f->header;
    if (h->n_tokens > s->shape.slot_context)
        return fail(d, ERR_INPUT, "%s holds %u tokens, and a slot has room for %u; raise -c",
                    basename(f->path), h->n_tokens, s->shape.slot_context);
    uint64_t bytes = sizeof *h + h->n_tokens * sizeof(token_id) + sizeof f->sum;
    bytes += pages_for(h->n_tokens) * s->transfers.items[ITEM_PAGE].filed_bytes;
    uint32_t longest = h->n_tokens;
    for (uint32_t i = 0; i < h->n_tails; i++) {
        cache_tail tail;
        if (i == SLOT_FILE_TAILS || !read_tail(s, h->tails[i], &tail) || tail.length > longest)
            return slot_file_damaged(f, "its header makes no sense", d);
        longest = tail.length - 1;
        bytes += filed_tail_bytes(s, tail);
    }
    return bytes == f->in.size ? OK : slot_file_damaged(f, "its size does not match its header", d);
}

static status skip_tail(const trip *t, cache_tail tail, diag *d) {
    uint8_t piece[4 * KIB];
    for (uint64_t left = filed_tail_bytes(t->s, tail); left > 0; left -= MIN(left, sizeof piece))
        TRY(slot_file_read(t->errand->file, piece, MIN(left, sizeof piece), d));
    return OK;
}

static status restore_tail(const trip *t, cache_tail tail, diag *d) {
    scheduler *s = t->s;
    bool is_own = tail.length == cached_length(t->place->cached);
    pthread_mutex_lock(&s->lock);
    snapshot *held =
        is_own ? NULL : snapshots_take(&s->snapshots, t->place->tokens, tail, s->clock);
    if (is_own)
        cache_resume(s->cache, t->place->cached, tail);
    pthread_mutex_unlock(&s->lock);
    return is_own || held ? move_tail(t, tail, held, d) : skip_tail(t, tail, d);
}

static status read_contents(const trip *t, diag *d) {
    const slot_header *h = &t->errand->file->header;
    /* Any ids will do: they are only ever compared with a prompt's. */
    TRY(slot_file_read(t->errand->file, t->place->tokens, h->n_tokens * sizeof(token_id), d));
    pthread_mutex_lock(&t->s->lock);
    cache_refill(t->s->cache, t->place->cached, h->n_tokens);
    t->place->cached->draft = (draft_marks){0};
    pthread_mutex_unlock(&t->s->lock);
    TRY(move_pages(t, d));
    for (uint32_t i = 0; i < h->n_tails; i++) {
        cache_tail tail;
        read_tail(t->s, h->tails[i], &tail);
        TRY(restore_tail(t, tail, d));
    }
    return slot_file_check_end(t->errand->file, d);
}

status slot_restore(scheduler *s, slot *place, errand *e, diag *d) {
    s->clock += e->tokens;
    place->archived = false;
    status result = read_contents(&(trip){s, place, e}, d);
    if (result != OK) { /* Nothing that was read may be used. */
        pthread_mutex_lock(&s->lock);
        snapshots_forget(&s->snapshots, place->tokens, cached_length(place->cached), 0);
        cache_cut(s->cache, place->cached, 0);
        pthread_mutex_unlock(&s->lock);
    }
    return result;
}
