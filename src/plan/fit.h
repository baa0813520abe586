/* fit.h: the part of planning that chooses: it lays the program out at several shapes. Every
 * function leaves the plan at the last shape that it tried. */
#ifndef KEEL_PLAN_FIT_H
#define KEEL_PLAN_FIT_H

#include "plan/layout.h"

#define LEAST_LANDING_BYTES (64 * MIB)

typedef struct {
    plan *plan;
    const plan_request *request;
} planner;

/* Which limits a shape must keep to. */
enum {
    ON_GPU = 1, /* every one */
    ON_HOST = 2,
    ON_BOTH = ON_GPU | ON_HOST,
    WITH_MARGIN = 4,               /* what fitting leaves to other programs */
    WITH_SLACK = WITH_MARGIN << 1, /* free RAM drifts, and advice must still hold a minute later */
};

/* shape.c */

/* Contexts are multiples of this. */
uint32_t context_unit(const plan_request *r);

/* Works out what follows from a shape's choices, and lays it out. */
MUST_USE status try_shape(const planner *pl, plan_shape shape, diag *d);

/* fit.c */

/* Of the plan as it is laid out. */
bool device_fits(const planner *pl, uint32_t device_index, unsigned limits);
bool steps_fit(const plan *p);

bool fits(const planner *pl, plan_shape shape, unsigned limits);

/* Each moves as little to the host as will fit the GPU, and all that it can if nothing does. */
plan_shape spill_experts(const planner *pl, plan_shape shape, unsigned margin);
plan_shape spill_layers(const planner *pl, plan_shape shape, unsigned margin);

/* The placement of last resort, with no margin and no streaming. It may still not fit. */
plan_shape squeeze(const planner *pl, plan_shape wanted);

/* The largest context, up to the one wanted, that fits when squeezed; or 0. */
uint32_t largest_context(const planner *pl, plan_shape wanted, unsigned limits);

/* With the least context that fitting may give it. */
plan_shape least_shape(const planner *pl, plan_shape wanted);

/* Changes what the request leaves open. The result may still not fit. */
plan_shape fit_shape(const planner *pl, plan_shape wanted);

/* refusal.c */

/* Lays out a shape that does not fit even when squeezed, and writes why, and what would. */
MUST_USE status refuse(const planner *pl, plan_shape wanted, diag *d);

#endif
