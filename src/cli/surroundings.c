#include "cli/surroundings.h"

#include "cli/ini.h"
#include "cli/option.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define SYSTEM_CONFIG "/etc/llama.cpp/config.ini"

static status read_variable(settings *s, const option_match *match, const char *name, diag *d) {
    const char *text = getenv(name);
    if (!text || !*text)
        return OK;
    const char *spelling = arena_string(s->memory, name, strlen(name));
    if (!spelling)
        return fail(d, ERR_MEMORY, "error: the environment is too large; unset some variables");
    status result = option_apply(s, match, spelling, text, d);
    if (result != OK)
        return fail(d, result, "error while handling environment variable \"%s\": %s", name,
                    d->text);
    return OK;
}

static status read_variables(settings *s, const option_group *group, const option *o, diag *d) {
    if (!o->variable || !(o->commands & s->command))
        return OK;
    /* As in llama.cpp, what is set for the server does not reach the benchmark or the tools. */
    size_t prefix = strlen(VARIABLE_PREFIX);
    if (!(s->command & USERS) && strncmp(o->variable, VARIABLE_PREFIX, prefix) == 0)
        return OK;
    TRY(read_variable(s, &(option_match){group, o, false}, o->variable, d));
    if (!strchr(o->flags, '|'))
        return OK;
    char negation[64];
    snprintf(negation, sizeof negation, VARIABLE_PREFIX "NO_%s", o->variable + prefix);
    return read_variable(s, &(option_match){group, o, true}, negation, d);
}

/* Rows that do nothing hold several flags each, and name one variable at most. */
static status read_unnamed_variable(settings *s, const char *assignment, diag *d) {
    if (strncmp(assignment, VARIABLE_PREFIX, strlen(VARIABLE_PREFIX)) != 0)
        return OK;
    const char *name = arena_string(s->memory, assignment, strcspn(assignment, "="));
    option_match match;
    if (!name || !option_from_words(name, s->command, &match) || match.group->effect == ACTS ||
        (match.option->variable && strcmp(match.option->variable, name) == 0))
        return OK;
    return read_variable(s, &match, name, d);
}

static status read_environment(settings *s, diag *d) {
    for (char **assignment = environ; (s->command & USERS) && assignment && *assignment;
         assignment++)
        TRY(read_unnamed_variable(s, *assignment, d));
    for (const option_group *const *group = option_groups; *group; group++) {
        for (size_t i = 0; i < (*group)->count; i++)
            TRY(read_variables(s, *group, &(*group)->options[i], d));
    }
    return OK;
}

/* All of llama.cpp's programs share the file, so a key that we lack is no mistake. */
static status read_config(settings *s, const char *path, diag *d) {
    if (access(path, F_OK) != 0)
        return OK;
    ini_file file;
    TRY(ini_read(path, s->memory, &file, d));
    for (const ini_entry *entry = file.entries; entry < file.entries + file.count; entry++) {
        bool is_for_all = strcmp(entry->section, INI_EVERY_MODEL) == 0 ||
                          strcmp(entry->section, INI_UNNAMED) == 0;
        stated_option stated;
        if (entry->key && is_for_all &&
            option_from_key(entry->key, entry->value, s->command, s->memory, &stated) &&
            settings_apply(s, &stated, d) != OK)
            return ini_blame(&file, entry, d);
    }
    s->config_file = path;
    return OK;
}

static status read_configs(settings *s, diag *d) {
    const char *folder = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");
    strbuf own = {.memory = s->memory};
    if (folder && *folder)
        strbuf_printf(&own, "%s/llama.cpp/config.ini", folder);
    else if (home && *home)
        strbuf_printf(&own, "%s/.config/llama.cpp/config.ini", home);
    if (read_config(s, SYSTEM_CONFIG, d) != OK || read_config(s, strbuf_str(&own).data, d) != OK)
        return fail(d, d->code, "error: %s", d->text);
    s->stated = NULL; /* A child reads the files for itself, and a preset beats them. */
    s->n_stated = 0;
    return OK;
}

status surroundings_read(settings *s, diag *d) {
    if (s->command & USERS)
        TRY(read_configs(s, d));
    return read_environment(s, d);
}
