/* completion.c: OpenAI's text completions, as llama-server extends them. */
#include "server/openai/choices.h"
#include "server/prompt.h"
#include "server/routes.h"

/* Whole answers */

static void open_text(const generation *g, writer *w) {
    begin_choice(w, g, "text_completion");
    begin_string(w, "text");
}

static void add_to_text(const generation *g, const job_event *e, writer *w) {
    (void)g;
    continue_string(w, e->text);
    if (e->kind == EVENT_END)
        end_string(w);
}

static const answer_format whole_text = {
    .open = open_text, .event = add_to_text, .recall = recall_choice, .close = close_choice};

/* Streams */

static bool is_news(const generation *g, const job_event *e) {
    return e->kind == EVENT_PROGRESS || e->text.length || has_logprobs(g, e);
}

static void stream_text(const generation *g, const job_event *e, writer *w) {
    if (!is_news(g, e))
        return;
    begin_chunk(w, g, "text_completion");
    write_str(w, "text", e->kind == EVENT_PROGRESS ? (str){"", 0} : e->text);
    end_chunk(w, g, e);
}

static void close_text_stream(const generation *g, writer *w) {
    begin_chunk(w, g, "text_completion");
    write_text(w, "text", "");
    write_null(w, "logprobs");
    write_finish_reason(w, g);
    end_choices(w);
    if (!is_last_choice(g)) {
        end_event(w);
        return;
    }
    write_completion_usage(w, g);
    write_timings(w, &g->total);
    end_event(w);
    write_raw(w, DONE_EVENT);
}

static const answer_format text_stream = {.event = stream_text, .close = close_text_stream};

/* Requests */

static void refuse_legacy_fields(fields *f, const task *t) {
    bool echo = false;
    if (field_bool(f, "echo", &echo) && echo)
        field_unsupported(f, "echo", "the prompt in the answer");
    str suffix = {0};
    if (field_string(f, "suffix", &suffix) && suffix.length)
        field_unsupported(f, "suffix", "infill");
    int64_t best_of = 0;
    if (field_int(f, "best_of", 1, INT64_MAX, &best_of) && best_of > t->n_choices)
        field_unsupported(f, "best_of", "ranked choices");
}

status handle_openai_completion(request *r, const json_t *body, diag *d) {
    fields f = {.object = body, .d = d};
    task t;
    TRY(task_read(r, &f, &t));
    const json_t *logprobs = field_value(&f, "logprobs");
    int64_t top = 1;
    if (json_is_boolean(logprobs) ? json_is_true(logprobs)
                                  : field_int(&f, "logprobs", 0, MAX_TOP_LOGPROBS, &top)) {
        t.job.logprobs = true;
        t.job.top_logprobs = (uint32_t)top;
    }
    refuse_legacy_fields(&f, &t);
    TRY(f.status);
    TRY(prompts_read(r, &f, &t));
    return generation_start(r, &t, t.stream ? &text_stream : &whole_text, d);
}
