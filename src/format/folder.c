#include "format/folder.h"

#include "base/encoding.h"
#include "format/input.h"
#include "format/mishap.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <sys/stat.h>

static status too_large(const model_folder *f, diag *d) {
    return fail(d, ERR_MEMORY,
                "the JSON files and headers in %s do not fit in %zu MiB; check that they are whole",
                f->path, (size_t)(f->memory->capacity / MIB));
}

void *folder_array(const model_folder *f, size_t count, size_t item_bytes, diag *d) {
    void *items = arena_array(f->memory, count, item_bytes);
    if (!items)
        too_large(f, d);
    return items;
}

status folder_path(const model_folder *f, const char *name, const char **path, diag *d) {
    size_t length = strlen(f->path);
    bool has_slash = length && f->path[length - 1] == '/';
    strbuf b = {.memory = f->memory};
    strbuf_printf(&b, "%s%s%s", f->path, has_slash ? "" : "/", name);
    *path = b.data;
    return b.failed ? too_large(f, d) : OK;
}

bool folder_has(const model_folder *f, const char *name) {
    char path[PATH_MAX];
    struct stat info;
    snprintf(path, sizeof path, "%s/%s", f->path, name);
    return lstat(path, &info) == 0;
}

static status read_text(const model_folder *f, const input_file *file, str *text, diag *d) {
    char *bytes = folder_array(f, file->size, 1, d);
    if (!bytes)
        return ERR_MEMORY;
    TRY(input_read(file, 0, bytes, file->size, d));
    *text = (str){bytes, file->size};
    TRY(mishap_by_contents(file->path, *text, d));
    return decode_text(file->path, f->memory, text, d);
}

status folder_text(const model_folder *f, const char *name, str *text, diag *d) {
    const char *path;
    input_file file;
    TRY(folder_path(f, name, &path, d));
    TRY(input_open(&file, path, d));
    status result = read_text(f, &file, text, d);
    input_close(&file);
    return result;
}

status folder_parse(const model_folder *f, str text, const char *path, json_t **object, diag *d) {
    json_error_t error;
    *object = json_load(text, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &error);
    if (f->memory->exhausted)
        return too_large(f, d);
    if (!*object)
        return fail(d, ERR_FORMAT,
                    "%s holds invalid JSON: %s (line %d, column %d); correct it, or download it "
                    "again",
                    path, error.text, error.line, error.column);
    if (!json_is_object(*object))
        return fail(d, ERR_FORMAT, "%s does not hold a JSON object; download it again", path);
    return OK;
}

status folder_json(const model_folder *f, const char *name, json_t **object, diag *d) {
    const char *path;
    str text;
    TRY(folder_path(f, name, &path, d));
    TRY(folder_text(f, name, &text, d));
    return folder_parse(f, text, path, object, d);
}

status folder_optional_json(const model_folder *f, const char *name, json_t **object, diag *d) {
    *object = NULL;
    return folder_has(f, name) ? folder_json(f, name, object, d) : OK;
}

bool json_whole(const json_t *value, uint64_t limit, uint64_t *out) {
    double number = json_is_number(value) ? json_number_value(value) : -1;
    if (number < 0 || number >= 0x1p53 || number != floor(number) || (uint64_t)number > limit)
        return false;
    *out = (uint64_t)number;
    return true;
}

json_t *json_given(const json_t *object, const char *key) {
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}
