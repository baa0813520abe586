/* Plans a model the size of Llama 3 8B for devices that are only described. */
#include "support/test.h"

#include "backend/registry.h"
#include "plan/plan.h"

#include <stdlib.h>

#define LAYERS 32
#define TOKEN_CACHE_BYTES (128 * KIB) /* in f16 */
#define CALLER_BYTES (100 * MIB)

static buffer buffers[32 * LAYERS];
static op ops[8 * LAYERS];
static program big;
static device_info host;
static plan_gpu gpus[3];
static device_info *const gpu = &gpus[0].info;

static buffer_id declare(buffer_role role, uint32_t width, uint64_t rows) {
    dtype type = role == BUFFER_MATRIX ? DTYPE_Q4_0 : DTYPE_F32;
    buffers[big.n_buffers] = (buffer){"a buffer", role, type, width, rows};
    return big.n_buffers++;
}

static buffer_id project(uint32_t layer, buffer_id in, uint32_t width, buffer_id add_to) {
    buffer_id out = add_to ? add_to : declare(BUFFER_ROWS, width, 0);
    op_project p = {.in = in, .n_parts = 1, .finish = add_to ? FINISH_ADD : FINISH_STORE};
    p.parts[0] = (project_part){declare(BUFFER_MATRIX, buffers[in].width, width), NO_BUFFER, out};
    ops[big.n_ops++] = (op){.kind = OP_PROJECT, .layer = layer, .project = p};
    return out;
}

static void declare_layer(uint32_t layer, buffer_id stream) {
    op_attention a = {.heads = 32, .kv_heads = 8, .key_size = 128, .value_size = 128};
    a.q = project(layer, stream, 4096, NO_BUFFER);
    a.k = project(layer, stream, 1024, NO_BUFFER);
    a.v = project(layer, stream, 1024, NO_BUFFER);
    a.out = declare(BUFFER_ROWS, 4096, 0);
    a.k_cache = declare(BUFFER_CACHE, 1024, 0);
    a.v_cache = declare(BUFFER_CACHE, 1024, 0);
    ops[big.n_ops++] = (op){.kind = OP_ATTENTION, .layer = layer, .attention = a};
    project(layer, a.out, 4096, stream);
    project(layer, project(layer, stream, 21504, NO_BUFFER), 4096, stream);
}

static int describe_all(void **state) {
    (void)state;
    big = (program){.buffers = buffers, .n_buffers = 1, .ops = ops};
    buffer_id table = declare(BUFFER_MATRIX, 4096, 128256), stream = declare(BUFFER_ROWS, 4096, 0);
    ops[big.n_ops++] = (op){.kind = OP_EMBED, .embed = {table, stream}};
    for (uint32_t layer = 0; layer < LAYERS; layer++)
        declare_layer(layer, stream);
    buffer_id outputs = declare(BUFFER_ROWS, 4096, 0);
    ops[big.n_ops++] = (op){
        .kind = OP_GATHER, .layer = LAYERS - 1, .outputs_only = true, .gather = {stream, outputs}};
    project(LAYERS, outputs, 128256, NO_BUFFER);
    ops[big.n_ops - 1].outputs_only = true;
    ops[big.n_ops - 1].project.parts[0].weight = table;

    host = (device_info){.backend = &reference_backend,
                         .name = "CPU",
                         .is_host = true,
                         .free_bytes = 64 * GIB,
                         .max_block_bytes = UINT64_MAX};
    *gpu = (device_info){.backend = &reference_backend,
                         .name = "GPU0",
                         .free_bytes = 24 * GIB,
                         .max_block_bytes = GIB,
                         .reserve_bytes = 300 * MIB,
                         .host_bytes = 50 * MIB};
    gpus[0] = (plan_gpu){*gpu, .margin_bytes = GIB};
    return 0;
}

static uint64_t caller_bytes(const void *caller, const plan_shape *shape) {
    (void)caller;
    return CALLER_BYTES + shape->spare_bytes;
}

static plan_request fixed(uint32_t context, uint32_t gpu_layers) {
    return (plan_request){.host = &host,
                          .gpus = gpus,
                          .n_gpus = 1,
                          .context = context,
                          .gpu_layers = gpu_layers,
                          .slots = 4,
                          .shared_context = true,
                          .batch = 512,
                          .key_type = DTYPE_F16,
                          .value_type = DTYPE_F16,
                          .host_bytes = caller_bytes};
}

static plan_request fitted(void) {
    plan_request r = fixed(131072, UINT32_MAX);
    r.fit_context = r.fit_layers = true;
    return r;
}

static plan made; /* the last one */
static const plan_device *const on_gpu = &made.devices[PLAN_GPU];
static const plan_device *const on_host = &made.devices[PLAN_HOST];

static bool fits(plan_request request) {
    diag d;
    plan_free(&made);
    assert_ok(plan_make(&big, &request, &made, &d));
    return made.fits;
}

static void the_cache_is_what_arithmetic_says(void **state) {
    (void)state;
    plan_request r = fixed(8000, UINT32_MAX);
    assert_true(fits(r));
    assert_int_equal(made.shape.context, 8192);
    assert_int_equal(on_gpu->kv_bytes, GIB);
    assert_int_equal(on_host->weights_bytes, 0);
    assert_in_range(on_host->total_bytes, CALLER_BYTES + 50 * MIB, CALLER_BYTES + 51 * MIB);

    r.key_type = DTYPE_Q8_0;
    r.shared_context = false;
    assert_true(fits(r));
    assert_int_equal(on_gpu->kv_bytes, (272 + 512) * MIB);
    assert_int_equal(made.shape.slot_context, 2048);
}

static void scratch_follows_the_batch_alone(void **state) {
    (void)state;
    assert_true(fits(fixed(4096, UINT32_MAX)));
    uint64_t scratch = on_gpu->scratch_bytes;
    assert_in_range(scratch, 50 * MIB, 51 * MIB); /* the stream, and the widest activations */
    assert_true(fits(fixed(65536, UINT32_MAX)));
    assert_int_equal(on_gpu->scratch_bytes, scratch);
}

/* The first and the last op that use each buffer. */
static void find_lives(uint32_t *first, uint32_t *last) {
    for (uint32_t i = 0; i < big.n_ops; i++) {
        buffer_use uses[MAX_USES];
        for (uint32_t n = op_uses(&ops[i], uses); n-- > 0;) {
            bool lasting = buffers[uses[n].id].role != BUFFER_ROWS;
            if (last[uses[n].id] == 0)
                first[uses[n].id] = lasting ? 0 : i;
            last[uses[n].id] = lasting ? big.n_ops : MAX(i, 1);
        }
    }
}

static void check_addresses(const plan_device *dev) {
    uint32_t first[COUNT(buffers)] = {0}, last[COUNT(buffers)] = {0};
    find_lives(first, last);
    for (buffer_id a = 1; a < big.n_buffers; a++) {
        if (!dev->holds[a])
            continue;
        uint64_t end = dev->at[a].offset + buffer_bytes(&made.buffers[a]);
        assert_true(dev->at[a].offset % DEVICE_ALIGN == 0);
        assert_true(end <= dev->block_bytes[dev->at[a].block]);
        for (buffer_id b = 1; b < big.n_buffers; b++) {
            if (b != a && dev->holds[b] && dev->at[b].block == dev->at[a].block &&
                first[b] <= last[a] && first[a] <= last[b])
                assert_false(dev->at[b].offset >= dev->at[a].offset && dev->at[b].offset < end);
        }
    }
}

static void live_buffers_never_overlap(void **state) {
    (void)state;
    const uint32_t splits[] = {0, 1, 2, 17, LAYERS, LAYERS + 1};
    for (size_t i = 0; i < COUNT(splits); i++) {
        assert_true(fits(fixed(8192, splits[i])));
        check_addresses(on_gpu);
        check_addresses(on_host);
        uint64_t taken = on_gpu->runtime_bytes;
        for (uint32_t block = 0; block < on_gpu->n_blocks; block++) {
            assert_true(on_gpu->block_bytes[block] <= gpu->max_block_bytes);
            taken += on_gpu->block_bytes[block];
        }
        assert_int_equal(taken, on_gpu->total_bytes);
    }
}

static void a_split_hands_over_the_stream(void **state) {
    (void)state;
    uint64_t table = buffer_bytes(&buffers[1]);
    assert_true(fits(fixed(4096, LAYERS + 1)));
    assert_int_equal(made.n_stages, 1);
    uint64_t weights = on_gpu->weights_bytes;

    assert_true(fits(fixed(4096, 9)));
    assert_int_equal(made.n_stages, 2);
    assert_int_equal(made.stages[0].device, PLAN_HOST);
    assert_int_equal(made.stages[1].n_handoffs, 1);
    assert_int_equal(on_gpu->kv_bytes * 3, on_host->kv_bytes);
    assert_int_equal(on_gpu->weights_bytes + on_host->weights_bytes, weights + table);
}

static void fitting_shrinks_the_context_and_then_the_layers(void **state) {
    (void)state;
    assert_true(fits(fitted()));
    assert_int_equal(made.shape.context, 131072);

    gpu->free_bytes = 8 * GIB;
    assert_true(fits(fitted()));
    assert_int_equal(made.shape.gpu_layers, LAYERS + 1);
    assert_in_range(on_gpu->total_bytes, 7 * GIB - CONTEXT_STEP * TOKEN_CACHE_BYTES + 1, 7 * GIB);

    gpu->free_bytes = 4 * GIB;
    assert_true(fits(fitted()));
    uint32_t layers = made.shape.gpu_layers;
    assert_in_range(layers, 1, LAYERS);
    assert_in_range(made.shape.context, MIN_FITTED_CONTEXT, 2 * MIN_FITTED_CONTEXT);
    assert_true(on_gpu->total_bytes <= 3 * GIB);
    assert_true(fits(fixed(MIN_FITTED_CONTEXT, layers + 1)));
    assert_true(on_gpu->total_bytes > 3 * GIB);

    gpu->free_bytes = 0;
    assert_true(fits(fitted()));
    assert_int_equal(on_gpu->total_bytes, 0);
}

static void fitting_leaves_what_was_set(void **state) {
    (void)state;
    gpu->free_bytes = 5 * GIB;
    plan_request r = fitted();
    r.fit_context = false;
    assert_true(fits(r));
    assert_int_equal(made.shape.context, 131072);
    assert_in_range(made.shape.gpu_layers, 1, LAYERS);

    r = fitted();
    r.fit_layers = false;
    assert_true(fits(r)); /* by eating into the margin */
    assert_int_equal(made.shape.gpu_layers, LAYERS + 1);
    assert_int_equal(made.shape.context, MIN_FITTED_CONTEXT);
}

static void fitting_leaves_a_quarter_of_the_ram(void **state) {
    (void)state;
    plan_request r = fitted();
    host.free_bytes = 16 * GIB;
    gpu->is_host = true;
    assert_true(fits(r));
    assert_in_range(on_host->total_bytes + on_gpu->total_bytes, 11 * GIB, 12 * GIB);
    r.n_gpus = 0;
    assert_true(fits(r));
    assert_in_range(on_host->total_bytes, 11 * GIB, 12 * GIB);
}

static void a_carve_out_does_not_count_against_the_host(void **state) {
    (void)state;
    gpu->is_host = true;
    host.free_bytes = 3 * GIB;
    assert_false(fits(fixed(4096, UINT32_MAX)));
    uint64_t both = on_gpu->total_bytes + on_host->total_bytes;
    gpu->dedicated_bytes = both - host.free_bytes;
    assert_true(fits(fixed(4096, UINT32_MAX)));
    gpu->dedicated_bytes--;
    assert_false(fits(fixed(4096, UINT32_MAX)));
}

static void streaming_takes_the_room_of_one_op(void **state) {
    (void)state;
    plan_request r = fixed(4096, 9);
    assert_true(fits(r));
    assert_int_equal(made.n_streaming_stages, 0);
    plan_device plain = *on_gpu;

    r.streams = true;
    assert_true(fits(r));
    assert_true(made.n_streaming_stages > 0);
    assert_int_equal(on_gpu->weights_bytes, plain.weights_bytes);
    uint64_t widest = (uint64_t)21504 * 4096 / 32 * 18;
    assert_in_range(on_gpu->scratch_bytes - plain.scratch_bytes, widest, 2 * widest);

    gpu->free_bytes = on_gpu->total_bytes - 1;
    assert_true(fits(r)); /* What the user placed comes first. */
    assert_int_equal(made.n_streaming_stages, 0);
}

static void spare_memory_is_given_up_first(void **state) {
    (void)state;
    plan_request r = fitted();
    r.n_gpus = 0;
    r.spare_bytes = 4 * GIB;
    assert_true(fits(r));
    assert_int_equal(made.shape.spare_bytes, 4 * GIB);
    host.free_bytes = 28 * GIB;
    assert_true(fits(r));
    assert_int_equal(made.shape.context, 131072);
    assert_in_range(made.shape.spare_bytes, 1, 2 * GIB);
}

static uint32_t advised(const char *flag) {
    const char *found = strstr(made.refusal.text, flag);
    if (!found)
        test_fail("\"%s\" lacks \"%s\"", made.refusal.text, flag);
    return (uint32_t)strtoul(found + strlen(flag), NULL, 10);
}

static void a_refusal_names_the_largest_settings_that_fit(void **state) {
    (void)state;
    gpu->free_bytes = 10 * GIB;
    assert_false(fits(fixed(65536, UINT32_MAX)));
    assert_int_equal(made.shape.context, 65536);
    assert_non_null(strstr(made.refusal.text, "on GPU0, where 10240 MiB are free"));
    assert_non_null(strstr(made.refusal.text, "-ctk q8_0 -ctv q8_0"));
    uint32_t context = advised("-c "), layers = advised("-ngl ");
    assert_true(fits(fixed(context, UINT32_MAX)));
    assert_false(fits(fixed(context + 1, UINT32_MAX)));
    assert_true(fits(fixed(65536, layers)));
    assert_false(fits(fixed(65536, layers + 1)));

    plan_request wide = fixed(32768, UINT32_MAX);
    wide.batch = 32768;
    assert_false(fits(wide));
    wide.batch = advised("-ub ");
    assert_true(fits(wide));

    gpu->free_bytes = host.free_bytes = GIB;
    assert_false(fits(fitted()));
    assert_non_null(strstr(made.refusal.text, "use a smaller quantization"));
}

static void advice_survives_a_drift_in_free_ram(void **state) {
    (void)state;
    host.free_bytes = 16 * GIB;
    assert_false(fits(fixed(131072, 0)));
    uint32_t context = advised("-c ");
    host.free_bytes -= 400 * MIB;
    assert_true(fits(fixed(context, 0)));
    assert_true(on_host->total_bytes > 15 * GIB);
}

static void extremes_are_refused(void **state) {
    (void)state;
    gpu->max_block_bytes = 128 * MIB;
    assert_false(fits(fixed(4096, UINT32_MAX)));
    assert_non_null(strstr(made.refusal.text, "at most 128 MiB at a time"));

    plan_request r = fixed(MAX_CONTEXT, 0);
    r.slots = MAX_SLOTS;
    assert_false(fits(r));
    assert_true(advised("-c ") > 0);

    diag d;
    plan_free(&made);
    r.context = UINT32_MAX;
    assert_fails(plan_make(&big, &r, &made, &d), ERR_INPUT, "-c 4294967295");
    r = fixed(4096, 0);
    r.value_type = DTYPE_Q6_K;
    assert_fails(plan_make(&big, &r, &made, &d), ERR_INPUT, "-ctv q8_0");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(the_cache_is_what_arithmetic_says, describe_all),
        cmocka_unit_test_setup(scratch_follows_the_batch_alone, describe_all),
        cmocka_unit_test_setup(live_buffers_never_overlap, describe_all),
        cmocka_unit_test_setup(a_split_hands_over_the_stream, describe_all),
        cmocka_unit_test_setup(fitting_shrinks_the_context_and_then_the_layers, describe_all),
        cmocka_unit_test_setup(fitting_leaves_what_was_set, describe_all),
        cmocka_unit_test_setup(fitting_leaves_a_quarter_of_the_ram, describe_all),
        cmocka_unit_test_setup(a_carve_out_does_not_count_against_the_host, describe_all),
        cmocka_unit_test_setup(streaming_takes_the_room_of_one_op, describe_all),
        cmocka_unit_test_setup(spare_memory_is_given_up_first, describe_all),
        cmocka_unit_test_setup(a_refusal_names_the_largest_settings_that_fit, describe_all),
        cmocka_unit_test_setup(advice_survives_a_drift_in_free_ram, describe_all),
        cmocka_unit_test_setup(extremes_are_refused, describe_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
