#include "server/responses/response.h"

#include "server/conversation.h"
#include "server/report.h"
#include "server/responses/request.h"
#include "server/routes.h"

#include <stdio.h>

response_progress *progress_of(const generation *g) {
    response_state *s = g->task.state;
    return &s->progress;
}

str tools_of(const generation *g) {
    const response_state *s = g->task.state;
    return (str){s->texts, s->tools_length};
}

void count_reasoning(const generation *g, const reply_part *part) {
    response_progress *p = progress_of(g);
    if (part->kind == PART_REASONING)
        p->reasoning_tokens += g->timings.generated - p->tokens_counted;
    p->tokens_counted = g->timings.generated;
}

static bool is_cut_off(const generation *g) {
    return g->reason == END_MAX_TOKENS || g->reason == END_CONTEXT;
}

const char *final_status(const generation *g) {
    return is_cut_off(g) ? "incomplete" : "completed";
}

void begin_response(writer *w, const char *key, const generation *g) {
    const response_state *s = g->task.state;
    char id[64];
    snprintf(id, sizeof id, "resp_%s", g->id);
    begin_object(w, key);
    write_text(w, "id", id);
    write_text(w, "object", "response");
    write_int(w, "created_at", g->created);
    write_text(w, "model", g->service->model.name);
    write_bool(w, "store", false);
    write_json(w, NULL, (str){s->texts + s->tools_length, s->echo_length});
    begin_array(w, "output");
}

void add_to_response(writer *w, const generation *g, item *it, const reply_part *part) {
    if (item_ends_at(it, part)) {
        if (it->kind != ITEM_NONE)
            end_item(w, it, "completed");
        item_advance(it, part, tools_of(g));
        begin_item(w, NULL, g, it);
    }
    continue_string(w, item_text(it, part));
}

static void write_usage(writer *w, const generation *g) {
    begin_object(w, "usage");
    write_int(w, "input_tokens", (int64_t)g->prompt_tokens);
    begin_object(w, "input_tokens_details");
    write_int(w, "cached_tokens", (int64_t)g->cached_tokens);
    write_int(w, "cache_write_tokens", 0);
    end_object(w);
    write_int(w, "output_tokens", g->total.generated);
    begin_object(w, "output_tokens_details");
    write_int(w, "reasoning_tokens", progress_of(g)->reasoning_tokens);
    end_object(w);
    write_int(w, "total_tokens", (int64_t)(g->prompt_tokens + g->total.generated));
    end_object(w);
}

void end_response(writer *w, const generation *g, const item *it) {
    if (it->kind != ITEM_NONE)
        end_item(w, it, final_status(g));
    end_array(w);
    write_text(w, "status", final_status(g));
    write_null(w, "error");
    write_json(w, "incomplete_details",
               str_from(is_cut_off(g) ? "{\"reason\":\"max_output_tokens\"}" : "null"));
    write_int(w, "completed_at", time(NULL));
    write_usage(w, g);
    write_timings(w, &g->total);
    end_object(w);
}

static void write_overflow(writer *w, const request *r, const refusal *why) {
    begin_object(w, "error");
    write_text(w, "code", OVERFLOW_CODE);
    write_text(w, "message", why->message);
    write_text(w, "type", "exceed_context_size_error");
    write_overflow_counts(w, r);
    end_object(w);
}

void write_responses_error(writer *w, const request *r, const refusal *why) {
    if (why->overflow)
        write_overflow(w, r, why);
    else
        write_error(w, r, why);
}

static void write_failure(writer *w, const char *code, const refusal *why) {
    begin_object(w, "error");
    write_text(w, "code", code);
    write_text(w, "message", why->message);
    end_object(w);
}

/* A router knows neither the response's id nor how many events it has had. */
void write_responses_last_event(writer *w, const request *r, const refusal *why) {
    (void)r;
    begin_typed_event(w, "response.failed");
    begin_object(w, "response");
    write_text(w, "object", "response");
    write_text(w, "status", "failed");
    write_json(w, "output", str_from("[]"));
    write_failure(w, why->http_status < 500 ? "invalid_prompt" : "server_error", why);
    end_object(w);
    end_event(w);
}

void write_bare_response(writer *w, const generation *g, const refusal *why) {
    begin_response(w, "response", g);
    end_array(w);
    write_text(w, "status", why ? "failed" : "in_progress");
    if (!why) {
        write_null(w, "error");
    } else if (why->overflow) {
        write_overflow(w, g->request, why);
    } else {
        write_failure(w, "server_error", why);
    }
    write_null(w, "incomplete_details");
    write_null(w, "usage");
    end_object(w);
}

/* Whole answers */

static void open_whole(const generation *g, writer *w) {
    *progress_of(g) = (response_progress){0};
    begin_response(w, NULL, g);
}

static void add_to_whole(const generation *g, const reply_part *part, writer *w) {
    count_reasoning(g, part);
    add_to_response(w, g, &progress_of(g)->live, part);
}

static void close_whole(const generation *g, writer *w) {
    end_response(w, g, &progress_of(g)->live);
}

static const answer_format whole = {.open = open_whole, .part = add_to_whole, .close = close_whole};

/* Requests */

static status make_state(request *r, const responses_request *asked, task *t, diag *d) {
    t->state_bytes = sizeof(response_state) + asked->tools.length + asked->echo.length;
    response_state *s = arena_alloc(&r->work.memory, t->state_bytes);
    if (!s)
        return request_too_large(d);
    s->tools_length = asked->tools.length;
    s->echo_length = asked->echo.length;
    memcpy(s->texts, asked->tools.data, s->tools_length);
    memcpy(s->texts + s->tools_length, asked->echo.data, s->echo_length);
    t->state = s;
    return OK;
}

status handle_responses(request *r, const json_t *body, diag *d) {
    responses_request asked;
    TRY(responses_translate(r, body, &asked, d));
    task t;
    TRY(conversation_read(r, &asked.chat, &t));
    TRY(make_state(r, &asked, &t, d));
    status result = generation_start(r, &t, t.stream ? &responses_stream : &whole, d);
    /* Codex knows an overflow only as an event of the stream. */
    if (result == ERR_CONTEXT && t.stream && !r->generation)
        return generation_stream_error(r, &t, &responses_stream, d);
    return result;
}

status handle_responses_count(request *r, const json_t *body, diag *d) {
    responses_request asked;
    TRY(responses_translate(r, body, &asked, d));
    return handle_input_tokens(r, asked.chat.object, d);
}
