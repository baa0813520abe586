/* What the engine offers benchmarks: several slots in one step, and going back without a refill. */
#include "support/test.h"

#include "base/log.h"
#include "support/fake_gpu.h"
#include "support/tiny_model.h"

#define USERS 3
#define DEPTH 90
#define STEPS 20

static engine *e;
static token_id tokens[DEPTH + USERS];

static int set_up(void **state) {
    engine_options options = engine_default_options();
    options.model_path = tiny_model_write(*state);
    options.max_jobs = 0;
    options.slots = USERS;
    options.shared_context = false;
    options.context = USERS * CONTEXT_STEP;
    for (size_t i = 0; i < COUNT(tokens); i++)
        tokens[i] = (token_id)(i * i % TINY_TOKENS);
    diag d;
    assert_ok(engine_open_on(fake_gpu_devices(), &options, &e, &d));
    return 0;
}

/* Each user has other tokens, and another number of them. */
static token_id feed_prompt(uint32_t user, uint32_t slot_index) {
    diag d;
    token_id best;
    assert_int_equal(engine_rewind(e, slot_index, 0), 0);
    assert_ok(engine_feed(e, slot_index, (token_list){tokens + user, DEPTH - user}, &best, &d));
    return best;
}

static void users_generate_together_as_they_do_alone(void **state) {
    (void)state;
    diag d;
    token_id alone[USERS][STEPS + 1], together[USERS];
    for (uint32_t user = 0; user < USERS; user++) {
        token_id *said = alone[user];
        said[0] = feed_prompt(user, 0);
        for (size_t i = 0; i < STEPS; i++)
            assert_ok(engine_feed(e, 0, (token_list){&said[i], 1}, &said[i + 1], &d));
    }
    assert_memory_not_equal(alone[0], alone[1], sizeof alone[0]);

    for (uint32_t user = 0; user < USERS; user++)
        together[user] = feed_prompt(user, user);
    for (size_t i = 1; i <= STEPS; i++) {
        assert_ok(engine_generate(e, together, USERS, &d));
        for (uint32_t user = 0; user < USERS; user++)
            assert_int_equal(together[user], alone[user][i]);
    }
    engine_close(e);
}

static void rewinding_keeps_the_depth_of_any_model(void **state) {
    (void)state;
    diag d;
    token_id next[USERS];
    for (uint32_t user = 0; user < USERS; user++)
        next[user] = feed_prompt(0, user);
    for (int run = 0; run < 3; run++) {
        for (uint32_t i = 0; i < CONTEXT_STEP - DEPTH; i++)
            assert_ok(engine_generate(e, next, USERS, &d));
        assert_fails(engine_generate(e, next, USERS, &d), ERR_CONTEXT, "do not fit");
        for (uint32_t user = 0; user < USERS; user++)
            assert_int_equal(engine_rewind(e, user, DEPTH), DEPTH);
    }
    engine_close(e);
}

int main(void) {
    log_set_level(LOG_ERROR);
    const struct CMUnitTest tests[] = {
        TINY_TEST_EACH(users_generate_together_as_they_do_alone, set_up),
        TINY_TEST_EACH(rewinding_keeps_the_depth_of_any_model, set_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
