/* reading.h: the engine's figures at one moment, which /metrics and /status both show. */
#ifndef KEEL_SERVER_READING_H
#define KEEL_SERVER_READING_H

#include "server/request.h"

/* Taken once, since a reply is written twice and must not change in between. */
typedef struct {
    engine_statistics now;
    uint64_t peak_bytes[ENGINE_MAX_DEVICES];
} reading;

reading take_reading(const service *s);

/* The lines of a device's plan: their names, and their sizes. */
#define N_MEMORY_USES 5
extern const char *const memory_uses[N_MEMORY_USES];
uint64_t planned_bytes(const device_usage *device, size_t use);

#endif
