/* chat.c: from a conversation to its prompt, and to the form in which its reply will open. */
#include "base/chars.h"
#include "chat/template.h"
#include "chat/tool_list.h"
#include "chat/tool_text.h"

/* Marks where a continued message ends. Its space shows whether the template trims text. */
#define END_WORD "KEELENDOFOPENTURN"
#define END_MARK END_WORD " "

static const chat_template *template_for(const chat_template *t, const chat_input *in) {
    return t->tool_use && json_array_size(in->tools) ? t->tool_use : t;
}

static json_t *last_message(const chat_input *in) {
    return json_array_get(in->messages, json_array_size(in->messages) - 1);
}

static bool is_continued(const chat_input *in) {
    return in->continue_final_message && message_is(last_message(in), "assistant");
}

static void mark_end(json_t *message, arena *memory) {
    str content = message_content(message);
    str reasoning = json_str(json_object_get(message, "reasoning_content"));
    if (content.length || !reasoning.length) {
        message_set(message, "content", content, END_MARK, str_from(""), memory);
        return;
    }
    message_set(message, "reasoning_content", reasoning, END_MARK, str_from(""), memory);
    json_object_set(message, "thinking", json_object_get(message, "reasoning_content"));
}

/* Renders up to the end of the last message's text, without what would close its turn. */
static status render_open_turn(const chat_template *t, chat_input in, arena *memory, str *prompt,
                               diag *d) {
    mark_end(last_message(&in), memory);
    in.add_generation_prompt = false;
    TRY(template_render(t, &in, memory, prompt, d));

    size_t end = str_find_last(*prompt, str_from(END_WORD));
    if (end == SIZE_MAX)
        return fail(d, ERR_INPUT,
                    "the chat template leaves out the last message, so it cannot be continued; end "
                    "with a user message");
    bool trims = !str_starts_with(str_cut(*prompt, end, prompt->length), END_MARK);
    prompt->length = end;
    if (trims)
        *prompt = chars_strip(*prompt, NULL, SIDE_RIGHT);
    return OK;
}

static json_t *spell_out_tools(const chat_template *t, json_t *messages, const json_t *tools,
                               arena *memory) {
    if (!t->caps.tools && json_array_size(tools))
        describe_tools(messages, tools, t->calls, memory);
    if (t->caps.tool_calls)
        return messages;
    calls_to_text(messages, t->calls, memory);
    return t->caps.tools ? messages : results_to_text(messages, memory);
}

static status render_request(const chat_template *t, chat_input in, arena *memory, str *prompt,
                             diag *d) {
    if (in.variables && !json_is_null(in.variables) && !json_is_object(in.variables))
        return fail(d, ERR_INPUT, "'chat_template_kwargs' must be an object");
    json_t *messages;
    TRY(messages_prepare(in.messages, &t->rules, memory, &messages, d));
    TRY(tool_list_check(in.tools, d));
    if (is_continued(&in) && json_array_size(json_object_get(last_message(&in), "tool_calls")))
        return fail(
            d, ERR_INPUT,
            "the last message has tool calls, so it cannot be continued; add their results");
    messages = spell_out_tools(t, messages, in.tools, memory);
    in.messages = messages_place_system(messages, &t->rules, memory);
    if (is_continued(&in))
        return render_open_turn(t, in, memory, prompt, d);
    return template_render(t, &in, memory, prompt, d);
}

status chat_render(const chat_template *t, const chat_input *in, arena *memory, str *prompt,
                   diag *d) {
    size_t mark = memory->used;
    arena *previous = json_bind(memory);
    str text;
    status result = render_request(template_for(t, in), *in, memory, &text, d);
    json_bind(previous);
    memory->used = mark;
    if (result != OK)
        return result;

    /* Only the prompt stays, where the prepared messages were. */
    char *kept = memmove(memory->base + mark, text.data, text.length);
    kept[text.length] = 0;
    memory->used += text.length + 1;
    *prompt = (str){kept, text.length};
    return OK;
}

/* The reply */

static bool is_left_open(const thought_syntax *s, str text) {
    size_t opened = str_find_last(text, str_from(s->open));
    return opened != SIZE_MAX && !str_contains(str_cut(text, opened, text.length), s->close);
}

static reply_opening find_opening(const thought_syntax *s, const chat_input *in, str prompt) {
    str end = chars_strip(prompt, NULL, SIDE_RIGHT);
    if (str_ends_with(end, s->open))
        return is_continued(in) ? OPENING_AMID_REASONING : OPENING_IN_REASONING;
    if (!s->next && str_ends_with(end, s->close))
        return OPENING_AFTER_REASONING;
    if (!is_continued(in))
        return OPENING_FRESH;
    /* A marker further back may be one that the user quoted. */
    const json_t *last = last_message(in);
    bool has_content =
        message_content(last).length || json_array_size(json_object_get(last, "content"));
    bool may_be_open = !has_content || is_left_open(s, message_content(last));
    if (may_be_open && is_left_open(s, prompt))
        return OPENING_AMID_REASONING;
    return has_content || s->next ? OPENING_AMID_CONTENT : OPENING_FRESH;
}

reply_form chat_reply_form(const chat_template *t, const chat_input *in, str prompt) {
    t = template_for(t, in);
    const thought_syntax *thoughts = t->thoughts ? t->thoughts : usual_thought_syntax();
    return (reply_form){.calls = t->calls,
                        .thoughts = thoughts,
                        .reasons = t->thoughts != NULL,
                        .opening = find_opening(thoughts, in, prompt),
                        .budget = -1,
                        .tools = in->tools,
                        .parallel = t->caps.parallel_tool_calls || !t->caps.tool_calls};
}
