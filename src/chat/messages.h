/* messages.h: checks a request's messages, and puts them in the form that templates
 * read. New values go in the bound arena; the request is never changed. */
#ifndef KEEL_CHAT_MESSAGES_H
#define KEEL_CHAT_MESSAGES_H

#include "base/json.h"

/* What one template can take. */
typedef struct {
    str source;               /* a role that it names in quotes is passed on as it is */
    bool first_system;        /* it shows a system message at the start, */
    bool later_system;        /* and any other where it stands, */
    bool later_developer;     /* and a developer's likewise */
    bool string_arguments;    /* it needs a tool call's arguments as JSON text */
    bool short_ids;           /* it needs ids of nine letters and digits */
    bool one_text_with_calls; /* it refuses calls that come with both content and reasoning */
} message_rules;

/* Each message of `*prepared` is a new object, and its content is a string. */
MUST_USE status messages_prepare(const json_t *messages, const message_rules *rules, arena *memory,
                                 json_t **prepared, diag *d);

/* Gives the prepared messages, with system text moved that the template would drop or refuse. */
json_t *messages_place_system(json_t *messages, const message_rules *rules, arena *memory);

/* A copy that shares the members. Clients send null for what they mean to leave out, and
 * templates would print "None" for it. */
json_t *copy_without_nulls(json_t *object);

/* Jansson's calls take NULL and fail quietly, so one check after a run of them is enough. */
MUST_USE status messages_check_memory(const arena *memory, diag *d);

/* One message. These take NULL too. */

bool message_is(const json_t *message, const char *role);
bool message_is_system(const json_t *message); /* or a developer's */
str message_content(const json_t *message);

/* Sets a field to the three texts in a row. */
void message_set(json_t *message, const char *key, str first, const char *between, str last,
                 arena *memory);

/* Adds a paragraph to its content. */
void message_append(json_t *message, str text, arena *memory);

#endif
