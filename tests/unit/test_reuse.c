/* Prompts that go on from snapshots, the host tier and files get the answers that they get alone.
 */
#include "support/test.h"

#include "support/job_crowd.h"

#include <stdio.h>
#include <unistd.h>

static engine *open_with(const tiny_spec *spec, uint32_t slots, int32_t snapshots,
                         int32_t tier_mib) {
    const reuse_options reuse = {
        .snapshots = snapshots, .snapshot_interval = 48, .tier_mib = tier_mib, .slot_files = true};
    return rig_open_reusing(spec, slots, RIG_CONTEXT, reuse);
}

/* A prompt of 200 tokens, of which the first `same` are those of every other with that seed. */
static void prepare(exchange *x, uint32_t seed, uint32_t same) {
    exchange_prepare(x, seed, 200, 10);
    x->prompt[same] = TINY_LETTERS;
}

static uint32_t cached_of(engine *e, exchange *x) {
    fake_gpu.rows = 0;
    exchange_run(e, x);
    assert_int_equal(fake_gpu.rows, x->end.timings.prompt + x->n_tokens - 1);
    return x->end.timings.cached;
}

static void check_departure(engine *e, uint32_t seed, uint32_t same, uint32_t cached) {
    exchange first, second;
    prepare(&first, seed, 200);
    assert_int_equal(cached_of(e, &first), 0);
    prepare(&second, seed, same);
    assert_int_equal(cached_of(e, &second), cached);
    if (cached > 0)
        exchange_check_alone(e, &second);
}

static void a_changed_prompt_goes_on_from_the_nearest_snapshot(void **state) {
    engine *e = open_with(*state, 1, 8, 0);
    check_departure(e, 1, 47 - HELD_TOKENS, 0);
    check_departure(e, 2, 48 - HELD_TOKENS, 48 - HELD_TOKENS);
    check_departure(e, 3, 120, 96);
    check_departure(e, 4, 136, 136); /* the one shortly before the end */
    check_departure(e, 5, 198, 198); /* The answer is dropped, and the prompt's last words. */
    engine_close(e);
}

static void windows_come_back_from_snapshots(void **state) {
    engine *e = open_with(*state, 1, 8, 0);
    check_departure(e, 1, 30, 30);
    check_departure(e, 2, 70, 48);
    engine_close(e);
}

static void a_prompt_never_ends_in_a_crumb(void **state) {
    reuse_options reuse = {.snapshots = 1, .snapshot_gap = 1000};
    engine *e = rig_open_reusing(*state, 1, RIG_CONTEXT, reuse);
    exchange first, second;
    exchange_prepare(&first, 1, 3 * RIG_BATCH + 1, 100);
    exchange_run(e, &first);
    prepare(&second, 1, 3 * RIG_BATCH - 4);
    assert_int_equal(cached_of(e, &second), 3 * RIG_BATCH - 4);
    engine_close(e);
}

static void the_place_where_prompts_part_gets_a_snapshot(void **state) {
    engine *e = rig_open_reusing(*state, 2, 2 * RIG_CONTEXT, (reuse_options){.snapshots = 4});
    exchange x[3];
    for (uint32_t i = 0; i < COUNT(x); i++) {
        prepare(&x[i], 1, 200);
        x[i].prompt[70] = (x[i].prompt[70] + (token_id)i) % TINY_LETTERS;
        assert_int_equal(cached_of(e, &x[i]), i < 2 ? 0 : 70);
    }
    exchange_check_alone(e, &x[2]);
    engine_close(e);
}

static void prompts_that_arrive_together_compute_their_prefix_once(void **state) {
    engine *e = rig_open_reusing(*state, 3, 2 * RIG_CONTEXT, (reuse_options){.snapshots = 4});
    const uint32_t same[] = {200, 170, 130};
    exchange x[3];
    fake_gpu_allow(0);
    for (uint32_t i = 0; i < COUNT(x); i++) {
        prepare(&x[i], 1, same[i]);
        exchange_submit(e, &x[i]);
    }
    fake_gpu_allow(FAKE_GPU_FREELY);
    for (uint32_t i = 0; i < COUNT(x); i++) {
        exchange_finish(&x[i]);
        assert_int_equal(x[i].end.timings.cached, i > 0 ? same[i] : 0);
    }
    exchange_check_alone(e, &x[2]);
    engine_close(e);
}

static void chats_that_take_turns_come_back_from_the_tier(void **state) {
    engine *e = open_with(*state, 1, 16, 1);
    exchange first[2], next[2];
    for (uint32_t i = 0; i < COUNT(first); i++) {
        exchange_prepare(&first[i], i, 150, 20);
        assert_int_equal(cached_of(e, &first[i]), 0);
    }
    for (uint32_t i = 0; i < COUNT(next); i++) {
        exchange_prepare_next(&next[i], &first[i], 30);
        assert_int_equal(cached_of(e, &next[i]), 169);
    }
    exchange_check_alone(e, &next[0]);
    engine_close(e);
}

static void a_paused_job_comes_back_from_the_tier(void **state) {
    engine *e = open_with(*state, 2, 16, 1);
    exchange x[2];
    fake_gpu_allow(0);
    for (uint32_t i = 0; i < COUNT(x); i++) {
        exchange_prepare(&x[i], i, 100, 110);
        exchange_submit(e, &x[i]);
    }
    fake_gpu_allow(FAKE_GPU_FREELY);
    for (uint32_t i = 0; i < COUNT(x); i++)
        exchange_finish(&x[i]);
    assert_int_equal(fake_gpu.rows, 2 * 209); /* Nothing was computed twice. */
    engine_statistics stats;
    engine_stats(e, &stats);
    assert_in_range(stats.tier_used_bytes, 1, stats.tier_bytes);
    exchange_check_alone(e, &x[1]);
    engine_close(e);
}

static void a_job_waits_for_the_slot_that_it_names_and_holds_up_no_one(void **state) {
    (void)state;
    engine *e = rig_open_model(&tiny_dense, 2, 2 * RIG_CONTEXT);
    exchange x[3];
    fake_gpu_allow(0);
    for (uint32_t i = 0; i < COUNT(x); i++) {
        exchange_prepare(&x[i], i, 5, 20);
        x[i].request.has_slot = i < 2;
        x[i].request.slot = 1 + 2 * i;
        exchange_submit(e, &x[i]);
        fake_gpu_await_held();
    }
    fake_gpu_allow(FAKE_GPU_FREELY);
    for (uint32_t i = 0; i < COUNT(x); i++) {
        exchange_finish(&x[i]);
        assert_int_equal(x[i].end.slot, i < 2);
    }
    assert_int_equal(fake_gpu.steps, 40);
    engine_close(e);
}

/* Files */

static const char *slot_path(void) {
    static char path[PATH_MAX];
    if (!*path) /* which is before any client starts */
        snprintf(path, sizeof path, "%s/slot", gguf_sample_folder());
    return path;
}

static uint32_t act(engine *e, slot_action action, uint32_t index) {
    diag d;
    slot_result result;
    assert_ok(
        engine_slot_act(e, &(slot_request){action, index, slot_path(), NULL, NULL}, &result, &d));
    return result.tokens;
}

static void a_restored_slot_goes_on_from_its_end_and_from_its_prompt(void **state) {
    engine *e = open_with(*state, 1, 8, 1);
    exchange first, next, changed;
    exchange_prepare(&first, 1, 150, 30);
    exchange_run(e, &first);
    assert_int_equal(act(e, SLOT_SAVE, 0), 179);
    engine_close(e);

    e = open_with(*state, 2, 8, 1);
    assert_int_equal(act(e, SLOT_RESTORE, 1), 179);
    exchange_prepare_next(&next, &first, 30);
    assert_int_equal(cached_of(e, &next), 179);
    prepare(&changed, 1, 148);
    assert_int_equal(cached_of(e, &changed), 148);
    exchange_check_alone(e, &next);
    exchange_check_alone(e, &changed);
    engine_close(e);
}

static void an_erased_slot_is_gone_from_the_host_too(void **state) {
    engine *e = open_with(*state, 1, 16, 1);
    exchange x;
    for (uint32_t turn = 0; turn < 3; turn++) {
        prepare(&x, turn % 2, 200);
        assert_int_equal(cached_of(e, &x), turn < 2 ? 0 : 199);
    }
    assert_int_equal(act(e, SLOT_ERASE, 0), 209);
    for (uint32_t turn = 0; turn < 2; turn++) {
        prepare(&x, turn, 200);
        assert_int_equal(cached_of(e, &x), turn == 0 ? 0 : 199);
    }
    engine_close(e);
}

static status give_up(void *context, diag *d) {
    (void)context;
    return fail(d, ERR_CANCELLED, "the client left");
}

static void a_save_that_is_given_up_leaves_the_older_file(void **state) {
    (void)state;
    engine *e = open_with(&tiny_dense, 1, 0, 0);
    exchange first, second;
    exchange_prepare(&first, 1, 20, 1);
    exchange_run(e, &first);
    assert_int_equal(act(e, SLOT_SAVE, 0), 20);

    exchange_prepare(&second, 2, 50, 5);
    fake_gpu_allow(0);
    exchange_submit(e, &second);
    diag d;
    const slot_request impatient = {SLOT_SAVE, 0, slot_path(), give_up, NULL};
    assert_fails(engine_slot_act(e, &impatient, &(slot_result){0}, &d), ERR_CANCELLED, "left");
    fake_gpu_allow(FAKE_GPU_FREELY);
    assert_int_equal(act(e, SLOT_RESTORE, 0), 20); /* once the job has ended */
    exchange_finish(&second);
    exchange_check_alone(e, &second);
    engine_close(e);
}

static void a_device_that_cannot_copy_stops_the_engine(void **state) {
    (void)state;
    engine *e = open_with(&tiny_dense, 1, 0, 0);
    exchange x;
    exchange_prepare(&x, 1, 20, 1);
    exchange_run(e, &x);
    remove(slot_path());
    fake_gpu.fails_to_download = true;
    diag d;
    const slot_request save = {.action = SLOT_SAVE, .path = slot_path()};
    assert_fails(engine_slot_act(e, &save, &(slot_result){0}, &d), ERR_DEVICE, "lost");
    assert_int_equal(access(slot_path(), F_OK), -1);
    assert_fails(engine_health(e, &d), ERR_DEVICE, "lost");
    engine_close(e);
}

/* All of it at once */

static void clients_that_crowd_every_pool_disturb_no_one(void **state) {
    engine *e = open_with(*state, 4, 2, 1);
    act(e, SLOT_SAVE, 0);
    crowd shape = {
        .clients = 5, .requests = 7, .families = 3, .answer_tokens = 50, .slot_path = slot_path()};
    assert_true(crowd_run(e, shape).reused >= shape.clients);
    for (uint32_t i = 0; i < 4; i++)
        act(e, SLOT_ERASE, i);
    assert_int_equal(e->host.cache.full.n_free, e->host.cache.full.n_pages);
    assert_int_equal(e->host.cache.window.n_free, e->host.cache.window.n_pages);
    engine_close(e);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TINY_TEST(a_changed_prompt_goes_on_from_the_nearest_snapshot, NULL, tiny_hybrid),
        TINY_TEST(windows_come_back_from_snapshots, NULL, tiny_windowed),
        TINY_TEST(a_prompt_never_ends_in_a_crumb, NULL, tiny_hybrid),
        TINY_TEST(the_place_where_prompts_part_gets_a_snapshot, NULL, tiny_hybrid),
        TINY_TEST(prompts_that_arrive_together_compute_their_prefix_once, NULL, tiny_dense),
        TINY_TEST(prompts_that_arrive_together_compute_their_prefix_once, NULL, tiny_hybrid),
        TINY_TEST_EACH(chats_that_take_turns_come_back_from_the_tier, NULL),
        TINY_TEST(a_paused_job_comes_back_from_the_tier, NULL, tiny_dense),
        TINY_TEST(a_paused_job_comes_back_from_the_tier, NULL, tiny_hybrid),
        cmocka_unit_test(a_job_waits_for_the_slot_that_it_names_and_holds_up_no_one),
        TINY_TEST_EACH(a_restored_slot_goes_on_from_its_end_and_from_its_prompt, NULL),
        TINY_TEST(an_erased_slot_is_gone_from_the_host_too, NULL, tiny_dense),
        TINY_TEST(an_erased_slot_is_gone_from_the_host_too, NULL, tiny_hybrid),
        cmocka_unit_test(a_save_that_is_given_up_leaves_the_older_file),
        cmocka_unit_test(a_device_that_cannot_copy_stops_the_engine),
        TINY_TEST(clients_that_crowd_every_pool_disturb_no_one, NULL, tiny_windowed),
        TINY_TEST(clients_that_crowd_every_pool_disturb_no_one, NULL, tiny_hybrid),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
