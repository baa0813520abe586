/* The queue, fed through a ring of slots: the host fills one while the device works on another. */
#include "backend/vulkan/context.h"

#include "backend/pace.h"
#include "base/clock.h"

#include <string.h>

#define OUR_STAGES (VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT)
#define OUR_WRITES (VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT)
#define OUR_READS (VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT)

status vulkan_commands_create(vulkan_device *dev, VkCommandBuffer *commands, diag *d) {
    VkCommandBufferAllocateInfo info = {VK_TYPE(COMMAND_BUFFER_ALLOCATE_INFO),
                                        .commandPool = dev->pool, .commandBufferCount = 1};
    return vulkan_check(dev->vk.AllocateCommandBuffers(dev->handle, &info, commands),
                        "make a command buffer", d);
}

static status open_slot(vulkan_device *dev, vulkan_slot *slot, diag *d) {
    TRY(vulkan_staging_create(dev, VULKAN_SLOT_BYTES, &slot->staging, d));
    memset(slot->staging.mapped, 0, VULKAN_SLOT_BYTES); /* so that the pages are really there */
    TRY(vulkan_commands_create(dev, &slot->commands, d));
    VkFenceCreateInfo info = {VK_TYPE(FENCE_CREATE_INFO)};
    VkFence fence;
    TRY(vulkan_check(dev->vk.CreateFence(dev->handle, &info, NULL, &fence), "make a fence", d));
    slot->done = fence;
    return OK;
}

status vulkan_queue_open(vulkan_device *dev, diag *d) {
    dev->vk.GetDeviceQueue(dev->handle, dev->adapter.queue_family, 0, &dev->queue);
    VkCommandPoolCreateInfo info = {VK_TYPE(COMMAND_POOL_CREATE_INFO),
                                    .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                    .queueFamilyIndex = dev->adapter.queue_family};
    VkCommandPool pool;
    TRY(vulkan_check(dev->vk.CreateCommandPool(dev->handle, &info, NULL, &pool),
                     "make a command pool", d));
    dev->pool = pool;
    for (uint32_t i = 0; i < VULKAN_SLOTS; i++)
        TRY(open_slot(dev, &dev->slots[i], d));
    return OK;
}

void vulkan_queue_close(vulkan_device *dev) {
    dev->vk.DestroyCommandPool(dev->handle, dev->pool, NULL);
    for (uint32_t i = 0; i < VULKAN_SLOTS; i++) {
        dev->vk.DestroyFence(dev->handle, dev->slots[i].done, NULL);
        vulkan_buffer_destroy(dev, &dev->slots[i].staging);
    }
}

/* The host is among the readers, since a download may be the last thing in a slot. */
void vulkan_barrier(const vulkan_device *dev, VkCommandBuffer commands) {
    VkMemoryBarrier barrier = {VK_TYPE(MEMORY_BARRIER), .srcAccessMask = OUR_WRITES,
                               .dstAccessMask = OUR_READS | OUR_WRITES | VK_ACCESS_HOST_READ_BIT};
    dev->vk.CmdPipelineBarrier(commands, OUR_STAGES, OUR_STAGES | VK_PIPELINE_STAGE_HOST_BIT, 0, 1,
                               &barrier, 0, NULL, 0, NULL);
}

void vulkan_shader_barrier(const vulkan_device *dev, VkCommandBuffer commands) {
    VkMemoryBarrier barrier = {VK_TYPE(MEMORY_BARRIER), .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT,
                               .dstAccessMask =
                                   VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
    VkPipelineStageFlags shaders = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
    dev->vk.CmdPipelineBarrier(commands, shaders, shaders, 0, 1, &barrier, 0, NULL, 0, NULL);
}

/* After a call on the queue has failed, nobody knows which work has run. */
static status check_or_lose(vulkan_device *dev, VkResult result, const char *what, diag *d) {
    status checked = vulkan_check(result, what, d);
    if (checked != OK)
        dev->lost = *d;
    return checked;
}

static status wait_for_slot(vulkan_device *dev, vulkan_slot *slot, diag *d) {
    if (dev->lost.code != OK) {
        *d = dev->lost;
        return d->code;
    }
    if (!slot->busy)
        return OK;
    VkResult result = dev->vk.WaitForFences(dev->handle, 1, &slot->done, VK_TRUE, UINT64_MAX);
    TRY(check_or_lose(dev, result, "finish its work", d));
    slot->busy = false;
    watch_end(watch_pause()); /* That was progress, so the stall deadline starts afresh. */
    return check_or_lose(dev, dev->vk.ResetFences(dev->handle, 1, &slot->done), "reset a fence", d);
}

static bool newest_is_done(void *context) {
    vulkan_device *dev = context;
    const vulkan_slot *newest = &dev->slots[(dev->next_slot + VULKAN_SLOTS - 1) % VULKAN_SLOTS];
    return !newest->busy || dev->vk.GetFenceStatus(dev->handle, newest->done) != VK_NOT_READY;
}

status vulkan_wait(vulkan_device *dev, diag *d) {
    TRY(vulkan_flush(dev, NULL, d));
    uint64_t *estimate = dev->lost.code == OK ? dev->step_estimate : NULL;
    dev->step_estimate = NULL;
    bool late = estimate && !pace_wait(dev->step_began, estimate, newest_is_done, dev);
    /* The newest first, so that there is one wake-up. */
    for (uint32_t age = 1; age <= VULKAN_SLOTS; age++)
        TRY(wait_for_slot(dev, &dev->slots[(dev->next_slot + VULKAN_SLOTS - age) % VULKAN_SLOTS],
                          d));
    if (late)
        pace_missed(dev->step_began, estimate);
    return OK;
}

/* Every submission has a slot's fence, so that no wait is for more than a few of them. */
status vulkan_flush(vulkan_device *dev, const vulkan_sequence *then, diag *d) {
    uint32_t n_parts = then ? then->n_parts : 0, part = 0;
    while (part < n_parts || dev->slots[dev->next_slot].n_commands > 0) {
        vulkan_slot *slot = &dev->slots[dev->next_slot];
        TRY(wait_for_slot(dev, slot, d));
        VkCommandBuffer commands[2];
        VkSubmitInfo info = {VK_TYPE(SUBMIT_INFO), .pCommandBuffers = commands};
        if (slot->n_commands > 0) {
            vulkan_barrier(dev, slot->commands);
            TRY(check_or_lose(dev, dev->vk.EndCommandBuffer(slot->commands), "record work", d));
            commands[info.commandBufferCount++] = slot->commands;
        }
        if (part < n_parts)
            commands[info.commandBufferCount++] = then->parts[part++];
        slot->n_commands = 0;
        slot->busy = true;
        dev->next_slot = (dev->next_slot + 1) % VULKAN_SLOTS;
        VkResult result = dev->vk.QueueSubmit(dev->queue, 1, &info, slot->done);
        TRY(check_or_lose(dev, result, "queue work", d));
    }
    return OK;
}

bool vulkan_has_room(const vulkan_device *dev, uint64_t bytes) {
    const vulkan_slot *slot = &dev->slots[dev->next_slot];
    return slot->n_commands > 0 && slot->n_commands < VULKAN_SLOT_COMMANDS &&
           slot->used_bytes + bytes <= VULKAN_SLOT_BYTES;
}

status vulkan_claim(vulkan_device *dev, uint64_t bytes, vulkan_slot **slot, uint64_t *offset,
                    diag *d) {
    if (!vulkan_has_room(dev, bytes))
        TRY(vulkan_flush(dev, NULL, d));
    vulkan_slot *open = &dev->slots[dev->next_slot];
    TRY(wait_for_slot(dev, open, d));
    if (open->n_commands == 0) {
        VkCommandBufferBeginInfo info = {VK_TYPE(COMMAND_BUFFER_BEGIN_INFO),
                                         .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
        VkResult result = dev->vk.BeginCommandBuffer(open->commands, &info);
        TRY(check_or_lose(dev, result, "record work", d));
        open->used_bytes = 0;
    }
    vulkan_barrier(dev, open->commands);
    *slot = open;
    if (offset)
        *offset = open->used_bytes;
    open->used_bytes += round_up(bytes, DEVICE_ALIGN);
    open->n_commands++;
    return OK;
}
