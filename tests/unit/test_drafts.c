/* Jobs with drafts get the very answers that they get from an engine without. */
#include "support/test.h"

#include "base/log.h"
#include "support/allocations.h"
#include "support/job_rig.h"

#include <math.h>
#include <stdio.h>

/* A model that drafts for itself is always right, unless its books are wrong. */
typedef enum { NO_DRAFTS, NGRAMS, ITSELF, MTP, NGRAMS_AND_MTP } drafts_kind;

static engine_options options_for(const tiny_spec *tiny, drafts_kind kind, uint32_t slots) {
    tiny_spec spec = *tiny;
    spec.mtp = true;
    engine_options options = engine_default_options();
    options.model_path = tiny_model_write(&spec);
    options.slots = slots;
    options.context = RIG_CONTEXT;
    options.batch = RIG_BATCH;
    options.max_jobs = RIG_JOBS;
    options.reuse =
        (reuse_options){.snapshots = 8, .snapshot_interval = 48, .tier_mib = 1, .slot_files = true};
    options.drafts.ngrams = kind == NGRAMS || kind == NGRAMS_AND_MTP;
    options.drafts.mtp = kind >= MTP;
    options.drafts.path = kind == ITSELF ? options.model_path : NULL;
    options.drafts.most = 12;
    return options;
}

/* Drafts cost next to nothing here, so that there are many. */
static engine *open_as(engine_options options) {
    log_set_level(LOG_ERROR);
    diag d;
    engine *e = NULL;
    assert_ok(engine_open_on(fake_gpu_devices(), &options, &e, &d));
    e->host.scheduler.drafter.row_cost = (draft_cost){.token = 0.001f};
    e->host.scheduler.drafter.pass_cost = 0;
    return e;
}

static engine *open_with(const tiny_spec *tiny, drafts_kind kind, uint32_t slots) {
    return open_as(options_for(tiny, kind, slots));
}

/* With few letters to choose from, any draft is right now and then. */
static void prepare(exchange *x, uint32_t seed, uint32_t prompt_tokens, int32_t max_tokens) {
    static const logit_bias few[] = {{1, 9}, {2, 9}, {3, 9}};
    exchange_prepare(x, seed, prompt_tokens, max_tokens);
    x->request.sampling.biases = few;
    x->request.sampling.n_biases = COUNT(few);
    x->request.sampling.temperature = seed % 2 ? 1.5f : 0;
}

static void check_without_drafts(const tiny_spec *tiny, const exchange *x, size_t n) {
    engine *plain = open_with(tiny, NO_DRAFTS, 1);
    for (size_t i = 0; i < n; i++)
        exchange_check_alone(plain, &x[i]);
    engine_close(plain);
}

static void check_pools_are_whole(engine *e) {
    diag d;
    for (uint32_t i = 0; i < e->plan.shape.slots; i++)
        assert_ok(engine_slot_act(e, &(slot_request){.action = SLOT_ERASE, .slot = i},
                                  &(slot_result){0}, &d));
    assert_int_equal(e->host.cache.full.n_free, e->host.cache.full.n_pages);
    assert_int_equal(e->host.cache.window.n_free, e->host.cache.window.n_pages);
}

static void check_crowd(const tiny_spec *tiny, drafts_kind kind) {
    engine *e = open_with(tiny, kind, 3);
    exchange x[5];
    prepare(&x[0], 1, 3, 2);
    exchange_run(e, &x[0]); /* A sanitizer allocates as the scheduler's thread starts. */
    unsigned before = allocations;
    for (uint32_t i = 0; i < COUNT(x); i++) {
        prepare(&x[i], i % 3, 20 + 17 * i, 50);
        if (kind >= ITSELF && i > 1) /* A network knows nothing of them. */
            x[i].request.sampling.n_biases = 0;
        exchange_submit(e, &x[i]);
    }
    uint32_t drafted = 0, accepted = 0;
    for (uint32_t i = 0; i < COUNT(x); i++) {
        exchange_finish(&x[i]);
        drafted += x[i].end.timings.drafted;
        accepted += x[i].end.timings.accepted;
    }
    assert_int_equal(allocations, before);
    assert_in_range(accepted, kind == MTP ? 0 : 10, drafted - 10);

    engine_statistics now;
    engine_stats(e, &now);
    assert_int_equal(now.totals.drafted_tokens, drafted);
    for (size_t i = 0; i < MAX_DRAFT; i++)
        accepted -= (uint32_t)now.totals.accepted_at[i];
    assert_int_equal(accepted, 0);
    check_pools_are_whole(e);
    engine_close(e);
    check_without_drafts(tiny, x, COUNT(x));
}

static void jobs_that_crowd_the_cache_get_their_own_answers(void **state) {
    for (drafts_kind kind = NGRAMS; kind <= NGRAMS_AND_MTP; kind++)
        check_crowd(*state, kind);
}

static void prepare_greedy(exchange *x, uint32_t seed, uint32_t prompt_tokens, int32_t max_tokens) {
    exchange_prepare(x, seed, prompt_tokens, max_tokens);
    x->request.sampling.temperature = 0;
    x->request.sampling.repeat_penalty = 1;
    x->request.sampling.ignore_eos = false;
}

static void run_all_right(engine *e, exchange *x, uint32_t least_cached) {
    exchange_run(e, x);
    job_timings t = x->end.timings;
    assert_true(t.cached >= least_cached);
    assert_in_range(t.accepted, t.generated / 2, t.generated);
    assert_int_equal(t.accepted, t.drafted);
}

static void a_draft_model_follows_prefixes_snapshots_and_the_tier(void **state) {
    engine *e = open_with(*state, ITSELF, 2);
    exchange x[5];
    prepare_greedy(&x[0], 1, 150, 30);
    run_all_right(e, &x[0], 0);

    prepare_greedy(&x[1], 1, 200, 20); /* the next turn */
    for (uint32_t i = 0; i < x[0].n_tokens; i++)
        x[1].prompt[150 + i] = x[0].tokens[i].token;
    run_all_right(e, &x[1], 179);

    prepare_greedy(&x[2], 1, 120, 20); /* a branch, which copies a page */
    x[2].prompt[100] = TINY_LETTERS;
    run_all_right(e, &x[2], 96);

    prepare_greedy(&x[3], 2, 230, 20); /* takes every page */
    run_all_right(e, &x[3], 0);
    prepare_greedy(&x[4], 1, 150, 30);
    run_all_right(e, &x[4], 140);
    engine_close(e);
    check_without_drafts(*state, x, COUNT(x));
}

static void a_stop_string_ends_a_draft_and_the_slot_goes_on(void **state) {
    engine *e = open_with(*state, ITSELF, 1);
    exchange whole, x[2];
    prepare_greedy(&whole, 3, 50, 30);
    exchange_run(e, &whole);

    prepare_greedy(&x[0], 3, 50, 30);
    x[0].request.stops = &(str){whole.text + 3, 2};
    x[0].request.n_stops = 1;
    exchange_run(e, &x[0]);
    assert_int_equal(x[0].end.reason, END_STOP_STRING);
    assert_true(x[0].end.timings.drafted > x[0].n_tokens);

    exchange_prepare_next(&x[1], &x[0], 5);
    exchange_run(e, &x[1]);
    assert_int_equal(x[1].end.timings.cached, 50 + x[0].n_tokens - 1);
    engine_close(e);
    check_without_drafts(*state, x, COUNT(x));
}

static void drafts_end_with_the_context_or_shift_with_it(void **state) {
    for (drafts_kind kind = ITSELF; kind <= NGRAMS_AND_MTP; kind += 2) {
        engine *e = open_with(*state, kind, 1);
        exchange x[2];
        for (uint32_t i = 0; i < COUNT(x); i++) {
            prepare_greedy(&x[i], 4, RIG_CONTEXT - 19, 40);
            x[i].request.sampling.ignore_eos = true;
            x[i].request.shift = (context_shift){.on = i == 1, .keep = 10, .discard = 200};
            exchange_run(e, &x[i]);
            assert_true(x[i].end.timings.drafted > 0);
        }
        assert_int_equal(x[0].end.reason, END_CONTEXT);
        assert_int_equal(x[1].end.timings.forgotten, 200);
        engine_close(e);
        check_without_drafts(*state, x, COUNT(x));
    }
}

static void a_reader_that_falls_behind_loses_no_token(void **state) {
    (void)state;
    engine *e = open_with(&tiny_dense, ITSELF, 1);
    exchange x;
    prepare_greedy(&x, 5, 5, 200);
    x.request.sampling.ignore_eos = true;
    exchange_submit(e, &x);
    engine_statistics now = {0};
    while (now.totals.generated_tokens < UNREAD_TOKENS) {
        nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
        engine_stats(e, &now);
    }
    assert_int_equal(now.totals.generated_tokens, UNREAD_TOKENS);
    exchange_finish(&x);
    engine_close(e);
    check_without_drafts(&tiny_dense, &x, 1);
}

static uint64_t act_on_file(engine *e, slot_action action) {
    char path[256];
    snprintf(path, sizeof path, "%s/slot", gguf_sample_folder());
    diag d;
    slot_result result;
    assert_ok(engine_slot_act(e, &(slot_request){.action = action, .path = path}, &result, &d));
    return result.bytes;
}

static void saved_slots_are_the_same_with_drafts_and_without(void **state) {
    const drafts_kind kinds[] = {NO_DRAFTS, ITSELF, MTP, NO_DRAFTS};
    exchange x[COUNT(kinds)];
    for (uint32_t i = 0; i < COUNT(kinds); i++) {
        engine *e = open_with(*state, kinds[i], 1);
        prepare_greedy(&x[i], 6, 30 + 40 * i, 12);
        if (i > 0) {
            act_on_file(e, SLOT_RESTORE);
            memcpy(x[i].prompt, e->host.scheduler.slots->tokens,
                   (41 + 40 * (i - 1)) * sizeof(token_id));
        }
        x[i].request.sampling.ignore_eos = true;
        exchange_run(e, &x[i]);
        job_timings t = x[i].end.timings;
        assert_int_equal(t.cached, i > 0 ? 41 + 40 * (i - 1) : 0);
        assert_int_equal(t.drafted > 0, kinds[i] != NO_DRAFTS);
        if (kinds[i] == ITSELF) /* It has read the slot's tokens again. */
            assert_int_equal(t.accepted, t.drafted);
        act_on_file(e, SLOT_SAVE);
        engine_close(e);
    }
    check_without_drafts(*state, x, COUNT(x));
}

static void the_network_may_be_cut_between_devices(void **state) {
    exchange x[3];
    for (uint32_t i = 0; i < COUNT(x); i++) {
        engine_options options = options_for(*state, i == 2 ? MTP : ITSELF, 1);
        options.gpu_layers = i == 0 ? GPU_LAYERS_ALL : 1;
        options.drafts.gpu_layers = 2 * i;
        options.batch = i == 0 ? 3 : RIG_BATCH;
        engine *e = open_as(options);
        prepare_greedy(&x[i], 7, 70, 20);
        exchange_run(e, &x[i]);
        assert_true(x[i].end.timings.drafted > 0);
        assert_true(i == 2 || x[i].end.timings.accepted == x[i].end.timings.drafted);
        engine_close(e);
    }
    check_without_drafts(*state, x, COUNT(x));
}

/* The second token of an answer is the first that a draft can guess. */
static void drafted_tokens_have_the_models_own_distribution(void **state) {
    (void)state;
    enum { DRAWS = 600, CHOICES = 4 };
    engine *e = open_with(&tiny_dense, ITSELF, 1);
    double seen[TINY_TOKENS] = {0}, expected[TINY_TOKENS] = {0}, distance = 0;
    uint32_t accepted = 0, kinds = 0;
    for (uint32_t seed = 0; seed < DRAWS; seed++) {
        exchange x;
        exchange_prepare(&x, 8, 2, 3);
        x.request.sampling = (sampling){.temperature = 2,
                                        .top_k = CHOICES,
                                        .typical_p = 1,
                                        .top_p = 1,
                                        .repeat_penalty = 1,
                                        .seed = seed,
                                        .ignore_eos = true,
                                        .scores_last = true};
        x.request.top_logprobs = CHOICES;
        exchange_submit(e, &x);
        job_event event = {0};
        while (event.kind != EVENT_END) {
            job_next(x.job, 60000, &event);
            if (event.kind != EVENT_TOKEN || event.timings.generated != 2)
                continue;
            seen[event.chosen.token]++;
            for (uint32_t i = 0; i < event.n_top; i++)
                expected[event.top[i].token] += expf(event.top[i].logprob);
        }
        job_release(x.job);
        assert_int_equal(event.timings.drafted, 1);
        accepted += event.timings.accepted;
    }
    for (size_t i = 0; i < TINY_TOKENS; i++) {
        kinds += expected[i] > 0;
        distance += expected[i] > 0 ? pow(seen[i] - expected[i], 2) / expected[i] : seen[i] * DRAWS;
    }
    assert_in_range(accepted, DRAWS / 5, DRAWS * 4 / 5);
    assert_true(distance < kinds + 4 * sqrt(2.0 * kinds)); /* chi-squared, to four deviations */
    engine_close(e);
}

static void a_device_that_fails_while_drafting_ends_the_job(void **state) {
    (void)state;
    engine *e = open_with(&tiny_dense, ITSELF, 1);
    exchange x;
    prepare_greedy(&x, 9, 10, 30);
    fake_gpu_allow(3); /* the prompt in both networks, and the first guess */
    exchange_submit(e, &x);
    fake_gpu_await_held();
    fake_gpu.fails_to_run = true;
    fake_gpu_allow(FAKE_GPU_FREELY);
    exchange_finish(&x);
    assert_int_equal(x.end.reason, END_ERROR);
    assert_int_equal(x.n_tokens, 1);
    engine_close(e);
}

#define EACH_KIND(test)                                                                            \
    TINY_TEST(test, NULL, tiny_dense), TINY_TEST(test, NULL, tiny_windowed),                       \
        TINY_TEST(test, NULL, tiny_hybrid)

int main(void) {
    const struct CMUnitTest tests[] = {
        EACH_KIND(jobs_that_crowd_the_cache_get_their_own_answers),
        EACH_KIND(a_draft_model_follows_prefixes_snapshots_and_the_tier),
        TINY_TEST_EACH(a_stop_string_ends_a_draft_and_the_slot_goes_on, NULL),
        EACH_KIND(drafts_end_with_the_context_or_shift_with_it),
        EACH_KIND(saved_slots_are_the_same_with_drafts_and_without),
        EACH_KIND(the_network_may_be_cut_between_devices),
        cmocka_unit_test(a_reader_that_falls_behind_loses_no_token),
        cmocka_unit_test(drafted_tokens_have_the_models_own_distribution),
        cmocka_unit_test(a_device_that_fails_while_drafting_ends_the_job),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
