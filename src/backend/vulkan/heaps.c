/* Where a device's blocks can go, and how much room is left there. */
#include "backend/vulkan/adapter.h"

static uint64_t heap_bytes(const vulkan_adapter *a, uint32_t i) {
    return a->memory.memoryHeaps[a->heaps[i]].size;
}

/* A card's other heaps are across the bus. An integrated GPU's are all the same memory, which its
 * driver divides so that games have something to call video memory. */
void vulkan_find_heaps(const vulkan_api *vk, vulkan_adapter *a) {
    VkPhysicalDeviceMemoryProperties2 memory = {VK_TYPE(PHYSICAL_DEVICE_MEMORY_PROPERTIES_2)};
    vk->GetPhysicalDeviceMemoryProperties2(a->handle, &memory);
    a->memory = memory.memoryProperties;
    uint64_t largest = 0;
    for (uint32_t i = 0; i < a->memory.memoryHeapCount; i++) {
        const VkMemoryHeap *heap = &a->memory.memoryHeaps[i];
        if ((heap->flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) && heap->size > largest) {
            a->heaps[0] = i;
            largest = heap->size;
        }
    }
    a->n_heaps = 1;
    for (uint32_t i = 0; vulkan_shares_host_memory(a) && i < a->memory.memoryHeapCount; i++) {
        if (i != a->heaps[0])
            a->heaps[a->n_heaps++] = i;
    }
    uint64_t limit = MIN(MIN(a->max_block_bytes, largest), VULKAN_MAX_BLOCK_BYTES);
    a->max_block_bytes = limit - limit % DEVICE_ALIGN;
}

uint64_t vulkan_total_bytes(const vulkan_adapter *a) {
    uint64_t total = 0;
    for (uint32_t i = 0; i < a->n_heaps; i++)
        total += heap_bytes(a, i);
    return total;
}

void vulkan_free_by_heap(const vulkan_api *vk, const vulkan_adapter *a, const uint64_t *taken,
                         uint64_t *free_bytes) {
    VkPhysicalDeviceMemoryBudgetPropertiesEXT budget = {
        VK_TYPE(PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT)};
    VkPhysicalDeviceMemoryProperties2 memory = {VK_TYPE(PHYSICAL_DEVICE_MEMORY_PROPERTIES_2),
                                                .pNext = &budget};
    if (a->has_budget)
        vk->GetPhysicalDeviceMemoryProperties2(a->handle, &memory);
    uint64_t sizes[VK_MAX_MEMORY_HEAPS] = {0}, allowed[COUNT(sizes)] = {0},
             used[COUNT(sizes)] = {0};
    for (uint32_t i = 0; i < a->n_heaps; i++) {
        uint32_t pool = a->pools_heaps ? 0 : i;
        sizes[pool] += heap_bytes(a, i);
        allowed[pool] += budget.heapBudget[a->heaps[i]];
        used[pool] += budget.heapUsage[a->heaps[i]];
    }
    for (uint32_t i = 0; i < a->n_heaps; i++) {
        free_bytes[i] = sizes[i] - MIN(sizes[i], taken[i]);
        if (a->has_budget)
            free_bytes[i] = MIN(free_bytes[i], allowed[i] - MIN(allowed[i], used[i]));
    }
}

/* A block goes to the first heap that holds it, so each heap but one can strand most of a block. */
uint64_t vulkan_usable_bytes(const vulkan_adapter *a, const uint64_t *free_by_heap) {
    uint64_t usable = free_by_heap[0];
    for (uint32_t i = 1; i < a->n_heaps; i++)
        usable += free_by_heap[i] - MIN(free_by_heap[i], a->max_block_bytes);
    return usable;
}
