/* The driver functions that keel uses, with host memory as the GPU's. Work is done as it is queued.
 * Like a strict driver, it refuses host memory that is not pinned and blocks of the wrong size. */
#include "backend/gpu/driver.h"
#include "backend/gpu/kernels/kernels.h"
#include "emulator/driver.h"
#include "emulator/faults.h"
#include "emulator/lanes.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))
/* NOLINTNEXTLINE(bugprone-macro-parentheses): these are declarators */
#define DECLARE(field, symbol, parameters) EXPORT int symbol parameters;
#define DECLARE_SHARED(field, symbol, hip, parameters) DECLARE(field, symbol, parameters)
SHARED_FUNCTIONS(DECLARE_SHARED)
CUDA_FUNCTIONS(DECLARE) /* NOLINT(misc-use-internal-linkage): found by dlsym */

#define UNITS 4
#define MAX_ALLOCATIONS 512
#define INVALID_VALUE 1
#define UNKNOWN_ERROR 999

EXPORT emulator_state keel_emulator; /* NOLINT(misc-use-internal-linkage): likewise */

struct gpu_function {
    const char *name;
    emulated_kernel *run;
    uint32_t threads;
    size_t args_bytes;
};

#define DECLARE_KERNEL(name, threads, args) emulated_kernel emulated_##name;
GPU_KERNELS(DECLARE_KERNEL)
#define KERNEL_ROW(name, threads, args) {#name, emulated_##name, threads, sizeof(args)},
static gpu_function kernels[] = {GPU_KERNELS(KERNEL_ROW)};

typedef struct {
    const gpu_function *kernel;
    uint32_t grid[3];
    _Alignas(16) char args[384];
} launch;

struct gpu_graph {
    size_t count;
    launch *launches;
};

struct gpu_replay {
    gpu_graph graph;
};

static gpu_graph *capture;

typedef struct {
    char *memory;
    size_t bytes;
    bool pinned, is_mapped;
} allocation;

static allocation allocations[MAX_ALLOCATIONS];

static int fault_of(const char *function) {
    if (++keel_emulator.calls == keel_emulator.failing_call ||
        (keel_emulator.fails && keel_emulator.fails()))
        return UNKNOWN_ERROR;
    return chosen_fault(function);
}

/* Every call that can fail on a real driver begins with this. */
#define COUNT_CALL()                                                                               \
    do {                                                                                           \
        int fault = fault_of(__func__);                                                            \
        if (fault)                                                                                 \
            return fault == SKIP_CALL ? 0 : fault;                                                 \
    } while (0)

static uint64_t memory_bytes(void) {
    const char *mib = getenv("KEEL_EMULATOR_MIB");
    return mib ? strtoull(mib, NULL, 10) * MIB : 4 * GIB;
}

static void *create(size_t bytes) {
    void *object = calloc(1, bytes);
    if (!object)
        abort();
    keel_emulator.live_objects++;
    return object;
}

static int destroy(void *object) {
    keel_emulator.live_objects--;
    free(object);
    return 0;
}

static char *host_pointer(gpu_pointer p) {
    return (char *)(uintptr_t)p; /* NOLINT(performance-no-int-to-ptr) */
}

/* Stands in for the counter that nvidia-smi reads. */
static void count_device_bytes(int64_t change) {
    keel_emulator.device_bytes += (uint64_t)change;
    const char *path = getenv("KEEL_EMULATOR_COUNTER");
    int fd = path ? open(path, O_WRONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return;
    dprintf(fd, "%12zu\n", (size_t)div_up(keel_emulator.device_bytes, MIB));
    close(fd);
}

static void *take_memory(size_t bytes, bool pinned) {
    const char *dry_mib = getenv("KEEL_EMULATOR_DRY_MIB");
    if (!pinned && dry_mib && bytes >= strtoull(dry_mib, NULL, 10) * MIB)
        keel_emulator.is_dry = true;
    void *memory = NULL;
    if (keel_emulator.is_dry) {
        int access = pinned ? PROT_READ | PROT_WRITE : PROT_READ;
        memory = mmap(NULL, bytes, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        return memory == MAP_FAILED ? NULL : memory;
    }
    return posix_memalign(&memory, 256, bytes) == 0 ? memset(memory, 0xff, bytes) : NULL;
}

static int allocate(void **memory, size_t bytes, bool pinned) {
    for (size_t i = 0; i < MAX_ALLOCATIONS; i++) {
        if (allocations[i].memory)
            continue;
        bool fits = pinned || bytes <= memory_bytes() - keel_emulator.device_bytes;
        *memory = fits ? take_memory(bytes, pinned) : NULL;
        if (!*memory)
            break;
        allocations[i] = (allocation){*memory, bytes, pinned, keel_emulator.is_dry};
        count_device_bytes(pinned ? 0 : (int64_t)bytes);
        keel_emulator.live_objects++;
        return 0;
    }
    return GPU_OUT_OF_MEMORY;
}

static int release(void *memory) {
    for (allocation *a = allocations; a < allocations + MAX_ALLOCATIONS; a++) {
        if (a->memory != memory)
            continue;
        count_device_bytes(a->pinned ? 0 : -(int64_t)a->bytes);
        a->memory = NULL;
        if (a->is_mapped)
            munmap(memory, a->bytes);
        return destroy(a->is_mapped ? NULL : memory);
    }
    return INVALID_VALUE;
}

static bool is_inside(const char *at, size_t bytes, bool pinned) {
    for (size_t i = 0; i < MAX_ALLOCATIONS; i++) {
        const char *start = allocations[i].memory;
        if (start && at >= start && at + bytes <= start + allocations[i].bytes)
            return allocations[i].pinned == pinned;
    }
    return false;
}

static int copy(void *to, bool to_pinned, const void *from, bool from_pinned, size_t bytes) {
    if (capture || !is_inside(to, bytes, to_pinned) || !is_inside(from, bytes, from_pinned))
        return INVALID_VALUE;
    if (to_pinned || !keel_emulator.is_dry)
        memcpy(to, from, bytes);
    return 0;
}

static void run(const launch *l) {
    if (keel_emulator.is_dry)
        return;
    uint32_t block[3];
    for (block[2] = 0; block[2] < l->grid[2]; block[2]++) {
        for (block[1] = 0; block[1] < l->grid[1]; block[1]++) {
            for (block[0] = 0; block[0] < l->grid[0]; block[0]++)
                emulate_block(l->kernel->run, l->args, l->kernel->threads, block);
        }
    }
}

/* The signatures are the driver's, and there is one device and one stream. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

int cuInit(unsigned flags) {
    COUNT_CALL();
    return 0;
}

int cuGetErrorString(int error, const char **text) {
    *text = error == GPU_OUT_OF_MEMORY ? "out of memory" : "an emulated failure";
    return 0;
}

int cuDeviceGetCount(int *count) {
    COUNT_CALL();
    *count = 1;
    return 0;
}

int cuDeviceGetName(char *name, int size, int device) {
    COUNT_CALL();
    snprintf(name, (size_t)size, "emulated GPU");
    return 0;
}

int cuDeviceGetUuid(uint8_t *uuid, int device) {
    COUNT_CALL();
    memset(uuid, 'e', 16);
    return 0;
}

int cuDeviceGetPCIBusId(char *text, int size, int device) {
    COUNT_CALL();
    snprintf(text, (size_t)size, "0000:E%X:00.0", device);
    return 0;
}

int cuEventElapsedTime(float *ms, gpu_event *from, gpu_event *to) {
    *ms = 0;
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    COUNT_CALL();
    *value = attribute == CUDA_ATTRIBUTE_UNITS ? UNITS : 8;
    return 0;
}

int cuDevicePrimaryCtxRetain(gpu_context **context, int device) {
    COUNT_CALL();
    keel_emulator.live_objects++;
    *context = (gpu_context *)&keel_emulator;
    return 0;
}

int cuDevicePrimaryCtxRelease_v2(int device) {
    keel_emulator.live_objects--;
    return 0;
}

int cuCtxSetCurrent(gpu_context *context) {
    return 0;
}

int cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes) {
    COUNT_CALL();
    *free_bytes = memory_bytes() - keel_emulator.device_bytes;
    *total_bytes = memory_bytes();
    return 0;
}

int cuMemAlloc_v2(gpu_pointer *memory, size_t bytes) {
    COUNT_CALL();
    void *block = NULL;
    int result = allocate(&block, bytes, false);
    *memory = (uintptr_t)block;
    return result;
}

int cuMemFree_v2(gpu_pointer memory) {
    return release(host_pointer(memory));
}

int cuMemHostAlloc(void **memory, size_t bytes, unsigned flags) {
    COUNT_CALL();
    return allocate(memory, bytes, true);
}

int cuMemFreeHost(void *memory) {
    return release(memory);
}

int cuMemHostRegister_v2(void *memory, size_t bytes, unsigned flags) {
    COUNT_CALL();
    for (size_t i = 0; i < MAX_ALLOCATIONS && !getenv("KEEL_EMULATOR_NO_PINNING"); i++) {
        if (allocations[i].memory)
            continue;
        allocations[i] = (allocation){memory, bytes, true, false};
        keel_emulator.live_objects++;
        return 0;
    }
    return GPU_OUT_OF_MEMORY;
}

int cuMemHostUnregister(void *memory) {
    for (size_t i = 0; i < MAX_ALLOCATIONS; i++) {
        if (allocations[i].memory == memory) {
            allocations[i].memory = NULL;
            keel_emulator.live_objects--;
            return 0;
        }
    }
    return INVALID_VALUE;
}

int cuMemsetD8Async(gpu_pointer to, unsigned char value, size_t bytes, gpu_stream *on) {
    COUNT_CALL();
    if (!keel_emulator.is_dry)
        memset(host_pointer(to), value, bytes);
    return 0;
}

int cuMemcpyHtoDAsync_v2(gpu_pointer to, const void *from, size_t bytes, gpu_stream *on) {
    COUNT_CALL();
    return copy(host_pointer(to), false, from, true, bytes);
}

int cuMemcpyDtoHAsync_v2(void *to, gpu_pointer from, size_t bytes, gpu_stream *on) {
    COUNT_CALL();
    return copy(to, true, host_pointer(from), false, bytes);
}

int cuMemcpyDtoDAsync_v2(gpu_pointer to, gpu_pointer from, size_t bytes, gpu_stream *on) {
    COUNT_CALL();
    return copy(host_pointer(to), false, host_pointer(from), false, bytes);
}

/* A module is its PTX text, of which only the names of the entry points are read. */
int cuModuleLoadData(gpu_module **module, const void *image) {
    COUNT_CALL();
    keel_emulator.live_objects++;
    *module = (gpu_module *)image;
    return 0;
}

int cuModuleUnload(gpu_module *module) {
    keel_emulator.live_objects--;
    return 0;
}

int cuModuleGetFunction(gpu_function **found, gpu_module *in, const char *name) {
    char entry[64];
    snprintf(entry, sizeof entry, ".entry %s(", name);
    if (!keel_emulator.is_dry && !strstr((const char *)in, entry))
        return GPU_NOT_FOUND;
    COUNT_CALL();
    for (size_t i = 0; i < COUNT(kernels); i++) {
        if (strcmp(kernels[i].name, name) == 0)
            *found = &kernels[i];
    }
    return 0;
}

int cuLaunchKernel(gpu_function *kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                   gpu_stream *on, void **args, void **extra) {
    COUNT_CALL();
    launch l = {.kernel = kernel, .grid = {grid_x, grid_y, grid_z}};
    bool grid_fits = grid_x && grid_y && grid_z && grid_y <= 65535 && grid_z <= 65535;
    if (!grid_fits || block_x != kernel->threads || kernel->args_bytes > sizeof l.args)
        return INVALID_VALUE;
    memcpy(l.args, args[0], kernel->args_bytes);
    if (!capture) {
        run(&l);
        return 0;
    }
    launch *grown = realloc(capture->launches, (capture->count + 1) * sizeof l);
    if (!grown)
        abort();
    grown[capture->count++] = l;
    capture->launches = grown;
    return 0;
}

int cuStreamCreate(gpu_stream **stream, unsigned flags) {
    COUNT_CALL();
    *stream = create(1);
    return 0;
}

int cuStreamDestroy_v2(gpu_stream *stream) {
    return destroy(stream);
}

int cuStreamWaitEvent(gpu_stream *stream, gpu_event *event, unsigned flags) {
    COUNT_CALL();
    return 0;
}

int cuEventCreate(gpu_event **event, unsigned flags) {
    COUNT_CALL();
    *event = create(1);
    return 0;
}

int cuEventDestroy_v2(gpu_event *event) {
    return destroy(event);
}

int cuEventRecord(gpu_event *event, gpu_stream *on) {
    COUNT_CALL();
    return 0;
}

/* The work is unfinished if waiting for it would go wrong. */
int cuEventQuery(gpu_event *event) {
    const char *fault = getenv("KEEL_EMULATOR_FAULT");
    return fault && strstr(fault, "cuEventSynchronize") ? GPU_NOT_READY : 0;
}

int cuEventSynchronize(gpu_event *event) {
    COUNT_CALL();
    return 0;
}

int cuStreamBeginCapture_v2(gpu_stream *on, int mode) {
    COUNT_CALL();
    capture = create(sizeof *capture);
    return 0;
}

int cuStreamEndCapture(gpu_stream *on, gpu_graph **graph) {
    *graph = capture;
    capture = NULL;
    return 0;
}

int cuGraphDestroy(gpu_graph *graph) {
    free(graph->launches);
    return destroy(graph);
}

int cuGraphInstantiateWithFlags(gpu_replay **replay, gpu_graph *graph, unsigned long long flags) {
    COUNT_CALL();
    *replay = create(sizeof **replay);
    (*replay)->graph = *graph;
    *graph = (gpu_graph){0};
    return 0;
}

int cuGraphUpload(gpu_replay *replay, gpu_stream *on) {
    COUNT_CALL();
    return 0;
}

int cuGraphLaunch(gpu_replay *replay, gpu_stream *on) {
    COUNT_CALL();
    for (size_t i = 0; i < replay->graph.count; i++)
        run(&replay->graph.launches[i]);
    return 0;
}

int cuGraphExecDestroy(gpu_replay *replay) {
    free(replay->graph.launches);
    return destroy(replay);
}

/* NOLINTEND(misc-unused-parameters) */
