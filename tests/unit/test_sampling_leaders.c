/* A token that is chosen from a row's leaders is the one that the whole row gives. */
#include "support/test.h"

#include "base/log.h"
#include "support/job_rig.h"

#include <math.h>

#define TOKENS 9000
#define PADDED 9100 /* the row has logits that are no token's */
#define HISTORY 64
#define ROUNDS 60

typedef struct {
    tokenizer *vocabulary;
    carver memory;
    sampler picker;
} rig;

static int set_up(void **state) {
    static rig r;
    r.vocabulary = gguf_sample_vocabulary(TOKENS, 8);
    diag d;
    sampler_carve(&r.picker, &r.memory, r.vocabulary);
    assert_ok(carver_commit(&r.memory, &d));
    sampler_carve(&r.picker, &r.memory, r.vocabulary);
    sampler_init(&r.picker);
    *state = &r;
    return 0;
}

static int tear_down(void **state) {
    rig *r = *state;
    carver_free(&r->memory);
    tokenizer_free(r->vocabulary);
    return 0;
}

/* It has ties, and the history's tokens are among the best. Now and then the best are the padding
 * or the ending, or crowd one column. */
static void make_row(rng *random, uint32_t round, token_id *history, float *logits) {
    for (uint32_t i = 0; i < PADDED; i++)
        logits[i] = floorf(-64 * logf(1 - rng_unit(random))) / 64;
    for (uint32_t i = 0; i < HISTORY; i++) {
        history[i] = i % 8 == 7 ? history[i - 7] : (token_id)rng_below(random, TOKENS);
        logits[history[i]] = 6 + 3 * rng_unit(random);
    }
    logits[5] = NAN;
    logits[round % 3 ? TOKENS + round : 8] = 12;
    for (uint32_t i = 0; round % 10 == 0 && i < 5; i++)
        logits[77 + i * LEADER_COLUMNS] = 13;
}

/* Returns how often the leaders were enough. */
static uint32_t compare(rig *r, sampling settings) {
    static float logits[PADDED];
    static row_leaders leaders;
    rng random = {1};
    settings.seed = 1;
    sampler_state whole = sampler_state_start(&settings);
    uint32_t enough = 0;
    for (uint32_t round = 0; round < ROUNDS; round++) {
        token_id ids[HISTORY], quick = NO_TOKEN;
        token_list history = {ids, HISTORY};
        make_row(&random, round, ids, logits);
        find_leaders(logits, PADDED, &leaders);
        sampler_state before = whole, brief = whole;
        bool settled =
            sampler_pick_leader(&r->picker, &settings, history, &brief, &leaders, &quick);
        token_id token = sampler_pick(&r->picker, &settings, history, &whole, logits);
        assert_memory_equal(&brief, settled ? &whole : &before, sizeof brief);
        if (settled)
            assert_int_equal(quick, token);
        enough += settled;
    }
    return enough;
}

static void leaders_settle_most_choices_after_a_top_k(void **state) {
    const logit_bias lower[] = {{8, -INFINITY}, {77, -2}};
    sampling cases[6];
    for (size_t i = 0; i < COUNT(cases); i++)
        cases[i] = sampling_defaults();
    cases[1].temperature = 0;
    cases[2].repeat_penalty = 1.3f;
    cases[2].frequency_penalty = 0.4f;
    cases[2].dry_multiplier = 0.8f;
    cases[3].ignore_eos = true;
    cases[3].xtc_probability = 0.5f;
    cases[3].adaptive_target = 0.3f;
    cases[4].biases = lower;
    cases[4].n_biases = COUNT(lower);
    cases[4].min_keep = 100;
    cases[5].has_order = true;
    cases[5].repeat_penalty = 1.5f;
    strcpy(cases[5].order, "kesyta");
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_in_range(compare(*state, cases[i]), ROUNDS * 3 / 4, ROUNDS * 9 / 10);
}

static void they_settle_none_that_any_token_could_win(void **state) {
    sampling cases[5];
    for (size_t i = 0; i < COUNT(cases); i++)
        cases[i] = sampling_defaults();
    cases[0].top_k = 0;
    cases[1].mirostat = 2;
    cases[2].top_n_sigma = 1;
    cases[3].presence_penalty = -1;
    cases[4].biases = &(logit_bias){3, 20};
    cases[4].n_biases = 1;
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_false(sampler_takes_leaders(&cases[i]));
        assert_int_equal(compare(*state, cases[i]), 0);
    }
}

/* The draft model's steps come between the model's own and the fetching of its rows. */
static void jobs_fetch_only_the_rows_that_they_need(void **state) {
    (void)state;
    log_set_level(LOG_OFF);
    engine_options options = engine_default_options();
    options.model_path = options.drafts.path = tiny_model_write(&tiny_dense);
    options.context = RIG_CONTEXT;
    diag d;
    engine *e = NULL;
    assert_ok(engine_open_on(fake_gpu_devices(), &options, &e, &d));
    exchange whole[4], x[4];
    for (uint32_t i = 0; i < COUNT(x); i++) {
        exchange_prepare(&whole[i], i, 10, 40);
        exchange_prepare(&x[i], i, 10, 40);
        x[i].request.logprobs = i == 2;
        x[i].request.sampling.top_k = whole[i].request.sampling.top_k = i == 3 ? 99 : 40;
        exchange_run(e, &whole[i]);
    }
    fake_gpu.downloads = 0;
    exchange_run(e, &x[0]);
    assert_int_equal(fake_gpu.downloads, 0);

    fake_gpu_allow(0);
    for (uint32_t i = 1; i < COUNT(x); i++)
        exchange_submit(e, &x[i]);
    fake_gpu_allow(FAKE_GPU_FREELY);
    for (uint32_t i = 0; i < COUNT(x); i++) {
        if (i > 0)
            exchange_finish(&x[i]);
        assert_string_equal(x[i].text, whole[i].text);
    }
    assert_memory_equal(x[2].tokens, whole[2].tokens, sizeof whole[2].tokens);
    assert_in_range(fake_gpu.downloads, 40, 80);

    fake_gpu.fails_to_download = true;
    exchange_prepare(&x[3], 3, 10, 40);
    x[3].request.logprobs = false;
    x[3].request.sampling.top_k = 99;
    exchange_run(e, &x[3]);
    assert_int_equal(x[3].end.reason, END_ERROR);
    engine_close(e);
}

/* The job would stall, with its reader asleep. */
static void readers_are_told_of_tokens_without_delay(void **state) {
    (void)state;
    engine *e = job_rig_open(1, RIG_CONTEXT);
    exchange x;
    exchange_prepare(&x, 1, 5, 200);
    x.request.logprobs = false;
    uint64_t began = clock_now();
    exchange_run(e, &x);
    assert_int_equal(x.n_tokens, 200);
    assert_true(clock_now() - began < 50 * SECOND); /* A reader that is not told waits for 60. */
    engine_close(e);
}

static void the_best_leader_is_the_best_token(void **state) {
    (void)state;
    static float row[PADDED];
    static row_leaders leaders;
    logits_ban_all(row, PADDED);
    row[TOKENS] = 9;
    find_leaders(row, PADDED, &leaders);
    assert_int_equal(logits_best_leader(&leaders, TOKENS), NO_TOKEN);

    /* The first is behind the padding in its column, and the second is in an earlier column. */
    row[TOKENS % LEADER_COLUMNS] = row[LEADER_COLUMNS] = 5;
    find_leaders(row, PADDED, &leaders);
    assert_int_equal(logits_best_leader(&leaders, TOKENS), TOKENS % LEADER_COLUMNS);
    assert_int_equal(logits_best_leader(&leaders, PADDED), TOKENS);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(leaders_settle_most_choices_after_a_top_k),
        cmocka_unit_test(they_settle_none_that_any_token_could_win),
        cmocka_unit_test(the_best_leader_is_the_best_token),
        cmocka_unit_test(jobs_fetch_only_the_rows_that_they_need),
        cmocka_unit_test(readers_are_told_of_tokens_without_delay),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
