/* Moves activations and streamed weights between devices. If one end of a hand-off is the host's
 * own buffer, nothing is copied twice; any other goes by way of the relay. */
#include "engine/handoff.h"

#include "base/log.h"

static void *on_host(const pipeline *p, address at) {
    device *host = p->devices[PLAN_HOST];
    return host->info.backend->locate(host, at);
}

static device *linked_gpu(const pipeline *p) {
    return p->devices[p->plan->first_gpu];
}

static const link_functions *link_of(const pipeline *p) {
    return linked_gpu(p)->info.backend->link;
}

static status pin_block(pipeline *p, uint32_t block, diag *d) {
    uint64_t bytes = p->plan->devices[PLAN_HOST].block_bytes[block];
    watch outer = device_watch(linked_gpu(p));
    status result = link_of(p)->pin(p->link, on_host(p, (address){block, 0}), bytes, d);
    watch_end(outer);
    return result;
}

static status pin_blocks(pipeline *p, const atomic_bool *cancel, diag *d) {
    const plan_device *host = &p->plan->devices[PLAN_HOST];
    for (uint32_t block = 0; block < host->n_blocks; block++) {
        TRY(check_cancel(cancel, d));
        if (host->pinned[block])
            TRY(pin_block(p, block, d));
    }
    return OK;
}

static status open_link(pipeline *p, diag *d) {
    const plan_device *planned = &p->plan->devices[p->plan->first_gpu];
    device *gpu = linked_gpu(p);
    watch outer = device_watch(gpu);
    status result = link_of(p)->open(gpu, planned->landing, planned->landing_bytes, &p->link, d);
    watch_end(outer);
    return result;
}

status handoff_open(pipeline *p, const atomic_bool *cancel, diag *d) {
    if (!p->plan->linked || !p->devices[PLAN_HOST])
        return OK;
    TRY(open_link(p, d));
    status result = pin_blocks(p, cancel, d);
    if (result == OK || result == ERR_CANCELLED)
        return result;
    log_warn("copies to %s will be slower: %s", linked_gpu(p)->info.name, d->text);
    handoff_close(p);
    return OK;
}

void handoff_close(pipeline *p) {
    if (!p->link)
        return;
    watch outer = device_watch(linked_gpu(p));
    link_of(p)->close(p->link);
    watch_end(outer);
    p->link = NULL;
}

static uint64_t rows_of(const pipeline *p, const handoff *h, const step *s) {
    const buffer *b = &p->plan->program.buffers[h->id];
    if (b->role != BUFFER_ROWS)
        return b->rows;
    return h->outputs_only ? s->n_outputs : s->n_rows;
}

/* The host may neither read what is still coming, nor overwrite what is still being sent. */
static status finish_copies(pipeline *p, diag *d) {
    if (!p->copying)
        return OK;
    p->copying = false;
    return link_of(p)->meet(p->link, d);
}

static status send_from_host(pipeline *p, const handoff *h, runner *to, uint64_t rows, diag *d) {
    const void *from = on_host(p, p->plan->devices[PLAN_HOST].at[h->id]);
    if (!p->link || to->device != linked_gpu(p))
        return runner_write(to, h->id, rows, memory_source(from), d);
    p->copying = true;
    return link_of(p)->send(p->link, to, h->id, rows, from, d);
}

static uint64_t bytes_of(const pipeline *p, const handoff *h, uint64_t rows) {
    return rows * buffer_row_bytes(&p->plan->program.buffers[h->id]);
}

static status fetch_to_host(pipeline *p, const handoff *h, uint64_t rows, diag *d) {
    void *to = on_host(p, p->plan->devices[PLAN_HOST].at[h->id]);
    address from = p->plan->devices[h->from_device].at[h->id];
    if (p->link && h->from_device == p->plan->first_gpu) {
        p->copying = true;
        return link_of(p)->fetch(p->link, to, from, bytes_of(p, h, rows), d);
    }
    TRY(finish_copies(p, d));
    return device_download(p->devices[h->from_device], to, from, bytes_of(p, h, rows), d);
}

static status relay(pipeline *p, const handoff *h, runner *to, uint64_t rows, diag *d) {
    address from = p->plan->devices[h->from_device].at[h->id];
    TRY(device_download(p->devices[h->from_device], p->relay, from, bytes_of(p, h, rows), d));
    return runner_write(to, h->id, rows, memory_source(p->relay), d);
}

static status bring_over(pipeline *p, uint32_t stage_index, const step *s, diag *d) {
    const plan_stage *next = &p->plan->stages[stage_index];
    for (const handoff *h = next->handoffs; h < next->handoffs + next->n_handoffs; h++) {
        uint64_t rows = rows_of(p, h, s);
        if (rows == 0)
            continue;
        if (next->device == PLAN_HOST)
            TRY(fetch_to_host(p, h, rows, d));
        else if (h->from_device == PLAN_HOST)
            TRY(send_from_host(p, h, p->runners[stage_index], rows, d));
        else
            TRY(relay(p, h, p->runners[stage_index], rows, d));
    }
    return next->device == PLAN_HOST ? finish_copies(p, d) : OK;
}

status handoff_before(pipeline *p, uint32_t stage_index, const step *s, diag *d) {
    if (!p->link)
        return bring_over(p, stage_index, s, d);
    watch outer = device_watch(linked_gpu(p));
    status result = bring_over(p, stage_index, s, d);
    watch_end(outer);
    return result;
}
