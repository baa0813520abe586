#include "support/test.h"

#include "engine/sampler.h"
#include "support/gguf_sample.h"

#include <math.h>

/* Four likely tokens, far apart in a row whose length is no multiple of any vector's. */
#define TOKENS 203
#define ENDING 8
#define DRAWS 8000
static const token_id likely[4] = {202, 3, 100, 64};
static const float chances[4] = {0.4f, 0.3f, 0.2f, 0.1f};

static sampler picker;
static carver memory;
static sampler_state generator = {.random = {1}};
static tokenizer *vocabulary;

static int set_up(void **state) {
    (void)state;
    diag d;
    vocabulary = gguf_sample_vocabulary(TOKENS, ENDING);
    sampler_carve(&picker, &memory, vocabulary);
    assert_ok(carver_commit(&memory, &d));
    sampler_carve(&picker, &memory, vocabulary);
    sampler_init(&picker);
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    carver_free(&memory);
    tokenizer_free(vocabulary);
    return 0;
}

static void fill(float *logits, float value) {
    for (int i = 0; i < TOKENS; i++)
        logits[i] = value;
}

static void fill_likely(float *logits) {
    fill(logits, -40);
    logits[0] = logits[150] = NAN;
    logits[1] = -INFINITY;
    for (int i = 0; i < 4; i++)
        logits[likely[i]] = logf(chances[i]) + 7;
}

static sampling unfiltered(void) {
    return (sampling){.temperature = 1, .typical_p = 1, .top_p = 1, .repeat_penalty = 1};
}

static token_id pick(const sampling *settings, float *logits) {
    return sampler_pick(&picker, settings, (token_list){0}, &generator, logits);
}

/* The likely tokens must come in proportion to `weights`, within four standard deviations. */
static void check_draws(const sampling *settings, const double weights[4]) {
    uint32_t counts[TOKENS] = {0}, seen = 0;
    float logits[TOKENS];
    fill_likely(logits);
    for (int i = 0; i < DRAWS; i++)
        counts[pick(settings, logits)]++;
    for (int i = 0; i < 4; i++) {
        double p = weights[i] / (weights[0] + weights[1] + weights[2] + weights[3]);
        if (fabs(counts[likely[i]] - p * DRAWS) > 4 * sqrt(DRAWS * p * (1 - p)))
            test_fail("token %d came %u times, not about %.0f", i, counts[likely[i]], p * DRAWS);
        seen += counts[likely[i]];
    }
    assert_int_equal(seen, DRAWS);
}

/* With and without top-k, which take different paths. */
static void check_both(sampling settings, const double weights[4]) {
    check_draws(&settings, weights);
    settings.top_k = 40;
    check_draws(&settings, weights);
}

static void temperature_shapes_the_distribution(void **state) {
    (void)state;
    sampling s = unfiltered();
    check_both(s, (double[]){4, 3, 2, 1});
    s.temperature = 0.5f;
    check_both(s, (double[]){16, 9, 4, 1});
    s.temperature = 1e-30f;
    check_both(s, (double[]){1, 0, 0, 0});
    s.temperature = 0;
    check_both(s, (double[]){1, 0, 0, 0});
}

static void each_filter_keeps_what_it_should(void **state) {
    (void)state;
    sampling s = unfiltered();
    s.top_k = 2;
    check_draws(&s, (double[]){4, 3, 0, 0});
    s = unfiltered();
    s.top_p = 0.75f;
    check_both(s, (double[]){4, 3, 2, 0});
    s.top_p = 0;
    check_both(s, (double[]){1, 0, 0, 0});
    s = unfiltered();
    s.min_p = 0.6f;
    check_both(s, (double[]){4, 3, 0, 0});
    s.min_p = 5;
    check_both(s, (double[]){1, 0, 0, 0});
    /* The entropy is 1.28, and the surprises are 0.92, 1.20, 1.61 and 2.30. */
    s = unfiltered();
    s.typical_p = 0.45f;
    check_both(s, (double[]){0, 3, 2, 0});
}

static void filters_come_in_order(void **state) {
    (void)state;
    sampling s = unfiltered();
    s.top_k = 3; /* After it, two tokens have 7/9 of the mass. */
    s.top_p = 0.75f;
    check_draws(&s, (double[]){4, 3, 0, 0});
    s = unfiltered();
    s.top_p = 0.75f; /* It sees the mass that min-p drops, and no temperature. */
    s.min_p = 0.3f;
    s.temperature = 0.5f;
    check_both(s, (double[]){16, 9, 4, 0});
}

static void biases_and_penalties_change_logits(void **state) {
    (void)state;
    token_id history[] = {9, 5, 6, 5};
    const logit_bias biases[] = {{5, 1}, {7, -INFINITY}};
    sampling s = {.repeat_last_n = 3,
                  .repeat_penalty = 2,
                  .presence_penalty = 0.25f,
                  .frequency_penalty = 0.5f,
                  .ignore_eos = true,
                  .biases = biases,
                  .n_biases = COUNT(biases)};
    for (int whole = 0; whole < 2; whole++, s.repeat_last_n = -1) {
        float logits[TOKENS] = {[5] = 5, [6] = -1, [7] = 9, [ENDING] = 9, [9] = 2};
        token_id token = sampler_pick(&picker, &s, (token_list){history, 4}, &generator, logits);
        assert_true(logits[5] == 1.75f && logits[6] == -2.75f);
        assert_true(logits[9] == (whole ? 0.25f : 2));
        assert_int_equal(token, whole ? 5 : 9);
    }
}

static void broken_logits_are_survived(void **state) {
    (void)state;
    const sampling settings[] = {sampling_defaults(), unfiltered(), {.repeat_penalty = 1}};
    for (size_t i = 0; i < COUNT(settings); i++) {
        float logits[TOKENS];
        fill(logits, NAN);
        logits[20] = -INFINITY;
        assert_int_equal(pick(&settings[i], logits), NO_TOKEN);
        logits[70] = -3e38f;
        assert_int_equal(pick(&settings[i], logits), 70);
        logits[90] = INFINITY;
        sampled out;
        sampler_pick_scored(&picker, &settings[i], (token_list){0}, &generator, logits, 5, &out);
        assert_int_equal(out.chosen.token, 90);
        assert_true(out.chosen.logprob == 0 && out.n_top == 2 && isfinite(out.top[1].logprob));
    }
}

static void logprobs_ignore_the_samplers(void **state) {
    (void)state;
    float logits[TOKENS];
    fill_likely(logits);
    logit_bias bias = {likely[3], 100};
    sampling s = sampling_defaults();
    s.biases = &bias;
    s.n_biases = 1;
    sampled out;
    sampler_pick_scored(&picker, &s, (token_list){0}, &generator, logits, 3, &out);
    assert_int_equal(out.chosen.token, likely[3]);
    assert_true(fabsf(out.chosen.logprob - logf(0.1f)) < 1e-5f);
    assert_int_equal(out.n_top, 3);
    for (int i = 0; i < 3; i++) {
        assert_int_equal(out.top[i].token, likely[i]);
        assert_true(fabsf(out.top[i].logprob - logf(chances[i])) < 1e-5f);
    }
}

static void scans_match_plain_loops(void **state) {
    (void)state;
    for (uint32_t n = 1; n <= TOKENS; n++) {
        float logits[TOKENS];
        for (uint32_t i = 0; i < n; i++)
            logits[i] = (float)rng_below(&generator.random, 300) * -0.37f; /* with ties */
        candidate top[TOKENS];
        uint32_t k = 1 + rng_below(&generator.random, n);
        assert_int_equal(logits_top(logits, n, k, top), k);
        assert_int_equal(logits_best(logits, n), top[0].token);
        double mass = 0;
        uint32_t above = 0;
        for (uint32_t i = 0; i < n; i++) {
            uint32_t rank = 0;
            for (uint32_t j = 0; j < n; j++)
                rank += logits[j] > logits[i] || (logits[j] == logits[i] && j < i);
            assert_true(rank >= k || top[rank].token == (token_id)i);
            mass += exp((double)logits[i] - top[0].logit);
            above += logits[i] > -5;
        }
        assert_true(fabs(logits_mass(logits, n, top[0].logit, 1) / mass - 1) < 2e-6);
        assert_int_equal(logits_above(logits, n, -5, top), above);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(temperature_shapes_the_distribution),
        cmocka_unit_test(each_filter_keeps_what_it_should),
        cmocka_unit_test(filters_come_in_order),
        cmocka_unit_test(biases_and_penalties_change_logits),
        cmocka_unit_test(broken_logits_are_survived),
        cmocka_unit_test(logprobs_ignore_the_samplers),
        cmocka_unit_test(scans_match_plain_loops),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
