/* fake_gpu.h: the reference back end posing as a GPU named "Fake0", which a test can watch, hold
 * up and break. Its blocks are small, so that a tiny model needs several. */
#ifndef KEEL_TESTS_SUPPORT_FAKE_GPU_H
#define KEEL_TESTS_SUPPORT_FAKE_GPU_H

#include "engine/core.h"

typedef struct {
    atomic_bool fails_to_open, lacks_attention, fails_to_run, fails_to_download;
    atomic_uint steps, rows, copies, most_spans; /* so far */
    atomic_uint downloads;                       /* but for those of leaders */
    uint64_t hidden_bytes; /* what its driver takes at the first step, unannounced */
} fake_gpu_state;

extern fake_gpu_state fake_gpu;

/* Resets the state, and lists the fake and the reference, the latter under the name "CPU". */
const device_choices *fake_gpu_devices(void);

/* Lets only `steps` more steps run; the one after them waits. */
void fake_gpu_allow(uint32_t steps);
#define FAKE_GPU_FREELY UINT32_MAX

/* Sleeps until a step waits to be allowed. */
void fake_gpu_await_held(void);

#endif
