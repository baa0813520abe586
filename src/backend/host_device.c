#include "backend/host_device.h"

#include "base/clock.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    runner base;
    uint64_t marks[]; /* of a timed stage: when each op began, and when the last ended */
} host_runner;

void *host_locate(device *dev, address at) {
    return ((host_device *)dev)->blocks[at.block] + at.offset;
}

status host_copy(device *dev, address to, address from, uint64_t bytes, diag *d) {
    (void)d;
    memcpy(host_locate(dev, to), host_locate(dev, from), bytes);
    return OK;
}

status host_upload(device *dev, address to, byte_source from, uint64_t bytes, diag *d) {
    return from.read(from.context, 0, host_locate(dev, to), bytes, d);
}

status host_download(device *dev, void *out, address from, uint64_t bytes, diag *d) {
    (void)d;
    memcpy(out, host_locate(dev, from), bytes);
    return OK;
}

status host_wait(device *dev, diag *d) {
    (void)dev;
    (void)d;
    return OK;
}

status host_bind(device *dev, const stage *s, runner **r, diag *d) {
    size_t n_marks = s->timed ? (size_t)s->n_ops + 1 : 0;
    host_runner *bound = calloc(1, sizeof *bound + n_marks * sizeof *bound->marks);
    if (!bound)
        return fail(d, ERR_MEMORY, "no memory to set up %s; free some", dev->info.name);
    *r = &bound->base;
    return OK;
}

void host_unbind(runner *r) {
    free(r);
}

status host_write(runner *r, buffer_id id, uint64_t rows, byte_source from, diag *d) {
    uint64_t bytes = rows * buffer_row_bytes(&r->stage.program->buffers[id]);
    return host_upload(r->device, r->stage.at[id], from, bytes, d);
}

static void mark(runner *r, uint32_t index) {
    if (r->stage.timed)
        ((host_runner *)r)->marks[index] = clock_now();
}

void host_run_ops(runner *r, const step *s, void (*run)(const void *pass, const op *o),
                  const void *pass) {
    mark(r, 0);
    for (uint32_t i = 0; i < r->stage.n_ops; i++) {
        const op *o = &r->stage.program->ops[r->stage.first_op + i];
        if (op_rows(o, s) > 0)
            run(pass, o);
        mark(r, i + 1);
    }
}

status host_times(runner *r, double *op_ns, diag *d) {
    (void)d;
    const uint64_t *marks = ((host_runner *)r)->marks;
    for (uint32_t i = 0; i < r->stage.n_ops; i++)
        op_ns[i] = (double)(marks[i + 1] - marks[i]);
    return OK;
}
