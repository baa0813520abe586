#include "server/openai/choices.h"

void write_completion_head(writer *w, const generation *g, const char *object) {
    begin_string(w, "id");
    write_raw(w, "chatcmpl-");
    write_raw(w, g->id);
    end_string(w);
    write_text(w, "object", object);
    write_int(w, "created", g->created);
    write_text(w, "model", g->service->model.name);
    write_text(w, "system_fingerprint", g->service->model.build);
}

void write_completion_usage(writer *w, const generation *g) {
    begin_object(w, "usage");
    write_int(w, "prompt_tokens", (int64_t)g->prompt_tokens);
    write_int(w, "completion_tokens", g->total.generated);
    write_int(w, "total_tokens", (int64_t)(g->prompt_tokens + g->total.generated));
    begin_object(w, "prompt_tokens_details");
    write_int(w, "cached_tokens", (int64_t)g->cached_tokens);
    end_object(w);
    end_object(w);
}

void write_finish_reason(writer *w, const generation *g) {
    bool stopped = g->reason == END_EOS || g->reason == END_STOP_STRING;
    const char *why = transcript_calls(g->transcript) ? "tool_calls" : "stop";
    write_text(w, "finish_reason", stopped ? why : "length");
}

/* Whole answers */

void begin_choice(writer *w, const generation *g, const char *object) {
    if (g->index == 0) {
        begin_object(w, NULL);
        write_completion_head(w, g, object);
        begin_array(w, "choices");
    }
    begin_object(w, NULL);
    write_int(w, "index", (int64_t)g->index);
}

bool recall_choice(const generation *g, size_t step, writer *w) {
    if (!g->task.job.logprobs) {
        write_null(w, "logprobs");
        return false;
    }
    if (step == 0)
        begin_object(w, "logprobs");
    if (recall_logprobs(w, "content", g, step))
        return true;
    end_object(w);
    return false;
}

void close_choice(const generation *g, writer *w) {
    write_finish_reason(w, g);
    end_object(w);
    if (!is_last_choice(g))
        return;
    end_array(w);
    write_completion_usage(w, g);
    write_timings(w, &g->total);
    end_object(w);
}

/* Streams */

void begin_chunk(writer *w, const generation *g, const char *object) {
    begin_event(w, NULL);
    write_completion_head(w, g, object);
    begin_array(w, "choices");
    begin_object(w, NULL);
    write_int(w, "index", (int64_t)g->index);
}

void end_choices(writer *w) {
    end_object(w);
    end_array(w);
}

bool has_logprobs(const generation *g, const job_event *e) {
    return e->kind == EVENT_TOKEN && g->task.job.logprobs;
}

void end_chunk(writer *w, const generation *g, const job_event *e) {
    if (has_logprobs(g, e) && g->n_parts == 0) {
        begin_object(w, "logprobs");
        write_event_logprobs(w, "content", g, e);
        end_object(w);
    } else {
        write_null(w, "logprobs");
    }
    write_null(w, "finish_reason");
    end_choices(w);
    write_event_extras(w, g, e);
    end_event(w);
}
