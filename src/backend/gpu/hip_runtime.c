#include "backend/gpu/hip_runtime.h"

#include "backend/gpu/hip_search.h"
#include "base/library.h"
#include "base/log.h"
#include "base/sysfs.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static hip_library hip;
static hip_runtime runtimes[HIP_MAX_RUNTIMES];
static uint32_t n_runtimes, in_use;
static bool has_searched, has_loaded;
static diag load_error;

/* To HIP, an empty CUDA_VISIBLE_DEVICES hides every card. Beside GGML_VISIBLE_DEVICES, it is how a
 * command line says "this card, but through Vulkan", and the card still beats the CPU. */
void hip_prepare(void) {
    const char *cuda = getenv("CUDA_VISIBLE_DEVICES"), *ggml = getenv("GGML_VISIBLE_DEVICES");
    if (cuda && !*cuda && ggml && *ggml)
        setenv("HIP_VISIBLE_DEVICES", ggml, 0);
}

static void search_once(void) {
    if (!has_searched)
        n_runtimes = hip_find_runtimes(runtimes);
    has_searched = true;
}

const char *hip_use_runtime(uint32_t n) {
    search_once();
    if (n >= n_runtimes || (has_loaded && n != in_use))
        return NULL;
    in_use = n;
    return runtimes[n].path;
}

/* HIP's contexts are deprecated: a thread has a current device instead. Ours stands for one by its
 * place in this array. */
static char contexts[256];

static int enter_context(gpu_context *context) {
    return hip.set_device((int)((char *)context - contexts));
}

/* Without the flag, every wait keeps a core busy. */
static int retain_context(gpu_context **context, int ordinal) {
    int result = (size_t)ordinal < sizeof contexts ? hip.set_device(ordinal) : GPU_NO_DEVICE;
    if (result == 0)
        result = hip.set_flags(HIP_SCHEDULE_BLOCKING);
    if (result == 0)
        *context = (gpu_context *)&contexts[ordinal];
    return result;
}

static int release_context(int ordinal) {
    (void)ordinal;
    return 0;
}

static bool is_foreign(const char *folder, const void *runtime) {
    return hip_is_foreign_folder(folder, runtime);
}

/* Some versions open these by name once they run, so no list of dependencies has them. */
static void load_late_parts(const char *path, folder_filter filter) {
    static const char *const names[] = {"libhsa-runtime64.so.1", "libamd_comgr.so.2",
                                        "libamd_comgr.so.3"};
    for (size_t i = 0; i < COUNT(names); i++) {
        char part[PATH_MAX];
        snprintf(part, sizeof part, "%.*s/%s", (int)(strrchr(path, '/') - path), path, names[i]);
        if (access(part, F_OK) != 0 || !library_is_shadowed(names[i], filter))
            continue;
        void *library;
        diag why;
        if (library_open(part, filter, &library, &why) != OK)
            log_debug("%s", why.text);
    }
}

static status find_symbol(void *library, const char *symbol, void *field, diag *d) {
    if (!driver_find(library, symbol, field))
        return fail(d, ERR_DEVICE, "the HIP runtime lacks %s; install ROCm 6 or later", symbol);
    return OK;
}

static status find_functions(void *library, diag *d) {
#define FIND(field, symbol, parameters) TRY(find_symbol(library, #symbol, (void *)&hip.field, d));
#define FIND_SHARED(field, cuda, symbol, parameters) FIND(driver.field, symbol, parameters)
    SHARED_FUNCTIONS(FIND_SHARED)
    HIP_FUNCTIONS(FIND)
    return OK;
}

/* HIP gives the same answer whether there is no GPU, or it may not open one. */
static status explain_no_device(diag *d) {
    char node[PATH_MAX];
    snprintf(node, sizeof node, "%s/dev/kfd", sysfs_root());
    if (access(node, R_OK | W_OK) != 0 && errno == EACCES)
        return fail(d, ERR_DEVICE,
                    "HIP may not open /dev/kfd; join the group that owns it, usually `render`, and "
                    "log in again");
    return fail(
        d, ERR_UNSUPPORTED,
        "HIP sees no GPU; check HIP_, ROCR_ and CUDA_VISIBLE_DEVICES, or run `keel doctor`");
}

static status start(diag *d) {
    int result = hip.driver.init(0), count = 0, version = 0;
    if (result == 0)
        result = hip.driver.device_count(&count);
    if (result == GPU_NO_DEVICE || (result == 0 && count == 0))
        return explain_no_device(d);
    if (result == 0)
        result = hip.version(&version);
    hip.major = version / HIP_VERSION_MAJOR_UNIT;
    hip.minor = version % HIP_VERSION_MAJOR_UNIT / HIP_VERSION_MINOR_UNIT;
    return driver_check(&hip.driver, result, "start", d);
}

static status load(diag *d) {
    if (n_runtimes == 0)
        return fail(
            d, ERR_UNSUPPORTED,
            "found no HIP runtime (libamdhip64); install ROCm 6 or later, or set ROCM_PATH");
    const hip_runtime *runtime = &runtimes[in_use];
    folder_filter filter = {is_foreign, runtime};
    load_late_parts(runtime->path, filter);
    void *library = NULL;
    if (library_open(runtime->path, filter, &library, d) != OK)
        return fail(d, ERR_DEVICE, "HIP does not load: %s; install ROCm again", d->text);
    const char *graphs = getenv("KEEL_HIP_GRAPHS");
    hip.driver = (gpu_driver){.name = "HIP",
                              .replays = graphs && strcmp(graphs, "1") == 0,
                              .vague_streams = true,
                              .context_retain = retain_context,
                              .context_release = release_context,
                              .context_enter = enter_context};
    TRY(find_functions(library, d));
    return start(d);
}

status hip_load(const hip_library **library, diag *d) {
    search_once();
    if (!has_loaded)
        load_error.code = load(&load_error);
    has_loaded = true;
    if (load_error.code != OK)
        *d = load_error;
    *library = &hip;
    return load_error.code;
}
