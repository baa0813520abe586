/* gpu.h: the parts of the GPU back end that do not depend on the vendor. A vendor's file supplies
 * the driver, the compiled kernels and the list of devices, and takes the rest from here.
 *
 * All kernels go to one stream, in order. The driver only ever copies pinned host memory. */
#ifndef KEEL_BACKEND_GPU_GPU_H
#define KEEL_BACKEND_GPU_GPU_H

#include "backend/device.h"
#include "backend/gpu/driver.h"
#include "backend/gpu/kernels/kernels.h"

#define STAGING_SLOTS 4
#define STAGING_BYTES (2 * MIB) /* in each */

#define KERNEL_ID(name, threads, args) KERNEL_##name,
typedef enum { GPU_KERNELS(KERNEL_ID) N_KERNELS } kernel_id;
#undef KERNEL_ID

#define MODULE_ID(name) MODULE_##name,
enum { GPU_MODULES(MODULE_ID) N_MODULES };
#undef MODULE_ID

typedef struct {
    uint8_t *memory;
    gpu_event *done; /* recorded after the last copy that used it */
} staging_slot;

/* Launches that have a few variants, of which the fastest depends on the chip. Variant 0 of each
 * is what a device that is not timed gets. */
typedef enum {
    CHOICE_MATVEC_BLOCKS, /* these three double the blocks for each unit, this many times */
    CHOICE_BATCH_BLOCKS,
    CHOICE_ATTEND_BLOCKS,
    CHOICE_SMALL_TILES, /* 1: never the large ones */
    CHOICE_NO_THIN,     /* 1: never matmul_thin, which is slow without matrix units */
    N_CHOICES
} launch_choice;

typedef struct {
    device base;
    const gpu_driver *driver;
    int ordinal;
    gpu_context *context;
    gpu_stream *stream;
    gpu_module *modules[N_MODULES];
    gpu_function *kernels[N_KERNELS];
    gpu_pointer blocks[MAX_BLOCKS];
    staging_slot staging[STAGING_SLOTS];
    uint32_t next_slot;
    gpu_event *idle;
    /* If the queued work is one small step: when it began, and how long its like has taken. */
    uint64_t step_began;
    uint64_t *step_estimate;
    bool launches_early; /* only while recording: in a large step, blocks would land unevenly */
    uint8_t variants[N_CHOICES];
    char timing_key[160]; /* names the card and its driver, if the variants are to be timed */
} gpu_device;

#define GPU_TRY(gpu, function, doing, ...)                                                         \
    TRY(driver_check((gpu)->driver, (gpu)->driver->function(__VA_ARGS__), doing, d))

static inline gpu_pointer gpu_address(const gpu_device *gpu, address at) {
    return gpu->blocks[at.block] + at.offset;
}

/* A device address as kernel arguments have it. */
static inline void *as_argument(gpu_pointer p) {
    return (void *)(uintptr_t)p; /* NOLINT(performance-no-int-to-ptr): never followed on the host */
}

/* device.c. Between them the images hold every kernel; a NULL ends them early. */
MUST_USE status gpu_open(const gpu_driver *driver, const void *const images[N_MODULES], int ordinal,
                         device **dev, diag *d);
void gpu_close(device *dev);
MUST_USE status gpu_enter(gpu_device *gpu, diag *d); /* binds the calling thread to the device */
MUST_USE status gpu_take(device *dev, uint64_t bytes, diag *d);
MUST_USE status gpu_free_bytes(device *dev, uint64_t *bytes, diag *d);
MUST_USE status gpu_wait(device *dev, diag *d);

typedef struct {
    uint32_t x, y, z;
} grid;

MUST_USE status gpu_launch(gpu_device *gpu, kernel_id kernel, grid blocks, void *args, diag *d);

/* transfer.c */
MUST_USE status gpu_upload(gpu_device *gpu, gpu_pointer to, byte_source from, uint64_t offset,
                           uint64_t bytes, diag *d);
MUST_USE status gpu_copy(device *dev, address to, address from, uint64_t bytes, diag *d);
MUST_USE status gpu_write(runner *r, buffer_id id, uint64_t rows, byte_source from, diag *d);
MUST_USE status gpu_upload_at(device *dev, address to, byte_source from, uint64_t bytes, diag *d);
MUST_USE status gpu_gather(device *dev, const device_piece *pieces, size_t n, diag *d);
MUST_USE status gpu_download(device *dev, void *out, address from, uint64_t bytes, diag *d);

/* Rearranges `count` of a matrix's blocks, from number `first` on, which lie at `blocks` as the
 * file has them. */
MUST_USE status gpu_repack(runner *r, buffer_id id, gpu_pointer blocks, uint64_t first,
                           uint64_t count, diag *d);

/* link.c */
extern const link_functions gpu_link;

/* runner.c */
MUST_USE status gpu_supports(const program *p, const op *o, diag *d);
uint64_t gpu_workspace_bytes(const device_info *info, const stage *s);
MUST_USE status gpu_bind(device *dev, const stage *s, runner **r, diag *d);
void gpu_unbind(runner *r);
MUST_USE status gpu_run(runner *r, const step *s, diag *d);
MUST_USE status gpu_times(runner *r, double *op_ns, diag *d);
MUST_USE status gpu_find_leaders(runner *r, address rows, uint32_t width, uint32_t n_rows,
                                 address *found, diag *d);
void gpu_reorder(const runner *r, const op *o, buffer_id id, const reordering *change);

/* The part of a vendor's `backend` that is the same for all. */
#define GPU_BACKEND_FUNCTIONS                                                                      \
    .supports = gpu_supports, .buffer_bytes = buffer_bytes,                                        \
    .workspace_bytes = gpu_workspace_bytes, .close = gpu_close, .take = gpu_take,                  \
    .free_bytes = gpu_free_bytes, .copy = gpu_copy, .upload = gpu_upload_at,                       \
    .download = gpu_download, .gather = gpu_gather, .wait = gpu_wait, .bind = gpu_bind,            \
    .unbind = gpu_unbind, .write = gpu_write, .run = gpu_run, .times = gpu_times,                  \
    .find_leaders = gpu_find_leaders, .reorder = gpu_reorder

#endif
