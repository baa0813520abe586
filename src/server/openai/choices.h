/* choices.h: what OpenAI's chat and text completions write alike. */
#ifndef KEEL_SERVER_OPENAI_CHOICES_H
#define KEEL_SERVER_OPENAI_CHOICES_H

#include "server/report.h"

#define DONE_EVENT "data: [DONE]\n\n"

/* `object` is the name that the reply gives itself, such as "text_completion". */
void write_completion_head(writer *w, const generation *g, const char *object);
void write_completion_usage(writer *w, const generation *g);
void write_finish_reason(writer *w, const generation *g);

/* Whole answers. The first choice opens the reply, and the last ends it. */
void begin_choice(writer *w, const generation *g, const char *object);
bool recall_choice(const generation *g, size_t step, writer *w); /* writes its "logprobs" */
void close_choice(const generation *g, writer *w);

/* Streams. begin_chunk leaves the chunk's one choice open, and end_choices ends only that. */
void begin_chunk(writer *w, const generation *g, const char *object);
void end_choices(writer *w);
void end_chunk(writer *w, const generation *g, const job_event *e);

bool has_logprobs(const generation *g, const job_event *e);

#endif
