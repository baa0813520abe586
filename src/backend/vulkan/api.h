/* api.h: the system's Vulkan loader, opened at run time, and one instance of it. */
#ifndef KEEL_BACKEND_VULKAN_API_H
#define KEEL_BACKEND_VULKAN_API_H

#include "base/diag.h"

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

/* Every function that we call on an instance or its devices, without its "vk". */
#define VULKAN_FUNCTIONS(X)                                                                        \
    X(AllocateCommandBuffers)                                                                      \
    X(AllocateMemory)                                                                              \
    X(BeginCommandBuffer)                                                                          \
    X(BindBufferMemory)                                                                            \
    X(CmdBindPipeline)                                                                             \
    X(CmdCopyBuffer)                                                                               \
    X(CmdDispatchBase)                                                                             \
    X(CmdFillBuffer)                                                                               \
    X(CmdPipelineBarrier)                                                                          \
    X(CmdPushConstants)                                                                            \
    X(CmdResetQueryPool)                                                                           \
    X(CmdWriteTimestamp)                                                                           \
    X(CreateBuffer)                                                                                \
    X(CreateCommandPool)                                                                           \
    X(CreateComputePipelines)                                                                      \
    X(CreateDevice)                                                                                \
    X(CreateFence)                                                                                 \
    X(CreatePipelineCache)                                                                         \
    X(CreatePipelineLayout)                                                                        \
    X(CreateQueryPool)                                                                             \
    X(CreateShaderModule)                                                                          \
    X(DestroyBuffer)                                                                               \
    X(DestroyCommandPool)                                                                          \
    X(DestroyDevice)                                                                               \
    X(DestroyFence)                                                                                \
    X(DestroyPipeline)                                                                             \
    X(DestroyPipelineCache)                                                                        \
    X(DestroyPipelineLayout)                                                                       \
    X(DestroyQueryPool)                                                                            \
    X(DestroyShaderModule)                                                                         \
    X(EndCommandBuffer)                                                                            \
    X(EnumerateDeviceExtensionProperties)                                                          \
    X(EnumeratePhysicalDevices)                                                                    \
    X(FreeCommandBuffers)                                                                          \
    X(FreeMemory)                                                                                  \
    X(GetBufferDeviceAddress)                                                                      \
    X(GetBufferMemoryRequirements)                                                                 \
    X(GetDeviceQueue)                                                                              \
    X(GetFenceStatus)                                                                              \
    X(GetPhysicalDeviceFeatures2)                                                                  \
    X(GetPhysicalDeviceMemoryProperties2)                                                          \
    X(GetPhysicalDeviceProperties2)                                                                \
    X(GetPhysicalDeviceQueueFamilyProperties)                                                      \
    X(GetPipelineCacheData)                                                                        \
    X(GetQueryPoolResults)                                                                         \
    X(MapMemory)                                                                                   \
    X(QueueSubmit)                                                                                 \
    X(ResetFences)                                                                                 \
    X(WaitForFences)

/* Opens the initialiser of a Vulkan structure. */
#define VK_TYPE(name) .sType = VK_STRUCTURE_TYPE_##name

typedef struct {
    void *library;
    VkInstance instance;
    VkDebugUtilsMessengerEXT messenger;
    PFN_vkGetInstanceProcAddr GetInstanceProcAddr;
#define X(name) PFN_vk##name name;
    VULKAN_FUNCTIONS(X)
#undef X
} vulkan_api;

/* Any function of the instance, or NULL. */
#define VULKAN_LOOK_UP(vk, name)                                                                   \
    ((PFN_vk##name)(vk)->GetInstanceProcAddr((vk)->instance, "vk" #name))

/* What the validation layer finds, if the user has turned it on, goes to the log as warnings.
 * ERR_UNSUPPORTED if the system has no Vulkan. A failure leaves nothing open. */
MUST_USE status vulkan_api_open(vulkan_api *vk, diag *d);
void vulkan_api_close(vulkan_api *vk); /* takes a zeroed one too */

/* Describes a failed call. `what` completes "Vulkan cannot ...". */
void vulkan_explain(VkResult result, const char *what, diag *d);

static inline MUST_USE status vulkan_check(VkResult result, const char *what, diag *d) {
    if (result == VK_SUCCESS || result == VK_INCOMPLETE)
        return OK;
    vulkan_explain(result, what, d);
    return d->code == ERR_MEMORY || d->code == ERR_UNSUPPORTED ? d->code : ERR_DEVICE;
}

#endif
