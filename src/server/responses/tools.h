/* tools.h: the Responses API's tools, as the plain functions that models know.
 *
 * A tool in a namespace gets a name that joins the two. A custom tool, which takes free text, gets
 * one string parameter. A table remembers both, so that calls go back in the client's terms. */
#ifndef KEEL_SERVER_RESPONSES_TOOLS_H
#define KEEL_SERVER_RESPONSES_TOOLS_H

#include "server/translate.h"

#define CUSTOM_PARAMETER "input"

/* Adds the tools in `list`, and their entries to `table`, which is plain bytes. */
MUST_USE status tools_translate(translation *to, const json_t *list, strbuf *table, diag *d);

/* What the model calls the tool that `f` names by "name" and "namespace". */
str joined_name(translation *to, fields *f);

/* How a joined name comes apart. */
typedef struct {
    uint32_t length;
    uint32_t namespace_length; /* at its start; 0 for none */
    uint32_t name_start;
    bool is_custom;
} tool_entry;

/* A name that the table lacks is a plain function's. */
tool_entry tool_find(str table, str name);

#endif
