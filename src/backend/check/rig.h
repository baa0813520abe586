/* rig.h: runs one op on a device and on the reference, with the same inputs, and compares.
 * Memory starts as NaNs, and the gaps between buffers must stay so. */
#ifndef KEEL_BACKEND_CHECK_RIG_H
#define KEEL_BACKEND_CHECK_RIG_H

#include "backend/device.h"
#include "base/rng.h"

typedef struct op_rig op_rig;

/* Opens both devices. One rig serves any number of cases. */
MUST_USE status rig_create(const device_info *info, op_rig **rig, diag *d);
void rig_close(op_rig *rig);     /* takes NULL too */
device *rig_device(op_rig *rig); /* the one under test */

/* The calls below return only if all is well. Otherwise they give up, and call this handler, which
 * jumps out of the case. The rig owns all memory, so none is lost, and can begin another case.
 * ERR_UNSUPPORTED means that the device lacks the op. */
typedef void rig_handler(void *context, const diag *why);
void rig_on_trouble(op_rig *rig, rig_handler *handler, void *context);

/* A case: begin, add buffers, bind, then any number of write, run and compare, then end. */
void rig_begin(op_rig *rig, const step_limits *limits, const char *format, ...) PRINTF_LIKE(3, 4);
buffer_id rig_buffer(op_rig *rig, buffer_role role, dtype type, uint32_t width, uint64_t rows);
void rig_bind(op_rig *rig, const op *o);
void rig_end(op_rig *rig);

/* Seeded by the case's name. */
rng *rig_random(op_rig *rig);

/* Room for a buffer's bytes, until the next call; rig_write sends them to both devices. */
void *rig_draft(op_rig *rig, buffer_id id);
void rig_write(op_rig *rig, buffer_id id);

/* Writes random values of any type, of about this size. */
void rig_fill(op_rig *rig, buffer_id id, float size);

/* An empty record to add spans to; rig_run runs it on both devices. */
step *rig_step(op_rig *rig);
void rig_run(op_rig *rig);

/* Gives each device the other's page of a cache, by way of the portable order. */
void rig_swap_page(op_rig *rig, buffer_id id, uint32_t page);

/* Each of the first `rows` rows has a root mean square error of at most `tolerance` times that of
 * the reference's values. The other rows, which the op must leave alone, are equal. */
void rig_compare(op_rig *rig, buffer_id id, uint32_t rows, double tolerance);

/* The leaders that the device finds in these rows are those of the reference's values. */
void rig_compare_leaders(op_rig *rig, buffer_id id, uint32_t rows);

#endif
