#include "cli/ini.h"

#include "cli/option.h"
#include "cli/user_file.h"

#include <ctype.h>

#define MAX_INI_BYTES MIB

status ini_blame(const ini_file *file, const ini_entry *entry, diag *d) {
    return fail(d, d->code, "%.200s, line %u: %s", file->path, entry->line, d->text);
}

/* A comment follows a space, so that `samplers = top_k;top_p` keeps its whole value. */
static str without_comment(str line) {
    for (size_t i = 0; i < line.length; i++) {
        bool may_begin = i == 0 || isspace((unsigned char)line.data[i - 1]) ||
                         (line.data[0] == '[' && line.data[i - 1] == ']');
        if (may_begin && (line.data[i] == ';' || line.data[i] == '#'))
            return trim_space((str){line.data, i});
    }
    return line;
}

static const char *keep(arena *memory, const char *start, const char *end) {
    str text = trim_space((str){start, (size_t)(end - start)});
    return arena_string(memory, text.data, text.length);
}

/* `entry` comes with the section of the line before. */
static status read_line(str line, arena *memory, ini_entry *entry, diag *d) {
    const char *end = line.data + line.length;
    const char *equals = memchr(line.data, '=', line.length);
    if (line.data[0] == '[' && end[-1] == ']') {
        entry->section = keep(memory, line.data + 1, end - 1);
    } else if (line.data[0] != '[' && equals && equals > line.data) {
        entry->key = keep(memory, line.data, equals);
        entry->value = keep(memory, equals + 1, end);
    } else {
        /* The line is not quoted, since it may hold a token or a key. */
        return fail(d, ERR_INPUT, "cannot read the line; write [NAME] or KEY = VALUE");
    }
    if (memory->exhausted)
        return fail(d, ERR_INPUT, "there is no room for the file; shorten it");
    if (!*entry->section)
        return fail(d, ERR_INPUT, "the section has no name; write [NAME]");
    return OK;
}

status ini_read(const char *path, arena *memory, ini_file *file, diag *d) {
    str text;
    TRY(user_file_setting(path, MAX_INI_BYTES, memory, &text, d));
    size_t lines = 1;
    for (const char *c = text.data; *c; c++)
        lines += c[0] == '\n' && c[1] != '\n';
    *file = (ini_file){path, arena_array(memory, lines, sizeof *file->entries), 0};
    if (!file->entries)
        return fail(d, ERR_INPUT, "there is no room for %.200s; shorten it", path);

    ini_entry entry = {.section = INI_UNNAMED};
    str line;
    for (const char *rest = text.data; option_next_word(&rest, '\n', &line);) {
        entry = (ini_entry){.section = entry.section, .line = entry.line + 1};
        line = without_comment(trim_space(line));
        if (!line.length)
            continue;
        if (read_line(line, memory, &entry, d) != OK)
            return ini_blame(file, &entry, d);
        if (!entry.key || strcmp(entry.key, "version") != 0)
            file->entries[file->count++] = entry;
    }
    return OK;
}
