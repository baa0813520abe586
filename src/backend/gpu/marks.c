#include "backend/gpu/marks.h"

#include "base/clock.h"

/* The ops' own marks are followed by these. */
enum {
    IDLE_MARK = 1, /* right behind the last op's, which shows what a mark costs */
    CLOCK_MARK,    /* for comparing clocks */
};

static status launch_mark(gpu_device *gpu, const gpu_marks *m, uint32_t index, diag *d) {
    mark_args args = {&m->ticks[index]};
    return gpu_launch(gpu, KERNEL_mark, (grid){1, 1, 1}, &args, d);
}

static status read_both_clocks(gpu_device *gpu, const gpu_marks *m, uint64_t *ticks, uint64_t *ns,
                               diag *d) {
    TRY(gpu_wait(&gpu->base, d));
    TRY(launch_mark(gpu, m, m->n_ops + CLOCK_MARK, d));
    *ns = clock_now();
    TRY(gpu_wait(&gpu->base, d));
    *ticks = m->ticks[m->n_ops + CLOCK_MARK];
    return OK;
}

status marks_open(gpu_device *gpu, const stage *s, gpu_marks *m, diag *d) {
    if (!s->timed)
        return OK;
    void *memory = NULL;
    size_t bytes = ((size_t)s->n_ops + CLOCK_MARK + 1) * sizeof *m->ticks;
    GPU_TRY(gpu, pinned_allocate, "pin host memory", &memory, bytes, 0);
    *m = (gpu_marks){.n_ops = s->n_ops, .ticks = memory};
    return read_both_clocks(gpu, m, &m->origin_ticks, &m->origin_ns, d);
}

void marks_close(gpu_device *gpu, gpu_marks *m) {
    if (m->ticks)
        gpu->driver->pinned_release(m->ticks);
    *m = (gpu_marks){0};
}

status marks_launch(gpu_device *gpu, const gpu_marks *m, uint32_t n_done, diag *d) {
    if (!m->ticks)
        return OK;
    TRY(launch_mark(gpu, m, n_done, d));
    return n_done == m->n_ops ? launch_mark(gpu, m, n_done + IDLE_MARK, d) : OK;
}

static double ticks_after(const gpu_marks *m, uint32_t index) {
    return (double)(m->ticks[index + 1] - m->ticks[index]);
}

status marks_read(gpu_device *gpu, const gpu_marks *m, double *op_ns, diag *d) {
    uint64_t ticks, ns;
    TRY(read_both_clocks(gpu, m, &ticks, &ns, d));
    double tick_ns = (double)(ns - m->origin_ns) / (double)MAX(ticks - m->origin_ticks, 1);
    for (uint32_t i = 0; i < m->n_ops; i++)
        op_ns[i] = (ticks_after(m, i) - ticks_after(m, m->n_ops)) * tick_ns;
    return OK;
}
