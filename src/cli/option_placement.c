/* The flags that say what stays on the host, how GPUs share the rest, how much of them to take, and
 * which machine to plan for. */
#include "cli/option.h"
#include "server/router/routed.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define MAX_SIZE_BYTES ((double)((uint64_t)1 << 50))

/* Units are binary, as on the box of a graphics card. A bare number is MiB, like --fit-target's. */
static bool read_unit(const char *text, uint64_t *bytes) {
    static const char letters[] = "KMGT";
    const char *letter = strchr(letters, *text ? toupper((unsigned char)*text++) : 'M');
    if (!letter)
        return false;
    *bytes = KIB << 10 * (letter - letters);
    return !*text || strcasecmp(text, "B") == 0 || strcasecmp(text, "iB") == 0;
}

typedef status figure_reader(const char *text, double *figure, diag *d);

static status read_size(const char *text, double *figure, diag *d) {
    char *end;
    double number = strtod(text, &end);
    uint64_t unit = 0;
    double bytes = read_unit(end, &unit) ? number * (double)unit : 0;
    if (!isdigit((unsigned char)*text) || !(bytes >= MIB && bytes <= MAX_SIZE_BYTES))
        return fail(d, ERR_INPUT, "expected a size such as 16G or 15564M, not '%.64s'", text);
    *figure = bytes;
    return OK;
}

static status read_margin(const char *text, double *figure, diag *d) {
    int64_t mib;
    TRY(option_read_integer(text, 0, INT32_MAX, &mib, d));
    *figure = (double)mib * MIB;
    return OK;
}

static status read_share(const char *text, double *figure, diag *d) {
    if (!option_read_real(text, figure) || *figure < 0 || *figure > MAX_SIZE_BYTES)
        return fail(d, ERR_INPUT, "expected a share for each GPU or rank, such as 3,1, not '%.64s'",
                    text);
    return OK;
}

/* Commas part the benchmark's values, so slashes and semicolons part figures too. */
static status read_figures(const char *text, figure_reader *read, figure_list *list, diag *d) {
    list->count = 0;
    do {
        text += strspn(text, " ");
        size_t length = strcspn(text, ",/; ");
        char one[64];
        if (list->count == MAX_FIGURES || length >= sizeof one)
            return fail(d, ERR_INPUT, "the list is too long; give at most %d short figures",
                        MAX_FIGURES);
        snprintf(one, sizeof one, "%.*s", (int)length, text);
        TRY(read(one, &list->items[list->count++], d));
        text += length + strspn(text + length, ",/; ");
    } while (*text);
    return OK;
}

static status set_size(const option *o, const char *text, settings *s, diag *d) {
    double bytes = 0;
    TRY(read_size(text, &bytes, d));
    *(uint64_t *)((char *)s + o->field) = (uint64_t)bytes;
    return OK;
}

/* The least of them holds for any further GPU. */
static status set_caps(const option *o, const char *text, settings *s, diag *d) {
    (void)o;
    figure_list *caps = &s->placement.gpu_caps;
    TRY(read_figures(text, read_size, caps, d));
    s->placement.gpu_cap_bytes = UINT64_MAX;
    for (uint32_t i = 0; i < caps->count; i++)
        s->placement.gpu_cap_bytes = MIN(s->placement.gpu_cap_bytes, (uint64_t)caps->items[i]);
    return OK;
}

/* The first holds for any further GPU. */
status set_margin(const option *o, const char *text, settings *s, diag *d) {
    (void)o;
    TRY(read_figures(text, read_margin, &s->placement.gpu_margins, d));
    s->margin_mib = (int32_t)(s->placement.gpu_margins.items[0] / MIB);
    return OK;
}

static status set_shares(const option *o, const char *text, settings *s, diag *d) {
    return read_figures(text, read_share, (figure_list *)((char *)s + o->field), d);
}

/* Rows and tensors are not split, so asking for that splits the layers. */
static status set_split_mode(const option *o, const char *text, settings *s, diag *d) {
    TRY(set_choice(o, text, s, d));
    s->placement.split = s->split_mode == SPLIT_MODE_NONE ? SPLIT_NEVER : SPLIT_ALWAYS;
    return OK;
}

static status set_expert_layers(const option *o, const char *text, settings *s, diag *d) {
    s->placement.fixed_experts = true;
    return set_integer(o, text, s, d);
}

/* Turning it off hands the experts back to fitting. */
static status set_all_experts(const option *o, const char *text, settings *s, diag *d) {
    bool on = text[0] == '1';
    if (on || s->placement.host_expert_layers == ALL_LAYERS)
        s->placement.fixed_experts = on;
    return set_constant(o, text, s, d);
}

/* The benchmark's switches turn the host's side on, and the server's turn it off. */
static status set_offload(const option *o, const char *text, settings *s, diag *d) {
    bool on = false;
    TRY(option_read_on(text, &on, d));
    return set_switch(o, on == (s->command == BENCH) ? "1" : "0", s, d);
}

static status add_tensor_rules(const option *o, const char *text, settings *s, diag *d) {
    string_list *rules = &s->placement.tensor_rules;
    size_t checked = rules->count;
    TRY(add_texts(o, text, s, d));
    for (size_t i = checked; i < rules->count; i++)
        TRY(engine_check_tensor_rule(rules->items[i], d));
    return OK;
}

/* Commas part the benchmark's values, so semicolons part the rules of one. */
static status set_bench_rules(const option *o, const char *text, settings *s, diag *d) {
    s->placement.tensor_rules = (string_list){0};
    if (strcasecmp(text, "none") == 0)
        return OK;
    char *rules = arena_alloc(s->memory, strlen(text) + 1);
    if (!rules)
        return fail(d, ERR_MEMORY, "the arguments are too long; give fewer");
    memcpy(rules, text, strlen(text) + 1);
    for (char *c = strchr(rules, ';'); c; c = strchr(c, ';'))
        *c = ',';
    return add_tensor_rules(o, rules, s, d);
}

static const option rows[] = {
    {"-sm --split-mode", "MODE", "LLAMA_ARG_SPLIT_MODE", LOADERS,
     "none uses one GPU, and layer all; row and tensor act as layer (default: all, if they hold "
     "more than one does)",
     FIELD(set_split_mode, split_mode), .choices = "none|layer|row|tensor", .axis = "split_mode"},
    {"-ts --tensor-split", "SHARES", "LLAMA_ARG_TENSOR_SPLIT", USERS,
     "each GPU's share of the layers, as in 3,1 (default: by their free memory)",
     FIELD(set_shares, placement.gpu_shares)},
    {"-ts --tensor-split", "SHARES", NULL, BENCH,
     "each GPU's share of the layers, as in 3/1 (default: by their free memory)",
     FIELD(set_shares, placement.gpu_shares), .axis = "tensor_split"},
    {"--rank-split", "SHARES", "LLAMA_ARG_RANK_SPLIT", LOADERS,
     "under mpirun, each rank's share of the layers (default: by their free memory)",
     FIELD(set_shares, placement.rank_shares)},
    {"--gpu-memory", "SIZE,...", "LLAMA_ARG_GPU_MEMORY", LOADERS,
     "the most to take of each GPU, with the driver's share, as in 16G or 24G,8G; keel plan then "
     "plans for such cards, and not for this machine's",
     .set = set_caps},
    {"--host-memory", "SIZE", NULL, PLAN, "plan for a machine with this much free RAM",
     FIELD(set_size, placement.machine.host_bytes)},
    {"--unified", NULL, NULL, PLAN, "plan for a machine whose GPU shares that RAM",
     SWITCH(placement.machine.unified)},
    {"-fitc --fit-ctx", "N", "LLAMA_ARG_FIT_CTX", LOADERS,
     "the least context that fitting leaves; for that, weights go to the CPU (default: 4096)",
     INTEGER(placement.least_context, 0, MAX_TOKENS), .axis = "fit_min_ctx"},
    {"-cmoe --cpu-moe", NULL, "LLAMA_ARG_CPU_MOE", USERS, "keep all experts on the CPU",
     FIELD(set_all_experts, placement.host_expert_layers), .min = ALL_LAYERS},
    {"-ncmoe --n-cpu-moe", "N", "LLAMA_ARG_N_CPU_MOE", LOADERS,
     "keep the experts of the first N layers on the CPU (default: as few as must be)",
     FIELD(set_expert_layers, placement.host_expert_layers), .max = ALL_LAYERS,
     .axis = "n_cpu_moe"},
    {"-ot --override-tensor", "REGEX=DEVICE,...", "LLAMA_ARG_OVERRIDE_TENSOR", USERS,
     "put the matrices whose names match on CPU, or on a GPU, with the ops that use them",
     FIELD(add_tensor_rules, placement.tensor_rules)},
    {"-ot --override-tensor", "REGEX=DEVICE;...", NULL, BENCH,
     "put the matrices whose names match on CPU, or on the GPU",
     FIELD(set_bench_rules, placement.tensor_rules), .axis = "tensor_buft_overrides"},
    {"-kvo --kv-offload | -nkvo --no-kv-offload", NULL, "LLAMA_ARG_KV_OFFLOAD", USERS,
     "keep the cache, and so attention, on the GPU (default: on)",
     FIELD(set_offload, placement.host_cache)},
    {"-nkvo --no-kv-offload", "0|1", NULL, BENCH, "keep the cache, and so attention, on the CPU",
     FIELD(set_offload, placement.host_cache), .axis = "no_kv_offload"},
    {"--op-offload | --no-op-offload", NULL, NULL, USERS,
     "stream the CPU's weights through the GPU to read prompts (default: on)",
     FIELD(set_offload, placement.no_streaming)},
    {"-nopo --no-op-offload", "0|1", NULL, BENCH, "never stream the CPU's weights through the GPU",
     FIELD(set_offload, placement.no_streaming), .axis = "no_op_offload"},
};

const option_group options_for_placement = {"Placement", ACTS, rows, COUNT(rows)};

static bool batch_was_given(const settings *s) {
    for (size_t i = 0; i < s->n_given; i++) {
        if (s->given[i].option->field == offsetof(settings, micro_batch))
            return true;
    }
    return false;
}

placement_options settings_placement(const settings *s) {
    placement_options p = s->placement;
    p.margin_below_cap = s->margin_mib != AUTO;
    if ((s->command & CHATS) && s->fit != 0 && !batch_was_given(s))
        p.most_batch = (uint32_t)s->batch;
    /* A router plans for the machine that it is on. */
    p.machine.described = s->command == PLAN && !is_routed() &&
                          (p.gpu_cap_bytes || p.machine.host_bytes || p.machine.unified);
    return p;
}
