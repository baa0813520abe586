/* The devices "Vulkan0" and up: listing, opening, and blocks. */
#include "backend/budget.h"
#include "backend/registry.h"
#include "backend/vulkan/runner.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Allowances for the driver itself, with its compiler, pipelines and command buffers. */
#define DRIVER_DEVICE_BYTES (128 * MIB)
#define DRIVER_HOST_BYTES (384 * MIB)

static device_info describe(const vulkan_api *vk, const vulkan_adapter *a, uint32_t index) {
    uint64_t nothing_taken[VK_MAX_MEMORY_HEAPS] = {0}, free_by_heap[VK_MAX_MEMORY_HEAPS];
    vulkan_free_by_heap(vk, a, nothing_taken, free_by_heap);
    device_info info = {.backend = &vulkan_backend,
                        .index = index,
                        .units = a->units,
                        .is_host = vulkan_shares_host_memory(a),
                        .only_if_named = a->type == VK_PHYSICAL_DEVICE_TYPE_CPU,
                        .total_bytes = vulkan_total_bytes(a),
                        .free_bytes = vulkan_usable_bytes(a, free_by_heap),
                        .max_block_bytes = a->max_block_bytes,
                        .reserve_bytes = DRIVER_DEVICE_BYTES,
                        .host_bytes = DRIVER_HOST_BYTES + VULKAN_SLOTS * VULKAN_SLOT_BYTES};
    snprintf(info.name, sizeof info.name, "Vulkan%" PRIu32, index);
    snprintf(info.description, sizeof info.description, "%s", a->name);
    snprintf(info.driver, sizeof info.driver, "%s", a->driver);
    memcpy(info.uuid, a->uuid, sizeof info.uuid);
    snprintf(info.pci_address, sizeof info.pci_address, "%s", a->pci_address);
    budget_for_vulkan(&info);
    return info;
}

static status list(device_info *found, uint32_t capacity, uint32_t *count, diag *d) {
    vulkan_api vk;
    vulkan_adapter adapters[MAX_DEVICES];
    *count = 0;
    TRY(vulkan_api_open(&vk, d));
    status result = vulkan_find_adapters(&vk, adapters, count, d);
    *count = MIN(*count, capacity);
    for (uint32_t i = 0; i < *count; i++)
        found[i] = describe(&vk, &adapters[i], i);
    vulkan_api_close(&vk);
    return result;
}

static void close_device(device *base) {
    vulkan_device *dev = vulkan_of(base);
    diag ignored;
    /* Tearing down a lost device can hang, so that is left to the end of the process. */
    if (vulkan_wait(dev, &ignored) == OK) {
        if (dev->handle) {
            vulkan_pipelines_close(dev);
            vulkan_queue_close(dev);
            for (size_t i = 0; i < COUNT(dev->blocks); i++)
                vulkan_buffer_destroy(dev, &dev->blocks[i]);
            dev->vk.DestroyDevice(dev->handle, NULL);
        }
        vulkan_api_close(&dev->vk);
    }
    free(dev);
}

static status open_parts(vulkan_device *dev, const device_info *info, diag *d) {
    vulkan_adapter adapters[MAX_DEVICES];
    uint32_t count;
    TRY(vulkan_api_open(&dev->vk, d));
    TRY(vulkan_find_adapters(&dev->vk, adapters, &count, d));
    if (info->index >= count)
        return fail(d, ERR_DEVICE, "%s is gone; see --list-devices", info->name);
    dev->adapter = adapters[info->index];
    TRY(vulkan_create_device(&dev->vk, &dev->adapter, &dev->handle, d));
    TRY(vulkan_queue_open(dev, d));
    TRY(vulkan_block_create(dev, vulkan_tables_bytes(), &dev->blocks[VULKAN_TABLES_BLOCK], d));
    return vulkan_pipelines_open(dev, d);
}

static status open_device(const device_info *info, device **out, diag *d) {
    vulkan_device *dev = calloc(1, sizeof *dev);
    if (!dev)
        return fail(d, ERR_MEMORY, "no memory to open %s; free some", info->name);
    status result = open_parts(dev, info, d);
    if (result == OK)
        *out = &dev->base;
    else
        close_device(&dev->base);
    return result;
}

static status free_bytes(device *base, uint64_t *bytes, diag *d) {
    (void)d;
    vulkan_device *dev = vulkan_of(base);
    uint64_t by_heap[VK_MAX_MEMORY_HEAPS];
    vulkan_free_by_heap(&dev->vk, &dev->adapter, dev->taken_by_heap, by_heap);
    *bytes = 0;
    for (uint32_t i = 0; i < dev->adapter.n_heaps; i++)
        *bytes += by_heap[i];
    return OK;
}

static status take(device *base, uint64_t bytes, diag *d) {
    vulkan_device *dev = vulkan_of(base);
    bytes = round_up(bytes, DEVICE_ALIGN);
    TRY(vulkan_block_create(dev, bytes, &dev->blocks[base->n_blocks], d));
    TRY(vulkan_zero(dev, base->n_blocks, bytes, d));
    return vulkan_wait(dev, d);
}

static status wait_idle(device *dev, diag *d) {
    return vulkan_wait(vulkan_of(dev), d);
}

const backend vulkan_backend = {
    .name = "Vulkan",
    .supports = vulkan_supports,
    .buffer_bytes = buffer_bytes,
    .workspace_bytes = vulkan_workspace_bytes,
    .list = list,
    .open = open_device,
    .close = close_device,
    .take = take,
    .free_bytes = free_bytes,
    .copy = vulkan_copy,
    .upload = vulkan_upload,
    .download = vulkan_download,
    .gather = vulkan_gather_pieces,
    .wait = wait_idle,
    .bind = vulkan_bind,
    .unbind = vulkan_unbind,
    .write = vulkan_write,
    .run = vulkan_run,
    .times = vulkan_times,
    .find_leaders = vulkan_find_leaders,
};
