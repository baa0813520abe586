/* routes.h: which handler answers which path. */
#ifndef KEEL_SERVER_ROUTES_H
#define KEEL_SERVER_ROUTES_H

#include "server/request.h"

struct route {
    const char *path; /* with a slash at its end, any but "/" stands for all that lie below */
    handler *handle;
    bool takes_body;        /* POST, else GET and HEAD */
    bool may_be_empty;      /* no body counts as {} */
    bool open;              /* needs no key */
    bool needs_no_model;    /* so it answers while one loads */
    error_form *errors;     /* NULL: write_error */
    error_form *last_event; /* writes a whole event; NULL: one named "error", in that form */
    const char *missing;    /* in place of a handler: what keel lacks, for a 501 */
};

/* Its own routes come first. Of the others, `handle` gets all that need a model. */
struct delegate {
    const route *routes;
    size_t n_routes;
    handler *handle;
    void (*stop)(void *state); /* for server_stop: begins to end the requests that it has */
    void *state;
};

/* Sets the request's route, if there is one for the path. */
void route_find(request *r, const char *method, const char *path);

bool route_takes_method(const route *found, const char *method);
const char *route_methods(const route *found); /* for the Allow header */

/* info.c */
handler handle_health, handle_props, handle_models, handle_lora_adapters;

/* slots.c */
handler handle_slots, handle_slot_action;

/* text.c */
handler handle_tokenize, handle_detokenize, handle_apply_template, handle_input_tokens;

/* metrics.c, status.c */
handler handle_metrics, handle_status;

/* The dialects: native.c, infill.c, openai/, responses/, anthropic/ */
handler handle_openai_chat, handle_openai_completion;
handler handle_native_completion, handle_infill;
handler handle_responses, handle_responses_count;
handler handle_anthropic_messages, handle_anthropic_count;
error_form write_responses_error, write_responses_last_event, write_anthropic_error;

#endif
