#include "backend/device.h"

#include "backend/registry.h"
#include "backend/trial.h"

#include <assert.h>
#include <string.h>

#define STALL_REMEDY "see dmesg, update its driver"

static const watched_call working = {"at work", STALL_REMEDY, 1};
static const watched_call compiling = {"setting up its kernels", STALL_REMEDY, 10};
static const watched_call closing = {"closing", STALL_REMEDY, 1};

/* What computes on the host's cores may take any time. */
static watch watch_driver(const device_info *info, const watched_call *call) {
    bool is_software = info->backend == &cpu_backend || info->only_if_named;
    return is_software ? watch_pause() : watch_begin(call, info->name);
}

static status unwatch(watch outer, status result) {
    watch_end(outer);
    return result;
}

watch device_watch(const device *dev) {
    return watch_driver(&dev->info, &working);
}

static status read_memory(void *context, uint64_t offset, void *out, size_t bytes, diag *d) {
    (void)d;
    memcpy(out, (const char *)context + offset, bytes);
    return OK;
}

byte_source memory_source(const void *bytes) {
    return (byte_source){read_memory, (void *)bytes};
}

status device_open(const device_info *info, device **dev, diag *d) {
    if (info->needs_trial) {
        TRY(trial_run(info, d));
        trial_note_loaded(info->backend);
    }
    watch outer = watch_driver(info, &compiling);
    TRY(unwatch(outer, info->backend->open(info, dev, d)));
    (*dev)->info = *info;
    if (info->needs_trial)
        trial_count_open(+1);
    return OK;
}

void device_close(device *dev) {
    if (!dev)
        return;
    device_info info = dev->info;
    watch outer = watch_driver(&info, &closing);
    info.backend->close(dev);
    watch_end(outer);
    if (info.needs_trial)
        trial_count_open(-1);
}

static status check_unlocked(const device *dev, diag *d) {
    if (dev->locked)
        return fail(d, ERR_DEVICE, "%s was asked for memory after ready; please report this bug",
                    dev->info.name);
    return OK;
}

status device_take(device *dev, uint64_t bytes, diag *d) {
    TRY(check_unlocked(dev, d));
    assert(bytes > 0 && dev->n_blocks < MAX_BLOCKS);
    watch outer = device_watch(dev);
    TRY(unwatch(outer, dev->info.backend->take(dev, bytes, d)));
    dev->n_blocks++;
    dev->taken_bytes += bytes;
    return OK;
}

void device_lock(device *dev) {
    dev->locked = true;
}

status device_free_bytes(device *dev, uint64_t *bytes, diag *d) {
    watch outer = device_watch(dev);
    return unwatch(outer, dev->info.backend->free_bytes(dev, bytes, d));
}

status device_upload(device *dev, address to, byte_source from, uint64_t bytes, diag *d) {
    watch outer = device_watch(dev);
    return unwatch(outer, dev->info.backend->upload(dev, to, from, bytes, d));
}

status device_download(device *dev, void *out, address from, uint64_t bytes, diag *d) {
    watch outer = device_watch(dev);
    return unwatch(outer, dev->info.backend->download(dev, out, from, bytes, d));
}

status device_gather(device *dev, const device_piece *pieces, size_t n, diag *d) {
    if (dev->info.backend->gather) {
        watch outer = device_watch(dev);
        return unwatch(outer, dev->info.backend->gather(dev, pieces, n, d));
    }
    for (size_t i = 0; i < n; i++)
        TRY(device_download(dev, pieces[i].host, pieces[i].at, pieces[i].bytes, d));
    return OK;
}

status device_wait(device *dev, diag *d) {
    watch outer = device_watch(dev);
    return unwatch(outer, dev->info.backend->wait(dev, d));
}

status runner_bind(device *dev, const stage *s, runner **r, diag *d) {
    TRY(check_unlocked(dev, d));
    for (uint32_t i = 0; i < s->n_ops; i++)
        TRY(dev->info.backend->supports(s->program, &s->program->ops[s->first_op + i], d));
    watch outer = watch_driver(&dev->info, &compiling);
    TRY(unwatch(outer, dev->info.backend->bind(dev, s, r, d)));
    **r = (runner){.device = dev, .stage = *s};
    return OK;
}

void runner_free(runner *r) {
    if (!r)
        return;
    watch outer = watch_driver(&r->device->info, &closing);
    r->device->info.backend->unbind(r);
    watch_end(outer);
}

status runner_write(runner *r, buffer_id id, uint64_t rows, byte_source from, diag *d) {
    const buffer *b = &r->stage.program->buffers[id];
    assert(b->role != BUFFER_CACHE);
    assert(b->role == BUFFER_MATRIX ? rows == b->rows : rows <= b->rows);
    watch outer = device_watch(r->device);
    return unwatch(outer, r->device->info.backend->write(r, id, rows, from, d));
}

status runner_read(runner *r, buffer_id id, uint64_t rows, void *out, diag *d) {
    const buffer *b = &r->stage.program->buffers[id];
    assert((b->role == BUFFER_ROWS || b->role == BUFFER_STATE) && rows <= b->rows);
    return device_download(r->device, out, r->stage.at[id], rows * buffer_row_bytes(b), d);
}

static address row_address(const runner *r, buffer_id id, uint32_t row) {
    const buffer *b = &r->stage.program->buffers[id];
    assert(b->role == BUFFER_ROWS && row < b->rows);
    address at = r->stage.at[id];
    at.offset += row * buffer_row_bytes(b);
    return at;
}

status runner_read_row(runner *r, buffer_id id, uint32_t row, float *out, diag *d) {
    uint64_t bytes = buffer_row_bytes(&r->stage.program->buffers[id]);
    return device_download(r->device, out, row_address(r, id, row), bytes, d);
}

status runner_read_leaders(runner *r, buffer_id id, uint32_t rows, row_leaders *out, diag *d) {
    const backend *b = r->device->info.backend;
    uint32_t width = r->stage.program->buffers[id].width;
    for (uint32_t first = 0; first < rows; first += LEADER_ROWS) {
        uint32_t count = MIN(rows - first, LEADER_ROWS);
        address found;
        watch outer = device_watch(r->device);
        TRY(unwatch(outer, b->find_leaders(r, row_address(r, id, first), width, count, &found, d)));
        TRY(device_download(r->device, out + first, found, count * sizeof *out, d));
    }
    return OK;
}

static status copy_pages(runner *r, buffer_id cache, page_pool_id pool, const step *s, diag *d) {
    if (cache == NO_BUFFER)
        return OK;
    uint64_t page_bytes = buffer_row_bytes(&r->stage.program->buffers[cache]) * PAGE_TOKENS;
    for (uint32_t i = 0; i < s->n_copies; i++) {
        if (step_copies(s)[i].pool != pool)
            continue;
        address to = r->stage.at[cache], from = to;
        to.offset += step_copies(s)[i].to * page_bytes;
        from.offset += step_copies(s)[i].from * page_bytes;
        TRY(r->device->info.backend->copy(r->device, to, from, page_bytes, d));
    }
    return OK;
}

static status queue_copies(runner *r, const step *s, diag *d) {
    const program *p = r->stage.program;
    for (uint32_t i = 0; s->n_copies && i < r->stage.n_ops; i++) {
        const op *o = &p->ops[r->stage.first_op + i];
        if (o->kind == OP_ATTENTION) {
            page_pool_id pool = o->attention.window ? POOL_WINDOW : POOL_FULL;
            TRY(copy_pages(r, o->attention.k_cache, pool, s, d));
            TRY(copy_pages(r, o->attention.v_cache, pool, s, d));
        }
    }
    return OK;
}

status runner_copy_pages(runner *r, const step *s, diag *d) {
    watch outer = device_watch(r->device);
    return unwatch(outer, queue_copies(r, s, d));
}

static status queue_step(runner *r, const step *s, diag *d) {
    const program *p = r->stage.program;
    assert(s->n_rows > 0 && s->n_rows <= p->limits.rows && s->n_outputs <= p->limits.outputs);
    assert(s->n_spans <= p->limits.spans && s->n_pages <= p->limits.pages);
    TRY(queue_copies(r, s, d));
    r->has_times = r->stage.timed;
    return r->device->info.backend->run(r, s, d);
}

status runner_run(runner *r, const step *s, diag *d) {
    watch outer = device_watch(r->device);
    return unwatch(outer, queue_step(r, s, d));
}

status runner_times(runner *r, double *op_ns, diag *d) {
    assert(r->has_times);
    r->has_times = false;
    watch outer = device_watch(r->device);
    return unwatch(outer, r->device->info.backend->times(r, op_ns, d));
}
