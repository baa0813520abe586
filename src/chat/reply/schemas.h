/* schemas.h: the little that syntaxes other than JSON need to know of a tool's schema. */
#ifndef KEEL_CHAT_REPLY_SCHEMAS_H
#define KEEL_CHAT_REPLY_SCHEMAS_H

#include "chat/reply/rules.h"

/* One for all the tools of a request. Each reference repeats the work on what it names, so that
 * work has a limit; once it is spent, every schema allows anything. Starts zeroed. */
typedef struct {
    const json_t *document; /* the "parameters" of the tool under way, which "$ref" looks into */
    uint64_t steps;
} schema_reader;

bool schema_reader_is_spent(const schema_reader *reader);

const json_t *tool_parameters(const json_t *tool); /* or NULL */

/* Follows "$ref", and an "allOf" of one. NULL, which allows anything, if it leads nowhere. */
const json_t *schema_resolve(schema_reader *reader, const json_t *schema);

const json_t *schema_branches(const json_t *schema); /* its "anyOf" or "oneOf", or NULL */
bool schema_requires(schema_reader *reader, const json_t *schema, str property);

/* The kinds of value that it allows; never none. */
uint32_t schema_kinds(schema_reader *reader, const json_t *schema);

#endif
