#include "backend/gpu/cuda_overlap.h"

#include <stdlib.h>
#include <string.h>

#define OLDEST_MAJOR 9
#define OLDEST_DRIVER 12030 /* before which such launches could not be recorded */
#define PROGRAMMATIC_STREAM_SERIALIZATION 6

/* CUlaunchAttribute and CUlaunchConfig. */
typedef struct {
    int id, padding;
    union {
        int value;
        uint64_t room[8];
    };
} launch_attribute;

typedef struct {
    unsigned grid[3], block[3], shared_bytes;
    gpu_stream *stream;
    launch_attribute *attributes;
    unsigned n_attributes;
} launch_config;

static int (*launch_with)(const launch_config *, gpu_function *, void **args, void **extra);
static int (*load_as_it_is)(gpu_module **module, const void *image);
static gpu_driver overlapping;

static int launch(gpu_function *kernel, const unsigned grid[3], unsigned threads, gpu_stream *on,
                  void **args) {
    launch_attribute early = {.id = PROGRAMMATIC_STREAM_SERIALIZATION, .value = 1};
    launch_config config = {.grid = {grid[0], grid[1], grid[2]},
                            .block = {threads, 1, 1},
                            .stream = on,
                            .attributes = &early,
                            .n_attributes = 1};
    return launch_with(&config, kernel, args, NULL);
}

/* The two are of one length. */
static void replace_all(char *text, const char *old, const char *new) {
    size_t length = strlen(old);
    for (char *at = strstr(text, old); at; at = strstr(at + length, old))
        memcpy(at, new, length);
}

/* One PTX serves all cards: what only these can run is in comments (FROM_SM90). */
static int load_for_sm90(gpu_module **module, const void *image) {
    char *ptx = strdup(image);
    if (!ptx)
        return GPU_OUT_OF_MEMORY;
    replace_all(ptx, ".version 7.8", ".version 8.0");
    replace_all(ptx, ".target sm_80", ".target sm_90");
    replace_all(ptx, "/*90", "    ");
    replace_all(ptx, "90*/", "    ");
    int result = load_as_it_is(module, ptx);
    free(ptx);
    return result;
}

void overlap_prepare(void *library, const gpu_driver *cuda) {
    int (*get_version)(int *version);
    int version = 0;
    if (!driver_find(library, "cuDriverGetVersion", (void *)&get_version) ||
        get_version(&version) != 0 || version < OLDEST_DRIVER ||
        !driver_find(library, "cuLaunchKernelEx", (void *)&launch_with))
        return;
    load_as_it_is = cuda->module_load;
    overlapping = *cuda;
    overlapping.launch_early = launch;
    overlapping.module_load = load_for_sm90;
}

const gpu_driver *overlapping_driver(const gpu_driver *cuda, int ordinal) {
    int major = 0;
    bool able = launch_with && cuda->device_attribute(&major, CUDA_ATTRIBUTE_MAJOR, ordinal) == 0;
    return able && major >= OLDEST_MAJOR ? &overlapping : cuda;
}
