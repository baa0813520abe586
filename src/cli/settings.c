#include "cli/settings.h"

#include "base/log.h"
#include "base/watchdog.h"
#include "cli/option.h"
#include "cli/report.h"
#include "cli/surroundings.h"
#include "server/router/routed.h"

#include <assert.h>
#include <stdio.h>

static const router_settings router_defaults = {.max_loaded = 4, .autoload = true};

settings settings_defaults(unsigned command, const char *program, arena *memory) {
    settings s = {
        .command = command,
        .program = program,
        .memory = memory,
        .verbosity = command == BENCH ? LOG_WARN : LOG_INFO,
        .gpu_layers = GPU_LAYERS_AUTO,
        .threads = AUTO,
        .context = command == PERPLEXITY ? 512 : AUTO,
        .slots = AUTO,
        .shared_context = AUTO,
        .batch = 2048,
        .micro_batch = 512,
        .key_type = DTYPE_F16,
        .value_type = DTYPE_F16,
        .fit = AUTO,
        .margin_mib = AUTO,
        .rope = rope_options_unset(),
        .reuse = reuse_options_default(),
        .drafts = draft_options_default(),
        .draft_key_type = DTYPE_F16,
        .draft_value_type = DTYPE_F16,
        .direct_io = AUTO,
        .stall_seconds = WATCHDOG_SECONDS,
        .n_predict = -1,
        .cache_prompt = true,
        .prefill_assistant = true,
        .reasoning = AUTO,
        .preserve_reasoning = AUTO,
        .replies.budget = -1,
        .router = router_defaults,
        .chunks = -1,
        .output_type = "f16",
        .top.interval_seconds = 1,
        .bench = {.axes = {{.name = "model_filename"}},
                  .n_axes = 1,
                  .repetitions = 5,
                  .format = REPORT_MARKDOWN,
                  .stderr_format = REPORT_NONE,
                  .warm_up = true,
                  .bandwidth = true},
    };
    if (command & CHATS)
        s.sampling = sampling_defaults();
    if (command == RUN)
        s.reuse.tier_mib = 0; /* Its one conversation never leaves the cache. */
    if (command & SERVERS) {
        s.server = server_default_options();
        s.port = s.server.port;
        s.ping_seconds = (int32_t)s.server.ping_seconds;
    }
    return s;
}

log_level settings_log_level(const settings *s) {
    return (log_level)MIN(s->verbosity, LOG_DEBUG);
}

const axis *settings_axis(const settings *s, const char *name) {
    for (size_t i = 0; i < s->bench.n_axes; i++) {
        if (s->bench.axes[i].count && strcmp(s->bench.axes[i].name, name) == 0)
            return &s->bench.axes[i];
    }
    return NULL;
}

static axis *find_or_add_axis(bench_settings *bench, const char *name) {
    for (size_t i = 0; i < bench->n_axes; i++) {
        if (strcmp(bench->axes[i].name, name) == 0)
            return &bench->axes[i];
    }
    assert(bench->n_axes < MAX_AXES);
    bench->axes[bench->n_axes].name = name;
    return &bench->axes[bench->n_axes++];
}

/* The benchmark's values add up. Each is set once here, so that a bad one is refused at once. */
static status extend_axis(settings *s, const option *o, const char *text, diag *d) {
    axis *a = find_or_add_axis(&s->bench, o->axis);
    bool numeric =
        strcmp(o->value, "N") == 0 || strcmp(o->value, "MIB") == 0 || o->set == set_integer;
    string_list texts = {0};
    TRY(option_split(text, numeric, s->memory, &texts, d));
    for (size_t i = 0; i < texts.count; i++) {
        TRY(o->set(o, texts.items[i], s, d));
        axis_value *values = option_grow(s->memory, a->values, a->count, sizeof *values, d);
        if (!values)
            return d->code;
        values[a->count++] = (axis_value){o, texts.items[i]};
        a->values = values;
    }
    return OK;
}

static status apply(settings *s, const option_match *match, const char *spelling, const char *text,
                    diag *d) {
    const option *o = match->option;
    if (s->command == BENCH && o->axis)
        TRY(extend_axis(s, o, text, d));
    else
        TRY(o->set(o, text, s, d));

    for (size_t i = 0; i < s->n_given; i++) {
        if (strcmp(s->given[i].spelling, spelling) == 0)
            return OK;
    }
    given_option *given = option_grow(s->memory, s->given, s->n_given, sizeof *given, d);
    if (!given)
        return d->code;
    given[s->n_given++] = (given_option){o, spelling, match->group->effect == NO_EFFECT};
    s->given = given;
    return OK;
}

/* Applies a switch that came with a value, as from a variable or from --flag=off. */
static status apply_switch(settings *s, const option_match *match, const char *spelling,
                           const char *text, diag *d) {
    bool on = false;
    TRY(option_read_on(text, &on, d));
    if (!on && match->group->effect != ACTS && !strchr(match->option->flags, '|'))
        return OK; /* It has done nothing that could be undone. */
    return apply(s, match, spelling, on != match->negated ? "1" : "0", d);
}

status option_apply(settings *s, const option_match *match, const char *spelling, const char *text,
                    diag *d) {
    return match->option->value ? apply(s, match, spelling, text, d)
                                : apply_switch(s, match, spelling, text, d);
}

status settings_apply(settings *s, const stated_option *stated, diag *d) {
    option_match match;
    option_find(stated->flag, s->command, &match);
    TRY(option_apply(s, &match, stated->flag, stated->value, d));
    stated_option *list = option_grow(s->memory, s->stated, s->n_stated, sizeof *list, d);
    if (!list)
        return d->code;
    list[s->n_stated++] = *stated;
    s->stated = list;
    return OK;
}

static status read_surroundings(settings *s, diag *d) {
    TRY(surroundings_read(s, d));
    if (is_routed()) { /* These were meant for the router. */
        s->log_file = s->config_file = s->server.api_prefix = NULL;
        s->router = router_defaults;
    }
    return OK;
}

typedef struct {
    char *const *next;
    char *const *end;
} arguments;

/* Takes the flag's value, if it needs one, and applies it. `text` is what followed an "=". */
static status read_value(settings *s, const option_match *match, const char *flag, const char *text,
                         arguments *args, diag *d) {
    const option *o = match->option;
    bool is_last = args->next == args->end;
    const char *next = is_last ? "" : *args->next;
    bool value_follows = !is_last && (next[0] != '-' || next[1] == '1');
    if (!text && (!o->value || (o->value[0] == '[' && !value_follows)))
        text = "on";
    if (text)
        return settings_apply(s, &(stated_option){o, flag, text}, d);

    /* A flag in the place of a value means that the value was left out, as by an empty $KEY. */
    option_match other;
    if (is_last || option_find(next, s->command, &other))
        return fail(d, ERR_INPUT, "expected value for argument; write %s %s", flag, o->value);
    args->next++;
    return settings_apply(s, &(stated_option){o, flag, next}, d);
}

static status read_flag(settings *s, const char *argument, arguments *args, diag *d) {
    size_t length = strcspn(argument, "=");
    char *flag = arena_string(s->memory, argument, length);
    if (!flag)
        return fail(d, ERR_MEMORY, "error: the arguments are too long; give fewer");
    for (char *c = flag; (c = strchr(c, '_'));)
        *c = '-';

    option_match match;
    if (!option_find(flag, s->command, &match)) {
        char hint[128];
        option_suggest(s, flag, hint, sizeof hint);
        return fail(d, ERR_INPUT, "error: invalid argument: %.*s (%s)", (int)MIN(length, 128),
                    argument, hint);
    }
    status result =
        read_value(s, &match, flag, argument[length] ? argument + length + 1 : NULL, args, d);
    if (result != OK)
        return fail(d, result, "error while handling argument \"%s\": %s", flag, d->text);
    return OK;
}

/* A command that loads a model takes a GGUF file without -m, and nothing else without a flag. */
static status read_operand(settings *s, const char *argument, diag *d) {
    if (s->command & LOADERS) {
        const char *ending = strrchr(argument, '.');
        option_match model;
        if (!ending || strcmp(ending, ".gguf") != 0 || !option_find("-m", s->command, &model))
            return fail(
                d, ERR_INPUT,
                "error: invalid argument: %.128s (no flag before it takes a value; see %s --help)",
                argument, s->program);
        status result = apply(s, &model, "-m", argument, d);
        return result == OK ? OK : fail(d, result, "error: %s", d->text);
    }
    const char **items =
        option_grow(s->memory, s->operands.items, s->operands.count, sizeof *items, d);
    if (!items)
        return fail(d, ERR_INPUT, "error: %s", d->text);
    items[s->operands.count++] = argument;
    s->operands.items = items;
    return OK;
}

status settings_parse(settings *s, int argc, char *const *argv, diag *d) {
    /* A bad variable or config.ini must not hide the help. */
    diag from_environment;
    status environment = read_surroundings(s, &from_environment);

    arguments args = {argv, argv + argc};
    bool flags_ended = false;
    while (args.next < args.end && !s->help && !s->version) {
        const char *argument = *args.next++;
        if (flags_ended || argument[0] != '-' || !argument[1])
            TRY(read_operand(s, argument, d));
        else if (strcmp(argument, "--") == 0)
            flags_ended = true;
        else
            TRY(read_flag(s, argument, &args, d));
    }
    if (environment == OK || s->help || s->version)
        return OK;
    *d = from_environment;
    return environment;
}

static bool was_given(const settings *s, const option *o) {
    for (size_t i = 0; i < s->n_given; i++) {
        if (s->given[i].option == o)
            return true;
    }
    return false;
}

static bool key_text(const gguf_value *value, char *text, size_t bytes) {
    double number;
    str words;
    if (gguf_real(value, 0, &number))
        return snprintf(text, bytes, "%.10g", number) > 0;
    return gguf_string(value, &words) && snprintf(text, bytes, "%.*s", STR_ARG(words)) > 0;
}

void settings_adopt_sampling(settings *s, const gguf *file) {
    for (const option_group *const *group = option_groups; *group; group++) {
        for (size_t i = 0; i < (*group)->count; i++) {
            const option *o = &(*group)->options[i];
            char text[256];
            if (!o->file_key || was_given(s, o) ||
                !key_text(gguf_find(file, o->file_key), text, sizeof text))
                continue;
            diag d;
            if (o->set(o, text, s, &d) != OK)
                log_warn("ignoring the model's %s: %s", o->file_key, d.text);
        }
    }
}

void settings_log_no_effect(const settings *s) {
    strbuf list = {.memory = s->memory};
    for (size_t i = 0; i < s->n_given; i++) {
        if (s->given[i].no_effect)
            strbuf_printf(&list, " %s", s->given[i].spelling);
    }
    if (list.length)
        log_warn("accepted, with no effect in keel:%s", list.data);
    if (s->unknown_draft_type.length)
        log_warn("keel has no drafts of the type %.*s; see --help", STR_ARG(s->unknown_draft_type));
    if (s->split_mode > SPLIT_MODE_LAYER)
        log_warn("-sm row and -sm tensor act as -sm layer: keel gives each GPU whole layers");
}

context_shift settings_shift(const settings *s) {
    context_shift shift = s->shift;
    shift.on = shift.on && s->n_predict != UNTIL_CONTEXT_IS_FULL;
    return shift;
}
