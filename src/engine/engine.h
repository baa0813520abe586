/* engine.h: all that the command line and the server see of the engine.
 *
 * engine_open plans, takes all memory and loads the weights. After it, nothing allocates.
 * Lengths are in tokens unless a name says otherwise. */
#ifndef KEEL_ENGINE_ENGINE_H
#define KEEL_ENGINE_ENGINE_H

#include "base/draft_options.h"
#include "base/loading_options.h"
#include "base/placement_options.h"
#include "base/reuse_options.h"
#include "base/rope_options.h"
#include "text/grammar.h"

#include <stdatomic.h>

/* Loading and planning */

#define GPU_LAYERS_AUTO (-1)
#define GPU_LAYERS_ALL INT32_MAX

typedef struct {
    const char *model_path;
    gguf_overrides overrides; /* of its metadata; borrowed */
    const char *device;  /* names from engine_devices, as in "A,B"; "none"; NULL for the best */
    uint32_t main_gpu;   /* which of those, or of all cards, is first choice to run it alone */
    int32_t gpu_layers;  /* the last N layers go on the GPU, the head counting as one */
    uint32_t threads;    /* 0: one a core */
    uint32_t context;    /* the whole cache; 0: the trained length */
    bool fit_context;    /* the user left it unset, so it may shrink to fit */
    uint32_t slots;      /* sequences that run at once */
    bool shared_context; /* one request may use the whole cache, not just context / slots */
    uint32_t batch;      /* the most tokens in one step */
    uint32_t logit_rows; /* the most rows of logits that engine_eval asks for; 0: one a slot */
    uint32_t max_jobs;   /* running and waiting; 0: no jobs, the caller uses engine_eval */
    dtype key_type, value_type;
    rope_options rope;
    loading_options loading;
    reuse_options reuse;
    draft_options drafts; /* for jobs alone */
    dtype draft_key_type, draft_value_type;
    placement_options placement;
    uint64_t margin_bytes; /* what fitting leaves free on a GPU for other programs */
    uint64_t caller_bytes; /* host memory that the caller will hold, to be counted in the plan */
    uint64_t (*caller_context_bytes)(uint32_t slot_context); /* optional: more, by the context */
    bool measure_bandwidth;    /* of the devices' memory, for a moment before the plan's is taken */
    bool profile;              /* allows engine_profile_begin */
    const atomic_bool *cancel; /* optional: once it is true, loading stops with ERR_CANCELLED */
} engine_options;

/* llama-server's defaults. */
engine_options engine_default_options(void);

/* Checks the form of one of placement.tensor_rules. */
MUST_USE status engine_check_tensor_rule(const char *text, diag *d);

#define ENGINE_MAX_DEVICES 16
#define ENGINE_MAX_SLOTS 256

/* One device's share of the plan. Its peak is the sum of the last five. */
typedef struct {
    char name[16];
    char description[96];
    uint32_t layers;
    uint64_t capacity_bytes; /* what the device has */
    uint64_t free_bytes;     /* what it had free before we came, or the cap */
    uint64_t total_bytes;    /* what we take at the peak */
    uint64_t weights_bytes;
    uint64_t kv_bytes;
    uint64_t state_bytes;
    uint64_t scratch_bytes;
    uint64_t runtime_bytes; /* drivers, staging, tokenizer, requests, the program itself */
} device_usage;

/* What the host keeps of earlier prompts. It is part of the host's runtime_bytes. */
typedef struct {
    uint32_t snapshots;
    uint64_t snapshots_bytes;
    uint64_t tier_tokens, tier_bytes;
} reuse_plan;

/* What speculation has. Its bytes are part of the devices' lines. */
typedef struct {
    uint32_t ngram_tokens, network_tokens; /* the longest draft of each kind; 0 if there are none */
    bool mtp;                              /* the network is the model's own, not a draft model */
    uint64_t weights_bytes, cache_bytes;   /* of the network */
} draft_plan;

typedef struct {
    bool fits;
    diag refusal;          /* if it does not fit: why, and settings that would */
    uint32_t context;      /* the whole cache */
    uint32_t slot_context; /* the most that one request may use */
    uint32_t slots, batch;
    uint32_t layers, gpu_layers; /* both count the head */
    uint32_t host_expert_layers; /* whose experts are on the host, although a GPU is in use */
    uint32_t stream_rows; /* steps this large send the host's weights through the GPU; 0: none */
    reuse_plan reuse;
    draft_plan drafts;
    uint32_t n_devices;
    device_usage devices[ENGINE_MAX_DEVICES]; /* the host, named "CPU", is always the last */
} memory_plan;

/* Fills the name, description, capacity and free bytes of each device that keel may choose. */
uint32_t engine_devices(device_usage found[ENGINE_MAX_DEVICES]);

/* Reads the header alone. A model that does not fit gives OK, and a plan that says so. */
MUST_USE status engine_plan(const engine_options *options, memory_plan *out, diag *d);

/* Under mpirun, for every rank but 0: holds layers for the engines that rank 0 plans and opens,
 * until the job ends. That end is ERR_CANCELLED if all went well. */
MUST_USE status engine_follow(const engine_options *options, diag *d);

typedef struct engine engine;

MUST_USE status engine_open(const engine_options *options, engine **e, diag *d);
void engine_close(engine *e); /* after every job is released; takes NULL too */

typedef struct {
    const gguf *file; /* for metadata: the name, the chat template, sampling defaults */
    const tokenizer *tokenizer;
    char architecture[32];
    const char *backend; /* "CPU", "CUDA" */
    uint32_t threads;
    uint32_t n_vocab; /* the width of the logits */
    uint32_t width;
    uint32_t trained_context;
    uint64_t n_params;
    uint64_t model_bytes; /* all tensors, as the file has them */
    memory_plan plan;
} engine_info;

/* Constant while the engine is open. */
const engine_info *engine_describe(const engine *e);

/* Generating. Any thread may submit; one thread at a time uses a given job. */

#define MAX_TOP_LOGPROBS 20
#define RANDOM_SEED UINT32_MAX

typedef struct {
    token_id token;
    float bias; /* -INFINITY bans the token */
} logit_bias;

/* By llama.cpp's letters. */
typedef enum {
    SAMPLER_PENALTIES = 'e',
    SAMPLER_DRY = 'd',
    SAMPLER_TOP_N_SIGMA = 's',
    SAMPLER_TOP_K = 'k',
    SAMPLER_TYPICAL = 'y',
    SAMPLER_TOP_P = 'p',
    SAMPLER_MIN_P = 'm',
    SAMPLER_XTC = 'x',
    SAMPLER_TEMPERATURE = 't',
    SAMPLER_ADAPTIVE_P = 'a',
    SAMPLER_INFILL = 'i',
    SAMPLER_TAIL_FREE = 'f', /* does nothing: it is gone from llama.cpp, but not from presets */
} sampler_kind;

#define MAX_SAMPLERS 15
#define MAX_DRY_BREAKERS 64
#define MAX_DRY_BREAKER_BYTES 64

/* docs/sampling.md says what each does. */
typedef struct {
    float temperature; /* 0 or less: greedy */
    float dynatemp_range, dynatemp_exponent;
    int32_t top_k; /* 0 or less: off */
    float typical_p, top_p, min_p, top_n_sigma;
    int32_t min_keep;
    float xtc_probability, xtc_threshold;
    int32_t repeat_last_n, dry_last_n; /* -1: the whole context */
    float repeat_penalty, presence_penalty, frequency_penalty;
    float dry_multiplier, dry_base;
    int32_t dry_allowed_length;
    const str *dry_breakers;
    size_t n_dry_breakers;
    int32_t mirostat; /* its version, or 0 */
    float mirostat_tau, mirostat_eta;
    float adaptive_target, adaptive_decay;
    bool has_order;               /* in place of the default one */
    char order[MAX_SAMPLERS + 1]; /* a string of sampler_kind */
    uint32_t seed;
    bool ignore_eos;
    bool scores_last; /* logprobs are those of the draw itself, after all the samplers */
    const logit_bias *biases;
    size_t n_biases;
    constraint *constraint; /* or NULL. The engine writes to it, so only one job may have it. */
} sampling;

/* llama-server's defaults. */
sampling sampling_defaults(void);

/* Appends to `order` by a name or a letter. False if it is unknown, or the order is full. */
MUST_USE bool sampling_add_sampler(sampling *s, str name);

const char *sampling_order(const sampling *s); /* the one in force */
const char *sampler_name(char letter);

#define MAX_STOP_BYTES 1024 /* in one stop string */

/* Lets an answer go on when the context is full, by forgetting tokens from its middle. */
typedef struct {
    bool on;
    int32_t keep;    /* the first tokens, after any BOS, that always stay; -1: the whole prompt */
    int32_t discard; /* how many of the next go each time; 0: half of them */
} context_shift;

/* What it points to belongs to the caller, and stays valid until job_release returns. */
typedef struct {
    token_list prompt;
    int32_t max_tokens; /* -1: until the model stops or the context is full; 0: only the prompt */
    sampling sampling;
    const str *stops;
    size_t n_stops;
    str markers;   /* a control token shows in the text only if its piece is part of this */
    bool logprobs; /* of the model's own distribution, unless sampling.scores_last */
    uint32_t top_logprobs;
    bool cache_prompt; /* reuse a prefix that the cache still holds */
    bool progress;     /* send EVENT_PROGRESS */
    bool has_slot;     /* it waits for `slot`, modulo their number, instead of taking any */
    uint32_t slot;
    context_shift shift;
    int client_socket; /* once its peer hangs up, the job ends before the next step; 0: none */
} job_request;

typedef struct {
    token_id token;
    float logprob;
} token_logprob;

typedef struct {
    uint32_t cached, prompt, generated; /* `prompt` counts only what was computed */
    uint32_t forgotten;                 /* by shifts of the context */
    uint32_t drafted, accepted;         /* tokens of drafts */
    uint64_t prompt_ns, generate_ns;
} job_timings;

typedef enum {
    EVENT_TIMEOUT,  /* nothing happened in the time given */
    EVENT_PROGRESS, /* reading the prompt has begun, or has gone on */
    EVENT_TOKEN,
    EVENT_END, /* always the last */
} event_kind;

typedef enum { END_EOS, END_STOP_STRING, END_MAX_TOKENS, END_CONTEXT, END_ERROR } end_reason;

typedef struct {
    event_kind kind;
    job_timings timings; /* so far */
    int32_t slot;        /* -1 while the job waits */

    /* EVENT_TOKEN and EVENT_END: text that is now certain. Valid UTF-8 (bad bytes become U+FFFD),
     * with no part of a stop string; it may be empty. It lasts until the next call on the job. */
    str text;

    /* EVENT_TOKEN, sent for every sampled token, the one that ends the job included. */
    token_logprob chosen;
    uint32_t n_top;
    token_logprob top[MAX_TOP_LOGPROBS];

    /* EVENT_END */
    end_reason reason;
    size_t stop_index; /* END_STOP_STRING: which one */
    const diag *error; /* END_ERROR: a failed device, a hang-up, or the engine shutting down */
} job_event;

typedef struct job job;

/* Queues a request; once accepted it finishes, whatever the others do. ERR_CONTEXT: the prompt is
 * too long. ERR_INPUT: an empty prompt, a bad token id or stop string. ERR_FULL: max_jobs. */
MUST_USE status engine_submit(engine *e, const job_request *request, job **j, diag *d);

/* Waits up to `timeout_ms` for the next event. A job whose events go unread is paused. */
void job_next(job *j, uint32_t timeout_ms, job_event *event);

/* Cancels the job if it has not ended, and frees its place. */
void job_release(job *j);

/* Turns a job's tokens into its text again, with the stop string and what followed left in. */
typedef struct job_replay job_replay;
uint64_t job_replay_bytes(const tokenizer *t);
void job_replay_start(job_replay *r, const tokenizer *t, const job_request *request);
str job_replay_text(job_replay *r, token_id token); /* NO_TOKEN gives what was held back */

/* Ends every job with END_ERROR and refuses new ones, so that their readers can finish. */
void engine_shut_down(engine *e);

/* OK, or the failure that stopped the engine for good. Never waits on a device. */
MUST_USE status engine_health(engine *e, diag *d);

/* Watching. Any thread may call; nothing here waits on a device. Needs max_jobs > 0. */

/* Since the engine opened. They advance with every step, whose time is shared out by its tokens. */
typedef struct {
    uint64_t prompt_tokens; /* computed, and computed again after a pause */
    uint64_t cached_tokens; /* of prompts, reused instead */
    uint64_t generated_tokens;
    uint64_t prompt_ns, generate_ns;
    uint64_t steps;
    uint64_t step_slots; /* the slots that took part, summed over the steps */
    uint32_t longest;    /* sequence */
    uint64_t drafts, drafted_tokens;
    uint64_t accepted_at[MAX_DRAFT]; /* tokens, by their place in a draft */
} engine_totals;

typedef struct {
    engine_totals totals;
    uint32_t running; /* jobs with a slot, */
    uint32_t paused;  /* of which these wait for pages or for their readers */
    uint32_t waiting; /* jobs without one */
    /* The cache, in tokens' worth of whole pages. */
    uint32_t cache_size;
    uint32_t cache_in_use;     /* by running jobs */
    uint32_t cache_remembered; /* by prefixes alone */
    uint32_t snapshots, snapshots_used;
    uint64_t tier_bytes, tier_used_bytes; /* --cache-ram */
} engine_statistics;

void engine_stats(engine *e, engine_statistics *out);

/* A slot, with its job or else its last one. */
typedef struct {
    bool busy;
    uint64_t job_number; /* counts from 1; 0 if the slot has had none */
    uint32_t tokens;     /* in the cache */
    int32_t max_tokens;
    context_shift shift;
    sampling sampling; /* without its lists and its constraint, which were the job's */
    job_timings timings;
} slot_report;

void engine_report_slot(engine *e, uint32_t index, slot_report *out);

/* Saving, restoring and erasing slots. Any thread may call. Needs max_jobs > 0. */

typedef enum { SLOT_SAVE, SLOT_RESTORE, SLOT_ERASE } slot_action;

typedef struct {
    slot_action action;
    uint32_t slot;
    const char *path; /* but for SLOT_ERASE; needs reuse.slot_files */
    /* Optional: asked now and then, and an error ends the action. It must not call the engine. */
    status (*check)(void *context, diag *d);
    void *context;
} slot_request;

typedef struct {
    uint32_t tokens;
    uint64_t bytes; /* of the file */
} slot_result;

/* Waits for the slot as a job does. ERR_INPUT: the file is missing, damaged, foreign or too long,
 * and the slot is as it was. A save that fails leaves an older file of that name untouched. */
MUST_USE status engine_slot_act(engine *e, const slot_request *request, slot_result *out, diag *d);

/* Evaluating one sequence directly, on the calling thread. Needs max_jobs = 0. */

/* Appends `n` tokens, in as many steps as it takes, and waits for them. `*logits` gets one row of
 * n_vocab for each of the last `n_logits` tokens (at most logit_rows), valid until the next call.
 */
MUST_USE status engine_eval(engine *e, const token_id *tokens, uint32_t n, uint32_t n_logits,
                            const float **logits, diag *d);

/* Keeps at most the first `n` tokens of that sequence, and returns how many. Windows and recurrent
 * layers can take back the last 8 tokens of the last step; if they cannot go back as far as `n`,
 * nothing is kept. */
uint32_t engine_truncate(engine *e, uint32_t n);

/* The token with the highest logit in one row. */
token_id engine_best_token(const engine *e, const float *logits);

/* Timing, for benchmarks. Needs max_jobs = 0, and several slots must not share their context. */

/* As engine_eval, for any slot. `*best` gets the token that greedy decoding would choose next. */
MUST_USE status engine_feed(engine *e, uint32_t slot_index, token_list tokens, token_id *best,
                            diag *d);

/* Appends tokens[i] to slot i, all in one step, and replaces each by the best one to follow it. */
MUST_USE status engine_generate(engine *e, token_id *tokens, uint32_t n_slots, diag *d);

/* As engine_truncate, but it always keeps the first `n`. Windows and recurrent layers that cannot
 * go back stay as later tokens left them, so what follows takes the right time and is wrong. */
uint32_t engine_rewind(engine *e, uint32_t slot_index, uint32_t n);

typedef struct {
    double bytes;     /* of weights, state and cache that it must read */
    double bandwidth; /* bytes a second at which the devices could read them; 0 if not measured */
} step_traffic;

/* Of a step of engine_generate, with `depth` tokens in each slot. Experts count as evenly chosen.
 */
step_traffic engine_traffic(const engine *e, uint32_t users, double depth);

/* The ops of one kind with matrices of the same names and types, on one device. */
typedef struct {
    char name[160];
    const char *device;
    uint64_t calls;
    double ns, bytes; /* of all calls */
    double bandwidth; /* as in step_traffic */
} profile_line;

/* Times every op of the steps between the two calls, which makes those slower. The lines are in
 * the order of a step, and last until the next profile. */
void engine_profile_begin(engine *e);
uint32_t engine_profile_end(engine *e, const profile_line **lines);

/* Each device's peak use so far by the system's own count, in the order of the plan's devices. */
void engine_measure(engine *e, uint64_t peak_bytes[ENGINE_MAX_DEVICES]);

#endif
