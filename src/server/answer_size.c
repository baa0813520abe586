#include "server/answer_size.h"

/* How much may gather before it is sent. An unstreamed answer below this has a Content-Length,
 * and can still become an error. */
#define STREAM_BATCH_BYTES (8 * KIB)
#define WHOLE_BATCH_BYTES (64 * KIB)

size_t batch_bytes(const task *t) {
    return t->stream ? STREAM_BATCH_BYTES : WHOLE_BATCH_BYTES;
}

size_t record_width(const task *t) {
    return 1 + (size_t)t->job.top_logprobs;
}

uint64_t record_bytes(const generation *g) {
    const task *t = &g->task;
    if (!g->format->recall || !(t->job.logprobs || t->return_tokens))
        return 0;
    return task_most_tokens(g->service, t) * record_width(t) * sizeof(token_logprob);
}

/* The prompt that takes most room where an answer repeats it. */
static const prompt *widest_prompt(const task *t) {
    const prompt *widest = t->prompts;
    size_t most = 0;
    for (const prompt *p = t->prompts; p < t->prompts + t->n_prompts; p++) {
        writer w = {0};
        continue_string(&w, p->text);
        widest = w.length > most ? p : widest;
        most = MAX(most, w.length);
    }
    return widest;
}

/* What the format writes around a choice, which may repeat the prompt and the settings. The first
 * choice opens the reply and the last ends it, so no other is larger. */
static uint64_t frame_bytes(generation trial) {
    const job_event end = {.kind = EVENT_END, .text = {"?", 1}};
    const size_t indices[] = {0, trial.task.n_prompts * trial.task.n_choices - 1};
    trial.prompt = widest_prompt(&trial.task);
    uint64_t most = 0;
    for (size_t i = 0; i < COUNT(indices); i++) {
        trial.index = indices[i];
        writer w = {0};
        if (trial.format->open)
            trial.format->open(&trial, &w);
        for (part_kind kind = 0; trial.format->part && kind <= PART_ARGUMENTS; kind++)
            trial.format->part(&trial, &(reply_part){.kind = kind, .text = end.text}, &w);
        if (trial.format->event)
            trial.format->event(&trial, &end, &w);
        trial.format->close(&trial, &w);
        most = MAX(most, w.length);
    }
    return most;
}

/* The most that one turn of the loop can write. */
static uint64_t step_bytes(const generation *g) {
    uint64_t piece = tokenizer_describe(g->service->info->tokenizer)->max_piece_bytes;
    /* An event's text is what was held back and a piece, any byte of which may be U+FFFD by now.
     * The stop string that matched may be named as well. */
    uint64_t text = (MAX_STOP_BYTES + 3 * (piece + 4) + MAX_STOP_BYTES) * MAX_ESCAPE_BYTES;
    /* A logprob shows its piece as a string, and as numbers of up to four characters. */
    uint64_t logprob = piece * (MAX_ESCAPE_BYTES + 4) + 128;
    uint64_t numbers = 2 * KIB; /* which the measured frame has as zeros, or not at all */
    return frame_bytes(*g) + text + record_width(&g->task) * logprob + numbers;
}

uint64_t answer_buffer_bytes(const generation *g) {
    return round_up(batch_bytes(&g->task) + step_bytes(g), 16);
}
