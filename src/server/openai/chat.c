/* chat.c: OpenAI's chat completions, as llama-server extends them. */
#include "server/conversation.h"
#include "server/openai/choices.h"
#include "server/routes.h"

/* Leaves the call's "arguments" open. */
static void begin_call(writer *w, const generation *g, const reply_part *part) {
    write_call_id(w, "id", g, part->call);
    write_text(w, "type", "function");
    begin_object(w, "function");
    write_str(w, "name", part->text);
    begin_string(w, "arguments");
}

static void end_call(writer *w) {
    end_string(w);
    end_object(w);
    end_object(w);
}

/* Whole answers */

/* A message's content is written as it comes. Its other fields each go through the reply again. */
typedef struct {
    enum { FIELD_CONTENT, FIELD_REASONING, FIELD_CALLS, FIELD_NONE } field;
    bool is_begun;
    size_t steps; /* of recall, that went to the message */
} message_progress;

static void open_message(const generation *g, writer *w) {
    *(message_progress *)g->task.state = (message_progress){0};
    begin_choice(w, g, "chat.completion");
    begin_object(w, "message");
    write_text(w, "role", "assistant");
    begin_string(w, "content");
}

static void add_to_message(const generation *g, const reply_part *part, writer *w) {
    (void)g;
    if (part->kind == PART_CONTENT)
        continue_string(w, part->text);
}

static void add_to_field(const generation *g, const reply_part *part, writer *w) {
    message_progress *p = g->task.state;
    bool is_call = part->kind == PART_CALL || part->kind == PART_ARGUMENTS;
    if (p->field == FIELD_CALLS ? !is_call : part->kind != PART_REASONING)
        return;
    if (part->kind == PART_CALL) {
        if (p->is_begun)
            end_call(w);
        else
            begin_array(w, "tool_calls");
        begin_object(w, NULL);
        begin_call(w, g, part);
    } else {
        if (!p->is_begun)
            begin_string(w, "reasoning_content");
        continue_string(w, part->text);
    }
    p->is_begun = true;
}

static void next_field(const generation *g, writer *w) {
    message_progress *p = g->task.state;
    if (p->field == FIELD_CALLS && p->is_begun) {
        end_call(w);
        end_array(w);
    } else if (p->field == FIELD_CONTENT || p->is_begun) {
        end_string(w);
    }
    p->is_begun = false;
    if (++p->field == FIELD_NONE)
        end_object(w);
    transcript_rewind(g->transcript);
}

static bool recall_message(const generation *g, size_t step, writer *w) {
    message_progress *p = g->task.state;
    if (p->field == FIELD_NONE)
        return recall_choice(g, step - p->steps, w);
    p->steps++;
    reply_part part;
    if (p->field != FIELD_CONTENT && transcript_replay(g->transcript, &part))
        add_to_field(g, &part, w);
    else
        next_field(g, w);
    return true;
}

static const answer_format whole_chat = {
    .open = open_message, .part = add_to_message, .recall = recall_message, .close = close_choice};

/* Streams */

#define CHAT_CHUNK "chat.completion.chunk"

static void open_chat_stream(const generation *g, writer *w) {
    begin_chunk(w, g, CHAT_CHUNK);
    begin_object(w, "delta");
    write_text(w, "role", "assistant");
    write_null(w, "content");
    end_object(w);
    write_null(w, "finish_reason");
    end_choices(w);
    end_event(w);
}

static void write_call_delta(writer *w, const generation *g, const reply_part *part) {
    begin_array(w, "tool_calls");
    begin_object(w, NULL);
    write_int(w, "index", part->call);
    if (part->kind == PART_CALL) {
        begin_call(w, g, part);
    } else {
        begin_object(w, "function");
        begin_string(w, "arguments");
        continue_string(w, part->text);
    }
    end_call(w);
    end_array(w);
}

static void stream_part(const generation *g, const reply_part *part, writer *w) {
    begin_chunk(w, g, CHAT_CHUNK);
    begin_object(w, "delta");
    if (part->kind == PART_REASONING || part->kind == PART_CONTENT)
        write_str(w, part->kind == PART_CONTENT ? "content" : "reasoning_content", part->text);
    else
        write_call_delta(w, g, part);
    end_object(w);
    end_chunk(w, g, &g->event);
}

/* For an event that had no part to carry its progress or logprobs. */
static void stream_chat(const generation *g, const job_event *e, writer *w) {
    if (g->n_parts || (e->kind != EVENT_PROGRESS && !has_logprobs(g, e)))
        return;
    begin_chunk(w, g, CHAT_CHUNK);
    begin_object(w, "delta");
    write_null(w, "content");
    end_object(w);
    end_chunk(w, g, e);
}

static void close_chat_stream(const generation *g, writer *w) {
    begin_chunk(w, g, CHAT_CHUNK);
    begin_object(w, "delta");
    end_object(w);
    write_finish_reason(w, g);
    end_choices(w);
    if (!is_last_choice(g)) {
        end_event(w);
        return;
    }
    if (g->task.include_usage) {
        end_event(w);
        begin_event(w, NULL);
        write_completion_head(w, g, CHAT_CHUNK);
        begin_array(w, "choices");
        end_array(w);
        write_completion_usage(w, g);
    }
    write_timings(w, &g->total);
    end_event(w);
    write_raw(w, DONE_EVENT);
}

static const answer_format chat_stream = {.open = open_chat_stream,
                                          .part = stream_part,
                                          .event = stream_chat,
                                          .close = close_chat_stream};

/* Requests */

static void read_chat_logprobs(fields *f, job_request *asked) {
    bool wanted = false;
    field_bool(f, "logprobs", &wanted);
    int64_t top = MAX_TOP_LOGPROBS;
    if (field_int(f, "top_logprobs", 0, MAX_TOP_LOGPROBS, &top) && top > 0 && !wanted)
        field_wrong(f, "logprobs", "true if 'top_logprobs' is given", field_value(f, "logprobs"));
    if (wanted) {
        asked->logprobs = true;
        asked->top_logprobs = (uint32_t)top;
    }
}

status handle_openai_chat(request *r, const json_t *body, diag *d) {
    fields f = {.object = body, .d = d};
    task t;
    TRY(conversation_read(r, &f, &t));
    read_chat_logprobs(&f, &t.job);
    const json_t *functions = NULL;
    if (field_array(&f, "functions", &functions) && json_array_size(functions))
        field_unsupported(&f, "functions", "the form of calls that 'tools' replaced");
    if (field_value(&f, "audio"))
        field_unsupported(&f, "audio", "speech");
    TRY(f.status);
    message_progress progress = {0};
    t.state = &progress;
    t.state_bytes = sizeof progress;
    return generation_start(r, &t, t.stream ? &chat_stream : &whole_chat, d);
}
