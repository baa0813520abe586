/* wire.h: the few calls of MPI that keel needs. None of them blocks, and any thread may make them.
 * The library is loaded only when it is wanted, as the GPUs' drivers are. */
#ifndef KEEL_RANKS_WIRE_H
#define KEEL_RANKS_WIRE_H

#include "base/diag.h"

typedef enum { WIRE_STREAM, WIRE_PULSE } wire_channel;
typedef enum { WIRE_DONE, WIRE_PENDING, WIRE_BROKEN } wire_state;

/* A message on its way, whose bytes must stay where they are. A zeroed one is done. */
typedef struct {
    void *request;
    bool broken;
} wire_message;

typedef struct {
    wire_message (*send)(uint32_t to, wire_channel channel, const void *data, size_t bytes);
    wire_message (*receive)(uint32_t from, wire_channel channel, void *out, size_t bytes);
    wire_state (*test)(wire_message *m);
    wire_state (*probe)(uint32_t from, wire_channel channel, size_t *bytes); /* of the next one */
    void (*finish)(void); /* waits for every other rank to call it too */
} wire;

/* Waits for every other rank to call it too. */
MUST_USE status wire_open(const wire **w, diag *d);

#endif
