#include "support/test.h"

#include "support/failing_calls.h"

/* The life of a device with one small product on it. */
static status use_device(const device_info *gpu, const emulator_state *emulator, device **dev,
                         runner **r, diag *d) {
    static const buffer buffers[] = {{.name = "none"},
                                     {"in", BUFFER_ROWS, DTYPE_F32, 32, 1},
                                     {"weight", BUFFER_MATRIX, DTYPE_Q8_0, 32, 2},
                                     {"out", BUFFER_ROWS, DTYPE_F32, 2, 1}};
    static const address at[] = {{0, 0}, {0, 0}, {0, 256}, {0, 512}};
    static const op product = {
        .kind = OP_PROJECT, .project = {.in = 1, .n_parts = 1, .parts = {{.weight = 2, .out = 3}}}};
    static const program p = {buffers, COUNT(buffers), &product, 1, .limits = {1, 1, 1, 1, 0}};
    static const uint32_t zeros[32];
    stage s = {.program = &p, .n_ops = 1, .at = at, .workspace = {0, 1024}};
    _Alignas(16) char memory[256];
    step *record = step_init(memory, &p.limits);
    step_add_span(record, 0, (const int32_t *)zeros, 1, 0, zeros, 1);
    float out[2];

    TRY(device_open(gpu, dev, d));
    TRY(device_take(*dev, 1024 + gpu->backend->workspace_bytes(gpu, &s), d));
    TRY(runner_bind(*dev, &s, r, d));
    TRY(runner_write(*r, 2, 2, memory_source(zeros), d));
    device_lock(*dev);
    int64_t objects = emulator->live_objects;
    TRY(runner_run(*r, record, d));
    TRY(runner_read(*r, 3, 1, out, d));
    assert_int_equal(emulator->live_objects, objects);
    assert_int_equal(device_take(*dev, 256, d), ERR_DEVICE);
    return OK;
}

void fail_each_driver_call(const device_info *gpu, emulator_state *emulator, const char *words) {
    for (uint64_t n = 1;; n++) {
        emulator->calls = 0;
        emulator->failing_call = n;
        device *dev = NULL;
        runner *r = NULL;
        diag d;
        status result = use_device(gpu, emulator, &dev, &r, &d);
        bool fired = emulator->calls >= n;
        emulator->failing_call = 0;
        runner_free(r);
        device_close(dev);
        assert_int_equal(emulator->live_objects, 0);
        assert_int_equal(result, fired ? ERR_DEVICE : OK);
        if (!fired) {
            assert_true(n > 30);
            return;
        }
        assert_non_null(strstr(d.text, words));
    }
}
