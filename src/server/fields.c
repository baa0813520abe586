#include "server/fields.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#define QUOTED_BYTES 40

static void describe(const json_t *value, char *text, size_t size) {
    if (json_is_string(value)) {
        str s = json_str(value);
        snprintf(text, size, "the string \"%.*s%s\"", (int)MIN(s.length, QUOTED_BYTES), s.data,
                 s.length > QUOTED_BYTES ? "..." : "");
    } else if (json_is_number(value)) {
        snprintf(text, size, "%.15g", json_number_value(value));
    } else if (json_is_boolean(value)) {
        snprintf(text, size, "%s", json_is_true(value) ? "true" : "false");
    } else if (json_is_array(value)) {
        snprintf(text, size, "an array of length %zu", json_array_size(value));
    } else {
        snprintf(text, size, "%s", json_is_object(value) ? "an object" : "null");
    }
}

void field_wrong(fields *f, const char *name, const char *expected, const json_t *value) {
    if (f->status != OK)
        return;
    if (!value) {
        f->status = fail(f->d, ERR_INPUT, "'%s' is required, and must be %s", name, expected);
        return;
    }
    char given[QUOTED_BYTES + 32];
    describe(value, given, sizeof given);
    f->status = fail(f->d, ERR_INPUT, "'%s' must be %s, not %s", name, expected, given);
}

void field_unsupported(fields *f, const char *name, const char *feature) {
    if (f->status == OK)
        f->status = fail(f->d, ERR_UNSUPPORTED,
                         "'%s' asks for %s, which this server does not support; leave it out", name,
                         feature);
}

static const json_t *member(const json_t *object, const char *name) {
    const json_t *value = json_object_get(object, name);
    return json_is_null(value) ? NULL : value;
}

const json_t *field_value(fields *f, const char *name) {
    const json_t *outer = f->object;
    const char *start = name;
    for (const char *dot = strchr(start, '.'); dot; dot = strchr(start, '.')) {
        char path[64];
        snprintf(path, sizeof path, "%.*s", (int)(dot - name), name);
        outer = member(outer, path + (start - name));
        if (outer && !json_is_object(outer))
            field_wrong(f, path, "an object", outer);
        start = dot + 1;
    }
    return member(outer, start);
}

/* Whether the field is there, and `fits`. */
static bool accept(fields *f, const char *name, const json_t *value, bool fits,
                   const char *expected) {
    if (value && !fits)
        field_wrong(f, name, expected, value);
    return value && fits;
}

bool field_bool(fields *f, const char *name, bool *value) {
    const json_t *given = field_value(f, name);
    if (!accept(f, name, given, json_is_boolean(given), "true or false"))
        return false;
    *value = json_is_true(given);
    return true;
}

bool json_whole_number(const json_t *value, int64_t *number) {
    if (json_is_integer(value)) {
        *number = json_integer_value(value);
        return true;
    }
    double real = json_real_value(value);
    if (!json_is_real(value) || real != floor(real) || fabs(real) >= 0x1p63)
        return false;
    *number = (int64_t)real;
    return true;
}

bool field_int(fields *f, const char *name, int64_t min, int64_t max, int64_t *value) {
    const json_t *given = field_value(f, name);
    int64_t number = 0;
    if (!accept(f, name, given, json_whole_number(given, &number), "a whole number"))
        return false;
    if (number < min || number > max) {
        char range[64];
        if (max == INT64_MAX)
            snprintf(range, sizeof range, "at least %" PRId64, min);
        else
            snprintf(range, sizeof range, "from %" PRId64 " to %" PRId64, min, max);
        field_wrong(f, name, range, given);
        return false;
    }
    *value = number;
    return true;
}

bool field_float(fields *f, const char *name, float min, float max, float *value) {
    const json_t *given = field_value(f, name);
    if (!accept(f, name, given, json_is_number(given), "a number"))
        return false;
    double number = json_number_value(given);
    if (fabs(number) > FLT_MAX || (float)number < min || (float)number > max) {
        char range[64];
        snprintf(range, sizeof range, "from %g to %g", min, max);
        field_wrong(f, name, range, given);
        return false;
    }
    *value = (float)number;
    return true;
}

bool field_string(fields *f, const char *name, str *value) {
    const json_t *given = field_value(f, name);
    if (!accept(f, name, given, json_is_string(given), "a string"))
        return false;
    *value = json_str(given);
    return true;
}

str required_string(fields *f, const char *name) {
    str text = {"", 0};
    if (!field_string(f, name, &text))
        field_wrong(f, name, "a string", NULL);
    return text;
}

bool field_array(fields *f, const char *name, const json_t **value) {
    const json_t *given = field_value(f, name);
    if (!accept(f, name, given, json_is_array(given), "an array"))
        return false;
    *value = given;
    return true;
}

bool field_object(fields *f, const char *name, const json_t **value) {
    const json_t *given = field_value(f, name);
    if (!accept(f, name, given, json_is_object(given), "an object"))
        return false;
    *value = given;
    return true;
}
