#include "chat/tool_list.h"

#include "chat/messages.h"
#include "chat/reply_form.h"

status tool_list_check(const json_t *tools, diag *d) {
    if (tools && !json_is_null(tools) && !json_is_array(tools))
        return fail(d, ERR_INPUT, "'tools' must be a list");
    for (size_t i = 0; i < json_array_size(tools); i++) {
        const json_t *tool = json_array_get(tools, i);
        size_t length = tool_name(tool).length;
        if (length == 0 || length > MAX_NAME_BYTES)
            return fail(d, ERR_INPUT, "tools[%zu].function.name must be a string of 1 to %d bytes",
                        i, MAX_NAME_BYTES);
        const json_t *schema = json_object_get(json_object_get(tool, "function"), "parameters");
        if (schema && !json_is_null(schema) && !json_is_object(schema))
            return fail(d, ERR_INPUT, "tools[%zu].function.parameters must be a JSON Schema object",
                        i);
    }
    return OK;
}

/* Sets `key` to a copy of its object that has the defaults too, and gives that copy. */
static json_t *add_defaults(json_t *parent, const char *key, json_t *defaults) {
    json_t *copy = copy_without_nulls(json_object_get(parent, key));
    json_object_update_missing(copy, defaults);
    json_object_set(parent, key, copy);
    return copy;
}

json_t *tool_list_complete(const json_t *tools) {
    json_t *complete = json_array();
    for (size_t i = 0; i < json_array_size(tools); i++) {
        json_t *tool = copy_without_nulls(json_array_get(tools, i));
        json_object_set_new(tool, "type", json_string("function"));
        json_t *function = add_defaults(tool, "function", json_pack("{ss}", "description", ""));
        json_t *schema = add_defaults(function, "parameters",
                                      json_pack("{sss{}}", "type", "object", "properties"));
        json_t *properties = add_defaults(schema, "properties", NULL);
        const char *name;
        json_t *property;
        json_object_foreach(properties, name, property) {
            add_defaults(properties, name, json_pack("{ss}", "description", ""));
        }
        json_array_append(complete, tool);
    }
    return complete;
}
