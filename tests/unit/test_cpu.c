/* Every kernel set of the CPU back end against the reference, and then what only this back end
 * promises. A set that this processor lacks is shown as skipped. */
#include "support/test.h"

#include "backend/cpu/kernels.h"
#include "backend/registry.h"
#include "base/host.h"
#include "support/op_check.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

static const kernel_set *set; /* the one under test */

static device_info cpu_with(uint32_t threads) {
    diag d;
    device_info info;
    uint32_t count;
    assert_ok(cpu_backend.list(&info, 1, &count, &d));
    info.units = threads;
    return info;
}

static const cpu_kernels *kernels_or_skip(void) {
    if (!set->runs_here())
        skip();
    return set->kernels;
}

static void the_variable_chooses_the_set(void **state) {
    (void)state;
    kernels_or_skip();
    diag d;
    const kernel_set *chosen;
    assert_ok(choose_kernel_set(&chosen, &d));
    assert_ptr_equal(chosen, set);
}

#define TOKENS 8
#define ROWS 3
#define FENCE_BYTES (64 * KIB)

/* Multiplies a matrix of zeros by tokens that are `value` in one place and 1 elsewhere. The matrix
 * ends at a page that cannot be read, and its slack holds NaNs. */
static void check_zero_matrix(dtype type, uint32_t width, float value, bool tiled) {
    const cpu_kernels *kernels = kernels_or_skip();
    static int8_chunk int8s[TOKENS];
    static float_chunk floats[TOKENS];
    static alignas(CACHE_LINE) float x[CHUNK], y[TOKENS][TILE_ROWS];
    static alignas(CACHE_LINE) uint8_t panel[PANEL_BYTES];
    for (uint32_t i = 0; i < width; i++)
        x[i] = i == width / 2 ? value : 1;
    for (uint32_t t = 0; t < TOKENS; t++)
        kernels->prepare_input(
            &(input_row){.x = x, .width = width, .int8s = &int8s[t], .floats = &floats[t]});

    buffer matrix = {.role = BUFFER_MATRIX, .type = type, .width = width, .rows = ROWS};
    uint8_t *memory = mmap(NULL, 2 * FENCE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_int_equal(mprotect(memory, FENCE_BYTES, PROT_READ | PROT_WRITE), 0);
    memset(memory, 0xff, FENCE_BYTES);
    uint8_t *weights = memory + FENCE_BYTES - cpu_backend.buffer_bytes(&matrix);
    product p = {.weights = memset(weights, 0, buffer_bytes(&matrix)),
                 .row_bytes = buffer_row_bytes(&matrix),
                 .n_rows = ROWS,
                 .width = width,
                 .x = dtype_block_values(type) == 1 ? (void *)floats : (void *)int8s,
                 .n_tokens = tiled ? TOKENS : 1,
                 .y = y[0],
                 .y_stride = TILE_ROWS,
                 .panel = panel};
    memset(y, isfinite(value) ? 0xff : 0, sizeof y);
    (tiled ? kernels->products[type].by_tiles : kernels->products[type].by_rows)(&p);
    munmap(memory, 2 * FENCE_BYTES);
    float last = y[p.n_tokens - 1][ROWS - 1];
    if (isfinite(value) ? last != 0 : !isnan(last))
        test_fail("%s, %u wide, with %g: the result is %g", dtype_name(type), width, value, last);
}

static void check_zero_matrices(float value) {
    for (uint32_t id = 0; id < DTYPE_LIMIT; id++) {
        if (!dtype_supported(id))
            continue;
        uint32_t block = dtype_block_values((dtype)id);
        for (uint32_t width = block; width <= CHUNK; width += block) {
            check_zero_matrix((dtype)id, width, value, false);
            check_zero_matrix((dtype)id, width, value, true);
        }
    }
}

static void products_read_no_further_than_the_slack(void **state) {
    (void)state;
    check_zero_matrices(1);
}

static void rounding_activations_hides_no_fault(void **state) {
    (void)state;
    check_zero_matrices(NAN);
    check_zero_matrices(INFINITY);
}

static void limits_hide_no_fault(void **state) {
    (void)state;
    const cpu_kernels *kernels = kernels_or_skip();
    const project_finish finishes[] = {FINISH_SWIGLU, FINISH_SWIGLU_STEEP, FINISH_RELU_SQUARED};
    const float first[] = {NAN, 1}, second[] = {1, NAN};
    for (size_t i = 0; i < COUNT(finishes); i++) {
        float out[2] = {0};
        kernels->end_product(&(product_end){.finish = finishes[i],
                                            .limit = 7,
                                            .y = {first, second},
                                            .out = out,
                                            .n = COUNT(out),
                                            .n_tokens = 1});
        assert_true(isnan(out[0]));
        assert_true(isnan(out[1]) == finish_is_gated(finishes[i]));
    }
}

#define DEEP_POS 4000000u
#define DEEP_PAGES 8u

/* Far along a sequence whose window lets it reuse a few pages, and with more threads than tiles. */
static void attention_holds_when_deep_and_split(void **state) {
    (void)state;
    kernels_or_skip();
    static const int32_t tokens[256];
    static uint32_t pages[DEEP_POS / PAGE_TOKENS + DEEP_PAGES];
    for (uint32_t i = 0; i < COUNT(pages); i++)
        pages[i] = i * 3 % DEEP_PAGES;
    device_info info = cpu_with(16);
    op_rig *rig = rig_open(&info);
    step_limits limits = {
        .rows = COUNT(tokens), .spans = 1, .outputs = 1, .pages = COUNT(pages) + DEEP_PAGES + 1};
    rig_begin(rig, &limits, "deep attention");
    op o = {.kind = OP_ATTENTION};
    op_attention *a = &o.attention;
    *a = (op_attention){
        .heads = 5, .kv_heads = 1, .key_size = 32, .value_size = 32, .window = 200, .scale = 0.5f};
    a->q = rig_buffer(rig, BUFFER_ROWS, DTYPE_F32, 160, limits.rows);
    a->k = rig_buffer(rig, BUFFER_ROWS, DTYPE_F32, 32, limits.rows);
    a->v = rig_buffer(rig, BUFFER_ROWS, DTYPE_F32, 32, limits.rows);
    a->out = rig_buffer(rig, BUFFER_ROWS, DTYPE_F32, 160, limits.rows);
    a->k_cache = rig_buffer(rig, BUFFER_CACHE, DTYPE_F16, 32, DEEP_PAGES * PAGE_TOKENS);
    a->v_cache = rig_buffer(rig, BUFFER_CACHE, DTYPE_F16, 32, DEEP_PAGES * PAGE_TOKENS);
    a->sinks = rig_buffer(rig, BUFFER_VECTOR, DTYPE_F32, 5, 1);
    a->rope = (rope_settings){rig_buffer(rig, BUFFER_VECTOR, DTYPE_I64, 16, 1), ROPE_HALF, 1};
    rig_bind(rig, &o);
    uint64_t *turns = rig_draft(rig, a->rope.table);
    for (size_t i = 0; i < 16; i++)
        turns[i] = rng_next(rig_random(rig));
    rig_write(rig, a->rope.table);

    const uint32_t counts[] = {256, 1, 9, 70, 2}; /* the first only fills the window */
    const buffer_id inputs[] = {a->q, a->k, a->v, a->out, a->sinks};
    for (uint32_t i = 0, pos = DEEP_POS; i < COUNT(counts); pos += counts[i++]) {
        for (size_t j = 0; j < COUNT(inputs); j++)
            rig_fill(rig, inputs[j], 1);
        step *s = rig_step(rig);
        step_add_span(s, 0, tokens, counts[i], pos, pages, 1);
        uint32_t oldest = pos - a->window + 1;
        step_set_window(s, pages + oldest / PAGE_TOKENS, oldest);
        rig_run(rig);
        if (i > 0)
            rig_compare(rig, a->out, counts[i], 5e-4);
    }
    rig_end(rig);
    rig_close(rig);
}

static void long_prompts_cross_stretches(void **state) {
    (void)state;
    kernels_or_skip();
    device_info info = cpu_with(3);
    op_rig *rig = rig_open(&info);
    check_recurrent(rig, RECURRENT_DELTA, true);
    check_recurrent(rig, RECURRENT_MAMBA2, true);
    rig_close(rig);
}

/* How work is cut into tasks depends on neither the set nor, beyond its kind, the type. */
static void large_ops_are_shared_out(void **state) {
    (void)state;
    device_info info = cpu_with(3);
    op_rig *rig = rig_open(&info);
    check_project(rig, DTYPE_F32, true);
    check_project(rig, DTYPE_Q4_K, true);
    check_experts(rig, DTYPE_Q4_0, true);
    check_expert_routing(rig, true);
    check_attention(rig, DTYPE_F16, DTYPE_Q8_0, true);
    check_attention_variants(rig, DTYPE_F16, true);
    rig_close(rig);
}

static void an_unknown_set_is_refused(void **state) {
    (void)state;
    diag d;
    device *dev;
    device_info info = cpu_with(1);
    setenv("KEEL_CPU", "sse9", 1);
    assert_fails(device_open(&info, &dev, &d), ERR_INPUT, "portable");
    unsetenv("KEEL_CPU");
}

static void blocks_are_really_there_or_refused(void **state) {
    (void)state;
    diag d;
    device *dev;
    device_info info = cpu_with(2);
    assert_ok(device_open(&info, &dev, &d));
    assert_fails(device_take(dev, UINT64_MAX, &d), ERR_MEMORY, "cannot take");
    uint64_t bytes = host_peak_bytes() + 16 * MIB + 1;
    assert_ok(device_take(dev, bytes, &d));
    assert_true(host_peak_bytes() >= bytes - 4 * MIB); /* the kernel counts in batches */
    device_close(dev);
}

static void attention_is_planned_without_the_context(void **state) {
    (void)state;
    diag d;
    buffer buffers[] = {{.rows = 0},
                        {.role = BUFFER_CACHE, .type = DTYPE_F16, .width = 160, .rows = 64}};
    op o = {.kind = OP_ATTENTION,
            .attention = {.k_cache = 1,
                          .v_cache = 1,
                          .heads = 8,
                          .kv_heads = 2,
                          .key_size = 80,
                          .value_size = 80}};
    program p = {buffers, COUNT(buffers), &o, 1, .limits = {.rows = 64, .spans = 1, .pages = 1}};
    stage s = {.program = &p, .n_ops = 1};
    device_info info = cpu_with(4);
    uint64_t shallow = cpu_backend.workspace_bytes(&info, &s);
    p.limits.pages = 16384;
    buffers[1].rows = (uint64_t)p.limits.pages * PAGE_TOKENS;
    assert_int_equal(cpu_backend.workspace_bytes(&info, &s), shallow);

    assert_ok(cpu_backend.supports(&p, &o, &d));
    buffers[1].type = DTYPE_Q8_0;
    assert_fails(cpu_backend.supports(&p, &o, &d), ERR_UNSUPPORTED, "have 80");
    buffers[1].type = DTYPE_Q4_K;
    assert_fails(cpu_backend.supports(&p, &o, &d), ERR_UNSUPPORTED, "no q4_k cache");
}

static int check_ops(uint32_t threads, bool large) {
    char group[64];
    snprintf(group, sizeof group, "%s with -t %u", set->name, threads);
    print_message("%s\n", group);
    device_info info = cpu_with(threads);
    return check_all_ops(group, set->runs_here() ? &info : NULL, large);
}

/* The large cases are slow on the reference, so only `--all` has them for every type and set. The
 * name of a set runs its small cases alone, for an emulator. */
int main(int argc, char **argv) {
    const struct CMUnitTest for_device[] = {
        cmocka_unit_test(large_ops_are_shared_out),
        cmocka_unit_test(an_unknown_set_is_refused),
        cmocka_unit_test(blocks_are_really_there_or_refused),
        cmocka_unit_test(attention_is_planned_without_the_context),
    };
    const struct CMUnitTest for_each_set[] = {
        cmocka_unit_test(the_variable_chooses_the_set),
        cmocka_unit_test(products_read_no_further_than_the_slack),
        cmocka_unit_test(rounding_activations_hides_no_fault),
        cmocka_unit_test(limits_hide_no_fault),
        cmocka_unit_test(long_prompts_cross_stretches),
        cmocka_unit_test(attention_holds_when_deep_and_split),
    };
    bool all = argc > 1 && strcmp(argv[1], "--all") == 0;
    const char *only = argc > 1 && !all ? argv[1] : NULL;
    int failures = only ? 0 : cmocka_run_group_tests(for_device, NULL, NULL);
    for (set = kernel_sets; set < kernel_sets + n_kernel_sets; set++) {
        if (only && strcmp(only, set->name) != 0)
            continue;
        setenv("KEEL_CPU", set->name, 1);
        if (!only)
            failures += check_ops(1, false);
        failures += check_ops(3, all);
        failures += cmocka_run_group_tests_name(set->name, for_each_set, NULL, NULL);
    }
    return failures != 0;
}
