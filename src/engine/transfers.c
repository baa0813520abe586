#include "engine/transfers.h"

#include <assert.h>

#define MAX_PIECES 256
#define OP_PARTS 3

typedef struct {
    buffer_id ids[OP_PARTS]; /* those left over are NO_BUFFER */
} op_parts;

/* Saved slots keep this order. */
static op_parts parts_of(const op *o, item_kind kind) {
    if (o->kind == OP_RECURRENT && kind == ITEM_STATE)
        return (op_parts){{o->recurrent.conv_state, o->recurrent.state, o->recurrent.log}};
    if (o->kind == OP_ATTENTION && kind == (o->attention.window ? ITEM_WINDOW_PAGE : ITEM_PAGE))
        return (op_parts){{o->attention.k_cache, o->attention.v_cache}};
    return (op_parts){0};
}

static uint64_t part_bytes(const program *p, buffer_id id) {
    const buffer *b = &p->buffers[id];
    if (b->role == BUFFER_CACHE)
        return sat_mul(buffer_row_bytes(b), PAGE_TOKENS);
    return sat_mul(buffer_row_bytes(b), b->role == BUFFER_LOG ? p->limits.held : 1);
}

/* `parts` is optional. */
static item_layout list_parts(const plan *sized, item_kind kind, item_part *parts) {
    const program *p = &sized->program;
    item_layout item = {.parts = parts};
    for (const op *o = p->ops; o < p->ops + p->n_ops; o++) {
        op_parts own = parts_of(o, kind);
        for (uint32_t i = 0; i < OP_PARTS && own.ids[i]; i++, item.n_parts++) {
            item_part part = {.op = o, .id = own.ids[i], .bytes = part_bytes(p, own.ids[i])};
            item.bytes = sat_add(item.bytes, part.bytes);
            item.largest_part_bytes = MAX(item.largest_part_bytes, part.bytes);
            if (parts)
                parts[item.n_parts] = part;
        }
        if (o < p->ops + sized->n_main_ops) {
            item.n_filed = item.n_parts;
            item.filed_bytes = item.bytes;
        }
    }
    return item;
}

void transfers_carve(transfers *t, carver *c, const plan *sized, const plan_shape *shape) {
    for (item_kind kind = 0; kind < N_ITEM_KINDS; kind++) {
        item_part *parts = carve(c, list_parts(sized, kind, NULL).n_parts, sizeof *parts);
        t->items[kind] = list_parts(sized, kind, parts);
    }
    /* Enough for everything on the devices to go out, and as much to come in. */
    uint32_t pages = shape->context / PAGE_TOKENS + shape->window_cells / PAGE_TOKENS;
    t->capacity = 2 * (pages + shape->slots);
    t->queue = carve(c, t->capacity, sizeof *t->queue);
    t->pieces = carve(c, MAX_PIECES, sizeof *t->pieces);
}

static const runner *runner_of(const pipeline *p, const op *o) {
    for (uint32_t i = 0;; i++) {
        assert(i < p->plan->n_stages);
        const stage *s = &p->runners[i]->stage;
        const op *first = s->program->ops + s->first_op;
        if (o >= first && o < first + s->n_ops)
            return p->runners[i];
    }
}

void transfers_start(transfers *t, pipeline *p) {
    t->pipeline = p;
    for (item_layout *item = t->items; item < t->items + N_ITEM_KINDS; item++) {
        for (item_part *part = item->parts; part < item->parts + item->n_parts; part++)
            part->runner = runner_of(p, part->op);
    }
}

static status finish_downloads(transfers *t, diag *d) {
    uint32_t n = t->n_pieces;
    t->n_pieces = 0;
    return n > 0 ? device_gather(t->source, t->pieces, n, d) : OK;
}

static status move_piece(transfers *t, transfer_direction direction, device *dev,
                         device_piece piece, diag *d) {
    if (direction == TO_DEVICE || dev != t->source || t->n_pieces == MAX_PIECES)
        TRY(finish_downloads(t, d));
    if (direction == TO_DEVICE)
        return device_upload(dev, piece.at, memory_source(piece.host), piece.bytes, d);
    t->source = dev;
    t->pieces[t->n_pieces++] = piece;
    return OK;
}

static status move_item(transfers *t, transfer next, diag *d) {
    const item_layout *item = &t->items[next.kind];
    for (const item_part *part = item->parts; part < item->parts + item->n_parts; part++) {
        device_piece piece = {part->runner->stage.at[part->id], next.host, part->bytes};
        piece.at.offset += next.index * part->bytes;
        TRY(move_piece(t, next.direction, part->runner->device, piece, d));
        next.host += part->bytes;
    }
    return OK;
}

static status move_all(transfers *t, diag *d) {
    for (uint32_t i = 0; i < t->n_queued; i++)
        TRY(move_item(t, t->queue[i], d));
    return finish_downloads(t, d);
}

static void empty_queue(transfers *t) {
    if (t->n_queued > 0 && t->failure.code == OK) {
        diag d;
        pthread_mutex_lock(&t->pipeline->in_use);
        if (move_all(t, &d) != OK)
            t->failure = d;
        pthread_mutex_unlock(&t->pipeline->in_use);
    }
    t->n_queued = 0;
}

void transfers_add(transfers *t, transfer next) {
    if (t->items[next.kind].bytes == 0)
        return;
    if (t->n_queued == t->capacity)
        empty_queue(t);
    t->queue[t->n_queued++] = next;
}

status transfers_run(transfers *t, diag *d) {
    empty_queue(t);
    if (t->failure.code != OK)
        *d = t->failure;
    return t->failure.code;
}
