#include "support/test.h"

#include "backend/registry.h"
#include "support/fake_gpu.h"

#include <stdio.h>

fake_gpu_state fake_gpu;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static uint32_t allowed;
static bool holding;

void fake_gpu_allow(uint32_t steps) {
    pthread_mutex_lock(&lock);
    allowed = steps;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

void fake_gpu_await_held(void) {
    pthread_mutex_lock(&lock);
    while (!holding || allowed > 0)
        pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
}

static void await_turn(void) {
    pthread_mutex_lock(&lock);
    while (allowed == 0) {
        holding = true;
        pthread_cond_broadcast(&changed);
        pthread_cond_wait(&changed, &lock);
    }
    holding = false;
    allowed--;
    pthread_mutex_unlock(&lock);
}

static status fake_supports(const program *p, const op *o, diag *d) {
    if (fake_gpu.lacks_attention && o->kind == OP_ATTENTION)
        return fail(d, ERR_UNSUPPORTED, "it has no attention");
    return reference_backend.supports(p, o, d);
}

static status fake_open(const device_info *info, device **dev, diag *d) {
    if (fake_gpu.fails_to_open)
        return fail(d, ERR_DEVICE, "the driver is broken");
    return reference_backend.open(info, dev, d);
}

static status fake_run(runner *r, const step *s, diag *d) {
    await_turn();
    if (fake_gpu.fails_to_run)
        return fail(d, ERR_DEVICE, "the device was lost");
    fake_gpu.steps++;
    fake_gpu.rows += s->n_rows;
    fake_gpu.copies += s->n_copies;
    if (s->n_spans > fake_gpu.most_spans)
        fake_gpu.most_spans = s->n_spans;
    return reference_backend.run(r, s, d);
}

static status fake_free_bytes(device *dev, uint64_t *bytes, diag *d) {
    TRY(reference_backend.free_bytes(dev, bytes, d));
    *bytes -= fake_gpu.steps > 0 ? fake_gpu.hidden_bytes : 0;
    return OK;
}

/* They lie in a block of their own, which the reference does not know of. */
static row_leaders leaders[LEADER_ROWS];

static status fake_find_leaders(runner *r, address rows, uint32_t width, uint32_t n_rows,
                                address *found, diag *d) {
    (void)d;
    const float *logits = reference_backend.locate(r->device, rows);
    for (uint32_t i = 0; i < n_rows; i++)
        find_leaders(logits + (size_t)i * width, width, &leaders[i]);
    *found = (address){.block = MAX_BLOCKS};
    return OK;
}

static status fake_download(device *dev, void *out, address from, uint64_t bytes, diag *d) {
    if (from.block == MAX_BLOCKS) {
        memcpy(out, leaders, bytes);
        return OK;
    }
    if (fake_gpu.fails_to_download)
        return fail(d, ERR_DEVICE, "the device was lost");
    fake_gpu.downloads++;
    return reference_backend.download(dev, out, from, bytes, d);
}

const device_choices *fake_gpu_devices(void) {
    static backend fake_backend;
    static device_choices devices;
    fake_backend = reference_backend;
    fake_backend.name = "Fake";
    fake_backend.supports = fake_supports;
    fake_backend.open = fake_open;
    fake_backend.run = fake_run;
    fake_backend.find_leaders = fake_find_leaders;
    fake_backend.download = fake_download;
    fake_backend.free_bytes = fake_free_bytes;
    fake_gpu = (fake_gpu_state){0};
    fake_gpu_allow(FAKE_GPU_FREELY);

    diag d;
    device_info *gpu = &devices.items[0], *host = &devices.items[1];
    assert_ok(reference_backend.list(host, 1, &devices.count, &d));
    snprintf(host->name, sizeof host->name, "CPU");
    *gpu = (device_info){.backend = &fake_backend,
                         .name = "Fake0",
                         .total_bytes = 2 * GIB,
                         .free_bytes = 2 * GIB,
                         .max_block_bytes = 256 * KIB};
    devices.count = 2;
    return &devices;
}
