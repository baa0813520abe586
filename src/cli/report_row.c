/* Gathers the fields of one result. */
#include "cli/command.h"
#include "cli/option.h"
#include "cli/output.h"
#include "cli/report.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>

const report_field report_fields[REPORT_FIELDS] = {
    {"build_commit", .kind = FIELD_TEXT},
    {"build_number", .kind = FIELD_INTEGER},
    {"cpu_info", .kind = FIELD_TEXT},
    {"gpu_info", .kind = FIELD_TEXT},
    {"backends", .kind = FIELD_TEXT},
    {"model_filename", .kind = FIELD_TEXT},
    {"model_type", .kind = FIELD_TEXT},
    {"model_size", .kind = FIELD_INTEGER},
    {"model_n_params", .kind = FIELD_INTEGER},
    {"n_batch", FIELD_INTEGER, "2048", "n_batch"},
    {"n_ubatch", FIELD_INTEGER, "512", "n_ubatch"},
    {"n_threads", FIELD_INTEGER, "-1", "threads"},
    {"cpu_mask", FIELD_TEXT, "0x0", "cpu_mask"},
    {"cpu_strict", FIELD_BOOLEAN, "0", "cpu_strict"},
    {"poll", FIELD_INTEGER, "50", "poll"},
    {"type_k", FIELD_TEXT, "f16", "type_k"},
    {"type_v", FIELD_TEXT, "f16", "type_v"},
    {"n_gpu_layers", FIELD_INTEGER, "99", "ngl"},
    {"n_cpu_moe", FIELD_INTEGER, "0", "n_cpu_moe"},
    {"split_mode", FIELD_TEXT, "layer", "sm"},
    {"main_gpu", FIELD_INTEGER, "0", "main_gpu"},
    {"no_kv_offload", FIELD_BOOLEAN, "0", "nkvo"},
    {"flash_attn", FIELD_BOOLEAN, "0", "fa"},
    {"devices", FIELD_TEXT, "auto", "dev"},
    {"tensor_split", FIELD_TEXT, "0.00", "ts"},
    {"tensor_buft_overrides", FIELD_TEXT, "none", "ot"},
    {"use_mmap", FIELD_BOOLEAN, "1", "mmap"},
    {"use_direct_io", FIELD_BOOLEAN, "0", "dio"},
    {"embeddings", .kind = FIELD_BOOLEAN, .usual = "0"},
    {"no_op_offload", FIELD_INTEGER, "0", "nopo"},
    {"no_host", FIELD_BOOLEAN, "0", "noh"},
    {"fit_target", FIELD_INTEGER, "0", "fitt"},
    {"fit_min_ctx", FIELD_INTEGER, "0", "fitc"},
    {"n_prompt", .kind = FIELD_INTEGER},
    {"n_gen", .kind = FIELD_INTEGER},
    {"n_depth", .kind = FIELD_INTEGER},
    {"test_time", .kind = FIELD_TEXT},
    {"avg_ns", .kind = FIELD_INTEGER},
    {"stddev_ns", .kind = FIELD_INTEGER},
    {"avg_ts", .kind = FIELD_REAL},
    {"stddev_ts", .kind = FIELD_REAL},

    {"load_mode", FIELD_TEXT, "auto", "lm"},
    {"lazy_mode", FIELD_TEXT, "auto", "lazy_mode"},
    {"repack", FIELD_BOOLEAN, "1", "rpk"},
    {"bytes_per_token", .kind = FIELD_INTEGER},
    {"avg_gbs", .kind = FIELD_REAL},
    {"peak_host_bytes", .kind = FIELD_INTEGER},
    {"peak_gpu_bytes", .kind = FIELD_INTEGER},

    {"n_parallel", FIELD_INTEGER, "1", "npl"},
    {"peak_gbs", .kind = FIELD_REAL},
    {"bandwidth_share", .kind = FIELD_REAL},
};

/* general.file_type, in llama-bench's words. */
static const char *const file_types[] = {
    [0] = "all F32",
    [1] = "F16",
    [2] = "Q4_0",
    [3] = "Q4_1",
    [7] = "Q8_0",
    [8] = "Q5_0",
    [9] = "Q5_1",
    [10] = "Q2_K - Medium",
    [11] = "Q3_K - Small",
    [12] = "Q3_K - Medium",
    [13] = "Q3_K - Large",
    [14] = "Q4_K - Small",
    [15] = "Q4_K - Medium",
    [16] = "Q5_K - Small",
    [17] = "Q5_K - Medium",
    [18] = "Q6_K",
    [19] = "IQ2_XXS - 2.0625 bpw",
    [20] = "IQ2_XS - 2.3125 bpw",
    [21] = "Q2_K - Small",
    [22] = "IQ3_XS - 3.3 bpw",
    [23] = "IQ3_XXS - 3.0625 bpw",
    [24] = "IQ1_S - 1.5625 bpw",
    [25] = "IQ4_NL - 4.5 bpw",
    [26] = "IQ3_S - 3.4375 bpw",
    [27] = "IQ3_S mix - 3.66 bpw",
    [28] = "IQ2_S - 2.5 bpw",
    [29] = "IQ2_M - 2.7 bpw",
    [30] = "IQ4_XS - 4.25 bpw",
    [31] = "IQ1_M - 1.75 bpw",
    [32] = "BF16",
    [38] = "MXFP4 MoE",
};

size_t report_field_index(const char *name) {
    size_t i = 0;
    while (strcmp(report_fields[i].name, name) != 0) {
        i++;
        assert(i < REPORT_FIELDS);
    }
    return i;
}

const char *report_value(const report_row *row, const char *name) {
    return row->values[report_field_index(name)];
}

double report_number(const report_row *row, const char *name) {
    return strtod(report_value(row, name), NULL);
}

PRINTF_LIKE(3, 4) static void put(report_row *row, const char *name, const char *format, ...) {
    char text[PATH_MAX];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    row->values[report_field_index(name)] = output_line(row->settings->memory, text);
}

/* Settings as they were asked for, so that a row can be matched with llama-bench's. */
static void put_settings(report_row *row, const engine_info *info) {
    const settings *s = row->settings;
    for (const report_field *f = report_fields; f < report_fields + REPORT_FIELDS; f++) {
        if (!f->usual)
            continue;
        const axis *a = settings_axis(s, f->name);
        const char *text = a ? a->values[a->at].text : f->usual;
        int32_t on;
        if (f->kind == FIELD_BOOLEAN && option_read_switch(text, &on))
            text = on ? "1" : "0";
        else if (a && a->values[a->at].option->choices)
            text = option_lower_case(text, s->memory);
        put(row, f->name, "%s", text);
    }
    /* Other numbers are in digits already (option_split), but these two have further forms. */
    put(row, "no_op_offload", "%d", s->placement.no_streaming);
    put(row, "fit_target", "%" PRId32, MAX(s->margin_mib, 0));
    put(row, "n_threads", "%" PRIu32, info->threads);
    put(row, "type_k", "%s", dtype_name(s->key_type));
    put(row, "type_v", "%s", dtype_name(s->value_type));
    bool counted = s->gpu_layers != GPU_LAYERS_AUTO && s->gpu_layers != GPU_LAYERS_ALL;
    put(row, "n_gpu_layers", "%" PRIu32, counted ? (uint32_t)s->gpu_layers : info->plan.gpu_layers);
    if (!s->placement.fixed_experts)
        put(row, "n_cpu_moe", "%" PRIu32, info->plan.host_expert_layers);
}

/* For a file that does not state its type: the type that holds most of its bytes. */
static const char *commonest_type(const gguf *file) {
    uint64_t bytes[DTYPE_LIMIT] = {0};
    size_t count;
    const gguf_tensor *tensors = gguf_tensors(file, &count);
    dtype commonest = DTYPE_F32;
    for (size_t i = 0; i < count; i++) {
        if (!dtype_in_files(tensors[i].type))
            continue;
        bytes[tensors[i].type] += tensors[i].bytes;
        if (bytes[tensors[i].type] > bytes[commonest])
            commonest = tensors[i].type;
    }
    return dtype_name(commonest);
}

static void put_model(report_row *row, const engine_info *info, const char *path) {
    int64_t id;
    bool stated = gguf_int(gguf_find(info->file, "general.file_type"), 0, &id) && id >= 0 &&
                  id < (int64_t)COUNT(file_types) && file_types[id];
    const char *type = stated ? file_types[id] : commonest_type(info->file);
    double millions = (double)info->n_params / 1e6;
    if (millions >= 999.5)
        put(row, "model_type", "%s %.1fB %s", info->architecture, millions / 1000, type);
    else
        put(row, "model_type", "%s %.*fM %s", info->architecture, millions < 10, millions, type);
    put(row, "model_filename", "%s", path);
    put(row, "model_size", "%" PRIu64, info->model_bytes);
    put(row, "model_n_params", "%" PRIu64, info->n_params);
}

static void put_machine(report_row *row, const engine_info *info) {
    const memory_plan *plan = &info->plan;
    put(row, "build_commit", "%s", keel_build.commit);
    put(row, "build_number", "%u", keel_build.number);
    put(row, "cpu_info", "%s", plan->devices[plan->n_devices - 1].description);
    char gpus[ENGINE_MAX_DEVICES * (sizeof plan->devices[0].description + 2)] = "";
    for (const device_usage *u = plan->devices; u < plan->devices + plan->n_devices; u++) {
        size_t used = strlen(gpus);
        if (usage_is_gpu(u))
            snprintf(gpus + used, sizeof gpus - used, "%s%s", used ? ", " : "", u->description);
    }
    put(row, "gpu_info", "%s", gpus);
    put(row, "backends", "%s", info->backend);
}

double report_speed(const bench_result *result, size_t repetition) {
    double tokens = ((double)result->test.prompt + result->test.generated) * result->test.users;
    return tokens * 1e9 / (double)result->samples_ns[repetition];
}

static double duration(const bench_result *result, size_t repetition) {
    return (double)result->samples_ns[repetition];
}

typedef struct {
    double mean, deviation;
} spread;

static spread spread_of(double (*sample)(const bench_result *, size_t), const bench_result *result,
                        size_t count) {
    double sum = 0, squares = 0;
    for (size_t i = 0; i < count; i++)
        sum += sample(result, i);
    double mean = sum / (double)count;
    for (size_t i = 0; i < count; i++)
        squares += pow(sample(result, i) - mean, 2);
    return (spread){mean, count > 1 ? sqrt(squares / (double)(count - 1)) : 0};
}

/* Only generation has a meaningful rate: a prompt reads each weight once for many tokens. */
static void put_bandwidth(report_row *row, size_t repetitions) {
    const bench_result *result = row->result;
    double bytes = 0, rate = 0, peak = result->traffic.bandwidth / 1e9;
    if (result->test.generated) {
        double steps = result->test.generated * (double)repetitions;
        bytes = result->traffic.bytes / result->test.users;
        rate = result->traffic.bytes * steps / (double)result->generating_ns;
    }
    put(row, "bytes_per_token", "%.0f", bytes);
    put(row, "avg_gbs", "%f", rate);
    put(row, "peak_gbs", "%f", peak);
    put(row, "bandwidth_share", "%f", peak > 0 ? rate / peak : 0);
}

static void put_measurements(report_row *row) {
    const bench_result *result = row->result;
    put(row, "n_prompt", "%" PRIu32, result->test.prompt);
    put(row, "n_gen", "%" PRIu32, result->test.generated);
    put(row, "n_depth", "%" PRIu32, result->test.depth);
    put(row, "n_parallel", "%" PRIu32, result->test.users);
    char when[32];
    struct tm utc;
    strftime(when, sizeof when, "%FT%TZ", gmtime_r(&result->started, &utc));
    put(row, "test_time", "%s", when);

    size_t repetitions = (size_t)row->settings->bench.repetitions;
    spread ns = spread_of(duration, result, repetitions);
    spread speed = spread_of(report_speed, result, repetitions);
    put(row, "avg_ns", "%.0f", ns.mean);
    put(row, "stddev_ns", "%.0f", ns.deviation);
    put(row, "avg_ts", "%f", speed.mean);
    put(row, "stddev_ts", "%f", speed.deviation);
    put_bandwidth(row, repetitions);
    put(row, "peak_host_bytes", "%" PRIu64, result->peak_host_bytes);
    put(row, "peak_gpu_bytes", "%" PRIu64, result->peak_gpu_bytes);
}

report_row report_describe(const settings *s, const engine_info *info, const char *path,
                           const bench_result *result) {
    report_row row = {.settings = s, .result = result};
    put_machine(&row, info);
    put_model(&row, info, path);
    put_settings(&row, info);
    put_measurements(&row);
    return row;
}

void report_test_name(bench_test test, char *name, size_t name_bytes) {
    char depth[24] = "";
    if (test.depth)
        snprintf(depth, sizeof depth, " @ d%" PRIu32, test.depth);
    if (!test.generated)
        snprintf(name, name_bytes, "pp%" PRIu32 "%s", test.prompt, depth);
    else if (!test.prompt)
        snprintf(name, name_bytes, "tg%" PRIu32 "%s", test.generated, depth);
    else
        snprintf(name, name_bytes, "pp%" PRIu32 "+tg%" PRIu32 "%s", test.prompt, test.generated,
                 depth);
}
