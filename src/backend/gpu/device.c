/* Opening a GPU, its memory, launches and waits. */
#include "backend/gpu/gpu.h"
#include "backend/gpu/variants.h"
#include "backend/pace.h"

#include <stdlib.h>

static const struct {
    const char *name;
    uint32_t threads;
} kernel_table[N_KERNELS] = {
#define ROW(name, threads, args) {#name, threads},
    GPU_KERNELS(ROW)
#undef ROW
};

static status find_kernel(gpu_device *gpu, kernel_id id, diag *d) {
    int result = GPU_NOT_FOUND;
    for (size_t m = 0; m < N_MODULES && gpu->modules[m] && result == GPU_NOT_FOUND; m++)
        result =
            gpu->driver->module_find(&gpu->kernels[id], gpu->modules[m], kernel_table[id].name);
    return driver_check(gpu->driver, result, "load a kernel", d);
}

static status create_stream(gpu_device *gpu, diag *d) {
    const gpu_driver *driver = gpu->driver;
    int result = driver->stream_create(&gpu->stream, GPU_STREAM_NON_BLOCKING);
    if (result == GPU_OUT_OF_MEMORY && driver->vague_streams)
        return fail(d, ERR_DEVICE,
                    "%s could not create a stream, and does not say why; its runtime may not suit "
                    "this GPU or kernel, see `keel doctor`",
                    driver->name);
    return driver_check(driver, result, "create a stream", d);
}

static status set_up(gpu_device *gpu, const void *const images[N_MODULES], diag *d) {
    GPU_TRY(gpu, context_retain, "open the GPU", &gpu->context, gpu->ordinal);
    TRY(gpu_enter(gpu, d));
    TRY(create_stream(gpu, d));
    unsigned flags = GPU_EVENT_BLOCKING | GPU_EVENT_NO_TIMING;
    GPU_TRY(gpu, event_create, "create an event", &gpu->idle, flags);
    for (staging_slot *s = gpu->staging; s < gpu->staging + STAGING_SLOTS; s++) {
        GPU_TRY(gpu, pinned_allocate, "pin host memory", (void **)&s->memory, STAGING_BYTES, 0);
        GPU_TRY(gpu, event_create, "create an event", &s->done, flags);
    }
    for (size_t m = 0; m < N_MODULES && images[m]; m++)
        GPU_TRY(gpu, module_load, "load the kernels", &gpu->modules[m], images[m]);
    for (kernel_id id = 0; id < N_KERNELS; id++)
        TRY(find_kernel(gpu, id, d));
    return OK;
}

status gpu_open(const gpu_driver *driver, const void *const images[N_MODULES], int ordinal,
                device **dev, diag *d) {
    gpu_device *gpu = calloc(1, sizeof *gpu);
    if (!gpu)
        return fail(d, ERR_MEMORY, "no host memory to open the GPU; free some");
    gpu->driver = driver;
    gpu->ordinal = ordinal;
    status result = set_up(gpu, images, d);
    if (result == OK)
        *dev = &gpu->base;
    else
        gpu_close(&gpu->base);
    return result;
}

/* Errors are ignored: the device may be half open, or lost. */
static void tear_down(gpu_device *gpu) {
    const gpu_driver *driver = gpu->driver;
    driver->context_enter(gpu->context);
    if (gpu->idle) {
        if (driver->event_record(gpu->idle, gpu->stream) == 0)
            driver->event_wait(gpu->idle);
        driver->event_destroy(gpu->idle);
    }
    for (uint32_t i = 0; i < gpu->base.n_blocks; i++)
        driver->release(gpu->blocks[i]);
    for (size_t m = 0; m < N_MODULES && gpu->modules[m]; m++)
        driver->module_unload(gpu->modules[m]);
    for (staging_slot *s = gpu->staging; s < gpu->staging + STAGING_SLOTS; s++) {
        if (s->memory)
            driver->pinned_release(s->memory);
        if (s->done)
            driver->event_destroy(s->done);
    }
    if (gpu->stream)
        driver->stream_destroy(gpu->stream);
    driver->context_release(gpu->ordinal);
}

void gpu_close(device *dev) {
    gpu_device *gpu = (gpu_device *)dev;
    if (gpu->context)
        tear_down(gpu);
    free(gpu);
}

status gpu_enter(gpu_device *gpu, diag *d) {
    GPU_TRY(gpu, context_enter, "reach the GPU", gpu->context);
    return OK;
}

static status prepare_block(gpu_device *gpu, uint64_t bytes, diag *d) {
    GPU_TRY(gpu, fill, "clear memory", gpu->blocks[gpu->base.n_blocks], 0, bytes, gpu->stream);
    return gpu->base.n_blocks == 0 ? gpu_choose_variants(gpu, bytes, d) : OK;
}

status gpu_take(device *dev, uint64_t bytes, diag *d) {
    gpu_device *gpu = (gpu_device *)dev;
    gpu_pointer *block = &gpu->blocks[dev->n_blocks];
    TRY(gpu_enter(gpu, d));
    GPU_TRY(gpu, allocate, "take the planned memory", block, bytes);
    status result = prepare_block(gpu, bytes, d);
    if (result != OK)
        gpu->driver->release(*block);
    return result;
}

status gpu_free_bytes(device *dev, uint64_t *bytes, diag *d) {
    gpu_device *gpu = (gpu_device *)dev;
    size_t free_bytes, total_bytes;
    TRY(gpu_enter(gpu, d));
    GPU_TRY(gpu, memory_info, "measure free memory", &free_bytes, &total_bytes);
    *bytes = free_bytes;
    return OK;
}

status gpu_launch(gpu_device *gpu, kernel_id kernel, grid blocks, void *args, diag *d) {
    uint32_t threads = kernel_table[kernel].threads;
    if (gpu->launches_early)
        GPU_TRY(gpu, launch_early, "launch a kernel", gpu->kernels[kernel],
                (unsigned[]){blocks.x, blocks.y, blocks.z}, threads, gpu->stream, &args);
    else
        GPU_TRY(gpu, launch, "launch a kernel", gpu->kernels[kernel], blocks.x, blocks.y, blocks.z,
                threads, 1, 1, 0, gpu->stream, &args, NULL);
    return OK;
}

static bool is_idle(void *context) {
    const gpu_device *gpu = context;
    return gpu->driver->event_query(gpu->idle) == 0;
}

status gpu_wait(device *dev, diag *d) {
    gpu_device *gpu = (gpu_device *)dev;
    uint64_t *estimate = gpu->step_estimate;
    gpu->step_estimate = NULL;
    TRY(gpu_enter(gpu, d));
    GPU_TRY(gpu, event_record, "queue a wait", gpu->idle, gpu->stream);
    if (estimate && pace_wait(gpu->step_began, estimate, is_idle, gpu))
        return OK;
    GPU_TRY(gpu, event_wait, "finish its work", gpu->idle);
    if (estimate)
        pace_missed(gpu->step_began, estimate);
    return OK;
}
