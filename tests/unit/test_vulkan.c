/* The Vulkan back end's memory, queue and pipelines. test_vulkan_ops has its shaders. */
#include "support/test.h"

#include "support/vulkan_rig.h"

#ifdef KEEL_WITH_VULKAN

#include "backend/registry.h"
#include "backend/vulkan/context.h"
#include "backend/vulkan/overlap.h"
#include "base/rng.h"

#include <ftw.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static device_info vulkan0;

static void need_device(void) {
    vulkan0 = *need_vulkan();
}

static vulkan_device *open_with_block(uint64_t bytes) {
    need_device();
    diag d;
    device *dev;
    assert_ok(device_open(&vulkan0, &dev, &d));
    assert_ok(device_take(dev, bytes, &d));
    return vulkan_of(dev);
}

static void describes_its_device(void **state) {
    (void)state;
    need_device();
    assert_string_equal(vulkan0.name, "Vulkan0");
    assert_int_equal(vulkan0.only_if_named, strstr(vulkan0.description, "llvmpipe") != NULL);
    assert_in_range(vulkan0.free_bytes, 1, vulkan0.total_bytes);
    assert_in_range(vulkan0.max_block_bytes, 1, vulkan0.total_bytes);
    assert_int_equal(vulkan0.max_block_bytes % DEVICE_ALIGN, 0);

    diag d;
    device *dev;
    device_info absent = vulkan0;
    absent.index = MAX_DEVICES;
    assert_fails(device_open(&absent, &dev, &d), ERR_DEVICE, "--list-devices");
}

/* Without this, the layer's silence in the other tests would prove nothing. */
static void validation_sees_a_missing_barrier(void **state) {
    (void)state;
    need_validation();
    vulkan_device *dev = open_with_block(KIB);
    VkCommandBuffer commands = dev->slots[0].commands;
    VkCommandBufferBeginInfo info = {VK_TYPE(COMMAND_BUFFER_BEGIN_INFO)};
    assert_int_equal(dev->vk.BeginCommandBuffer(commands, &info), VK_SUCCESS);
    dev->vk.CmdFillBuffer(commands, dev->blocks[0].buffer, 0, KIB, 1);
    dev->vk.CmdFillBuffer(commands, dev->blocks[0].buffer, 0, KIB, 2);
    device_close(&dev->base);
    assert_non_null(strstr(new_log_text(), "WRITE_AFTER_WRITE"));
}

static void moves_more_bytes_than_the_ring_holds(void **state) {
    (void)state;
    enum { OFFSET = 3 * DEVICE_ALIGN };
    static uint8_t sent[VULKAN_SLOTS * VULKAN_SLOT_BYTES + 1001], got[OFFSET + sizeof sent];
    static const uint8_t zeros[OFFSET];
    rng random = {1};
    for (size_t i = 0; i < sizeof sent; i++)
        sent[i] = (uint8_t)rng_next(&random);

    diag d;
    vulkan_device *dev = open_with_block(sizeof sent);
    assert_ok(device_take(&dev->base, sizeof got, &d));
    device_lock(&dev->base);
    assert_ok(device_upload(&dev->base, (address){0, 0}, memory_source(sent), sizeof sent, &d));
    assert_ok(
        vulkan_backend.copy(&dev->base, (address){1, OFFSET}, (address){0, 0}, sizeof sent, &d));
    assert_ok(device_download(&dev->base, got, (address){1, 0}, sizeof got, &d));
    assert_memory_equal(got, zeros, OFFSET);
    assert_int_equal(memcmp(got + OFFSET, sent, sizeof sent), 0);
    device_close(&dev->base);
}

/* y += 2x and then z += 2y, for more steps than the ring has slots, with no wait between them. */
static void queued_steps_each_see_their_own_record(void **state) {
    (void)state;
    enum { W = 1, X, Y, Z };
    enum { ROWS = 12 };
    const buffer row = {"row", BUFFER_ROWS, DTYPE_F32, 1, ROWS};
    const buffer buffers[] = {[W] = {"w", BUFFER_MATRIX, DTYPE_F32, 1, 1}, row, row, row};
    const address at[] = {[W] = {0, 0}, {0, KIB}, {1, 0}, {1, KIB}};
    const op ops[] = {
        {OP_PROJECT, .project = {X, .n_parts = 1, .parts = {{W, .out = Y}}, .finish = FINISH_ADD}},
        {OP_PROJECT, .project = {Y, .n_parts = 1, .parts = {{W, .out = Z}}, .finish = FINISH_ADD}},
    };
    const program p = {buffers, COUNT(buffers), ops, COUNT(ops),
                       .limits = {.rows = ROWS, .spans = 1, .pages = 1}};

    diag d;
    runner *r;
    device *dev = &open_with_block(2 * KIB)->base;
    assert_ok(device_take(dev, 2 * KIB + VULKAN_SLOT_BYTES, &d));
    assert_ok(runner_bind(dev, &(stage){&p, 0, p.n_ops, at, .workspace = {1, 2 * KIB}}, &r, &d));
    float values[ROWS];
    for (uint32_t i = 0; i < ROWS; i++)
        values[i] = (float)i + 1;
    assert_ok(runner_write(r, W, 1, memory_source(&(float){2}), &d));
    assert_ok(runner_write(r, X, ROWS, memory_source(values), &d));
    device_lock(dev);

    step *s = test_calloc(1, step_bytes(&p.limits));
    for (uint32_t n = 1; n <= ROWS; n++) {
        step_add_span(step_init(s, &p.limits), 0, (int32_t[ROWS]){0}, n, 0, &(uint32_t){0}, 0);
        assert_ok(runner_run(r, s, &d));
    }
    assert_ok(runner_read(r, Z, ROWS, values, &d));
    for (uint32_t i = 0; i < ROWS; i++) {
        uint32_t steps = ROWS - i;
        assert_float_equal(values[i], 2 * (i + 1) * steps * (steps + 1), 0);
    }
    test_free(s);
    runner_free(r);
    device_close(dev);
}

static VkResult VKAPI_CALL no_memory(VkDevice handle, const VkMemoryAllocateInfo *info,
                                     const VkAllocationCallbacks *allocator, VkDeviceMemory *out) {
    (void)handle, (void)info, (void)allocator, (void)out;
    return VK_ERROR_OUT_OF_DEVICE_MEMORY;
}

static void refuses_blocks_that_do_not_fit_and_goes_on(void **state) {
    (void)state;
    diag d;
    vulkan_device *dev = open_with_block(8 * MIB);
    uint64_t free_bytes;
    assert_ok(device_free_bytes(&dev->base, &free_bytes, &d));
    assert_in_range(free_bytes, 1, vulkan0.total_bytes - 8 * MIB);
    assert_fails(device_take(&dev->base, vulkan0.max_block_bytes + 1, &d), ERR_MEMORY, "lower -c");
    assert_fails(device_take(&dev->base, vulkan0.total_bytes, &d), ERR_MEMORY, "lower -c");

    vulkan_api real = dev->vk;
    dev->vk.AllocateMemory = no_memory;
    assert_fails(device_take(&dev->base, MIB, &d), ERR_MEMORY, "out of memory");
    dev->vk = real;
    assert_ok(device_take(&dev->base, MIB, &d));
    device_close(&dev->base);
}

static VkResult VKAPI_CALL lost(VkDevice handle, uint32_t count, const VkFence *fences,
                                VkBool32 all, uint64_t timeout) {
    (void)handle, (void)count, (void)fences, (void)all, (void)timeout;
    return VK_ERROR_DEVICE_LOST;
}

static void a_lost_device_fails_every_later_call(void **state) {
    (void)state;
    diag d;
    vulkan_device *dev = open_with_block(KIB);
    vulkan_api real = dev->vk;
    dev->vk.WaitForFences = lost;
    assert_ok(vulkan_zero(dev, 0, KIB, &d));
    assert_fails(device_wait(&dev->base, &d), ERR_DEVICE, "the device was lost");
    dev->vk = real;
    uint8_t byte;
    assert_fails(device_download(&dev->base, &byte, (address){0, 0}, 1, &d), ERR_DEVICE,
                 "was lost");

    dev->lost.code = OK; /* It is not really lost, so it can be closed in full. */
    device_close(&dev->base);
}

static void names_a_wrong_list_of_devices(void **state) {
    (void)state;
    need_device();
    diag d;
    device_info found[MAX_DEVICES];
    uint32_t count;
    setenv("GGML_VK_VISIBLE_DEVICES", "", 1);
    assert_fails(vulkan_backend.list(found, MAX_DEVICES, &count, &d), ERR_UNSUPPORTED, "hides");
    setenv("GGML_VK_VISIBLE_DEVICES", "0,99", 1);
    assert_fails(vulkan_backend.list(found, MAX_DEVICES, &count, &d), ERR_DEVICE, "\"0,99\"");
    setenv("GGML_VK_VISIBLE_DEVICES", "0", 1);
    assert_ok(vulkan_backend.list(found, MAX_DEVICES, &count, &d));
    assert_int_equal(count, 1);
    unsetenv("GGML_VK_VISIBLE_DEVICES");
}

/* Builds one pipeline, and returns how much of a cache the device found on disk. */
static size_t cached_at_open(void) {
    diag d;
    vulkan_device *dev = open_with_block(KIB);
    size_t found = dev->cached_bytes;
    assert_ok(vulkan_want_pipeline(dev, &(vulkan_kernel){SHADER_gate, .threads = 256}, &d));
    assert_ok(vulkan_build_pipelines(dev, &d));
    device_close(&dev->base);
    return found;
}

static int remove_one(const char *path, const struct stat *info, int kind, struct FTW *place) {
    (void)info, (void)kind, (void)place;
    return remove(path);
}

static void keeps_pipelines_on_disk_and_drops_damaged_ones(void **state) {
    (void)state;
    need_device();
    char folder[] = "/tmp/keel-vulkan-XXXXXX", pattern[64];
    assert_non_null(mkdtemp(folder));
    setenv("XDG_CACHE_HOME", folder, 1);
    assert_int_equal(cached_at_open(), 0);
    assert_true(cached_at_open() > 0);

    glob_t files;
    snprintf(pattern, sizeof pattern, "%s/keel/vulkan-*", folder);
    assert_int_equal(glob(pattern, 0, NULL, &files), 0);
    assert_int_equal(files.gl_pathc, 1);
    assert_int_equal(truncate(files.gl_pathv[0], 20), 0);
    assert_int_equal(cached_at_open(), 0);
    assert_true(cached_at_open() > 0);

    unsetenv("XDG_CACHE_HOME");
    assert_int_equal(nftw(folder, remove_one, 8, FTW_DEPTH | FTW_PHYS), 0);
    globfree(&files);
}

/* As RADV describes a Strix Halo with 96 GiB: a third is the host's heap, two thirds are "local".
 */
static void VKAPI_CALL two_heaps(VkPhysicalDevice handle, VkPhysicalDeviceMemoryProperties2 *out) {
    (void)handle;
    out->memoryProperties = (VkPhysicalDeviceMemoryProperties){
        .memoryHeapCount = 2,
        .memoryHeaps = {{32 * GIB, 0}, {64 * GIB, VK_MEMORY_HEAP_DEVICE_LOCAL_BIT}}};
    VkPhysicalDeviceMemoryBudgetPropertiesEXT *budget = out->pNext;
    if (budget)
        *budget = (VkPhysicalDeviceMemoryBudgetPropertiesEXT){.heapBudget = {30 * GIB, 60 * GIB},
                                                              .heapUsage = {0, 10 * GIB}};
}

static uint64_t usable_gib(VkPhysicalDeviceType type, bool has_budget, bool pools_heaps) {
    vulkan_api vk = {.GetPhysicalDeviceMemoryProperties2 = two_heaps};
    vulkan_adapter a = {.type = type,
                        .max_block_bytes = 2 * GIB,
                        .has_budget = has_budget,
                        .pools_heaps = pools_heaps};
    uint64_t taken[VK_MAX_MEMORY_HEAPS] = {GIB}, free_bytes[VK_MAX_MEMORY_HEAPS];
    vulkan_find_heaps(&vk, &a);
    vulkan_free_by_heap(&vk, &a, taken, free_bytes);
    assert_int_equal(a.heaps[0], 1);
    return vulkan_usable_bytes(&a, free_bytes) / GIB;
}

static void an_integrated_gpu_has_all_its_heaps_and_a_card_one(void **state) {
    (void)state;
    assert_int_equal(usable_gib(VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, false, false), 63);
    assert_int_equal(usable_gib(VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, true, false), 50);
    assert_int_equal(usable_gib(VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU, false, false), 63 + 32 - 2);
    assert_int_equal(usable_gib(VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU, true, false), 50 + 30 - 2);
    assert_int_equal(usable_gib(VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU, false, true), 63 + 32);
    assert_int_equal(usable_gib(VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU, true, true), 50 + 30);
}

static void small_pieces_travel_together(void **state) {
    (void)state;
    enum { PIECES = 1000, BYTES = 5001, APART = 21 * DEVICE_ALIGN };
    static uint8_t sent[PIECES][BYTES], got[PIECES][BYTES];
    static device_piece pieces[PIECES];
    diag d;
    vulkan_device *dev = open_with_block(PIECES * APART);
    count_submissions(&dev->base);
    for (size_t i = 0; i < PIECES; i++) {
        memset(sent[i], (int)(i % 251), BYTES);
        pieces[i] = (device_piece){{0, (PIECES - 1 - i) * APART}, got[i], BYTES};
        assert_ok(device_upload(&dev->base, pieces[i].at, memory_source(sent[i]), BYTES, &d));
    }
    assert_ok(device_gather(&dev->base, pieces, PIECES, &d));
    assert_int_equal(memcmp(got, sent, sizeof sent), 0);
    assert_in_range(new_submissions(), 2, PIECES / 20);
    device_close(&dev->base);
}

static void a_block_goes_to_the_next_heap_when_one_is_full(void **state) {
    (void)state;
    diag d;
    vulkan_device *dev = open_with_block(KIB);
    vulkan_adapter *a = &dev->adapter;
    a->heaps[1] = a->heaps[0];
    a->n_heaps = 2;
    dev->taken_by_heap[0] = a->memory.memoryHeaps[a->heaps[0]].size - KIB;
    assert_ok(device_take(&dev->base, MIB, &d));
    assert_int_equal(dev->taken_by_heap[1], MIB);
    device_close(&dev->base);
}

/* lavapipe runs launches in turn, so no result would show a barrier that is missing. */
static void only_independent_ops_overlap(void **state) {
    (void)state;
    enum { IN = 1, WEIGHT, FIRST, SECOND };
    static const buffer buffers[] = {[IN] = {"in", BUFFER_ROWS, DTYPE_F32, 64, 2},
                                     [WEIGHT] = {"weight", BUFFER_MATRIX, DTYPE_Q8_0, 64, 64},
                                     [FIRST] = {"first", BUFFER_ROWS, DTYPE_F32, 64, 2},
                                     [SECOND] = {"second", BUFFER_ROWS, DTYPE_F32, 64, 2}};
    static const op ops[] = {
        {OP_PROJECT, .project = {IN, .n_parts = 1, .parts = {{WEIGHT, .out = FIRST}}}},
        {OP_PROJECT, .project = {IN, .n_parts = 1, .parts = {{WEIGHT, .out = SECOND}}}},
        {OP_GATE, .gate = {.x = SECOND, .gate = FIRST}},
        {OP_GATE, .gate = {.x = IN, .gate = IN}}};
    static const program p = {buffers, COUNT(buffers), ops, COUNT(ops), .limits = {.rows = 2}};
    address at[] = {[IN] = {0, 0}, [WEIGHT] = {1, 0}, [FIRST] = {0, 512}, [SECOND] = {0, 1024}};
    static vulkan_device dev = {.adapter.shared_bytes = 32 * KIB};
    recorder r = {&dev, &(stage){.program = &p, .at = at}, .batch = 1};

    assert_true(vulkan_may_overlap(&r, &ops[0], &ops[1]));
    assert_false(vulkan_may_overlap(&r, &ops[1], &ops[2])); /* it reads the result */
    assert_true(vulkan_may_overlap(&r, &ops[2], &ops[3]));
    assert_false(vulkan_may_overlap(&r, &ops[1], &ops[3])); /* it overwrites the input */
    r.batch = 2;
    assert_false(vulkan_may_overlap(&r, &ops[0], &ops[1])); /* both need the scratch */
    r.batch = 1;
    at[SECOND].offset = 768;
    assert_false(vulkan_may_overlap(&r, &ops[0], &ops[1]));
}

int main(void) {
    find_vulkan();
    const struct CMUnitTest tests[] = {
        SILENT_TEST(describes_its_device),
        SILENT_TEST(only_independent_ops_overlap),
        SILENT_TEST(names_a_wrong_list_of_devices),
        SILENT_TEST(validation_sees_a_missing_barrier),
        SILENT_TEST(moves_more_bytes_than_the_ring_holds),
        SILENT_TEST(small_pieces_travel_together),
        SILENT_TEST(queued_steps_each_see_their_own_record),
        SILENT_TEST(refuses_blocks_that_do_not_fit_and_goes_on),
        SILENT_TEST(a_lost_device_fails_every_later_call),
        SILENT_TEST(keeps_pipelines_on_disk_and_drops_damaged_ones),
        SILENT_TEST(an_integrated_gpu_has_all_its_heaps_and_a_card_one),
        SILENT_TEST(a_block_goes_to_the_next_heap_when_one_is_full),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#else

int main(void) {
    return skip_vulkan_tests();
}

#endif
