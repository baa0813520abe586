/* traffic.h: the bytes that a step must read, and how soon the devices' memory can give them. */
#ifndef KEEL_ENGINE_TRAFFIC_H
#define KEEL_ENGINE_TRAFFIC_H

#include "engine/engine.h"
#include "plan/plan.h"

/* For `rows` tokens of `spans` sequences, whose mean length is `depth`. */
double op_traffic(const engine *e, const op *o, uint32_t rows, uint32_t spans, double depth);

/* Fills e->bandwidth, before the plan's memory is taken. A failure is only logged. */
void measure_bandwidth(engine *e);

#endif
