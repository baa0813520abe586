#include "server/anthropic/anthropic.h"
#include "server/conversation.h"
#include "server/report.h"
#include "server/routes.h"

#include <stdio.h>

typedef enum { BLOCK_THINKING, BLOCK_TEXT, BLOCK_TOOL_USE } block_kind;

static const struct {
    const char *type, *delta_type, *text_key;
} blocks[] = {
    [BLOCK_THINKING] = {"thinking", "thinking_delta", "thinking"},
    [BLOCK_TEXT] = {"text", "text_delta", "text"},
    [BLOCK_TOOL_USE] = {"tool_use", "input_json_delta", "partial_json"},
};

/* Follows a JSON text far enough to know whether it has ended. */
typedef struct {
    size_t depth;
    bool has_begun, in_string, escaped;
} json_nesting;

typedef struct {
    uint32_t n_blocks; /* begun so far; the last is open */
    block_kind kind;
    uint32_t call;

    /* Whole answers */
    json_nesting arguments; /* of the newest call */
    uint64_t broken_calls;  /* before that one: each has its call_bit */
} message;

static block_kind kind_of(const reply_part *part) {
    if (part->kind == PART_REASONING)
        return BLOCK_THINKING;
    return part->kind == PART_CONTENT ? BLOCK_TEXT : BLOCK_TOOL_USE;
}

static bool begins_block(const message *m, const reply_part *part) {
    return !m->n_blocks || part->kind == PART_CALL || kind_of(part) != m->kind;
}

/* What both write */

static void write_head(writer *w, const generation *g) {
    char id[64];
    snprintf(id, sizeof id, "msg_%s", g->id);
    write_text(w, "id", id);
    write_text(w, "type", "message");
    write_text(w, "role", "assistant");
    write_text(w, "model", g->service->model.name);
}

static void begin_block(writer *w, const char *key, const generation *g, const reply_part *part) {
    message *m = g->task.state;
    m->n_blocks++;
    m->kind = kind_of(part);
    m->call = part->call;
    begin_object(w, key);
    write_text(w, "type", blocks[m->kind].type);
    if (m->kind == BLOCK_THINKING)
        write_text(w, "signature", "");
    if (m->kind == BLOCK_TOOL_USE) {
        write_call_id(w, "id", g, part->call);
        write_str(w, "name", part->text);
    }
}

static void write_no_input(writer *w) {
    write_json(w, "input", str_from("{}"));
}

static const char *stop_reason(const generation *g) {
    if (g->reason == END_MAX_TOKENS)
        return "max_tokens";
    if (g->reason == END_CONTEXT)
        return "model_context_window_exceeded";
    if (g->reason == END_STOP_STRING)
        return "stop_sequence";
    return transcript_calls(g->transcript) ? "tool_use" : "end_turn";
}

static void write_ending(writer *w, const generation *g) {
    write_text(w, "stop_reason", stop_reason(g));
    if (g->reason == END_STOP_STRING)
        write_str(w, "stop_sequence", g->stop);
    else
        write_null(w, "stop_sequence");
}

/* Here, unlike in OpenAI's dialects, the input tokens leave out the cached ones. */
static void write_usage(writer *w, const generation *g) {
    begin_object(w, "usage");
    write_int(w, "input_tokens", (int64_t)(g->prompt->tokens.count - g->cached_tokens));
    write_int(w, "cache_creation_input_tokens", 0);
    write_int(w, "cache_read_input_tokens", (int64_t)g->cached_tokens);
    write_int(w, "output_tokens", g->total.generated);
    end_object(w);
}

static const char *error_type(unsigned http_status) {
    switch (http_status) {
    case 413:
        return "request_too_large";
    case 503:
        return "overloaded_error";
    default:
        return http_status >= 500 ? "api_error" : client_error_type(http_status);
    }
}

void write_anthropic_error(writer *w, const request *r, const refusal *why) {
    write_text(w, "type", "error");
    begin_object(w, "error");
    write_int(w, "code", why->http_status);
    write_text(w, "type", error_type(why->http_status));
    char lead[96] = "";
    if (why->overflow) { /* Claude Code reads these words and numbers, and then compacts. */
        snprintf(lead, sizeof lead, "prompt is too long: %zu tokens > %u maximum; ",
                 r->prompt_tokens, r->service->info->plan.slot_context - 1);
        write_overflow_counts(w, r);
    }
    begin_string(w, "message");
    write_raw(w, lead);
    continue_string(w, str_from(why->message));
    end_string(w);
    end_object(w);
}

/* Whole answers. A call's input is an object here, not a string, so one that broke off would
 * spoil the reply's own JSON. That is known only at the end, so the blocks are written then. */

static void follow(json_nesting *n, str text) {
    for (size_t i = 0; i < text.length; i++) {
        char c = text.data[i];
        if (n->in_string) {
            n->in_string = n->escaped || c != '"';
            n->escaped = !n->escaped && c == '\\';
        } else {
            n->in_string = c == '"';
            n->has_begun |= c == '{';
            n->depth += c == '{';
            n->depth -= c == '}';
        }
    }
}

static uint64_t call_bit(uint32_t call) {
    return UINT64_C(1) << MIN(call, 63); /* Later calls share the last. */
}

static void judge_call(message *m, uint32_t call) {
    if (m->arguments.depth || !m->arguments.has_begun)
        m->broken_calls |= call_bit(call);
    m->arguments = (json_nesting){0};
}

static bool is_broken(const message *m) {
    return m->broken_calls & call_bit(m->call);
}

static void open_whole(const generation *g, writer *w) {
    *(message *)g->task.state = (message){0};
    begin_object(w, NULL);
    write_head(w, g);
    begin_array(w, "content");
}

static void watch_part(const generation *g, const reply_part *part, writer *w) {
    (void)w;
    message *m = g->task.state;
    if (part->kind == PART_CALL && part->call)
        judge_call(m, part->call - 1);
    if (part->kind == PART_ARGUMENTS)
        follow(&m->arguments, part->text);
}

static void end_whole_block(writer *w, const message *m) {
    if (!m->n_blocks)
        return;
    if (m->kind != BLOCK_TOOL_USE)
        end_string(w);
    end_object(w);
}

static bool recall_block(const generation *g, size_t step, writer *w) {
    message *m = g->task.state;
    if (step == 0 && transcript_calls(g->transcript))
        judge_call(m, transcript_calls(g->transcript) - 1);
    if (step == 0)
        transcript_rewind(g->transcript);
    reply_part part;
    if (!transcript_replay(g->transcript, &part))
        return false;
    if (begins_block(m, &part)) {
        end_whole_block(w, m);
        begin_block(w, NULL, g, &part);
        if (m->kind != BLOCK_TOOL_USE)
            begin_string(w, blocks[m->kind].text_key);
        else if (is_broken(m))
            write_no_input(w);
        else
            write_json(w, "input", (str){0});
    }
    if (m->kind != BLOCK_TOOL_USE)
        continue_string(w, part.text);
    else if (part.kind == PART_ARGUMENTS && !is_broken(m))
        continue_json(w, part.text);
    return true;
}

static void close_whole(const generation *g, writer *w) {
    end_whole_block(w, g->task.state);
    end_array(w);
    write_ending(w, g);
    write_usage(w, g);
    write_timings(w, &g->total);
    end_object(w);
}

static const answer_format whole = {
    .open = open_whole, .part = watch_part, .recall = recall_block, .close = close_whole};

/* Streams */

static void open_stream(const generation *g, writer *w) {
    *(message *)g->task.state = (message){0};
    begin_typed_event(w, "message_start");
    begin_object(w, "message");
    write_head(w, g);
    write_json(w, "content", str_from("[]"));
    write_null(w, "stop_reason");
    write_null(w, "stop_sequence");
    write_usage(w, g); /* What is cached is not known yet: message_delta corrects it. */
    end_object(w);
    end_event(w);
}

static void write_delta(writer *w, const message *m, const char *type, const char *key, str text) {
    begin_typed_event(w, "content_block_delta");
    write_int(w, "index", m->n_blocks - 1);
    begin_object(w, "delta");
    write_text(w, "type", type);
    write_str(w, key, text);
    end_object(w);
    end_event(w);
}

static void stop_block(writer *w, const message *m) {
    if (!m->n_blocks)
        return;
    if (m->kind == BLOCK_THINKING)
        write_delta(w, m, "signature_delta", "signature", str_from(""));
    begin_typed_event(w, "content_block_stop");
    write_int(w, "index", m->n_blocks - 1);
    end_event(w);
}

static void stream_part(const generation *g, const reply_part *part, writer *w) {
    const message *m = g->task.state;
    if (begins_block(m, part)) {
        stop_block(w, m);
        begin_typed_event(w, "content_block_start");
        write_int(w, "index", m->n_blocks);
        begin_block(w, "content_block", g, part);
        if (m->kind == BLOCK_TOOL_USE)
            write_no_input(w);
        else
            write_text(w, blocks[m->kind].text_key, "");
        end_object(w);
        end_event(w);
    }
    if (part->kind != PART_CALL)
        write_delta(w, m, blocks[m->kind].delta_type, blocks[m->kind].text_key, part->text);
}

static void close_stream(const generation *g, writer *w) {
    stop_block(w, g->task.state);
    begin_typed_event(w, "message_delta");
    begin_object(w, "delta");
    write_ending(w, g);
    end_object(w);
    write_usage(w, g);
    write_timings(w, &g->total);
    end_event(w);
    begin_typed_event(w, "message_stop");
    end_event(w);
}

static void write_ping(const generation *g, writer *w) {
    (void)g;
    begin_typed_event(w, "ping");
    end_event(w);
}

static void write_error_event(const generation *g, const refusal *why, writer *w) {
    begin_event(w, "error");
    write_anthropic_error(w, g->request, why);
    end_event(w);
}

static const answer_format stream = {.open = open_stream,
                                     .part = stream_part,
                                     .close = close_stream,
                                     .ping = write_ping,
                                     .error = write_error_event};

status handle_anthropic_messages(request *r, const json_t *body, diag *d) {
    fields chat;
    TRY(anthropic_translate(r, body, &chat, d));
    task t;
    TRY(conversation_read(r, &chat, &t));
    message state = {0};
    t.state = &state;
    t.state_bytes = sizeof state;
    return generation_start(r, &t, t.stream ? &stream : &whole, d);
}

static void write_count(const request *r, const void *subject, writer *w) {
    (void)r;
    const size_t *count = subject;
    begin_object(w, NULL);
    write_int(w, "input_tokens", (int64_t)*count);
    end_object(w);
}

status handle_anthropic_count(request *r, const json_t *body, diag *d) {
    fields chat;
    TRY(anthropic_translate(r, body, &chat, d));
    token_list tokens = {0};
    TRY(conversation_tokens(r, &chat, &tokens));
    return request_reply(r, write_count, &tokens.count, d);
}
