#include "server/reading.h"

reading take_reading(const service *s) {
    reading taken = {0};
    engine_stats(s->model.engine, &taken.now);
    engine_measure(s->model.engine, taken.peak_bytes);
    return taken;
}

const char *const memory_uses[N_MEMORY_USES] = {"weights", "cache", "state", "scratch", "runtime"};

uint64_t planned_bytes(const device_usage *device, size_t use) {
    const uint64_t bytes[N_MEMORY_USES] = {device->weights_bytes, device->kv_bytes,
                                           device->state_bytes, device->scratch_bytes,
                                           device->runtime_bytes};
    return bytes[use];
}
