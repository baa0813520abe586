/* Keeps compiled pipelines on disk, in a file for each driver build and chip. The driver's bytes
 * are followed by their hash, since drivers crash on damaged ones. */
#include "backend/vulkan/context.h"
#include "base/log.h"
#include "base/user_cache.h"
#include "format/output.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define MAX_FILE_BYTES (32 * MIB) /* a larger one starts afresh, so old models' pipelines go */

static bool find_path(const vulkan_adapter *a, char path[PATH_MAX]) {
    char name[2 * VK_UUID_SIZE + 8] = "vulkan-";
    for (size_t i = 0; i < VK_UUID_SIZE; i++)
        snprintf(name + strlen(name), 3, "%02x", a->cache_uuid[i]);
    return user_cache_path(name, path);
}

/* The driver's bytes, to be freed; or NULL. */
static uint8_t *read_whole(FILE *file, size_t *count) {
    struct stat info;
    uint64_t hash;
    if (fstat(fileno(file), &info) != 0 || (uint64_t)info.st_size > MAX_FILE_BYTES ||
        (uint64_t)info.st_size <= sizeof hash)
        return NULL;
    *count = (size_t)info.st_size - sizeof hash;
    uint8_t *bytes = malloc(*count);
    if (bytes && fread(bytes, *count, 1, file) == 1 && fread(&hash, sizeof hash, 1, file) == 1 &&
        hash == user_cache_hash(bytes, *count))
        return bytes;
    free(bytes);
    return NULL;
}

status vulkan_cache_open(vulkan_device *dev, diag *d) {
    char path[PATH_MAX];
    FILE *file = find_path(&dev->adapter, path) ? fopen(path, "rbe") : NULL;
    size_t count = 0;
    uint8_t *bytes = file ? read_whole(file, &count) : NULL;
    if (file)
        fclose(file);
    dev->cached_bytes = bytes ? count : 0;
    VkPipelineCacheCreateInfo info = {VK_TYPE(PIPELINE_CACHE_CREATE_INFO),
                                      .initialDataSize = dev->cached_bytes, .pInitialData = bytes};
    VkPipelineCache cache;
    VkResult result = dev->vk.CreatePipelineCache(dev->handle, &info, NULL, &cache);
    free(bytes);
    TRY(vulkan_check(result, "make a pipeline cache", d));
    dev->cache = cache;
    return OK;
}

static status write_whole(output_file *file, const char *path, const uint8_t *bytes, size_t count,
                          diag *d) {
    uint64_t hash = user_cache_hash(bytes, count);
    TRY(output_open(file, path, d));
    TRY(output_write(file, bytes, count, d));
    TRY(output_write(file, &hash, sizeof hash, d));
    return output_commit(file, d);
}

void vulkan_cache_save(vulkan_device *dev) {
    char path[PATH_MAX];
    size_t count;
    if (dev->vk.GetPipelineCacheData(dev->handle, dev->cache, &count, NULL) != VK_SUCCESS ||
        count == dev->cached_bytes || !find_path(&dev->adapter, path))
        return;
    uint8_t *bytes = malloc(count);
    if (bytes &&
        dev->vk.GetPipelineCacheData(dev->handle, dev->cache, &count, bytes) == VK_SUCCESS) {
        output_file file = {0};
        diag why;
        if (write_whole(&file, path, bytes, count, &why) != OK)
            log_debug("Vulkan's pipelines are not kept: %s", why.text);
        output_close(&file);
        dev->cached_bytes = count;
    }
    free(bytes);
}
