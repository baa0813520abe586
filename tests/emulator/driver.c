/* The driver functions that CUDA and HIP share, with host memory as the GPUs'. Work is done as it
 * is queued. Like a strict driver, it refuses host memory that is not pinned, blocks of the wrong
 * size, and another card's streams and kernels. */
#include "emulator/vendor.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef EMULATES_HIP
#define SYMBOL(cuda, hip) #hip
#else
#define SYMBOL(cuda, hip) #cuda
#endif

/* Each function below is exported under the vendor's name for it. */
/* NOLINTBEGIN(bugprone-macro-parentheses, misc-use-internal-linkage): declarators, for dlsym */
#define DECLARE(field, cuda, hip, parameters)                                                      \
    EXPORT int driver_##field parameters __asm__(SYMBOL(cuda, hip));
SHARED_FUNCTIONS(DECLARE)
#define NAME_FIELD(field, cuda, hip, parameters) const char *field;
#define NAME(field, cuda, hip, parameters) SYMBOL(cuda, hip),
/* NOLINTEND(bugprone-macro-parentheses, misc-use-internal-linkage) */

static const struct {
    SHARED_FUNCTIONS(NAME_FIELD)
} symbols = {SHARED_FUNCTIONS(NAME)};

#define MAX_ALLOCATIONS 1024
#define MAX_KERNELS 128
#define PINNED (-1) /* in place of a card */

emulator_state keel_emulator;
_Thread_local int current_card;

struct gpu_stream {
    int card;
};

struct gpu_event {
    bool is_timed;
    uint64_t time;
};

struct gpu_module {
    const void *image;
    size_t n_kernels;
    gpu_function kernels[MAX_KERNELS];
};

typedef struct {
    const gpu_function *kernel;
    uint32_t grid[3];
    _Alignas(16) char args[512];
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
    int card;
    bool is_mapped;
} allocation;

static allocation allocations[MAX_ALLOCATIONS];
static uint64_t used_bytes[MAX_EMULATED_CARDS];

int fault_of(const char *function) {
    if (++keel_emulator.calls == keel_emulator.failing_call ||
        (keel_emulator.fails && keel_emulator.fails()))
        return UNKNOWN_ERROR;
    return chosen_fault(function);
}

/* The start of a call that queues work. */
#define COUNT_CALL_ON(stream, symbol)                                                              \
    do {                                                                                           \
        COUNT_CALL_OF(symbol);                                                                     \
        if ((stream)->card != current_card)                                                        \
            return INVALID_HANDLE;                                                                 \
    } while (0)

const char *card_setting(const char *variable, int card) {
    const char *item = getenv(variable);
    for (; item && card > 0 && strchr(item, ','); card--)
        item = strchr(item, ',') + 1;
    return item;
}

int count_cards(void) {
    int count = 1;
    for (const char *c = getenv("KEEL_EMULATOR_MIB"); c && *c; c++)
        count += *c == ',';
    return MIN(count, MAX_EMULATED_CARDS);
}

uint64_t card_bytes(int card) {
    const char *mib = card_setting("KEEL_EMULATOR_MIB", card);
    return mib ? strtoull(mib, NULL, 10) * MIB : 4 * GIB;
}

static uint64_t bytes_left(void) {
    const char *mib = card_setting("KEEL_EMULATOR_OTHERS_MIB", current_card);
    uint64_t used = used_bytes[current_card] + (mib ? strtoull(mib, NULL, 10) * MIB : 0);
    return card_bytes(current_card) - MIN(card_bytes(current_card), used);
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
static void count_device_bytes(int card, int64_t change) {
    if (card == PINNED)
        return;
    used_bytes[card] += (uint64_t)change;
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

/* NULL finds a free entry. */
static allocation *allocation_at(const void *memory) {
    for (allocation *a = allocations; a < allocations + MAX_ALLOCATIONS; a++) {
        if (a->memory == memory)
            return a;
    }
    return NULL;
}

static int allocate(void **memory, size_t bytes, int card) {
    allocation *a = allocation_at(NULL);
    bool fits = card == PINNED || bytes <= MIN(bytes_left(), vendor_largest_block());
    *memory = a && fits && bytes > 0 ? take_memory(bytes, card == PINNED) : NULL;
    if (!*memory)
        return GPU_OUT_OF_MEMORY;
    *a = (allocation){*memory, bytes, card, keel_emulator.is_dry};
    count_device_bytes(card, (int64_t)bytes);
    keel_emulator.live_objects++;
    return 0;
}

static int release(void *memory) {
    allocation *a = allocation_at(memory);
    if (!a)
        return INVALID_VALUE;
    count_device_bytes(a->card, -(int64_t)a->bytes);
    a->memory = NULL;
    if (a->is_mapped)
        munmap(memory, a->bytes);
    return destroy(a->is_mapped ? NULL : memory);
}

int register_memory(void *memory, size_t bytes) {
    allocation *a = allocation_at(NULL);
    if (!a)
        return GPU_OUT_OF_MEMORY;
    *a = (allocation){memory, bytes, PINNED, false};
    keel_emulator.live_objects++;
    return 0;
}

int unregister_memory(void *memory) {
    allocation *a = allocation_at(memory);
    if (!a)
        return INVALID_VALUE;
    a->memory = NULL;
    keel_emulator.live_objects--;
    return 0;
}

static int check_inside(const char *at, size_t bytes, int card) {
    for (const allocation *a = allocations; a < allocations + MAX_ALLOCATIONS; a++) {
        if (a->memory && at >= a->memory && at + bytes <= a->memory + a->bytes)
            return a->card == card ? 0 : INVALID_VALUE;
    }
    return card == PINNED ? vendor_copy_pageable() : INVALID_VALUE;
}

static int copy(void *to, int to_card, const void *from, int from_card, size_t bytes) {
    if (capture || check_inside(to, bytes, to_card) || check_inside(from, bytes, from_card))
        return INVALID_VALUE;
    if (to_card == PINNED || !keel_emulator.is_dry)
        memcpy(to, from, bytes);
    return 0;
}

/* All cards share one set of lanes. */
static void run(const launch *l) {
    static pthread_mutex_t lanes = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lanes);
    vendor_run(l->kernel, l->grid, l->args);
    pthread_mutex_unlock(&lanes);
}

/* The signatures are the driver's. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

int driver_init(unsigned flags) {
    COUNT_CALL_OF(symbols.init);
    return vendor_count_devices() > 0 ? 0 : GPU_NO_DEVICE;
}

int driver_error_text(int error, const char **text) {
    *text = error == GPU_OUT_OF_MEMORY ? "out of memory" : "an emulated failure";
    return 0;
}

int driver_device_count(int *count) {
    COUNT_CALL_OF(symbols.device_count);
    *count = vendor_count_devices();
    return 0;
}

int driver_memory_info(size_t *free_bytes, size_t *total_bytes) {
    COUNT_CALL_OF(symbols.memory_info);
    *free_bytes = card_bytes(current_card) - used_bytes[current_card];
    *total_bytes = vendor_total_bytes();
    return 0;
}

int driver_allocate(gpu_pointer *memory, size_t bytes) {
    COUNT_CALL_OF(symbols.allocate);
    void *block = NULL;
    int result = allocate(&block, bytes, current_card);
    *memory = (uintptr_t)block;
    return result;
}

int driver_release(gpu_pointer memory) {
    return release(host_pointer(memory));
}

int driver_pinned_allocate(void **memory, size_t bytes, unsigned flags) {
    COUNT_CALL_OF(symbols.pinned_allocate);
    return allocate(memory, bytes, PINNED);
}

int driver_pinned_release(void *memory) {
    return release(memory);
}

int driver_fill(gpu_pointer to, unsigned char value, size_t bytes, gpu_stream *on) {
    COUNT_CALL_ON(on, symbols.fill);
    int result = check_inside(host_pointer(to), bytes, current_card);
    if (result == 0 && !keel_emulator.is_dry)
        memset(host_pointer(to), value, bytes);
    return result;
}

int driver_upload(gpu_pointer to, const void *from, size_t bytes, gpu_stream *on) {
    COUNT_CALL_ON(on, symbols.upload);
    return copy(host_pointer(to), current_card, from, PINNED, bytes);
}

int driver_download(void *to, gpu_pointer from, size_t bytes, gpu_stream *on) {
    COUNT_CALL_ON(on, symbols.download);
    return copy(to, PINNED, host_pointer(from), current_card, bytes);
}

int driver_copy(gpu_pointer to, gpu_pointer from, size_t bytes, gpu_stream *on) {
    COUNT_CALL_ON(on, symbols.copy);
    return copy(host_pointer(to), current_card, host_pointer(from), current_card, bytes);
}

int driver_module_load(gpu_module **module, const void *image) {
    COUNT_CALL_OF(symbols.module_load);
    int result = vendor_check_image(image);
    if (result != 0)
        return result;
    *module = create(sizeof **module);
    (*module)->image = image;
    return 0;
}

int driver_module_unload(gpu_module *module) {
    return destroy(module);
}

int driver_module_find(gpu_function **found, gpu_module *in, const char *name) {
    if (in->n_kernels == MAX_KERNELS ||
        !vendor_find_kernel(in->image, name, &in->kernels[in->n_kernels]))
        return GPU_NOT_FOUND;
    COUNT_CALL_OF(symbols.module_find);
    *found = &in->kernels[in->n_kernels++];
    (*found)->card = current_card;
    return 0;
}

int driver_launch(gpu_function *kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                  unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                  gpu_stream *on, void **args, void **extra) {
    COUNT_CALL_ON(on, symbols.launch);
    if (kernel->card != current_card)
        return INVALID_HANDLE;
    launch l = {.kernel = kernel, .grid = {grid_x, grid_y, grid_z}};
    bool grid_fits = grid_x && grid_y && grid_z && grid_y <= 65535 && grid_z <= 65535 &&
                     (uint64_t)grid_x * block_x <= UINT32_MAX;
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

int driver_stream_create(gpu_stream **stream, unsigned flags) {
    COUNT_CALL_OF(symbols.stream_create);
    int result = vendor_check_stream();
    if (result != 0)
        return result;
    *stream = create(sizeof **stream);
    (*stream)->card = current_card;
    return 0;
}

int driver_stream_destroy(gpu_stream *stream) {
    return destroy(stream);
}

int driver_stream_wait(gpu_stream *stream, gpu_event *event, unsigned flags) {
    COUNT_CALL_ON(stream, symbols.stream_wait);
    return 0;
}

int driver_event_create(gpu_event **event, unsigned flags) {
    COUNT_CALL_OF(symbols.event_create);
    *event = create(sizeof **event);
    (*event)->is_timed = !(flags & GPU_EVENT_NO_TIMING);
    return 0;
}

int driver_event_destroy(gpu_event *event) {
    return destroy(event);
}

int driver_event_record(gpu_event *event, gpu_stream *on) {
    COUNT_CALL_ON(on, symbols.event_record);
    event->time = vendor_clock();
    return 0;
}

/* The work is unfinished if waiting for it would go wrong. */
int driver_event_query(gpu_event *event) {
    const char *fault = getenv("KEEL_EMULATOR_FAULT");
    return fault && strstr(fault, symbols.event_wait) ? GPU_NOT_READY : 0;
}

int driver_event_wait(gpu_event *event) {
    COUNT_CALL_OF(symbols.event_wait);
    return vendor_check_wait();
}

int driver_event_elapsed(float *ms, gpu_event *from, gpu_event *to) {
    COUNT_CALL_OF(symbols.event_elapsed);
    if (!from->is_timed || !to->is_timed)
        return INVALID_HANDLE;
    *ms = (float)(to->time - from->time) / 1e6f;
    return 0;
}

int driver_capture_begin(gpu_stream *on, int mode) {
    COUNT_CALL_ON(on, symbols.capture_begin);
    capture = create(sizeof *capture);
    return 0;
}

int driver_capture_end(gpu_stream *on, gpu_graph **graph) {
    *graph = capture;
    capture = NULL;
    return 0;
}

int driver_graph_destroy(gpu_graph *graph) {
    free(graph->launches);
    return destroy(graph);
}

int driver_replay_create(gpu_replay **replay, gpu_graph *graph, unsigned long long flags) {
    COUNT_CALL_OF(symbols.replay_create);
    *replay = create(sizeof **replay);
    (*replay)->graph = *graph;
    *graph = (gpu_graph){0};
    return 0;
}

int driver_replay_upload(gpu_replay *replay, gpu_stream *on) {
    COUNT_CALL_ON(on, symbols.replay_upload);
    return 0;
}

int driver_replay_launch(gpu_replay *replay, gpu_stream *on) {
    COUNT_CALL_ON(on, symbols.replay_launch);
    for (size_t i = 0; i < replay->graph.count; i++)
        run(&replay->graph.launches[i]);
    return 0;
}

int driver_replay_destroy(gpu_replay *replay) {
    free(replay->graph.launches);
    return destroy(replay);
}

/* NOLINTEND(misc-unused-parameters) */
