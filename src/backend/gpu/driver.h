/* driver.h: the driver functions that the GPU back end uses, filled by dlopen. The signatures are
 * those of CUDA's driver API, which HIP's module API shares. Each returns 0 or an error code. */
#ifndef KEEL_BACKEND_GPU_DRIVER_H
#define KEEL_BACKEND_GPU_DRIVER_H

#include "base/diag.h"

typedef struct gpu_context gpu_context;
typedef struct gpu_module gpu_module;
typedef struct gpu_function gpu_function;
typedef struct gpu_stream gpu_stream;
typedef struct gpu_event gpu_event;
typedef struct gpu_graph gpu_graph;
typedef struct gpu_replay gpu_replay; /* a graph that is ready to launch */
typedef uint64_t gpu_pointer;

enum {
    GPU_OUT_OF_MEMORY = 2,
    GPU_STUB_LIBRARY = 34,
    GPU_NO_DEVICE = 100,
    GPU_BAD_MEMORY = 214,
    GPU_NOT_FOUND = 500,
    GPU_NOT_READY = 600,
    GPU_BAD_ADDRESS = 700,
    GPU_TIMED_OUT = 702,
    GPU_FIRST_KERNEL_FAULT = 714,
    GPU_LAST_KERNEL_FAULT = 719,
    GPU_STREAM_NON_BLOCKING = 1,
    GPU_EVENT_BLOCKING = 1,
    GPU_EVENT_NO_TIMING = 2,
    GPU_CAPTURE_THREAD_LOCAL = 1,
    CUDA_ATTRIBUTE_UNITS = 16,
    CUDA_ATTRIBUTE_MAJOR = 75,
};

/* X(our name, CUDA's symbol, HIP's symbol, parameters) */
#define SHARED_FUNCTIONS(X)                                                                        \
    X(init, cuInit, hipInit, (unsigned flags))                                                     \
    X(error_text, cuGetErrorString, hipDrvGetErrorString, (int error, const char **text))          \
    X(device_count, cuDeviceGetCount, hipGetDeviceCount, (int *count))                             \
    X(memory_info, cuMemGetInfo_v2, hipMemGetInfo, (size_t *free_bytes, size_t *total_bytes))      \
    X(allocate, cuMemAlloc_v2, hipMalloc, (gpu_pointer * memory, size_t bytes))                    \
    X(release, cuMemFree_v2, hipFree, (gpu_pointer memory))                                        \
    X(pinned_allocate, cuMemHostAlloc, hipHostMalloc,                                              \
      (void **memory, size_t bytes, unsigned flags))                                               \
    X(pinned_release, cuMemFreeHost, hipHostFree, (void *memory))                                  \
    X(fill, cuMemsetD8Async, hipMemsetD8Async,                                                     \
      (gpu_pointer to, unsigned char value, size_t bytes, gpu_stream *on))                         \
    X(upload, cuMemcpyHtoDAsync_v2, hipMemcpyHtoDAsync,                                            \
      (gpu_pointer to, const void *from, size_t bytes, gpu_stream *on))                            \
    X(download, cuMemcpyDtoHAsync_v2, hipMemcpyDtoHAsync,                                          \
      (void *to, gpu_pointer from, size_t bytes, gpu_stream *on))                                  \
    X(copy, cuMemcpyDtoDAsync_v2, hipMemcpyDtoDAsync,                                              \
      (gpu_pointer to, gpu_pointer from, size_t bytes, gpu_stream *on))                            \
    X(module_load, cuModuleLoadData, hipModuleLoadData, (gpu_module * *module, const void *image)) \
    X(module_unload, cuModuleUnload, hipModuleUnload, (gpu_module * module))                       \
    X(module_find, cuModuleGetFunction, hipModuleGetFunction,                                      \
      (gpu_function * *found, gpu_module * in, const char *name))                                  \
    X(launch, cuLaunchKernel, hipModuleLaunchKernel,                                               \
      (gpu_function * kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, \
       unsigned block_y, unsigned block_z, unsigned shared_bytes, gpu_stream *on, void **args,     \
       void **extra))                                                                              \
    X(stream_create, cuStreamCreate, hipStreamCreateWithFlags,                                     \
      (gpu_stream * *stream, unsigned flags))                                                      \
    X(stream_destroy, cuStreamDestroy_v2, hipStreamDestroy, (gpu_stream * stream))                 \
    X(stream_wait, cuStreamWaitEvent, hipStreamWaitEvent,                                          \
      (gpu_stream * stream, gpu_event * event, unsigned flags))                                    \
    X(event_create, cuEventCreate, hipEventCreateWithFlags, (gpu_event * *event, unsigned flags))  \
    X(event_destroy, cuEventDestroy_v2, hipEventDestroy, (gpu_event * event))                      \
    X(event_record, cuEventRecord, hipEventRecord, (gpu_event * event, gpu_stream * on))           \
    X(event_query, cuEventQuery, hipEventQuery, (gpu_event * event))                               \
    X(event_wait, cuEventSynchronize, hipEventSynchronize, (gpu_event * event))                    \
    X(event_elapsed, cuEventElapsedTime, hipEventElapsedTime,                                      \
      (float *ms, gpu_event *from, gpu_event *to))                                                 \
    X(capture_begin, cuStreamBeginCapture_v2, hipStreamBeginCapture, (gpu_stream * on, int mode))  \
    X(capture_end, cuStreamEndCapture, hipStreamEndCapture, (gpu_stream * on, gpu_graph * *graph)) \
    X(graph_destroy, cuGraphDestroy, hipGraphDestroy, (gpu_graph * graph))                         \
    X(replay_create, cuGraphInstantiateWithFlags, hipGraphInstantiateWithFlags,                    \
      (gpu_replay * *replay, gpu_graph * graph, unsigned long long flags))                         \
    X(replay_upload, cuGraphUpload, hipGraphUpload, (gpu_replay * replay, gpu_stream * on))        \
    X(replay_launch, cuGraphLaunch, hipGraphLaunch, (gpu_replay * replay, gpu_stream * on))        \
    X(replay_destroy, cuGraphExecDestroy, hipGraphExecDestroy, (gpu_replay * replay))

/* X(our name, CUDA's symbol, parameters). HIP's file has its own three for contexts, and no link,
 * which is what pins memory. */
#define CUDA_FUNCTIONS(X)                                                                          \
    X(device_name, cuDeviceGetName, (char *name, int size, int device))                            \
    X(device_uuid, cuDeviceGetUuid, (uint8_t *uuid, int device))                                   \
    X(device_address, cuDeviceGetPCIBusId, (char *text, int size, int device))                     \
    X(device_attribute, cuDeviceGetAttribute, (int *value, int attribute, int device))             \
    X(context_retain, cuDevicePrimaryCtxRetain, (gpu_context * *context, int device))              \
    X(context_release, cuDevicePrimaryCtxRelease_v2, (int device))                                 \
    X(context_enter, cuCtxSetCurrent, (gpu_context * context))                                     \
    X(pin, cuMemHostRegister_v2, (void *memory, size_t bytes, unsigned flags))                     \
    X(unpin, cuMemHostUnregister, (void *memory))

typedef struct {
    const char *name;   /* for messages */
    bool replays;       /* small steps are recorded, instead of launched plainly */
    bool roomy_kernels; /* its kernels have ROOMY_KERNELS (kernels/lanes.h) */
    bool vague_streams; /* it calls every failure to create a stream "out of memory" */
    /* NOLINTBEGIN(bugprone-macro-parentheses): these are declarators */
#define DECLARE(field, symbol, parameters) int(*field) parameters;
#define DECLARE_SHARED(field, cuda, hip, parameters) int(*field) parameters;
    /* NOLINTEND(bugprone-macro-parentheses) */
    SHARED_FUNCTIONS(DECLARE_SHARED)
    CUDA_FUNCTIONS(DECLARE)
#undef DECLARE
#undef DECLARE_SHARED
    /* Optional: as `launch`, but the kernel may start while the one before it ends. */
    int (*launch_early)(gpu_function *kernel, const unsigned grid[3], unsigned threads,
                        gpu_stream *on, void **args);
} gpu_driver;

/* Sets the function pointer at `field`; false if the library lacks the symbol. */
bool driver_find(void *library, const char *symbol, void *field);

/* Turns a driver's result into a status. `doing` completes "could not ...". */
MUST_USE status driver_check(const gpu_driver *driver, int result, const char *doing, diag *d);

#endif
