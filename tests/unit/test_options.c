#include "support/test.h"

#include "cli/load.h"
#include "cli/option.h"

#include <math.h>
#include <stdlib.h>

static arena memory;
static settings s;
static diag d;

/* Words are separated by single spaces. */
static status parse(unsigned command, const char *line) {
    arena_rewind(&memory, 0);
    char *argv[64];
    int argc = 0;
    for (str word; option_next_word(&line, ' ', &word);)
        argv[argc++] = arena_string(&memory, word.data, word.length);
    s = settings_defaults(command, "keel", &memory);
    return settings_parse(&s, argc, argv, &d);
}

static engine_options served_with(const char *line) {
    static char path[PATH_MAX];
    server_options http;
    engine_options options;
    assert_ok(parse(SERVE, line));
    assert_ok(load_server_options(&s, path, &http, &options, &d));
    assert_int_equal(options.caller_bytes, server_host_bytes(&http));
    return options;
}

static void each_spelling_reaches_its_own_row(void **state) {
    (void)state;
    for (const option_group *const *group = option_groups; *group; group++) {
        for (const option *o = (*group)->options; o < (*group)->options + (*group)->count; o++) {
            str word;
            for (const char *rest = o->flags; option_next_word(&rest, ' ', &word);) {
                const char *flag = arena_string(&memory, word.data, word.length);
                for (unsigned command = 1; command <= EVERY_COMMAND; command *= 2) {
                    option_match match;
                    if ((o->commands & command) && !str_is(word, "|") &&
                        (!option_find(flag, command, &match) || match.option != o))
                        test_fail("%s is hidden by an earlier row", flag);
                }
            }
        }
    }
}

static void defaults_are_the_engines(void **state) {
    (void)state;
    engine_options got = served_with("-m a"), usual = engine_default_options();
    assert_int_equal(got.gpu_layers, usual.gpu_layers);
    assert_int_equal(got.batch, usual.batch);
    assert_int_equal(got.slots, 4);
    assert_int_equal(got.context, 0);
    assert_int_equal(got.threads, 0);
    assert_int_equal(got.margin_bytes, GIB);
    assert_true(got.fit_context && got.shared_context);
    assert_null(got.device);
}

static void fitting_changes_only_what_is_unset(void **state) {
    (void)state;
    assert_false(served_with("-m a -c 0").fit_context);
    assert_false(served_with("-m a -c 4096").fit_context);
    assert_false(served_with("-m a --fit off").fit_context);
    assert_true(served_with("-m a --fit 1").fit_context);
    assert_int_equal(served_with("-m a -ngl -1 --fit off").gpu_layers, GPU_LAYERS_ALL);
    assert_int_equal(served_with("-m a -ngl all").gpu_layers, GPU_LAYERS_ALL);
    assert_int_equal(served_with("-m a -ngl 9 -ngl auto").gpu_layers, GPU_LAYERS_AUTO);
    assert_int_equal(served_with("-m a -ngl 7 --fit off").gpu_layers, 7);
    assert_int_equal(served_with("-m a -fitt 256,512").margin_bytes, 256 * MIB);
}

static void slots_share_the_context_only_if_automatic_or_asked(void **state) {
    (void)state;
    assert_false(served_with("-m a -np 4").shared_context);
    assert_true(served_with("-m a -np 4 -kvu").shared_context);
    assert_true(served_with("-m a -np 2 -np -1").shared_context);
    assert_false(served_with("-m a -kvu -no-kvu").shared_context);
}

static void values_take_every_spelling(void **state) {
    (void)state;
    assert_ok(parse(SERVE, "--ctx_size=32k --top-k 7 --temp 0.25 -s 4000000000 -ctk Q8_0 "
                           "--cache-prompt=off -l 5+1.5 -l 9-inf -a x -a y,z --api-key k_1 "
                           "--api-key=a=b -hf u/r -m a_b"));
    assert_int_equal(s.context, 32768);
    assert_int_equal(s.sampling.top_k, 7);
    assert_true(s.sampling.temperature == 0.25f);
    assert_int_equal(s.sampling.seed, 4000000000u);
    assert_int_equal(s.key_type, DTYPE_Q8_0);
    assert_false(s.cache_prompt);
    assert_int_equal(s.sampling.n_biases, 2);
    assert_true(s.sampling.biases[0].token == 5 && s.sampling.biases[0].bias == 1.5f);
    assert_true(s.sampling.biases[1].token == 9 && s.sampling.biases[1].bias == -INFINITY);
    assert_int_equal(s.aliases.count, 2);
    assert_string_equal(s.aliases.items[0], "y");
    assert_string_equal(s.server.api_keys.items[0], "k_1");
    assert_string_equal(s.server.api_keys.items[1], "a=b");
    assert_string_equal(s.model, "a_b");
    assert_null(s.hub.repo);

    assert_ok(parse(SERVE, "-s -1 -fa -fa -1 --port 1 -fa"));
    assert_int_equal(s.sampling.seed, RANDOM_SEED);
    assert_int_equal(s.port, 1);
}

static void rope_flags_reach_the_engine(void **state) {
    (void)state;
    rope_options unset = rope_options_unset(), got = served_with("-m a").rope;
    assert_memory_equal(&got, &unset, sizeof got);
    got = served_with("-m a --rope-scaling yarn --rope-scale 2 --rope-freq-scale 0.25 "
                      "--rope-freq-base 1e6 --yarn-orig-ctx 32k --yarn-ext-factor 0.5 "
                      "--yarn-attn-factor 1.5 --yarn-beta-fast 16 --yarn-beta-slow 2")
              .rope;
    rope_options expected = {ROPE_SCALING_YARN, 0.5f, 1e6f, 4, 1.5f, 16, 2, 32768};
    assert_memory_equal(&got, &expected, sizeof got);
    assert_true(served_with("-m a --rope-scale 2 --rope-freq-scale 0").rope.factor == 0);
    assert_fails(parse(SERVE, "--rope-scaling longrope"), ERR_INPUT, "none|linear|yarn");
    assert_fails(parse(SERVE, "--rope-scale -2"), ERR_INPUT, "from 0 to");
}

static void flags_beat_variables(void **state) {
    (void)state;
    setenv("LLAMA_ARG_CTX_SIZE", "1024", 1);
    setenv("LLAMA_ARG_THREADS", "3", 1);
    setenv("LLAMA_ARG_NO_CACHE_PROMPT", "1", 1);
    setenv("LLAMA_ARG_OFFLINE", "false", 1);
    setenv("LLAMA_ARG_PORT", "", 1);
    setenv("HF_TOKEN", "secret", 1);
    assert_ok(parse(SERVE, "-c 2048"));
    assert_int_equal(s.context, 2048);
    assert_int_equal(s.threads, 3);
    assert_int_equal(s.port, 8080);
    assert_false(s.cache_prompt || s.hub.offline);

    assert_ok(parse(BENCH, "-r 1"));
    assert_null(settings_axis(&s, "n_threads"));
    assert_string_equal(s.hub.token, "secret");
    clearenv();
}

static void off_undoes_a_switch(void **state) {
    (void)state;
    setenv("LLAMA_ARG_CPU_MOE", "1", 1);
    setenv("LLAMA_ARG_SPEC_DRAFT_CPU_MOE", "1", 1);
    assert_ok(parse(SERVE, "-v"));
    assert_true(s.placement.fixed_experts);
    assert_int_equal(s.drafts.host_expert_layers, ALL_LAYERS);
    assert_ok(parse(SERVE, "-v --verbose=off --cpu-moe=off -cmoed=off"));
    assert_int_equal(s.verbosity, LOG_INFO);
    assert_false(s.placement.fixed_experts);
    assert_int_equal(s.placement.host_expert_layers, 0);
    assert_int_equal(s.drafts.host_expert_layers, 0);
    clearenv();

    assert_ok(parse(BENCH, "--log-disable --log-disable=0"));
    assert_int_equal(s.verbosity, LOG_WARN);
    assert_ok(parse(SERVE, "-lv 1 --verbose=off -ncmoe 3 --cpu-moe=off --special=off"));
    assert_int_equal(s.verbosity, LOG_ERROR);
    assert_true(s.placement.fixed_experts);
    assert_int_equal(s.placement.host_expert_layers, 3);
}

static void words_come_in_any_case(void **state) {
    (void)state;
    assert_true(served_with("-m a --load-mode MLOCK").loading.lock);
    assert_int_equal(served_with("-m a -lm DIO").loading.reads, READ_DIRECT);
    assert_int_equal(served_with("-m a -lm MMAP").loading.reads, READ_CACHING);
    assert_ok(
        parse(SERVE, "-lm Mmap+Mlock --spec-type NGRAM-MOD,Draft-MTP --reasoning-format NONE"));
    assert_true(s.keep_cached && s.lock_memory);
    assert_true(s.drafts.ngrams && s.drafts.mtp);
    assert_int_equal(s.replies.format, REASONING_INLINE);
    assert_ok(parse(BENCH, "-ot NONE"));
}

static void assert_numbers(number_list list, const uint32_t *expected, size_t count) {
    assert_int_equal(list.count, count);
    assert_memory_equal(list.items, expected, count * sizeof *expected);
}

static void benchmark_values_add_up(void **state) {
    (void)state;
    assert_ok(parse(BENCH, "-p 1-3,7 -p 1k -n 0-10+4 -d 2-40*3 -pg 8,9 -t 1-2 -t 8 -m a-1,b"));
    assert_numbers(s.bench.prompts, (const uint32_t[]){1, 2, 3, 7, 1024}, 5);
    assert_numbers(s.bench.generations, (const uint32_t[]){0, 4, 8}, 3);
    assert_numbers(s.bench.depths, (const uint32_t[]){2, 6, 18}, 3);
    assert_numbers(s.bench.pairs, (const uint32_t[]){8, 9}, 2);
    assert_int_equal(settings_axis(&s, "n_threads")->count, 3);
    assert_string_equal(settings_axis(&s, "model_filename")->values[0].text, "a-1");

    assert_fails(parse(BENCH, "-p 0-8*2"), ERR_INPUT, "does not rise");
    assert_fails(parse(BENCH, "-p 1-8+0"), ERR_INPUT, "does not rise");
    assert_fails(parse(BENCH, "-p 8-1"), ERR_INPUT, "does not rise");
    assert_fails(parse(BENCH, "-p 1-2000000"), ERR_INPUT, "over 4096 values");
    assert_fails(parse(BENCH, "-p 1-99999999999999999999*9"), ERR_INPUT, "whole number");
    assert_fails(parse(BENCH, "-p 1,,2"), ERR_INPUT, "empty");
}

static int set_up(void **state) {
    (void)state;
    return clearenv() != 0 || arena_create(&memory, 8 * MIB, &d) != OK;
}

static int tear_down(void **state) {
    (void)state;
    arena_destroy(&memory);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_spelling_reaches_its_own_row),
        cmocka_unit_test(defaults_are_the_engines),
        cmocka_unit_test(fitting_changes_only_what_is_unset),
        cmocka_unit_test(slots_share_the_context_only_if_automatic_or_asked),
        cmocka_unit_test(values_take_every_spelling),
        cmocka_unit_test(rope_flags_reach_the_engine),
        cmocka_unit_test(flags_beat_variables),
        cmocka_unit_test(off_undoes_a_switch),
        cmocka_unit_test(words_come_in_any_case),
        cmocka_unit_test(benchmark_values_add_up),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
