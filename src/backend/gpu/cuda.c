/* NVIDIA GPUs, through the system's driver. The kernels are embedded as PTX, which the driver
 * compiles for the card on first use and then caches. */
#include "backend/gpu/cuda_overlap.h"
#include "backend/gpu/gpu.h"
#include "backend/registry.h"

#include <ctype.h>
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define LIBRARY "libcuda.so.1"
#define OLDEST_MAJOR 8 /* the compute capability that the PTX is written for */

/* What the driver takes for itself. A context's share is mostly a stack for every thread that
 * the chip can hold; the rest is for code and recorded launches. On the host, compiling the PTX is
 * the peak. */
#define CONTEXT_BYTES(units) (256 * MIB + (units) * (9 * MIB / 4))
#define CODE_BYTES (64 * MIB)
#define DRIVER_HOST_BYTES (448 * MIB)

#define DECLARE(name) extern const unsigned char ptx_##name[];
GPU_MODULES(DECLARE)

static gpu_driver cuda = {.name = "CUDA", .replays = true, .roomy_kernels = true};
static diag load_error;

static bool home_is_writable(void) {
    const char *home = getenv("HOME");
    char cache[PATH_MAX];
    snprintf(cache, sizeof cache, "%s/.nv/ComputeCache", home ? home : "");
    return home && access(access(cache, F_OK) == 0 ? cache : home, W_OK) == 0;
}

/* What the trial compiles reaches us through the driver's cache, which is in the home folder.
 * A service or a container may have none, and would compile everything twice at every start. */
static void provide_cache(void) {
    if (getenv("CUDA_CACHE_PATH") || home_is_writable())
        return;
    const char *parent = getenv("TMPDIR");
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/keel-cuda-%u", parent && *parent ? parent : "/tmp", geteuid());
    mkdir(path, S_IRWXU);
    struct stat folder; /* Nobody else may put code there. */
    if (lstat(path, &folder) == 0 && folder.st_uid == geteuid() &&
        (folder.st_mode & (S_IFMT | S_IRWXG | S_IRWXO)) == S_IFDIR)
        setenv("CUDA_CACHE_PATH", path, 0);
}

static status find_symbol(void *library, const char *symbol, void *field, diag *d) {
    if (!driver_find(library, symbol, field))
        return fail(d, ERR_DEVICE, LIBRARY " lacks %s; update the NVIDIA driver", symbol);
    return OK;
}

static status load_driver(diag *d) {
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return fail(d, ERR_UNSUPPORTED, "%s; an NVIDIA GPU needs its driver installed", dlerror());
#define FIND(field, symbol, parameters) TRY(find_symbol(library, #symbol, (void *)&cuda.field, d));
#define FIND_SHARED(field, symbol, hip, parameters) FIND(field, symbol, parameters)
    SHARED_FUNCTIONS(FIND_SHARED)
    CUDA_FUNCTIONS(FIND)
    int result = cuda.init(0);
    if (result == GPU_NO_DEVICE || result == GPU_STUB_LIBRARY)
        return fail(d, ERR_UNSUPPORTED, "CUDA sees no GPU; check CUDA_VISIBLE_DEVICES");
    overlap_prepare(library, &cuda);
    return driver_check(&cuda, result, "start", d);
}

static void load_once(void) {
    load_error.code = load_driver(&load_error);
}

static status need_driver(diag *d) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_once);
    if (load_error.code != OK)
        *d = load_error;
    return load_error.code;
}

/* Only a context can ask for the free memory, and by then it has taken its own share. Adding back
 * the very figure that the plan takes off again keeps the plan right even if that figure is not. */
static status measure(int ordinal, device_info *info, diag *d) {
    gpu_context *context;
    TRY(driver_check(&cuda, cuda.context_retain(&context, ordinal), "open the GPU", d));
    size_t free_bytes = 0, total_bytes = 0;
    int result = cuda.context_enter(context);
    if (result == 0)
        result = cuda.memory_info(&free_bytes, &total_bytes);
    cuda.context_release(ordinal);
    info->total_bytes = total_bytes;
    info->free_bytes = MIN(free_bytes + CONTEXT_BYTES(info->units), total_bytes);
    info->reserve_bytes = CONTEXT_BYTES(info->units) + CODE_BYTES;
    return driver_check(&cuda, result, "measure free memory", d);
}

static status describe(int ordinal, device_info *info, diag *d) {
    *info = (device_info){.backend = &cuda_backend,
                          .index = (uint32_t)ordinal,
                          .max_block_bytes = UINT64_MAX,
                          .host_bytes = DRIVER_HOST_BYTES + STAGING_SLOTS * STAGING_BYTES};
    snprintf(info->name, sizeof info->name, "CUDA%d", ordinal);
    int major = 0, units = 0;
    int result = cuda.device_name(info->description, sizeof info->description, ordinal);
    if (result == 0)
        result = cuda.device_uuid(info->uuid, ordinal);
    if (result == 0)
        result = cuda.device_address(info->pci_address, sizeof info->pci_address, ordinal);
    if (result == 0)
        result = cuda.device_attribute(&major, CUDA_ATTRIBUTE_MAJOR, ordinal);
    if (result == 0)
        result = cuda.device_attribute(&units, CUDA_ATTRIBUTE_UNITS, ordinal);
    TRY(driver_check(&cuda, result, "describe a GPU", d));
    if (major < OLDEST_MAJOR)
        return fail(d, ERR_UNSUPPORTED, "the kernels need compute capability %d.0 or later",
                    OLDEST_MAJOR);
    for (char *c = info->pci_address; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    info->units = (uint32_t)units;
    return measure(ordinal, info, d);
}

static status list(device_info *found, uint32_t capacity, uint32_t *count, diag *d) {
    TRY(need_driver(d));
    int present = 0;
    TRY(driver_check(&cuda, cuda.device_count(&present), "count GPUs", d));
    *count = 0;
    status result = OK;
    for (int ordinal = 0; ordinal < present && *count < capacity; ordinal++) {
        device_info *info = &found[*count];
        diag why;
        if (describe(ordinal, info, &why) == OK)
            (*count)++;
        else
            result = fail(d, ERR_DEVICE, "leaving out %s (%s): %s", info->name, info->description,
                          why.text);
    }
    return result;
}

static status open_device(const device_info *info, device **dev, diag *d) {
#define IMAGE(name) ptx_##name,
    static const void *const images[N_MODULES] = {GPU_MODULES(IMAGE)};
    TRY(need_driver(d));
    int ordinal = (int)info->index;
    return gpu_open(overlapping_driver(&cuda, ordinal), images, ordinal, dev, d);
}

const backend cuda_backend = {
    .name = "CUDA",
    .prepare = provide_cache,
    .list = list,
    .open = open_device,
    .link = &gpu_link,
    GPU_BACKEND_FUNCTIONS,
};
