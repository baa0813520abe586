/* fields.h: strict reading of a request's fields.
 *
 * A field that is absent or null leaves its variable alone, and the function returns false. So
 * does a wrong one, which is also recorded: the first error sticks, and one check finds it. */
#ifndef KEEL_SERVER_FIELDS_H
#define KEEL_SERVER_FIELDS_H

#include "base/json.h"

typedef struct {
    const json_t *object;
    diag *d;
    status status;
} fields;

/* In all of these, a `name` such as "stream_options.include_usage" reaches into an object. */
const json_t *field_value(fields *f, const char *name); /* NULL if absent or null */

bool field_bool(fields *f, const char *name, bool *value);
bool field_int(fields *f, const char *name, int64_t min, int64_t max, int64_t *value);
bool field_float(fields *f, const char *name, float min, float max, float *value);
bool field_string(fields *f, const char *name, str *value);
bool field_array(fields *f, const char *name, const json_t **value);
bool field_object(fields *f, const char *name, const json_t **value);

/* The string in a field that must be there; empty if it is not. */
str required_string(fields *f, const char *name);

/* Records "'NAME' must be EXPECTED, not ...", quoting `value`, which is NULL if it is missing. */
void field_wrong(fields *f, const char *name, const char *expected, const json_t *value);

/* Records that the field asks for `feature`, which keel lacks. */
void field_unsupported(fields *f, const char *name, const char *feature);

/* Takes 3.0 as well as 3, since some languages cannot tell them apart. */
bool json_whole_number(const json_t *value, int64_t *number);

#endif
