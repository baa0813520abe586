/* translate.h: builds a request in the form that conversation.h reads, from another dialect's.
 *
 * All memory is from the work arena. If that runs out, the calls do nothing, and translation_end
 * says so. Neighbouring turns of one role become one, since many templates insist that roles
 * alternate. */
#ifndef KEEL_SERVER_TRANSLATE_H
#define KEEL_SERVER_TRANSLATE_H

#include "server/task.h"

typedef struct {
    arena *memory;
    json_t *chat, *messages, *tools;
} translation;

/* Starts from a copy of `body`, so that llama-server's own fields work in every dialect. */
translation translation_begin(request *r, const json_t *body);

/* Gives the fields to pass to conversation_read. */
MUST_USE status translation_end(translation *to, fields *chat, diag *d);

void set_field(translation *to, const char *name, const json_t *value); /* NULL does nothing */

void add_text(translation *to, const char *role, str text);
void add_reasoning(translation *to, str text);
void add_call(translation *to, str id, str name, const json_t *arguments);
void add_result(translation *to, str call_id); /* text for the role "tool" then goes into it */

void add_tool(translation *to, str name, str description, const json_t *schema);
void require_tool(translation *to, str name);
void require_schema(translation *to, const json_t *schema);

/* Calls `read` on the fields of each object in `list`. An error names the object's place. */
typedef status object_reader(translation *to, fields *object, const void *context);
MUST_USE status read_objects(translation *to, const char *name, const json_t *list,
                             object_reader *read, const void *context, diag *d);

/* The error for a "type" of content that keel cannot read. */
MUST_USE status refuse_content(str type, diag *d);

#endif
