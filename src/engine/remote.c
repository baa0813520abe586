/* Another rank as one device of rank 0's pipeline. It has one stage, and plans and loads that stage
 * itself, so there are no blocks to take and no weights to write. */
#include "engine/orders.h"

#include <stdio.h>
#include <stdlib.h>

#define PIECE_BYTES (16 * KIB)

typedef struct {
    device base;
    runner stage;
    _Atomic uint64_t peak_bytes[ENGINE_MAX_DEVICES];
} remote_device;

status remote_order(uint32_t rank, order o, diag *d) {
    return ranks_write(rank, &o, sizeof o, d);
}

uint64_t remote_peak(const device *dev, uint32_t index) {
    return ((const remote_device *)dev)->peak_bytes[index];
}

/* That rank's own plan refuses what its devices cannot run. */
static status supports(const program *p, const op *o, diag *d) {
    (void)p, (void)o, (void)d;
    return OK;
}

static status open_device(const device_info *info, device **dev, diag *d) {
    remote_device *remote = calloc(1, sizeof *remote);
    if (!remote)
        return fail(d, ERR_MEMORY, "no memory to reach %s; free some", ranks_name(info->index));
    *dev = &remote->base;
    return OK;
}

static void close_device(device *dev) {
    diag d; /* If the job has ended, that rank closes by itself. */
    if (remote_order(dev->info.index, (order){.kind = ORDER_CLOSE}, &d) == OK)
        d.code = ranks_flush(dev->info.index, &d);
    free(dev);
}

static status bind(device *dev, const stage *s, runner **r, diag *d) {
    (void)s, (void)d;
    *r = &((remote_device *)dev)->stage;
    return OK;
}

static void unbind(runner *r) {
    (void)r;
}

static status upload(device *dev, address to, byte_source from, uint64_t bytes, diag *d) {
    TRY(remote_order(dev->info.index, (order){ORDER_WRITE, to.block, to.offset, bytes}, d));
    uint8_t piece[PIECE_BYTES];
    for (uint64_t at = 0; at < bytes; at += sizeof piece) {
        TRY(from.read(from.context, at, piece, MIN(bytes - at, sizeof piece), d));
        TRY(ranks_write(dev->info.index, piece, MIN(bytes - at, sizeof piece), d));
    }
    return OK;
}

static status write_rows(runner *r, buffer_id id, uint64_t rows, byte_source from, diag *d) {
    uint64_t bytes = rows * buffer_row_bytes(&r->stage.program->buffers[id]);
    return upload(r->device, r->stage.at[id], from, bytes, d);
}

static status read_peaks(device *dev, diag *d) {
    rank_peaks peaks;
    TRY(ranks_read(dev->info.index, &peaks, sizeof peaks, d));
    for (uint32_t i = 0; i < ENGINE_MAX_DEVICES; i++)
        ((remote_device *)dev)->peak_bytes[i] = peaks.bytes[i];
    return OK;
}

/* All orders go out together, so that they share one round trip. */
static status gather(device *dev, const device_piece *pieces, size_t n, diag *d) {
    uint32_t rank = dev->info.index;
    for (const device_piece *p = pieces; p < pieces + n; p++)
        TRY(remote_order(rank, (order){ORDER_READ, p->at.block, p->at.offset, p->bytes}, d));
    TRY(remote_order(rank, (order){.kind = ORDER_REPORT}, d));
    for (const device_piece *p = pieces; p < pieces + n; p++)
        TRY(ranks_read(rank, p->host, p->bytes, d));
    return read_peaks(dev, d);
}

static status download(device *dev, void *out, address from, uint64_t bytes, diag *d) {
    return gather(dev, &(device_piece){from, out, bytes}, 1, d);
}

static status wait_idle(device *dev, diag *d) {
    TRY(remote_order(dev->info.index, (order){.kind = ORDER_WAIT}, d));
    return read_peaks(dev, d);
}

/* That rank copies its pages by the step's record. */
static status copy(device *dev, address to, address from, uint64_t bytes, diag *d) {
    (void)dev, (void)to, (void)from, (void)bytes, (void)d;
    return OK;
}

static status run(runner *r, const step *s, diag *d) {
    uint32_t rank = r->device->info.index;
    uint64_t bytes = s->rows_at + s->n_rows * sizeof(step_row);
    TRY(remote_order(rank, (order){.kind = ORDER_RUN, .bytes = bytes}, d));
    TRY(ranks_write(rank, s, bytes, d));
    return ranks_write(rank, step_pages(s), s->n_pages * sizeof(uint32_t), d);
}

static const backend remote_backend = {
    .name = "MPI",
    .supports = supports,
    .open = open_device,
    .close = close_device,
    .copy = copy,
    .upload = upload,
    .download = download,
    .gather = gather,
    .wait = wait_idle,
    .bind = bind,
    .unbind = unbind,
    .write = write_rows,
    .run = run,
};

/* As a device that runs only if named, it has no stall deadline here: its rank keeps its own. */
device_info remote_describe(uint32_t rank) {
    device_info info = {.backend = &remote_backend, .index = rank, .only_if_named = true};
    snprintf(info.name, sizeof info.name, "rank%u", rank);
    return info;
}
