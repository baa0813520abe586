#include "server/body.h"

#include "base/json_measure.h"
#include "server/mend.h"
#include "server/routes.h"

#include <inttypes.h>

#define MAX_JSON_DEPTH 128

static uint64_t largest_body(const request *r) {
    return r->service->bodies.block.capacity / 2;
}

status body_check_size(const request *r, uint64_t bytes, diag *d) {
    if (bytes > largest_body(r))
        return fail(d, ERR_MEMORY,
                    "the request's body is larger than the limit of %" PRIu64
                    " KiB; shorten it, or raise the server's --request-memory",
                    largest_body(r) / KIB);
    return OK;
}

static char *storage(request *r) {
    return r->body_memory.from ? (char *)r->body_memory.memory.base : r->small;
}

str body_text(request *r) {
    return (str){storage(r), r->received_bytes};
}

/* A body of unknown length doubles its room while some is free. Only when none is does it wait, and
 * then for the most that it may need, so that it waits once. */
static status move_to_more_room(request *r, uint64_t total, diag *d) {
    budget *bodies = &r->service->bodies;
    uint64_t most = r->declared_bytes ? r->declared_bytes : largest_body(r);
    lease larger = {0};
    if (r->declared_bytes || !lease_try_beyond(&larger, bodies, 2 * total, largest_body(r)))
        TRY(request_borrow(r, &larger, bodies, most, d));
    memcpy(larger.memory.base, storage(r), r->received_bytes);
    lease_replace(&r->body_memory, &larger);
    return OK;
}

status body_store(request *r, str part, diag *d) {
    uint64_t total = r->received_bytes + part.length;
    TRY(body_check_size(r, total, d));
    if (r->declared_bytes && total > r->declared_bytes)
        return fail(d, ERR_INPUT, "the request's body is longer than its Content-Length");
    if (total > (r->body_memory.from ? r->body_memory.memory.capacity : sizeof r->small))
        TRY(move_to_more_room(r, total, d));
    memcpy(storage(r) + r->received_bytes, part.data, part.length);
    return OK;
}

static status parse_and_handle(request *r, str text, handler *handle, diag *d) {
    json_t *body = NULL;
    TRY(json_parse(text, "the request's body", &body, d));
    if (!json_is_object(body))
        return fail(d, ERR_INPUT, "the request's body must be a JSON object");
    return handle(r, body, d);
}

static status handle_in(request *r, uint64_t work_bytes, str text, handler *handle, diag *d) {
    TRY(request_borrow(r, &r->work, &r->service->work, work_bytes, d));
    arena *previous = json_bind(&r->work.memory);
    status result = parse_and_handle(r, text, handle, d);
    json_bind(previous);
    lease_return(&r->work);
    return result;
}

status body_handle(request *r, handler *handle, diag *d) {
    mend_json(storage(r), r->received_bytes);
    str text = r->received_bytes == 0 && r->route->may_be_empty ? str_from("{}") : body_text(r);
    json_needs needs = json_measure(text);
    if (needs.depth > MAX_JSON_DEPTH)
        return fail(d, ERR_INPUT, "the request's body is nested more than %d deep", MAX_JSON_DEPTH);
    uint64_t largest = budget_largest(&r->service->work);
    if (needs.bytes > largest)
        return request_too_large(d);

    /* Nothing bounds what a template makes of its input, so the first size is only a likely one. */
    uint64_t prompt_bytes = text.length + text.length / 4 + 4 * KIB;
    uint64_t likely = needs.bytes + 256 * KIB + 4 * prompt_bytes;
    likely += tokenizer_encode_bytes(prompt_bytes);
    status result = handle_in(r, MIN(likely, largest), text, handle, d);
    if (result == ERR_MEMORY && likely < largest)
        result = handle_in(r, largest, text, handle, d);
    lease_return(&r->body_memory);
    return result;
}
