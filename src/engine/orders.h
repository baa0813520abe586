/* orders.h: what rank 0 asks of the other ranks. All run the same build, so records travel as they
 * are. A rank that cannot obey does not answer: it fails, and ranks.h brings the cause over. */
#ifndef KEEL_ENGINE_ORDERS_H
#define KEEL_ENGINE_ORDERS_H

#include "engine/core.h"
#include "ranks/ranks.h"

typedef enum {
    ORDER_OFFER,  /* answered by a rank_offer */
    ORDER_PLAN,   /* rank_terms follow; answered by a rank_plan */
    ORDER_OPEN,   /* likewise, and the memory is taken */
    ORDER_LOAD,   /* the weights are read, from the rank's own disk */
    ORDER_WRITE,  /* `bytes` follow, for `offset` in buffer `id` */
    ORDER_READ,   /* answered by those bytes */
    ORDER_RUN,    /* a step's record follows: `bytes` up to its last row, then its pages */
    ORDER_REPORT, /* answered by rank_peaks */
    ORDER_WAIT,   /* likewise, once its devices are idle */
    ORDER_CLOSE,
} order_kind;

/* Caches and states travel a page or a slot at a time, in the portable order. */
typedef struct {
    order_kind kind;
    buffer_id id;
    uint64_t offset, bytes;
} order;

typedef struct {
    slot_identity identity;
    plan_offer room;
} rank_offer;

/* A rank's layers, and all that must be the same on every rank. */
typedef struct {
    uint32_t first_layer, end_layer;
    uint32_t context, least_context, slots, batch, logit_rows;
    uint32_t fit_context, shared_context;
    dtype key_type, value_type;
} rank_terms;

typedef struct {
    memory_plan plan;
    uint64_t layout; /* sum_layout */
} rank_plan;

typedef struct {
    uint64_t bytes[ENGINE_MAX_DEVICES];
} rank_peaks;

/* leader.c */

/* A checksum of the steps' limits and of the buffers of those layers. */
uint64_t sum_layout(const plan *p, uint32_t first_layer, uint32_t end_layer);

/* remote.c */

device_info remote_describe(uint32_t rank);
MUST_USE status remote_order(uint32_t rank, order o, diag *d);

/* As of its last answer, by its place in that rank's plan. Any thread may call. */
uint64_t remote_peak(const device *dev, uint32_t index);

#endif
