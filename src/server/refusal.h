/* refusal.h: an error on its way to a client: its status, and its form in each dialect. */
#ifndef KEEL_SERVER_REFUSAL_H
#define KEEL_SERVER_REFUSAL_H

#include "base/diag.h"
#include "server/writer.h"

#define SHUTTING_DOWN "the server is shutting down"

typedef struct request request;

/* An error in no dialect's words. */
typedef struct {
    unsigned http_status;
    const char *message;
    bool overflow; /* the prompt is too long for the context */
} refusal;

refusal refusal_from(const diag *error); /* borrows its text */

/* Writes the members of an error's outer object. write_error has llama-server's form. */
typedef void error_form(writer *w, const request *r, const refusal *why);
error_form write_error;

/* In the form of the request's route: a whole body, or the last event of a relayed stream. */
void write_refusal(writer *w, const request *r, const refusal *why);
void write_refusal_event(writer *w, const request *r, const refusal *why);

/* The "type" that both OpenAI and Anthropic give to a client's mistake. */
const char *client_error_type(unsigned http_status);

/* "n_prompt_tokens" and "n_ctx", which launchers read from an overflow in any dialect. */
void write_overflow_counts(writer *w, const request *r);

#endif
