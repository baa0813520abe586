#include "server/tool_choice.h"

#include "server/request.h"

static bool read_word(str word, tool_choice *choice) {
    static const char *const words[] = {
        [CHOICE_AUTO] = "auto", [CHOICE_NONE] = "none", [CHOICE_REQUIRED] = "required"};
    for (size_t i = 0; i < COUNT(words); i++) {
        if (str_is(word, words[i])) {
            *choice = (tool_choice)i;
            return true;
        }
    }
    return false;
}

/* Of tools with one name, the first counts. */
static json_t *index_tools(const json_t *tools) {
    json_t *by_name = json_object();
    for (size_t i = json_array_size(tools); i-- > 0;) {
        str name = tool_name(json_array_get(tools, i));
        if (json_object_setn_nocheck(by_name, name.data, name.length, json_array_get(tools, i)))
            return NULL;
    }
    return by_name;
}

/* `names` are written as tools are: {"function": {"name": ...}}. Each tool is kept once. */
static status keep_tools(fields *f, const json_t *names, reply_form *form) {
    json_t *kept = json_array(), *unused = index_tools(form->tools);
    if (!names || !kept || !unused)
        return request_too_large(f->d);
    for (size_t i = 0; i < json_array_size(names); i++) {
        const json_t *named = json_array_get(names, i);
        str name = tool_name(named);
        json_t *tool = json_object_getn(unused, name.data, name.length);
        if (!tool) {
            field_wrong(f, "tool_choice", "the name of a function in 'tools'",
                        json_object_get(json_object_get(named, "function"), "name"));
            return f->status;
        }
        if (!json_is_null(tool) && json_array_append(kept, tool) != 0)
            return request_too_large(f->d);
        json_object_setn_nocheck(unused, name.data, name.length, json_null());
    }
    form->tools = kept;
    return OK;
}

static status read_allowed(fields *f, reply_form *form) {
    const json_t *mode = field_value(f, "tool_choice.allowed_tools.mode");
    if (!read_word(json_str(mode), &form->choice))
        field_wrong(f, "tool_choice.allowed_tools.mode", "\"auto\" or \"required\"", mode);
    const json_t *names = field_value(f, "tool_choice.allowed_tools.tools");
    if (!json_is_array(names))
        field_wrong(f, "tool_choice.allowed_tools.tools", "an array", names);
    TRY(f->status);
    return keep_tools(f, names, form);
}

status tool_choice_read(fields *f, reply_form *form) {
    bool parallel = true;
    field_bool(f, "parallel_tool_calls", &parallel);
    form->parallel &= parallel;

    const json_t *given = field_value(f, "tool_choice");
    if (json_object_get(given, "allowed_tools")) {
        TRY(read_allowed(f, form));
    } else if (json_object_get(given, "function")) {
        form->choice = CHOICE_REQUIRED;
        form->parallel = false;
        TRY(keep_tools(f, json_pack("[O]", given), form));
    } else if (given && !read_word(json_str(given), &form->choice)) {
        field_wrong(f, "tool_choice",
                    "\"none\", \"auto\", \"required\" or an object with \"function\"", given);
    }
    TRY(f->status);
    if (form->choice == CHOICE_REQUIRED && !json_array_size(form->tools))
        return fail(f->d, ERR_INPUT, "'tool_choice' requires a call, but 'tools' has none to make");
    return OK;
}
