#include "cli/preset.h"

#include "cli/option.h"

#define STOP_SECONDS 10

/* These belong to the router's own port and log. */
#define ROUTERS_OWN                                                                                \
    "--host --port --api-key --api-key-file --api-prefix --cors-origins --log-file --models-dir "  \
    "--models-preset --models-max --models-autoload"

/* The router acts on these for each model. */
#define KEPT_FROM_CHILDREN "--hf-token --alias --tags --sleep-idle-seconds"

static bool is_among(const option *o, const char *flags) {
    const char *rest = o->flags;
    for (str spelling; option_next_word(&rest, ' ', &spelling);) {
        if (option_word_index(flags, spelling) != SIZE_MAX)
            return true;
    }
    return false;
}

/* A layer replaces what earlier ones said of an option, even of one that adds up or has no
 * negation. */
static status add(preset *p, size_t *earlier, const stated_option *given, diag *d) {
    settings *s = &p->settings;
    for (size_t i = *earlier; i-- > 0;) {
        if (s->stated[i].option != given->option)
            continue;
        memmove(&s->stated[i], &s->stated[i + 1], (--s->n_stated - i) * sizeof *s->stated);
        --*earlier;
    }
    return is_among(given->option, ROUTERS_OWN) ? OK : settings_apply(s, given, d);
}

static status add_entry(preset *p, size_t *earlier, const ini_entry *entry, diag *d) {
    if (strcmp(entry->key, "load-on-startup") == 0)
        return option_read_on(entry->value, &p->load_at_start, d);
    if (strcmp(entry->key, "dedup-cache-models") == 0)
        return option_read_on(entry->value, &p->hides_cached, d);
    if (strcmp(entry->key, "stop-timeout") == 0) {
        int64_t seconds;
        TRY(option_read_integer(entry->value, 0, 86400, &seconds, d));
        p->stop_seconds = (int32_t)seconds;
        return OK;
    }
    stated_option given;
    if (option_from_key(entry->key, entry->value, SERVE, p->settings.memory, &given))
        return add(p, earlier, &given, d);
    char hint[128];
    option_suggest(&p->settings, entry->key, hint, sizeof hint);
    return fail(d, ERR_INPUT, "no such key; %s", hint);
}

static status add_section(preset *p, const ini_file *file, const char *section, diag *d) {
    size_t earlier = p->settings.n_stated;
    for (size_t i = 0; section && i < file->count; i++) {
        const ini_entry *entry = &file->entries[i];
        if (!entry->key || strcmp(entry->section, section) != 0)
            continue;
        if (add_entry(p, &earlier, entry, d) != OK) {
            diag_set(d, ERR_INPUT, "%.64s: %s", entry->key, d->text);
            return ini_blame(file, entry, d);
        }
    }
    return OK;
}

status preset_make(const settings *router, const ini_file *file, const char *section,
                   model_origin origin, arena *memory, preset *p, diag *d) {
    *p = (preset){.settings = *router, .stop_seconds = STOP_SECONDS};
    settings *s = &p->settings;
    s->memory = memory;
    s->stated = NULL;
    s->n_stated = 0;
    s->aliases = (string_list){0};

    TRY(add_section(p, file, INI_EVERY_MODEL, d));
    size_t earlier = s->n_stated;
    stated_option found;
    if (origin.flag && option_from_key(origin.flag, origin.value, SERVE, memory, &found))
        TRY(add(p, &earlier, &found, d));
    TRY(add_section(p, file, section, d));
    earlier = s->n_stated;
    for (size_t i = 0; i < router->n_stated; i++) {
        if (!is_among(router->stated[i].option, "--alias")) /* It cannot name them all. */
            TRY(add(p, &earlier, &router->stated[i], d));
    }
    return OK;
}

void preset_warn_of_ignored(const ini_file *file, arena *memory) {
    for (size_t i = 0; i < file->count; i++) {
        const ini_entry *entry = &file->entries[i];
        stated_option given;
        if (entry->key && option_from_key(entry->key, entry->value, SERVE, memory, &given) &&
            is_among(given.option, ROUTERS_OWN))
            log_warn("%s, line %u: a preset cannot set %s; pass it to the router", file->path,
                     entry->line, given.flag);
    }
}

string_list preset_arguments(const preset *p, arena *memory) {
    const settings *s = &p->settings;
    const char **words = arena_array(memory, 2 * s->n_stated + 1, sizeof *words);
    size_t count = 0;
    for (size_t i = 0; words && i < s->n_stated; i++) {
        const stated_option *given = &s->stated[i];
        if (is_among(given->option, KEPT_FROM_CHILDREN))
            continue;
        bool is_switch = !given->option->value;
        bool is_joined = is_switch ? strcmp(given->value, "on") != 0 : given->value[0] == '-';
        strbuf word = {.memory = memory};
        strbuf_printf(&word, "%s%s%s", given->flag, is_joined ? "=" : "",
                      is_joined ? given->value : "");
        words[count++] = word.data;
        if (!is_switch && !is_joined)
            words[count++] = arena_string(memory, given->value, strlen(given->value));
    }
    return (string_list){words, count};
}
