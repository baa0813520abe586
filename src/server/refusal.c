#include "server/refusal.h"

#include "server/routes.h"

static unsigned http_status_of(status code) {
    switch (code) {
    case ERR_INPUT:
    case ERR_UNSUPPORTED:
    case ERR_CONTEXT:
        return 400;
    case ERR_MEMORY:
        return 413;
    case ERR_FULL:
    case ERR_CANCELLED:
        return 503;
    default:
        return 500;
    }
}

const char *client_error_type(unsigned http_status) {
    switch (http_status) {
    case 401:
        return "authentication_error";
    case 403:
        return "permission_error";
    case 404:
        return "not_found_error";
    default:
        return "invalid_request_error";
    }
}

static const char *error_type(unsigned http_status) {
    switch (http_status) {
    case 500:
        return "server_error";
    case 501:
        return "not_supported_error";
    case 503:
        return "unavailable_error";
    default:
        return client_error_type(http_status);
    }
}

refusal refusal_from(const diag *error) {
    return (refusal){http_status_of(error->code), error->text, error->code == ERR_CONTEXT};
}

void write_overflow_counts(writer *w, const request *r) {
    write_int(w, "n_prompt_tokens", (int64_t)r->prompt_tokens);
    write_int(w, "n_ctx", r->service->info->plan.slot_context);
}

void write_error(writer *w, const request *r, const refusal *why) {
    begin_object(w, "error");
    write_int(w, "code", why->http_status);
    write_text(w, "message", why->message);
    if (why->overflow) {
        write_text(w, "type", "exceed_context_size_error");
        write_overflow_counts(w, r);
    } else {
        write_text(w, "type", error_type(why->http_status));
    }
    end_object(w);
    if (why->overflow) /* OpenAI's word for it; llama-server's clients need a number inside. */
        write_text(w, "code", "context_length_exceeded");
}

static error_form *form_of(const request *r) {
    return r->route && r->route->errors ? r->route->errors : write_error;
}

void write_refusal(writer *w, const request *r, const refusal *why) {
    begin_object(w, NULL);
    form_of(r)(w, r, why);
    end_object(w);
}

void write_refusal_event(writer *w, const request *r, const refusal *why) {
    if (r->route->last_event) {
        r->route->last_event(w, r, why);
        return;
    }
    begin_event(w, "error");
    form_of(r)(w, r, why);
    end_event(w);
}
