/* tool_list.h: checks a request's tools, and fills in what templates need of them. */
#ifndef KEEL_CHAT_TOOL_LIST_H
#define KEEL_CHAT_TOOL_LIST_H

#include "base/json.h"

MUST_USE status tool_list_check(const json_t *tools, diag *d);

/* A copy with the fields that templates take for granted: descriptions, parameters, properties. */
json_t *tool_list_complete(const json_t *tools);

#endif
