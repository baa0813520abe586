/* What a device must offer, what it may, and turning those on. */
#include "backend/vulkan/adapter.h"
#include "backend/vulkan/cooperative_matrix.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_MATRIX_SHAPES 128
#define MIN_SHARED_BYTES (32 * KIB)
#define MIN_THREADS 512
#define USUAL_SUBGROUP 32u
#define GUESSED_UNITS 16

/* amdgpu resets a GPU whose job takes two seconds. At a quarter of a slow compute unit's peak, this
 * many multiply-adds take a quarter of one. */
#define WORK_PER_UNIT 8000000000u

/* One chain of structures serves both to ask for features and to turn them on. */
typedef struct {
    VkPhysicalDeviceFeatures2 core;
    VkPhysicalDeviceVulkan11Features v11;
    VkPhysicalDeviceVulkan12Features v12;
    VkPhysicalDeviceVulkan13Features v13;
    VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices;
} feature_chain;

static void link_features(feature_chain *f, bool matrices) {
    *f = (feature_chain){
        {VK_TYPE(PHYSICAL_DEVICE_FEATURES_2), .pNext = &f->v11},
        {VK_TYPE(PHYSICAL_DEVICE_VULKAN_1_1_FEATURES), .pNext = &f->v12},
        {VK_TYPE(PHYSICAL_DEVICE_VULKAN_1_2_FEATURES), .pNext = &f->v13},
        {VK_TYPE(PHYSICAL_DEVICE_VULKAN_1_3_FEATURES), .pNext = matrices ? &f->matrices : NULL},
        {VK_TYPE(PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR)}};
}

status vulkan_create_device(const vulkan_api *vk, const vulkan_adapter *a, VkDevice *out, diag *d) {
    feature_chain f;
    link_features(&f, a->tile);
    f.core.features.shaderInt64 = VK_TRUE;
    f.v11.storageBuffer16BitAccess = VK_TRUE;
    f.v12.storageBuffer8BitAccess = VK_TRUE;
    f.v12.bufferDeviceAddress = VK_TRUE;
    f.v13.shaderIntegerDotProduct = VK_TRUE;
    f.v13.subgroupSizeControl = VK_TRUE;
    f.v13.computeFullSubgroups = VK_TRUE;
    f.matrices.cooperativeMatrix = f.v12.shaderFloat16 = a->tile > 0;
    f.v12.vulkanMemoryModel = f.v12.vulkanMemoryModelDeviceScope = a->tile > 0;

    const char *extensions[2];
    uint32_t n_extensions = 0;
    if (a->has_budget)
        extensions[n_extensions++] = VK_EXT_MEMORY_BUDGET_EXTENSION_NAME;
    if (a->tile)
        extensions[n_extensions++] = VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME;
    float priority = 1;
    VkDeviceQueueCreateInfo queue = {VK_TYPE(DEVICE_QUEUE_CREATE_INFO),
                                     .queueFamilyIndex = a->queue_family, .queueCount = 1,
                                     .pQueuePriorities = &priority};
    VkDeviceCreateInfo info = {VK_TYPE(DEVICE_CREATE_INFO),
                               .pNext = &f.core,
                               .queueCreateInfoCount = 1,
                               .pQueueCreateInfos = &queue,
                               .enabledExtensionCount = n_extensions,
                               .ppEnabledExtensionNames = extensions};
    VkDevice made;
    TRY(vulkan_check(vk->CreateDevice(a->handle, &info, NULL, &made), "open the device", d));
    *out = made;
    return OK;
}

static bool has_extension(const vulkan_api *vk, const vulkan_adapter *a, const char *name) {
    uint32_t count = 0;
    VkResult result = vk->EnumerateDeviceExtensionProperties(a->handle, NULL, &count, NULL);
    if (result != VK_SUCCESS || count == 0)
        return false;
    VkExtensionProperties *all = calloc(count, sizeof *all);
    bool found = false;
    if (all && vk->EnumerateDeviceExtensionProperties(a->handle, NULL, &count, all) == VK_SUCCESS) {
        for (uint32_t i = 0; i < count; i++)
            found = found || strcmp(all[i].extensionName, name) == 0;
    }
    free(all);
    return found;
}

/* Fills one structure of properties, unless it is of an extension that the device lacks. */
static bool ask(const vulkan_api *vk, const vulkan_adapter *a, const char *extension, void *out) {
    if (extension && !has_extension(vk, a, extension))
        return false;
    VkPhysicalDeviceProperties2 all = {VK_TYPE(PHYSICAL_DEVICE_PROPERTIES_2), .pNext = out};
    vk->GetPhysicalDeviceProperties2(a->handle, &all);
    return true;
}

/* Prefers a family without graphics, where our work does not hold up the desktop's. */
static bool choose_queue_family(const vulkan_api *vk, vulkan_adapter *a) {
    VkQueueFamilyProperties families[MAX_QUEUE_FAMILIES];
    uint32_t count = COUNT(families);
    vk->GetPhysicalDeviceQueueFamilyProperties(a->handle, &count, families);
    bool found = false;
    for (uint32_t i = 0; i < count; i++) {
        if (!(families[i].queueFlags & VK_QUEUE_COMPUTE_BIT))
            continue;
        a->queue_family = i;
        found = true;
        if (!(families[i].queueFlags & VK_QUEUE_GRAPHICS_BIT))
            break;
    }
    return found;
}

static bool choose_subgroup(const vulkan_api *vk, vulkan_adapter *a) {
    VkPhysicalDeviceVulkan11Properties v11 = {VK_TYPE(PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES)};
    VkPhysicalDeviceVulkan13Properties v13 = {VK_TYPE(PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES),
                                              .pNext = &v11};
    ask(vk, a, NULL, &v13);
    memcpy(a->uuid, v11.deviceUUID, sizeof a->uuid);
    a->max_block_bytes = MIN(v11.maxMemoryAllocationSize, v13.maxBufferSize);
    a->pins_subgroup = v13.minSubgroupSize <= USUAL_SUBGROUP &&
                       v13.maxSubgroupSize >= USUAL_SUBGROUP &&
                       (v13.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT);
    a->subgroup = a->pins_subgroup ? USUAL_SUBGROUP : v11.subgroupSize;
    a->lanes = MIN(a->subgroup, USUAL_SUBGROUP);
    VkSubgroupFeatureFlags needed =
        VK_SUBGROUP_FEATURE_ARITHMETIC_BIT | VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
    return (v11.subgroupSupportedOperations & needed) == needed && a->subgroup >= 8 &&
           a->subgroup <= 64;
}

static uint32_t count_units(const vulkan_api *vk, const vulkan_adapter *a) {
    VkPhysicalDeviceShaderCoreProperties2AMD amd = {
        VK_TYPE(PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD)};
    VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia = {
        VK_TYPE(PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV)};
    ask(vk, a, VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME, &amd);
    ask(vk, a, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME, &nvidia);
    uint32_t told = MAX(amd.activeComputeUnitCount, nvidia.shaderSMCount);
    if (told)
        return told;
    return a->type == VK_PHYSICAL_DEVICE_TYPE_CPU ? 2 : GUESSED_UNITS;
}

static void find_pci_address(const vulkan_api *vk, vulkan_adapter *a) {
    VkPhysicalDevicePCIBusInfoPropertiesEXT pci = {
        VK_TYPE(PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT)};
    if (ask(vk, a, VK_EXT_PCI_BUS_INFO_EXTENSION_NAME, &pci))
        snprintf(a->pci_address, sizeof a->pci_address, "%04x:%02x:%02x.%x", pci.pciDomain & 0xffff,
                 pci.pciBus & 0xff, pci.pciDevice & 0xff, pci.pciFunction & 0xf);
}

/* The shaders take square tiles of f16 with F32 sums: 16 a side, or 8 for small subgroups. */
static uint32_t choose_tile(const vulkan_api *vk, const vulkan_adapter *a) {
    VkCooperativeMatrixPropertiesKHR shapes[MAX_MATRIX_SHAPES];
    uint32_t count = COUNT(shapes), side = a->subgroup >= USUAL_SUBGROUP ? 16 : 8;
    for (uint32_t i = 0; i < count; i++)
        shapes[i] = (VkCooperativeMatrixPropertiesKHR){VK_TYPE(COOPERATIVE_MATRIX_PROPERTIES_KHR)};
    PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR list_shapes =
        VULKAN_LOOK_UP(vk, GetPhysicalDeviceCooperativeMatrixPropertiesKHR);
    if (!list_shapes || list_shapes(a->handle, &count, shapes) < VK_SUCCESS)
        return 0;
    for (const VkCooperativeMatrixPropertiesKHR *s = shapes; s < shapes + count; s++) {
        if (s->MSize == side && s->NSize == side && s->KSize == side &&
            s->AType == VK_COMPONENT_TYPE_FLOAT16_KHR && s->BType == s->AType &&
            s->CType == VK_COMPONENT_TYPE_FLOAT32_KHR && s->ResultType == s->CType &&
            s->scope == VK_SCOPE_SUBGROUP_KHR)
            return side;
    }
    return 0;
}

static const char *check_features(const vulkan_api *vk, vulkan_adapter *a) {
    bool matrices = KEEL_VULKAN_MATRICES && !getenv("GGML_VK_DISABLE_COOPMAT") &&
                    has_extension(vk, a, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME);
    feature_chain f;
    link_features(&f, matrices);
    vk->GetPhysicalDeviceFeatures2(a->handle, &f.core);
    if (f.matrices.cooperativeMatrix && f.v12.shaderFloat16)
        a->tile = choose_tile(vk, a);
    /* All else that we turn on is a part of Vulkan 1.3. */
    if (!f.core.features.shaderInt64)
        return "64-bit integers";
    bool narrow = f.v11.storageBuffer16BitAccess && f.v12.storageBuffer8BitAccess;
    return narrow ? NULL : "8-bit and 16-bit storage";
}

const char *vulkan_find_features(const vulkan_api *vk, vulkan_adapter *a) {
    VkPhysicalDeviceProperties2 all = {VK_TYPE(PHYSICAL_DEVICE_PROPERTIES_2)};
    vk->GetPhysicalDeviceProperties2(a->handle, &all);
    const VkPhysicalDeviceProperties *core = &all.properties;
    snprintf(a->name, sizeof a->name, "%s", core->deviceName);
    memcpy(a->cache_uuid, core->pipelineCacheUUID, sizeof a->cache_uuid);
    a->type = core->deviceType;
    a->small_tiles = a->type == VK_PHYSICAL_DEVICE_TYPE_CPU;
    a->shared_bytes = core->limits.maxComputeSharedMemorySize;
    if (core->apiVersion < VK_API_VERSION_1_3)
        return "Vulkan 1.3";
    if (a->shared_bytes < MIN_SHARED_BYTES || core->limits.maxComputeWorkGroupSize[0] < MIN_THREADS)
        return "workgroups of 512 threads with 32 KiB of shared memory";
    if (!choose_subgroup(vk, a))
        return "subgroups of 8 to 64 with arithmetic and shuffles";
    if (!choose_queue_family(vk, a))
        return "a compute queue";
    a->units = count_units(vk, a);
    a->most_work = (uint64_t)a->units * WORK_PER_UNIT;
    a->has_budget = has_extension(vk, a, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
    find_pci_address(vk, a);
    VkPhysicalDeviceDriverProperties driver = {VK_TYPE(PHYSICAL_DEVICE_DRIVER_PROPERTIES),
                                               .driverID = VK_DRIVER_ID_MAX_ENUM};
    ask(vk, a, NULL, &driver);
    snprintf(a->driver, sizeof a->driver, "%s %s", driver.driverName, driver.driverInfo);
    a->pools_heaps = driver.driverID == VK_DRIVER_ID_MESA_RADV && vulkan_shares_host_memory(a);
    return check_features(vk, a);
}
