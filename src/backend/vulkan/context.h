/* context.h: an open Vulkan device, and the parts of the back end that work on it.
 *
 * Shaders reach memory by address, in push constants, so there are no descriptors and no limit on
 * a matrix but that on a block. Every part's close also takes a part that failed to open. */
#ifndef KEEL_BACKEND_VULKAN_CONTEXT_H
#define KEEL_BACKEND_VULKAN_CONTEXT_H

#include "backend/vulkan/adapter.h"
#include "backend/vulkan/shaders.h"

#define VULKAN_SLOTS 4
#define VULKAN_SLOT_BYTES (4 * MIB)
#define VULKAN_SLOT_COMMANDS 64 /* so that its command buffer does not grow with use */
#define VULKAN_MAX_PIPELINES 1024
#define VULKAN_MAX_ARGS_BYTES 128 /* the push constants that every device has */
#define VULKAN_TABLES_BLOCK MAX_BLOCKS

typedef struct {
    VkBuffer buffer;
    VkDeviceMemory memory;
    VkDeviceAddress address; /* of a block */
    void *mapped;            /* of staging memory */
} vulkan_buffer;

/* One submission in flight, with the pinned memory that it may copy from or to. */
typedef struct {
    vulkan_buffer staging;
    VkCommandBuffer commands;
    VkFence done;
    uint64_t used_bytes; /* of the staging memory */
    uint32_t n_commands; /* above 0 while it is being recorded */
    bool busy;           /* it has been submitted */
} vulkan_slot;

/* Recorded launches, in parts that are each short enough for a GPU's watchdog. */
typedef struct {
    VkCommandBuffer *parts;
    uint32_t n_parts;
} vulkan_sequence;

typedef struct {
    vulkan_kernel kernel;
    VkPipeline handle; /* null until it is built */
} vulkan_pipeline;

typedef struct {
    device base;
    vulkan_api vk;
    vulkan_adapter adapter;
    VkDevice handle;
    vulkan_buffer blocks[MAX_BLOCKS + 1];
    uint64_t taken_by_heap[VK_MAX_MEMORY_HEAPS];
    bool has_tables[DTYPE_LIMIT];

    VkQueue queue;
    VkCommandPool pool;
    vulkan_slot slots[VULKAN_SLOTS];
    uint32_t next_slot;
    uint64_t step_began, *step_estimate; /* for pace_wait, if a small step is under way */
    /* Why the queue stopped, if it has. Work may then still be running, so from then on nothing
     * is submitted, waited for or destroyed. */
    diag lost;

    VkPipelineLayout layout;
    VkPipelineCache cache;
    size_t cached_bytes; /* its size on disk */
    vulkan_pipeline pipelines[VULKAN_MAX_PIPELINES];
    uint32_t n_pipelines;
    uint32_t builders; /* threads that compile them */
} vulkan_device;

static inline vulkan_device *vulkan_of(device *dev) {
    return (vulkan_device *)dev;
}

static inline uint64_t vulkan_address(const vulkan_device *dev, address at) {
    return dev->blocks[at.block].address + at.offset;
}

/* memory.c. A failure leaves the buffer empty, and an empty one may be destroyed. */

MUST_USE status vulkan_block_create(vulkan_device *dev, uint64_t bytes, vulkan_buffer *b, diag *d);
MUST_USE status vulkan_staging_create(vulkan_device *dev, uint64_t bytes, vulkan_buffer *b,
                                      diag *d);
void vulkan_buffer_destroy(vulkan_device *dev, vulkan_buffer *b);

/* queue.c. Work runs in the order of the calls, and is submitted when a slot fills or at a flush.
 */

MUST_USE status vulkan_queue_open(vulkan_device *dev, diag *d);
void vulkan_queue_close(vulkan_device *dev);

/* Gives a slot in which to record one thing, after all before it; and `bytes` of its staging
 * memory, no more than it has, from `*offset` on. With no bytes, `offset` may be NULL. */
MUST_USE status vulkan_claim(vulkan_device *dev, uint64_t bytes, vulkan_slot **slot,
                             uint64_t *offset, diag *d);

/* Whether a claim would go to the slot that is being recorded. */
bool vulkan_has_room(const vulkan_device *dev, uint64_t bytes);

/* Submits what has been recorded, and after it `then`, unless that is null. */
MUST_USE status vulkan_flush(vulkan_device *dev, const vulkan_sequence *then, diag *d);
MUST_USE status vulkan_wait(vulkan_device *dev, diag *d);

/* From the device's pool. */
MUST_USE status vulkan_commands_create(vulkan_device *dev, VkCommandBuffer *commands, diag *d);

/* Makes what is recorded next wait for all that came before, and see what it wrote. The second is
 * cheaper, and for launches alone. */
void vulkan_barrier(const vulkan_device *dev, VkCommandBuffer commands);
void vulkan_shader_barrier(const vulkan_device *dev, VkCommandBuffer commands);

/* transfer.c */

MUST_USE status vulkan_zero(vulkan_device *dev, uint32_t block, uint64_t bytes, diag *d);

/* Records an upload that fits a slot, of the source's bytes from `offset` on. */
MUST_USE status vulkan_upload_piece(vulkan_device *dev, address to, byte_source from,
                                    uint64_t offset, uint64_t bytes, diag *d);

/* The entries of vulkan_backend with the same names. */
MUST_USE status vulkan_copy(device *base, address to, address from, uint64_t bytes, diag *d);
MUST_USE status vulkan_upload(device *base, address to, byte_source from, uint64_t bytes, diag *d);
MUST_USE status vulkan_download(device *base, void *out, address from, uint64_t bytes, diag *d);
MUST_USE status vulkan_gather_pieces(device *base, const device_piece *pieces, size_t n, diag *d);

/* pipelines.c. They are first wanted, then built side by side, and last as the device. */

MUST_USE status vulkan_pipelines_open(vulkan_device *dev, diag *d);
void vulkan_pipelines_close(vulkan_device *dev);
MUST_USE status vulkan_want_pipeline(vulkan_device *dev, const vulkan_kernel *kernel, diag *d);
MUST_USE status vulkan_build_pipelines(vulkan_device *dev, diag *d);

/* Records that the next dispatch uses a pipeline that has been built, with these arguments. */
void vulkan_use_pipeline(const vulkan_device *dev, VkCommandBuffer commands,
                         const vulkan_kernel *kernel, const void *args, size_t args_bytes);

/* pipeline_cache.c. A file that cannot be read or written only costs time. */

MUST_USE status vulkan_cache_open(vulkan_device *dev, diag *d);
void vulkan_cache_save(vulkan_device *dev);

/* weights.c. Shaders find a quantised type's levels and its repacking map in one small block. */

uint64_t vulkan_tables_bytes(void);
MUST_USE status vulkan_load_tables(vulkan_device *dev, dtype type, diag *d);
uint64_t vulkan_levels_address(const vulkan_device *dev, dtype type);

/* A kernel that reads weights of this type, and the one that vulkan_write needs for it. */
vulkan_kernel vulkan_weight_kernel(shader_id shader, uint32_t threads, dtype type);
vulkan_kernel vulkan_repack_kernel(dtype type);

MUST_USE status vulkan_write(runner *r, buffer_id id, uint64_t rows, byte_source from, diag *d);

#endif
