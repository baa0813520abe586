/* Jobs that share steps, prefixes and too few pages get the answers that they get alone. */
#include "support/test.h"

#include "support/allocations.h"
#include "support/job_crowd.h"

static void a_crowded_cache_changes_no_answer_and_allocates_nothing(void **state) {
    unsigned before = allocations;
    engine *e = rig_open_reusing(*state, 4, RIG_CONTEXT, reuse_options_default());
    assert_true(allocations > before);

    exchange x[6];
    uint32_t needed_rows = 0;
    fake_gpu_allow(0);
    for (uint32_t i = 0; i < COUNT(x); i++) {
        exchange_prepare(&x[i], i, 10 + 9 * i, 120);
        x[i].request.cache_prompt = i < 2;
        x[i].request.sampling.top_k = i % 2 ? 40 : 0;
        exchange_submit(e, &x[i]);
        needed_rows += 10 + 9 * i + 119;
        if (i == 0) { /* A sanitizer allocates as the scheduler's thread starts. */
            fake_gpu_await_held();
            before = allocations;
        }
    }
    fake_gpu_allow(FAKE_GPU_FREELY);
    for (uint32_t i = 0; i < COUNT(x); i++)
        exchange_finish(&x[i]);
    assert_int_equal(allocations, before);
    assert_int_equal(fake_gpu.most_spans, 4);
    assert_in_range(fake_gpu.rows, needed_rows + 1, 2 * needed_rows); /* paused, not thrashing */
    for (uint32_t i = 0; i < COUNT(x); i++) {
        assert_int_equal(x[i].end.timings.prompt, x[i].request.prompt.count);
        exchange_check_alone(e, &x[i]);
    }
    engine_close(e);
}

static void a_long_prompt_does_not_hold_up_generation(void **state) {
    (void)state;
    engine *e = job_rig_open(2, RIG_CONTEXT);
    exchange talker, reader;
    exchange_prepare(&talker, 1, 5, 20);
    exchange_prepare(&reader, 2, 150, 1);
    fake_gpu_allow(0);
    exchange_submit(e, &talker);
    fake_gpu_await_held();
    exchange_submit(e, &reader);
    fake_gpu_allow(FAKE_GPU_FREELY);
    exchange_finish(&talker);
    exchange_finish(&reader);
    assert_int_equal(fake_gpu.steps, 20);
    engine_close(e);
}

static void check_reuse(engine *e, exchange *x, uint32_t cached) {
    fake_gpu.rows = 0;
    exchange_run(e, x);
    assert_int_equal(x->end.timings.cached, cached);
    assert_int_equal(x->end.timings.prompt, x->request.prompt.count - cached);
    assert_int_equal(fake_gpu.rows, x->end.timings.prompt + x->n_tokens - 1);
}

static void prefixes_are_reused_and_left_intact(void **state) {
    (void)state;
    engine *e = job_rig_open(3, 2 * RIG_CONTEXT);
    exchange first, branch, turn, again;
    exchange_prepare(&first, 1, 150, 10);
    check_reuse(e, &first, 0);

    exchange_prepare(&branch, 1, 120, 10);
    branch.prompt[100] = TINY_LETTERS;
    check_reuse(e, &branch, 100);
    assert_int_equal(fake_gpu.copies, 1);

    exchange_prepare(&turn, 1, 180, 10);
    for (int i = 0; i < 10; i++)
        turn.prompt[150 + i] = first.tokens[i].token;
    check_reuse(e, &turn, 159); /* The last token of an answer is never computed. */

    exchange_prepare(&again, 1, 128, 10);
    check_reuse(e, &again, 127);
    exchange_check_alone(e, &branch);
    exchange_check_alone(e, &turn);
    exchange_check_alone(e, &again);
    engine_close(e);
}

static void a_chat_reuses_every_turn_however_it_ended(void **state) {
    engine *e = rig_open_model(*state, 2, 2 * RIG_CONTEXT);
    const logit_bias eos_at_once = {TINY_EOS, 1000};
    exchange unstopped, other, turns[4];
    exchange_prepare(&unstopped, 1, 70, 40);
    exchange_run(e, &unstopped);
    exchange_prepare(&turns[0], 1, 70, 40);
    turns[0].request.cache_prompt = false;
    turns[0].request.stops = &(str){unstopped.text + 10, 3};
    turns[0].request.n_stops = 1;
    exchange_submit(e, &turns[0]);
    exchange_prepare(&other, 2, 5, 60); /* It gives the first time to run on, unread. */
    exchange_run(e, &other);
    exchange_finish(&turns[0]);
    assert_int_equal(turns[0].end.reason, END_STOP_STRING);

    for (uint32_t i = 1; i < COUNT(turns); i++) {
        exchange_prepare_next(&turns[i], &turns[i - 1], 30);
        if (i == 1)
            turns[i].request.sampling = (sampling){.biases = &eos_at_once, .n_biases = 1};
        check_reuse(e, &turns[i], (uint32_t)turns[i].request.prompt.count - 31);
    }
    assert_int_equal(turns[1].end.reason, END_EOS);
    for (uint32_t i = 0; i < COUNT(turns); i++)
        exchange_check_alone(e, &turns[i]);
    engine_close(e);
}

/* Runs a prompt of 200 tokens, and then one that has only the first `same` of them. */
static void check_departure(engine *e, uint32_t same, uint32_t cached) {
    exchange first, second;
    exchange_prepare(&first, 1, 200, 1);
    first.request.cache_prompt = false;
    exchange_run(e, &first);
    exchange_prepare(&second, 1, 200, 10);
    second.prompt[same] = TINY_LETTERS;
    check_reuse(e, &second, cached);
    exchange_check_alone(e, &second);
}

static void recurrent_layers_go_back_as_far_as_their_log(void **state) {
    engine *e = rig_open_model(*state, 1, RIG_CONTEXT);
    check_departure(e, 200, 199);
    check_departure(e, 200 - HELD_TOKENS, 200 - HELD_TOKENS);
    check_departure(e, 199 - HELD_TOKENS, 0);
    engine_close(e);
}

static void windows_go_back_as_far_as_their_pages(void **state) {
    engine *e = rig_open_model(*state, 1, RIG_CONTEXT); /* with two window pages */
    check_departure(e, 200, 199);
    check_departure(e, 127 + TINY_WINDOW, 127 + TINY_WINDOW);
    check_departure(e, 126 + TINY_WINDOW, 0);
    engine_close(e);
}

static void unread_jobs_do_not_keep_the_only_slot(void **state) {
    engine *e = rig_open_model(*state, 1, RIG_CONTEXT);
    e->host.scheduler.patience = 5 * MILLISECOND;
    exchange unread[2], gone, other;
    for (uint32_t i = 0; i < COUNT(unread); i++) {
        exchange_prepare(&unread[i], i, 30, 150);
        exchange_submit(e, &unread[i]);
    }
    for (int i = 0; i <= PARKED_JOBS; i++) { /* Each leaves its parking place to the next. */
        exchange_prepare(&gone, 3, 1, -1);
        exchange_submit(e, &gone);
        exchange_prepare(&other, 4, 10, 5);
        exchange_run(e, &other);
        job_release(gone.job);
    }
    for (uint32_t i = 0; i < COUNT(unread); i++) {
        exchange_finish(&unread[i]);
        assert_int_equal(unread[i].end.timings.prompt, 30);
        assert_int_equal(unread[i].end.timings.cached, 0);
        exchange_check_alone(e, &unread[i]);
    }
    engine_close(e);
}

static void an_unread_job_gives_way_and_carries_on(void **state) {
    engine *e = rig_open_model(*state, 2, RIG_CONTEXT);
    exchange unread, other;
    exchange_prepare(&unread, 1, 60, -1);
    exchange_prepare(&other, 2, 200, 50);
    exchange_submit(e, &unread);
    exchange_run(e, &other);
    assert_int_equal(other.n_tokens, 50);
    exchange_finish(&unread);
    assert_int_equal(unread.n_tokens, RIG_CONTEXT - 60);
    exchange_check_alone(e, &unread);
    exchange_check_alone(e, &other);
    engine_close(e);
}

static void many_clients_disturb_no_one(void **state) {
    /* Only a context that is larger than the window pool makes windows give up pages. */
    engine *e = rig_open_model(*state, 4, (*state == &tiny_windowed ? 3 : 1) * RIG_CONTEXT);
    crowd shape = {.clients = 6, .requests = 10, .families = 2, .answer_tokens = 80};
    assert_true(crowd_run(e, shape).finished > shape.clients * shape.requests / 2);
    assert_int_equal(fake_gpu.copies > 0, cache_shares_tails(&e->host.cache));
    engine_close(e);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TINY_TEST_EACH(a_crowded_cache_changes_no_answer_and_allocates_nothing, NULL),
        cmocka_unit_test(a_long_prompt_does_not_hold_up_generation),
        cmocka_unit_test(prefixes_are_reused_and_left_intact),
        TINY_TEST_EACH(a_chat_reuses_every_turn_however_it_ended, NULL),
        TINY_TEST(recurrent_layers_go_back_as_far_as_their_log, NULL, tiny_hybrid),
        TINY_TEST(windows_go_back_as_far_as_their_pages, NULL, tiny_windowed),
        TINY_TEST(unread_jobs_do_not_keep_the_only_slot, NULL, tiny_dense),
        TINY_TEST(unread_jobs_do_not_keep_the_only_slot, NULL, tiny_hybrid),
        TINY_TEST_EACH(an_unread_job_gives_way_and_carries_on, NULL),
        TINY_TEST_EACH(many_clients_disturb_no_one, NULL),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
