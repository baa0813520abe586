#include "chat/messages.h"

#include "base/chars.h"
#include "base/json_measure.h"

#include <inttypes.h>
#include <stdio.h>

#define MAX_ROLE_BYTES 32
#define MAX_ARGUMENT_DEPTH 64
#define SHORT_ID_BYTES 9

status messages_check_memory(const arena *memory, diag *d) {
    if (!memory->exhausted)
        return OK;
    return fail(
        d, ERR_MEMORY,
        "the conversation is too large to render in %zu KiB; send fewer or shorter messages",
        (size_t)(memory->capacity / KIB));
}

static void set_text(json_t *object, const char *key, str text) {
    json_object_set_new(object, key, json_stringn_nocheck(text.data, text.length));
}

static str role_of(const json_t *message) {
    return json_str(json_object_get(message, "role"));
}

bool message_is(const json_t *message, const char *role) {
    return str_is(role_of(message), role);
}

bool message_is_system(const json_t *message) {
    return message_is(message, "system") || message_is(message, "developer");
}

str message_content(const json_t *message) {
    return json_str(json_object_get(message, "content"));
}

void message_set(json_t *message, const char *key, str first, const char *between, str last,
                 arena *memory) {
    strbuf text = {.memory = memory};
    strbuf_add(&text, first);
    strbuf_puts(&text, between);
    strbuf_add(&text, last);
    set_text(message, key, strbuf_str(&text));
}

void message_append(json_t *message, str text, arena *memory) {
    str before = message_content(message);
    message_set(message, "content", before, before.length ? "\n\n" : "", text, memory);
}

json_t *copy_without_nulls(json_t *object) {
    json_t *copy = json_object();
    const char *key;
    json_t *member;
    json_object_foreach(object, key, member) {
        if (!json_is_null(member))
            json_object_set_nocheck(copy, key, member);
    }
    return copy;
}

static bool names_role(str source, str role) {
    if (role.length == 0 || role.length > MAX_ROLE_BYTES)
        return false;
    for (const char *quote = "'\""; *quote; quote++) {
        char quoted[MAX_ROLE_BYTES + 3];
        snprintf(quoted, sizeof quoted, "%c%.*s%c", *quote, STR_ARG(role), *quote);
        if (str_contains(source, quoted))
            return true;
    }
    return false;
}

/* Errors from here on start in mid-sentence: the caller puts the message's place before them. */

static status prepare_role(json_t *message, const message_rules *rules, diag *d) {
    str role = role_of(message);
    if (str_is(role, "system") || str_is(role, "user") || str_is(role, "assistant") ||
        str_is(role, "tool") || names_role(rules->source, role))
        return OK;
    if (str_is(role, "developer")) {
        set_text(message, "role", str_from("system"));
        return OK;
    }
    /* Most templates would drop the message without a word. */
    return fail(d, ERR_INPUT,
                ".role must be \"system\", \"developer\", \"user\", \"assistant\" or \"tool\"");
}

static status part_text(const json_t *part, size_t index, str *text, diag *d) {
    str type = json_str(json_object_get(part, "type"));
    if (type.length == 0)
        return fail(d, ERR_INPUT, ".content[%zu] must be an object with a \"type\"", index);
    const char *key = str_is(type, "refusal") ? "refusal" : "text";
    if (!str_is(type, key)) {
        type.length = chars_offset(type, 40);
        return fail(d, ERR_INPUT,
                    ".content[%zu] has the type \"%.*s\", but keel reads only text; leave out "
                    "images, audio and files",
                    index, STR_ARG(type));
    }
    if (!json_is_string(json_object_get(part, key)))
        return fail(d, ERR_INPUT, ".content[%zu].%s must be a string", index, key);
    *text = json_str(json_object_get(part, key));
    return OK;
}

static status prepare_content(json_t *message, arena *memory, diag *d) {
    const json_t *content = json_object_get(message, "content");
    if (json_is_string(content))
        return OK;
    bool optional = message_is(message, "assistant") || message_is(message, "tool");
    if (content ? !json_is_array(content) : !optional)
        return fail(d, ERR_INPUT, ".content must be a string or a list of parts");
    strbuf joined = {.memory = memory};
    for (size_t i = 0; i < json_array_size(content); i++) {
        str text;
        TRY(part_text(json_array_get(content, i), i, &text, d));
        strbuf_puts(&joined, i ? "\n" : "");
        strbuf_add(&joined, text);
    }
    set_text(message, "content", strbuf_str(&joined));
    return OK;
}

/* Reasoning goes by three names, and templates read the first two. */
static status prepare_reasoning(json_t *message, diag *d) {
    static const char *const names[] = {"reasoning_content", "thinking", "reasoning"};
    for (size_t i = 0; i < COUNT(names); i++) {
        json_t *reasoning = json_object_get(message, names[i]);
        if (!reasoning)
            continue;
        if (!json_is_string(reasoning))
            return fail(d, ERR_INPUT, ".%s must be a string", names[i]);
        json_object_set(message, names[0], reasoning);
        if (!json_object_get(message, names[1]))
            json_object_set(message, names[1], reasoning);
        break;
    }
    return OK;
}

/* Gives NULL for text that is not JSON. */
static status parse_arguments(str text, arena *memory, json_t **parsed, diag *d) {
    json_needs needs = json_measure(text);
    if (needs.depth > MAX_ARGUMENT_DEPTH)
        return fail(d, ERR_INPUT, "arguments is nested more than %d deep", MAX_ARGUMENT_DEPTH);
    memory->exhausted |= needs.bytes > memory->capacity - memory->used;
    TRY(messages_check_memory(memory, d));
    status result = json_parse(text, "arguments", parsed, d);
    return result == ERR_INPUT ? OK : result;
}

static status prepare_arguments(json_t *function, const message_rules *rules, arena *memory,
                                diag *d) {
    json_t *given = json_object_get(function, "arguments");
    json_t *parsed = given;
    str text = chars_strip(json_str(given), NULL, SIDE_BOTH);
    if (!given || json_is_string(given))
        TRY(parse_arguments(text, memory, &parsed, d));
    /* Clients send back a call that was cut off, in every later request. It counts as empty. */
    bool is_missing = !parsed;
    if (is_missing)
        parsed = json_object();
    if (!json_is_object(parsed))
        return fail(d, ERR_INPUT, "arguments must be a JSON object");
    if (!rules->string_arguments)
        json_object_set(function, "arguments", parsed);
    else if (is_missing || !text.length)
        json_object_set_new(function, "arguments", json_string(json_dumps(parsed, 0)));
    return OK;
}

/* Equal ids stay equal, so a result still finds its call. */
static void shorten_id(json_t *object, const char *key, const message_rules *rules) {
    str id = json_str(json_object_get(object, key));
    if (!rules->short_ids || id.length == SHORT_ID_BYTES)
        return;
    uint64_t hash = 0;
    for (size_t i = 0; i < id.length; i++)
        hash = (hash + (uint8_t)id.data[i]) * 0x9e3779b97f4a7c15U;
    char digits[17];
    snprintf(digits, sizeof digits, "%016" PRIx64, hash);
    set_text(object, key, (str){digits, SHORT_ID_BYTES});
}

static void move_content_to_reasoning(json_t *message, arena *memory) {
    str reasoning = json_str(json_object_get(message, "thinking"));
    if (!reasoning.length || !message_content(message).length)
        return;
    message_set(message, "thinking", reasoning, "\n\n", message_content(message), memory);
    json_object_set(message, "reasoning_content", json_object_get(message, "thinking"));
    set_text(message, "content", str_from(""));
}

static status prepare_tool_calls(json_t *message, const message_rules *rules, arena *memory,
                                 diag *d) {
    const json_t *calls = json_object_get(message, "tool_calls");
    if (calls && !json_is_array(calls))
        return fail(d, ERR_INPUT, ".tool_calls must be a list");
    if (json_array_size(calls) == 0) {
        json_object_del(message, "tool_calls");
        return OK;
    }
    json_t *prepared = json_array();
    for (size_t i = 0; i < json_array_size(calls); i++) {
        json_t *given = json_object_get(json_array_get(calls, i), "function");
        if (!json_is_string(json_object_get(given, "name")))
            return fail(d, ERR_INPUT, ".tool_calls[%zu].function.name must be a string", i);
        json_t *call = copy_without_nulls(json_array_get(calls, i));
        json_t *function = copy_without_nulls(given);
        TRY(messages_check_memory(memory, d));
        if (prepare_arguments(function, rules, memory, d) != OK)
            return fail(d, ERR_INPUT, ".tool_calls[%zu].function.%s", i, d->text);
        json_object_set(call, "function", function);
        shorten_id(call, "id", rules);
        json_array_append(prepared, call);
    }
    if (rules->one_text_with_calls)
        move_content_to_reasoning(message, memory);
    json_object_set(message, "tool_calls", prepared);
    return OK;
}

static status prepare_message(json_t *given, const message_rules *rules, arena *memory,
                              json_t **message, diag *d) {
    if (!json_is_object(given))
        return fail(d, ERR_INPUT, " must be an object with a role and content");
    *message = copy_without_nulls(given);
    TRY(prepare_role(*message, rules, d));
    TRY(prepare_content(*message, memory, d));
    TRY(prepare_reasoning(*message, d));
    if (message_is(*message, "tool"))
        shorten_id(*message, "tool_call_id", rules);
    return prepare_tool_calls(*message, rules, memory, d);
}

status messages_prepare(const json_t *messages, const message_rules *rules, arena *memory,
                        json_t **prepared, diag *d) {
    if (json_array_size(messages) == 0)
        return fail(d, ERR_INPUT, "'messages' must be a list of at least one message");
    *prepared = json_array();
    for (size_t i = 0; i < json_array_size(messages); i++) {
        json_t *message = NULL;
        status result = prepare_message(json_array_get(messages, i), rules, memory, &message, d);
        TRY(messages_check_memory(memory, d));
        if (result != OK)
            return fail(d, result, "messages[%zu]%s", i, d->text);
        json_array_append(*prepared, message);
    }
    return messages_check_memory(memory, d);
}
