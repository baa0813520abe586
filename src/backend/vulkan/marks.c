#include "backend/vulkan/marks.h"

static uint32_t clock_bits(const vulkan_device *dev) {
    VkQueueFamilyProperties families[MAX_QUEUE_FAMILIES];
    uint32_t count = COUNT(families);
    dev->vk.GetPhysicalDeviceQueueFamilyProperties(dev->adapter.handle, &count, families);
    return families[dev->adapter.queue_family].timestampValidBits;
}

status vulkan_marks_open(vulkan_device *dev, const stage *s, vulkan_marks *m, diag *d) {
    if (!s->timed)
        return OK;
    uint32_t bits = clock_bits(dev);
    if (bits == 0)
        return fail(d, ERR_UNSUPPORTED, "%s has no timestamps; leave out --profile",
                    dev->base.info.name);
    VkPhysicalDeviceProperties2 all = {VK_TYPE(PHYSICAL_DEVICE_PROPERTIES_2)};
    dev->vk.GetPhysicalDeviceProperties2(dev->adapter.handle, &all);
    VkQueryPoolCreateInfo info = {VK_TYPE(QUERY_POOL_CREATE_INFO),
                                  .queryType = VK_QUERY_TYPE_TIMESTAMP, .queryCount = s->n_ops + 1};
    VkQueryPool made;
    TRY(vulkan_check(dev->vk.CreateQueryPool(dev->handle, &info, NULL, &made), "time ops", d));
    *m = (vulkan_marks){.pool = made,
                        .n_ops = s->n_ops,
                        .tick_ns = all.properties.limits.timestampPeriod,
                        .tick_mask = UINT64_MAX >> (64 - bits)};
    return OK;
}

void vulkan_marks_close(vulkan_device *dev, vulkan_marks *m) {
    if (m->pool && dev->lost.code == OK)
        dev->vk.DestroyQueryPool(dev->handle, m->pool, NULL);
    *m = (vulkan_marks){0};
}

void vulkan_marks_record(const vulkan_device *dev, const vulkan_marks *m, VkCommandBuffer commands,
                         uint32_t n_done) {
    if (!m->pool)
        return;
    if (n_done == 0)
        dev->vk.CmdResetQueryPool(commands, m->pool, 0, m->n_ops + 1);
    dev->vk.CmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, m->pool, n_done);
}

status vulkan_marks_read(vulkan_device *dev, const vulkan_marks *m, double *op_ns, diag *d) {
    TRY(vulkan_wait(dev, d));
    for (uint32_t i = 0; i < m->n_ops; i++) {
        uint64_t ticks[2];
        VkResult result = dev->vk.GetQueryPoolResults(
            dev->handle, m->pool, i, COUNT(ticks), sizeof ticks, ticks, sizeof ticks[0],
            VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
        TRY(vulkan_check(result, "time ops", d));
        op_ns[i] = (double)((ticks[1] - ticks[0]) & m->tick_mask) * m->tick_ns;
    }
    return OK;
}
