/* settings.h: what the user asked for, once flags and variables are read. Texts point into argv,
 * the environment or `memory`, and last as long as the program. Only the main thread writes it. */
#ifndef KEEL_CLI_SETTINGS_H
#define KEEL_CLI_SETTINGS_H

#include "base/log.h"
#include "doctor/doctor.h"
#include "hub/hub.h"
#include "server/server.h"

/* Bits, so that an option can name the commands that take it. */
enum {
    SERVE = 1 << 0,
    PLAN = 1 << 1,
    RUN = 1 << 2,
    BENCH = 1 << 3,
    PERPLEXITY = 1 << 4,
    CONVERT = 1 << 5,
    QUANTIZE = 1 << 6,
    DOCTOR = 1 << 7,
    TOP = 1 << 8,

    SERVERS = SERVE | PLAN,
    CHATS = SERVERS | RUN,
    USERS = CHATS | PERPLEXITY, /* they share llama-server's flags and variables */
    LOADERS = USERS | BENCH,
    EVERY_COMMAND = LOADERS | CONVERT | QUANTIZE | DOCTOR | TOP,
};

#define AUTO (-1) /* for a number or a switch that the user left to us */
enum { SPLIT_MODE_NONE, SPLIT_MODE_LAYER, SPLIT_MODE_ROW, SPLIT_MODE_TENSOR };

#define MAX_TOKENS (1 << 30)

typedef struct option option;

typedef struct {
    uint32_t *items;
    size_t count;
} number_list;

typedef struct {
    const option *option;
    const char *text;
} axis_value;

/* A setting of which the benchmark tries several values. */
typedef struct {
    const char *name; /* its field in the report */
    axis_value *values;
    size_t count;
    size_t at; /* the value being tried */
} axis;

#define MAX_AXES 32

typedef struct {
    axis axes[MAX_AXES]; /* the first is the model's, and the last one turns fastest */
    size_t n_axes;
    string_list repo_files;
    number_list prompts, generations, depths, users;
    number_list pairs; /* a prompt length, then a generation length, and so on */
    int32_t repetitions, delay_seconds;
    int32_t format, stderr_format; /* each a report_format */
    bool warm_up, progress, bandwidth, profile;
} bench_settings;

/* One option that the user gave, and how. */
typedef struct {
    const option *option;
    const char *spelling; /* the flag or the variable */
    bool no_effect;
} given_option;

/* A flag as it could be passed on. A switch has a value too, such as "on". */
typedef struct {
    const option *option;
    const char *flag, *value;
} stated_option;

typedef struct {
    const char *models_dir, *presets;
    int32_t max_loaded, sleep_seconds;
    bool autoload;
    string_list tags;
} router_settings;

typedef struct {
    bool once;
    float interval_seconds;
} top_settings;

typedef struct {
    unsigned command;
    const char *program; /* as the user calls it: "keel serve" or "llama-server" */
    arena *memory;
    string_list operands; /* the arguments that are not flags */
    given_option *given;
    size_t n_given;
    stated_option *stated; /* the command line, in order */
    size_t n_stated;
    const char *config_file; /* the last that was read, or NULL */

    bool help, version, list_devices, list_cache;
    int32_t verbosity;
    const char *log_file;

    const char *model; /* at most one of this and hub.repo is set */
    hub_request hub;
    gguf_overrides overrides;

    const char *device;
    int32_t main_gpu, gpu_layers, threads, context, slots, shared_context;
    int32_t batch, micro_batch;
    dtype key_type, value_type;
    int32_t fit, margin_mib, split_mode;
    placement_options placement;
    rope_options rope;
    reuse_options reuse;
    draft_options drafts;
    dtype draft_key_type, draft_value_type;
    const char *draft_repo; /* at most one of this and drafts.path is set */
    bool draft_on_host;
    str unknown_draft_type;

    bool keep_cached, lock_memory;
    int32_t load_mode, direct_io, stall_seconds;

    sampling sampling;
    grammar_source grammar;
    int32_t n_predict;
    context_shift shift;
    bool cache_prompt, prefill_assistant;
    const char *chat_template;
    json_t *template_kwargs;
    int32_t reasoning, preserve_reasoning;
    reply_options replies;
    const char *reasoning_effort;

    server_options server;
    int32_t port, ping_seconds, request_mib;
    string_list aliases;
    router_settings router;

    bool json;
    const char *system_prompt, *prompt, *file;
    int32_t chunks;
    const char *output, *output_type, *model_name;
    bench_settings bench;
    doctor_options doctor;
    top_settings top;

    int32_t discarded; /* takes the checked values of flags that have no effect */
} settings;

/* The defaults of one command. */
settings settings_defaults(unsigned command, const char *program, arena *memory);

/* Reads config.ini, the environment and then `argv`, which starts at the first flag. On failure `d`
 * holds the whole line to print, in llama-server's words, since launchers parse them. */
MUST_USE status settings_parse(settings *s, int argc, char *const *argv, diag *d);

/* Acts on one more flag, and adds it to `stated`. The error does not name the flag. */
MUST_USE status settings_apply(settings *s, const stated_option *stated, diag *d);

/* Takes from the file's general.sampling.* whatever the user left unset. */
void settings_adopt_sampling(settings *s, const gguf *file);

/* Logs which of the given options have no effect. Call it once nothing can be refused any more,
 * so that a refusal stays the only line. */
void settings_log_no_effect(const settings *s);

log_level settings_log_level(const settings *s);
loading_options settings_loading(const settings *s);
placement_options settings_placement(const settings *s);
context_shift settings_shift(const settings *s);

/* NULL unless the user gave values for the benchmark's field `name`. */
const axis *settings_axis(const settings *s, const char *name);

#endif
