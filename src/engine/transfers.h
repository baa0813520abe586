/* transfers.h: moves what the devices remember to and from host memory, as bytes in each back end's
 * own order. Transfers are queued while the books are kept, under the scheduler's lock, and run in
 * that order once it is free. Only the thread that makes the steps calls this. */
#ifndef KEEL_ENGINE_TRANSFERS_H
#define KEEL_ENGINE_TRANSFERS_H

#include "engine/pipeline.h"

/* An item is one page, or one slot's state and log, of all layers in order. */
typedef enum { ITEM_PAGE, ITEM_WINDOW_PAGE, ITEM_STATE, N_ITEM_KINDS } item_kind;

/* An item's share of one buffer. */
typedef struct {
    const op *op;
    buffer_id id;
    uint64_t bytes;
    const runner *runner; /* whose device has the buffer */
} item_part;

typedef struct {
    item_part *parts;
    uint32_t n_parts;
    uint64_t bytes, largest_part_bytes;
    uint32_t n_filed; /* the first parts: saved slots leave out a draft network's */
    uint64_t filed_bytes;
} item_layout;

typedef enum { TO_HOST, TO_DEVICE } transfer_direction;

typedef struct {
    transfer_direction direction;
    item_kind kind;
    uint32_t index; /* of the page or the slot */
    uint8_t *host;
} transfer;

typedef struct {
    pipeline *pipeline;
    item_layout items[N_ITEM_KINDS];
    transfer *queue;
    uint32_t n_queued, capacity;
    diag failure; /* once its code is set, nothing more is moved */

    /* Downloads from one device, collected so that they share their waits. */
    device *source;
    device_piece *pieces;
    uint32_t n_pieces;
} transfers;

/* Gives `items` their sizes, with or without memory. */
void transfers_carve(transfers *t, carver *c, const plan *sized, const plan_shape *shape);

/* Once the pipeline's stages are bound. */
void transfers_start(transfers *t, pipeline *p);

/* The host's bytes stay in use until the queue has run. A full queue runs at once. */
void transfers_add(transfers *t, transfer next);

static inline bool transfers_pending(const transfers *t) {
    return t->n_queued > 0 || t->failure.code != OK;
}

MUST_USE status transfers_run(transfers *t, diag *d);

#endif
