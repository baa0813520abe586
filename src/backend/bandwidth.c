#include "backend/bandwidth.h"

#include "base/clock.h"
#include "base/pool.h"

#define TEST_BYTES GIB /* several times the largest cache */
#define TASK_BYTES (2 * MIB)
#define LINE_BYTES 64u
#define STREAMS                                                                                    \
    4u /* a core's prefetcher keeps more lines on their way for several than for one               \
        */
#define TRIES 3

/* Long enough to hide how late a sleeping thread wakes. */
#define LEAST_TIME (30 * MILLISECOND)

typedef struct {
    device *device;
    uint64_t bytes;
    pool *readers; /* NULL on a GPU */
    void *memory;  /* for them */
} probe;

static void read_lines(void *context, uint32_t task, uint32_t thread) {
    (void)thread;
    const volatile uint8_t *bytes = (uint8_t *)context + task * TASK_BYTES;
    for (size_t at = 0; at < TASK_BYTES / STREAMS; at += LINE_BYTES) {
        for (size_t stream = 0; stream < STREAMS; stream++)
            (void)bytes[stream * (TASK_BYTES / STREAMS) + at];
    }
}

/* Moves the block's bytes once. */
static status queue_pass(const probe *p, diag *d) {
    if (p->readers) {
        uint32_t tasks = (uint32_t)(p->bytes / TASK_BYTES);
        pool_run(p->readers, tasks, read_lines, p->memory);
        return OK;
    }
    address start = {0, 0}, middle = {0, p->bytes / 2};
    watch outer = device_watch(p->device);
    status result = p->device->info.backend->copy(p->device, middle, start, p->bytes / 2, d);
    watch_end(outer);
    return result;
}

/* The best of a few tries, since other programs can only slow one down. */
static status time_passes(const probe *p, double *bytes_per_second, diag *d) {
    *bytes_per_second = 0;
    uint64_t passes = 1;
    for (int tries = 0; tries < TRIES;) {
        uint64_t start = clock_now();
        for (uint64_t i = 0; i < passes; i++)
            TRY(queue_pass(p, d));
        TRY(device_wait(p->device, d));
        uint64_t took = clock_now() - start;
        if (took < LEAST_TIME) {
            passes *= 2;
            continue;
        }
        double rate = (double)passes * (double)p->bytes * SECOND / (double)took;
        *bytes_per_second = MAX(*bytes_per_second, rate);
        tries++;
    }
    return OK;
}

static status measure(probe *p, double *bytes_per_second, diag *d) {
    const device_info *info = &p->device->info;
    uint64_t room = MIN(info->free_bytes / 2, info->max_block_bytes);
    p->bytes = MIN(TEST_BYTES, room / TASK_BYTES * TASK_BYTES);
    if (p->bytes == 0)
        return fail(d, ERR_MEMORY, "%s has no memory free to measure; free some", info->name);
    TRY(device_take(p->device, p->bytes, d));
    TRY(device_wait(p->device, d));
    if (info->is_host && info->backend->locate) {
        p->memory = info->backend->locate(p->device, (address){0, 0});
        TRY(pool_create(MIN(MAX(info->units, 1), POOL_MAX_THREADS), &p->readers, d));
    }
    return time_passes(p, bytes_per_second, d);
}

status device_bandwidth(const device_info *info, double *bytes_per_second, diag *d) {
    probe p = {0};
    TRY(device_open(info, &p.device, d));
    status result = measure(&p, bytes_per_second, d);
    pool_free(p.readers);
    device_close(p.device);
    return result;
}
