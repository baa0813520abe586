/* The device "Reference": the scalar ops, on the calling thread. */
#include "backend/cache_types.h"
#include "backend/host_device.h"
#include "backend/reference/ops.h"
#include "backend/registry.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static status supports(const program *p, const op *o, diag *d) {
    return o->kind == OP_ATTENTION ? check_cache_types(p, &o->attention, d) : OK;
}

static uint64_t workspace_bytes(const device_info *info, const stage *s) {
    (void)info;
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < s->n_ops; i++)
        bytes =
            MAX(bytes, reference_workspace_bytes(s->program, &s->program->ops[s->first_op + i]));
    return bytes;
}

static status list(device_info *found, uint32_t capacity, uint32_t *count, diag *d) {
    (void)d;
    *count = MIN(capacity, 1);
    uint64_t total = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    if (capacity)
        *found = (device_info){.backend = &reference_backend,
                               .name = "Reference",
                               .description = "scalar code on the CPU, for checking results",
                               .units = 1,
                               .is_host = true,
                               .only_if_named = true,
                               .total_bytes = total,
                               .free_bytes = total,
                               .max_block_bytes = UINT64_MAX};
    return OK;
}

static status open_device(const device_info *info, device **dev, diag *d) {
    host_device *made = calloc(1, sizeof *made);
    *dev = (device *)made;
    return *dev ? OK : fail(d, ERR_MEMORY, "no memory to open %s; free some", info->name);
}

static void close_device(device *dev) {
    for (uint32_t i = 0; i < dev->n_blocks; i++)
        free(((host_device *)dev)->blocks[i]);
    free(dev);
}

static status take(device *dev, uint64_t bytes, diag *d) {
    uint8_t *block = aligned_alloc(DEVICE_ALIGN, round_up(bytes, DEVICE_ALIGN));
    if (!block)
        return fail(d, ERR_MEMORY, "cannot take %zu MiB of memory; free some, or lower -c",
                    (size_t)div_up(bytes, MIB));
    ((host_device *)dev)->blocks[dev->n_blocks] = memset(block, 0, bytes);
    return OK;
}

static status free_bytes(device *dev, uint64_t *bytes, diag *d) {
    (void)d;
    *bytes = dev->info.free_bytes - MIN(dev->info.free_bytes, dev->taken_bytes);
    return OK;
}

static void run_op(const void *pass, const op *o) {
    reference_run(pass, o);
}

static status run(runner *r, const step *s, diag *d) {
    (void)d;
    reference_pass pass = {&r->stage, ((host_device *)r->device)->blocks, s};
    host_run_ops(r, s, run_op, &pass);
    return OK;
}

const backend reference_backend = {
    .name = "Reference",
    .supports = supports,
    .buffer_bytes = buffer_bytes,
    .workspace_bytes = workspace_bytes,
    .list = list,
    .open = open_device,
    .close = close_device,
    .take = take,
    .free_bytes = free_bytes,
    .run = run,
    HOST_DEVICE_ENTRIES,
};
