#include "support/test.h"

#include "support/vulkan_rig.h"

#ifdef KEEL_WITH_VULKAN

#include "backend/registry.h"
#include "backend/vulkan/context.h"
#include "base/log.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define VALIDATION_LAYER "VK_LAYER_KHRONOS_validation"

static device_info vulkan0;
static diag absence; /* why there is no device */
static bool validating;
static int log_file;

/* Drivers and layers leak. These stay open to keep them loaded, so that LeakSanitizer knows their
 * leaks by name. Vulkan objects that we leak are reported by the validation layer. */
static vulkan_api keepers[2];

const char *__lsan_default_suppressions(void); // NOLINT(misc-use-internal-linkage): a hook
const char *__lsan_default_suppressions(void) {
    return "leak:libLLVM\nleak:libvulkan_\nleak:libVkLayer_\n";
}

const char *new_log_text(void) {
    static char text[1 << 16];
    ssize_t bytes = read(log_file, text, sizeof text - 1);
    text[MAX(bytes, 0)] = '\0';
    lseek(log_file, 0, SEEK_END);
    return text;
}

int expect_silence(void **state) {
    (void)state;
    return *new_log_text() ? -1 : 0;
}

/* For instances made from now on. Newer layers warn of the older way to ask for sync checks. */
static bool turn_on_validation(const vulkan_api *vk) {
    PFN_vkVoidFunction enumerate =
        vk->GetInstanceProcAddr(NULL, "vkEnumerateInstanceLayerProperties");
    static VkLayerProperties layers[64];
    uint32_t count = COUNT(layers);
    ((PFN_vkEnumerateInstanceLayerProperties)enumerate)(&count, layers);
    for (const VkLayerProperties *layer = layers; layer < layers + count; layer++) {
        if (strcmp(layer->layerName, VALIDATION_LAYER) != 0)
            continue;
        setenv("VK_INSTANCE_LAYERS", VALIDATION_LAYER, 1);
        if (layer->specVersion >= VK_MAKE_API_VERSION(0, 1, 4, 0))
            setenv("VK_KHRONOS_VALIDATION_VALIDATE_SYNC", "true", 1);
        else
            setenv("VK_LAYER_ENABLES",
                   "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT", 1);
        return true;
    }
    return false;
}

const device_info *find_vulkan(void) {
    diag d;
    char path[32];
    log_file = memfd_create("log", 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", log_file);
    assert_ok(log_copy_to_file(path, &d));

    uint32_t count;
    if (vulkan_api_open(&keepers[0], &absence) != OK ||
        vulkan_backend.list(&vulkan0, 1, &count, &absence) != OK)
        return NULL;
    validating = turn_on_validation(&keepers[0]);
    assert_ok(vulkan_api_open(&keepers[1], &d));
    return &vulkan0;
}

const device_info *need_vulkan(void) {
    if (!vulkan0.backend) {
        print_message("skipped: %s\n", absence.text);
        skip();
    }
    return &vulkan0;
}

void need_validation(void) {
    need_vulkan();
    if (!validating) {
        print_message("skipped: the Vulkan validation layer is not installed\n");
        skip();
    }
}

static PFN_vkQueueSubmit real_submit;
static uint32_t submissions;

static VkResult VKAPI_CALL counted_submit(VkQueue queue, uint32_t count, const VkSubmitInfo *info,
                                          VkFence done) {
    submissions++;
    return real_submit(queue, count, info, done);
}

void count_submissions(device *dev) {
    real_submit = vulkan_of(dev)->vk.QueueSubmit;
    vulkan_of(dev)->vk.QueueSubmit = counted_submit;
    submissions = 0;
}

uint32_t new_submissions(void) {
    uint32_t count = submissions;
    submissions = 0;
    return count;
}

#else

static void vulkan(void **state) {
    (void)state;
    print_message("skipped: built without Vulkan\n");
    skip();
}

int skip_vulkan_tests(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(vulkan)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#endif
