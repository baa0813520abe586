/* The device "CPU": host memory, a pool of threads and a set of kernels. Steps run at once, on the
 * calling thread and the pool's, so there is never anything to wait for. */
#include "backend/cache_types.h"
#include "backend/cpu/ops.h"
#include "backend/host_device.h"
#include "backend/registry.h"
#include "base/host.h"
#include "base/log.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define HUGE_PAGE (2 * MIB)

typedef struct {
    host_device host;
    const cpu_kernels *kernels;
    pool *pool;
    size_t block_bytes[MAX_BLOCKS];
} cpu_device;

static uint32_t thread_count(const device_info *info) {
    return MIN(MAX(info->units, 1), POOL_MAX_THREADS);
}

static const struct {
    void (*run)(const cpu_pass *pass, const op *o);
    uint64_t (*workspace_bytes)(const program *p, const op *o, uint32_t threads); /* optional */
} ops[] = {
    [OP_EMBED] = {cpu_embed, NULL},
    [OP_GATHER] = {cpu_gather, NULL},
    [OP_PROJECT] = {cpu_project, cpu_project_bytes},
    [OP_HEAD_PROJECT] = {cpu_head_project, cpu_head_project_bytes},
    [OP_GATE] = {cpu_gate, NULL},
    [OP_EXPERTS] = {cpu_experts, cpu_experts_bytes},
    [OP_ATTENTION] = {cpu_attention, cpu_attention_bytes},
    [OP_RECURRENT] = {cpu_recurrent, cpu_recurrent_bytes},
};

static status supports(const program *p, const op *o, diag *d) {
    if (o->kind == OP_ATTENTION)
        return check_cache_types(p, &o->attention, d);
    buffer_use uses[MAX_USES];
    uint32_t n_uses = o->kind == OP_EMBED ? 0 : op_uses(o, uses);
    for (uint32_t i = 0; i < n_uses; i++) {
        const buffer *b = &p->buffers[uses[i].id];
        if (b->role == BUFFER_MATRIX && !portable_kernels.products[b->type].by_rows)
            return fail(d, ERR_UNSUPPORTED,
                        "%s is %s, which the CPU cannot multiply; use another quantization",
                        b->name, dtype_name(b->type));
    }
    return OK;
}

static uint64_t padded_bytes(const buffer *b) {
    bool ragged = b->role == BUFFER_MATRIX && b->width % CHUNK != 0;
    return sat_add(buffer_bytes(b), ragged ? MATRIX_SLACK_BYTES : 0);
}

static uint64_t workspace_bytes(const device_info *info, const stage *s) {
    uint64_t most = 0;
    for (uint32_t i = 0; i < s->n_ops; i++) {
        const op *o = &s->program->ops[s->first_op + i];
        if (!ops[o->kind].workspace_bytes)
            continue;
        uint64_t bytes = ops[o->kind].workspace_bytes(s->program, o, thread_count(info));
        most = MAX(most, bytes);
    }
    return most;
}

static status list(device_info *found, uint32_t capacity, uint32_t *count, diag *d) {
    (void)d;
    *count = MIN(capacity, 1);
    if (capacity == 0)
        return OK;
    *found = (device_info){.backend = &cpu_backend,
                           .name = "CPU",
                           .units = host_cores(),
                           .is_host = true,
                           .total_bytes = host_total_bytes(),
                           .free_bytes = host_available_bytes(),
                           .max_block_bytes = UINT64_MAX};
    found->host_bytes = found->units * POOL_STACK_BYTES;
    host_cpu_name(found->description, sizeof found->description);
    return OK;
}

static status open_device(const device_info *info, device **dev, diag *d) {
    const kernel_set *set;
    TRY(choose_kernel_set(&set, d));
    pool *threads;
    TRY(pool_create(thread_count(info), &threads, d));
    cpu_device *cpu = calloc(1, sizeof *cpu);
    if (!cpu) {
        pool_free(threads);
        return fail(d, ERR_MEMORY, "no memory to open %s; free some", info->name);
    }
    cpu->kernels = set->kernels;
    cpu->pool = threads;
    *dev = &cpu->host.base;
    log_debug("%s: %s kernels, %u threads", info->name, set->name, thread_count(info));
    return OK;
}

static void close_device(device *dev) {
    cpu_device *cpu = (cpu_device *)dev;
    pool_free(cpu->pool);
    for (uint32_t i = 0; i < dev->n_blocks; i++)
        munmap(cpu->host.blocks[i], cpu->block_bytes[i]);
    free(cpu);
}

/* Maps a little more and trims it, so that the block starts on a huge page. NULL sets errno. */
static uint8_t *map_aligned(size_t bytes) {
    uint8_t *mapped = mmap(NULL, sat_add(bytes, HUGE_PAGE), PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED)
        return NULL;
    size_t lead = -(uintptr_t)mapped % HUGE_PAGE;
    if (lead > 0)
        munmap(mapped, lead);
    munmap(mapped + lead + bytes, HUGE_PAGE - lead);
    /* Only advice: without huge pages the block is slower, and no less there. */
    madvise(mapped + lead, bytes, MADV_HUGEPAGE);
    return mapped + lead;
}

/* Linux only promises pages; writing to each makes it hand them over. */
static void touch_pages(void *context, uint32_t task, uint32_t thread) {
    (void)thread;
    const cpu_device *cpu = context;
    volatile uint8_t *block = cpu->host.blocks[cpu->host.base.n_blocks];
    size_t end = MIN((task + 1) * HUGE_PAGE, cpu->block_bytes[cpu->host.base.n_blocks]);
    size_t page = (size_t)getpagesize();
    for (size_t at = task * HUGE_PAGE; at < end; at += page)
        block[at] = 0;
}

static status take(device *dev, uint64_t bytes, diag *d) {
    cpu_device *cpu = (cpu_device *)dev;
    bytes = round_up(bytes, (uint64_t)getpagesize());
    uint8_t *block = map_aligned(bytes);
    if (!block)
        return fail(d, ERR_MEMORY,
                    "cannot take %" PRIu64 " MiB of memory: %s; free some, or lower --ctx-size",
                    div_up(bytes, MIB), strerror(errno));
    cpu->host.blocks[dev->n_blocks] = block;
    cpu->block_bytes[dev->n_blocks] = bytes;
    pool_run(cpu->pool, (uint32_t)div_up(bytes, HUGE_PAGE), touch_pages, cpu);
    return OK;
}

static status free_bytes(device *dev, uint64_t *bytes, diag *d) {
    (void)dev;
    (void)d;
    *bytes = host_available_bytes();
    return OK;
}

static void run_op(const void *pass, const op *o) {
    ops[o->kind].run(pass, o);
}

static status run(runner *r, const step *s, diag *d) {
    (void)d;
    cpu_device *cpu = (cpu_device *)r->device;
    cpu_pass pass = {.stage = &r->stage,
                     .blocks = cpu->host.blocks,
                     .step = s,
                     .kernels = cpu->kernels,
                     .pool = cpu->pool,
                     .threads = thread_count(&cpu->host.base.info)};
    host_run_ops(r, s, run_op, &pass);
    return OK;
}

static void reorder(const runner *r, const op *o, buffer_id id, const reordering *change) {
    cpu_reorder(((const cpu_device *)r->device)->kernels, r->stage.program, o, id, change);
}

const backend cpu_backend = {
    .name = "CPU",
    .supports = supports,
    .buffer_bytes = padded_bytes,
    .workspace_bytes = workspace_bytes,
    .list = list,
    .open = open_device,
    .close = close_device,
    .take = take,
    .free_bytes = free_bytes,
    .run = run,
    .reorder = reorder,
    HOST_DEVICE_ENTRIES,
};
