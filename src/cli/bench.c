/* Times prompts and generation for every combination of the settings. The clock stops only when
 * logits are on the host, and the best token has been picked from them. */
#include "base/clock.h"
#include "base/host.h"
#include "base/rng.h"
#include "cli/command.h"
#include "cli/load.h"
#include "cli/option.h"
#include "cli/report.h"

#include <stdlib.h>
#include <unistd.h>

#define WARM_UP_TOKENS 8 /* generated; a prompt warms up with one step */

typedef struct {
    settings *settings;
    report reports[2];
    bool generates;       /* some test does */
    uint32_t users;       /* the most of any test */
    uint32_t context;     /* what the longest test needs for each */
    token_id *tokens;     /* that many */
    uint64_t *samples_ns; /* one for each repetition */
    rng random;

    char path[PATH_MAX];
    engine *engine;
} benchmark;

static size_t count_lengths(const bench_settings *b) {
    return b->prompts.count + b->generations.count + b->pairs.count / 2;
}

static size_t count_tests(const bench_settings *b) {
    return b->depths.count * b->users.count * count_lengths(b);
}

/* At each depth, for each number of users: the prompts, the generations, then the pairs. */
static bench_test test_at(const bench_settings *b, size_t index) {
    size_t round = index / count_lengths(b), i = index % count_lengths(b);
    bench_test test = {.depth = b->depths.items[round / b->users.count],
                       .users = b->users.items[round % b->users.count]};
    if (i < b->prompts.count) {
        test.prompt = b->prompts.items[i];
    } else if (i < b->prompts.count + b->generations.count) {
        test.generated = b->generations.items[i - b->prompts.count];
    } else {
        const uint32_t *pair = b->pairs.items + 2 * (i - b->prompts.count - b->generations.count);
        test.prompt = pair[0];
        test.generated = pair[1];
    }
    return test;
}

/* Tokens are random, since a model left to itself soon repeats a few: it would then use the same
 * experts over and over, and find them in the device's cache. */
static token_id draw_token(benchmark *b) {
    const tokenizer *t = engine_describe(b->engine)->tokenizer;
    return (token_id)rng_below(&b->random, tokenizer_describe(t)->n_tokens);
}

static status feed(benchmark *b, uint32_t user, uint32_t count, diag *d) {
    if (count == 0)
        return OK;
    for (uint32_t i = 0; i < count; i++)
        b->tokens[i] = draw_token(b);
    token_id best;
    return engine_feed(b->engine, user, (token_list){b->tokens, count}, &best, d);
}

static status generate(benchmark *b, uint32_t users, diag *d) {
    token_id tokens[ENGINE_MAX_SLOTS];
    for (uint32_t user = 0; user < users; user++)
        tokens[user] = draw_token(b);
    return engine_generate(b->engine, tokens, users, d);
}

/* Takes the last run back, or fills the cache. */
static status reach_depth(benchmark *b, bench_test test, diag *d) {
    for (uint32_t user = 0; user < test.users; user++)
        TRY(feed(b, user, test.depth - engine_rewind(b->engine, user, test.depth), d));
    return OK;
}

typedef struct {
    uint64_t prompt_ns, generating_ns;
} run_time;

static status run_once(benchmark *b, bench_test test, run_time *took, diag *d) {
    TRY(reach_depth(b, test, d));
    uint64_t start = clock_now();
    for (uint32_t user = 0; user < test.users; user++)
        TRY(feed(b, user, test.prompt, d));
    uint64_t prompt_end = test.prompt ? clock_now() : start;
    for (uint32_t i = 0; i < test.generated; i++)
        TRY(generate(b, test.users, d));
    *took = (run_time){prompt_end - start, clock_now() - prompt_end};
    return OK;
}

/* Timing each op slows a step, so that has a run of its own. */
static status profile(benchmark *b, const report_row *row, diag *d) {
    TRY(reach_depth(b, row->result->test, d));
    engine_profile_begin(b->engine);
    run_time took;
    status result = run_once(b, row->result->test, &took, d);
    const profile_line *lines;
    uint32_t n_lines = engine_profile_end(b->engine, &lines);
    if (result == OK)
        report_profile(stderr, row, lines, n_lines);
    return result;
}

static status publish(benchmark *b, bench_result *result, diag *d) {
    const engine_info *info = engine_describe(b->engine);
    bench_test test = result->test;
    double mean_depth = (double)test.depth + test.prompt + (test.generated + 1) / 2.0;
    result->traffic = engine_traffic(b->engine, test.users, mean_depth);
    uint64_t peaks[ENGINE_MAX_DEVICES];
    engine_measure(b->engine, peaks);
    uint32_t host = info->plan.n_devices - 1;
    result->peak_host_bytes = peaks[host];
    for (uint32_t i = 0; i < host; i++)
        result->peak_gpu_bytes += usage_is_gpu(&info->plan.devices[i]) ? peaks[i] : 0;

    size_t mark = b->settings->memory->used;
    report_row row = report_describe(b->settings, info, b->path, result);
    for (size_t i = 0; i < COUNT(b->reports); i++)
        report_add(&b->reports[i], &row);
    status profiled = b->settings->bench.profile ? profile(b, &row, d) : OK;
    arena_rewind(b->settings->memory, mark);
    return profiled;
}

static status run_test(benchmark *b, bench_test test, diag *d) {
    const bench_settings *wanted = &b->settings->bench;
    char name[64];
    report_test_name(test, name, sizeof name);
    TRY(reach_depth(b, test, d)); /* before the delay, which is for cooling down */
    if (wanted->delay_seconds)
        sleep((unsigned)wanted->delay_seconds);
    run_time took;
    if (wanted->warm_up) {
        bench_test brief = test;
        brief.prompt = MIN(test.prompt, engine_describe(b->engine)->plan.batch);
        brief.generated = MIN(test.generated, WARM_UP_TOKENS);
        TRY(run_once(b, brief, &took, d));
    }
    bench_result result = {.test = test, .started = time(NULL), .samples_ns = b->samples_ns};
    for (int i = 0; i < wanted->repetitions; i++) {
        if (wanted->progress)
            fprintf(stderr, "%s: run %d of %d\n", name, i + 1, (int)wanted->repetitions);
        TRY(run_once(b, test, &took, d));
        b->samples_ns[i] = took.prompt_ns + took.generating_ns;
        result.generating_ns += took.generating_ns;
    }
    return publish(b, &result, d);
}

/* The Nth -hff goes with the Nth -hf. */
static const char *file_in_repo(const bench_settings *b) {
    const axis *models = &b->axes[0];
    size_t repos_before = 0;
    for (size_t i = 0; i < models->at; i++)
        repos_before += models->values[i].option->set == set_repo;
    return repos_before < b->repo_files.count ? b->repo_files.items[repos_before] : NULL;
}

/* Loads the model with the values that the axes point at, and runs every test on it. */
static status run_combination(benchmark *b, diag *d) {
    settings *s = b->settings;
    for (const axis *a = s->bench.axes; a < s->bench.axes + s->bench.n_axes; a++) {
        if (a->count)
            TRY(a->values[a->at].option->set(a->values[a->at].option, a->values[a->at].text, s, d));
    }
    s->hub.file = file_in_repo(&s->bench);
    engine_options options;
    TRY(load_options(s, b->path, &options, d));
    options.slots = b->users;
    options.shared_context = false;
    options.context = (uint32_t)MIN((uint64_t)b->users * b->context, UINT32_MAX);
    options.fit_context = false;
    options.caller_bytes = b->context * sizeof *b->tokens;
    options.measure_bandwidth = s->bench.bandwidth && b->generates;
    options.profile = s->bench.profile;
    host_forget_peak(); /* or a large model would hide the next */
    TRY(load_engine(&options, &b->engine, d));
    if (!b->reports[0].rows)
        settings_log_no_effect(s);

    status result = OK;
    for (size_t i = 0; result == OK && i < count_tests(&s->bench); i++) {
        bench_test test = test_at(&s->bench, i);
        if (test.prompt || test.generated)
            result = run_test(b, test, d);
    }
    unload_engine(b->engine);
    return result;
}

/* llama-bench's loops, from the outermost, so that both programs list their rows alike. */
static size_t loop_depth(const axis *a) {
    return option_word_index(
        "model_filename fit_target fit_min_ctx n_gpu_layers n_cpu_moe split_mode load_mode "
        "lazy_mode main_gpu devices tensor_split tensor_buft_overrides use_mmap use_direct_io "
        "no_host repack no_op_offload n_batch n_ubatch type_k type_v no_kv_offload flash_attn "
        "n_threads cpu_mask cpu_strict poll",
        str_from(a->name));
}

static int compare_axes(const void *left, const void *right) {
    size_t a = loop_depth(left), b = loop_depth(right);
    return (a > b) - (a < b);
}

/* Turns the axes like the wheels of a counter; false once they have all come round. */
static bool next_combination(bench_settings *b) {
    for (size_t i = b->n_axes; i-- > 0;) {
        if (++b->axes[i].at < b->axes[i].count)
            return true;
        b->axes[i].at = 0;
    }
    return false;
}

static status complete_tests(bench_settings *b, uint32_t *context, bool *generates, diag *d) {
    static uint32_t usual_prompt = 512, usual_generation = 128, usual_depth = 0;
    if (!b->prompts.count)
        b->prompts = (number_list){&usual_prompt, 1};
    if (!b->generations.count)
        b->generations = (number_list){&usual_generation, 1};
    if (!b->depths.count)
        b->depths = (number_list){&usual_depth, 1};
    *context = 0;
    for (size_t i = 0; i < count_tests(b); i++) {
        bench_test test = test_at(b, i);
        *generates |= test.generated > 0;
        if (test.prompt || test.generated)
            *context = MAX(*context, test.depth + test.prompt + test.generated);
    }
    if (!*context)
        return fail(d, ERR_INPUT, "every test has 0 tokens; give -p or -n a length");
    return OK;
}

static status complete_users(bench_settings *b, uint32_t *most, diag *d) {
    static uint32_t usual_users = 1;
    if (!b->users.count)
        b->users = (number_list){&usual_users, 1};
    for (size_t i = 0; i < b->users.count; i++) {
        if (b->users.items[i] < 1 || b->users.items[i] > ENGINE_MAX_SLOTS)
            return fail(d, ERR_INPUT, "-npl takes from 1 to %d users, not %u", ENGINE_MAX_SLOTS,
                        b->users.items[i]);
        *most = MAX(*most, b->users.items[i]);
    }
    return OK;
}

static status bench(settings *s, diag *d) {
    benchmark b = {
        .settings = s,
        .reports = {{.out = stdout, .format = (report_format)s->bench.format},
                    {.out = stderr, .format = (report_format)s->bench.stderr_format}},
    };
    TRY(complete_users(&s->bench, &b.users, d));
    TRY(complete_tests(&s->bench, &b.context, &b.generates, d));
    qsort(s->bench.axes, s->bench.n_axes, sizeof *s->bench.axes, compare_axes);
    b.samples_ns = arena_array(s->memory, (size_t)s->bench.repetitions, sizeof *b.samples_ns);
    b.tokens = calloc(b.context, sizeof *b.tokens);
    status result = OK;
    if (!b.samples_ns || !b.tokens)
        result = fail(d, ERR_MEMORY, "there is no memory for tests so long; lower -p, -n or -d");
    for (bool more = true; result == OK && more; more = next_combination(&s->bench))
        result = run_combination(&b, d);
    /* What was measured before a failure stays a whole report. */
    for (size_t i = 0; i < COUNT(b.reports); i++)
        report_finish(&b.reports[i]);
    free(b.tokens);
    return result;
}

static void explain_lists(void) {
    puts("Models, lengths and settings take lists (1,2,4) and ranges (1-4, 0-4096+1024, 1-16*2).\n"
         "Repeated flags add up, and every combination runs. A comma always starts another run,\n"
         "so within one, slashes part the GPUs: -dev CUDA0/CUDA1 -ts 3/1.");
}

const command bench_command = {
    .id = BENCH,
    .name = "bench",
    .link = "llama-bench",
    .operands = "(-m FILE | -hf USER/REPO) [options]",
    .summary = "Measures speed and peak memory, with llama-bench's flags and reports.",
    .run = bench,
    .more_help = explain_lists,
};
