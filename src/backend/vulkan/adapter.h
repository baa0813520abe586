/* adapter.h: the physical devices that can run our shaders, and what they offer. */
#ifndef KEEL_BACKEND_VULKAN_ADAPTER_H
#define KEEL_BACKEND_VULKAN_ADAPTER_H

#include "backend/device.h"
#include "backend/vulkan/api.h"

/* Shaders keep offsets within a buffer in 32 bits. */
#define VULKAN_MAX_BLOCK_BYTES (4 * GIB - DEVICE_ALIGN)

#define MAX_QUEUE_FAMILIES 16

/* Valid while the API that found it is open. */
typedef struct {
    VkPhysicalDevice handle;
    char name[VK_MAX_PHYSICAL_DEVICE_NAME_SIZE];
    char driver[96]; /* with its version */
    VkPhysicalDeviceType type;
    uint8_t uuid[VK_UUID_SIZE], cache_uuid[VK_UUID_SIZE];
    char pci_address[16]; /* as sysfs spells it; empty if unknown */
    uint32_t queue_family;
    uint32_t units;     /* compute units: a guess, unless a vendor's extension tells */
    uint64_t most_work; /* multiply-adds in one submission */

    uint32_t subgroup;  /* the size that all shaders run with */
    bool pins_subgroup; /* the device has several, so pipelines must ask for it */
    uint32_t lanes;     /* how many of a subgroup shuffle together */
    uint32_t tile;      /* the side of its cooperative matrices; 0 if we use none */
    uint32_t shared_bytes;
    bool small_tiles; /* a software driver takes longer to compile large ones than they save */

    VkPhysicalDeviceMemoryProperties memory;
    uint32_t heaps[VK_MAX_MEMORY_HEAPS], n_heaps; /* where blocks go, the best first */
    /* RADV on an APU: its heaps are a fiction, and only the local one's memory can lie in both the
     * carve-out and the host's. So every block is of that kind, and has all their room. */
    bool pools_heaps;
    uint64_t max_block_bytes;
    bool has_budget; /* VK_EXT_memory_budget */
} vulkan_adapter;

static inline bool vulkan_shares_host_memory(const vulkan_adapter *a) {
    return a->type == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU ||
           a->type == VK_PHYSICAL_DEVICE_TYPE_CPU;
}

/* adapter.c */

/* The order gives the devices their numbers: discrete, integrated, software; or else that of
 * GGML_VK_VISIBLE_DEVICES. Finding none is an error: ERR_UNSUPPORTED if there simply is none. */
MUST_USE status vulkan_find_adapters(const vulkan_api *vk, vulkan_adapter found[MAX_DEVICES],
                                     uint32_t *count, diag *d);

/* features.c */

/* Fills in all but the memory from `a->handle`. Returns what the device lacks, or NULL. */
const char *vulkan_find_features(const vulkan_api *vk, vulkan_adapter *a);

/* Makes a logical device with one compute queue and the features that the shaders use. */
MUST_USE status vulkan_create_device(const vulkan_api *vk, const vulkan_adapter *a, VkDevice *out,
                                     diag *d);

/* heaps.c. Arrays "by heap" follow `a->heaps`. */

void vulkan_find_heaps(const vulkan_api *vk, vulkan_adapter *a);
uint64_t vulkan_total_bytes(const vulkan_adapter *a);

/* What this process may still take: the driver's budget if it keeps one, and never more than the
 * heap less what has been taken. */
void vulkan_free_by_heap(const vulkan_api *vk, const vulkan_adapter *a, const uint64_t *taken,
                         uint64_t *free_bytes);

/* How much is sure to fit there, in blocks of any allowed size. */
uint64_t vulkan_usable_bytes(const vulkan_adapter *a, const uint64_t *free_by_heap);

#endif
