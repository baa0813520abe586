/* endpoints.c: what the router answers by itself. */
#include "server/router/core.h"

#include "server/wait.h"

static status handle_router_health(request *r, const json_t *body, diag *d) {
    (void)body;
    return request_reply_with(r, "{\"status\":\"ok\"}", d);
}

static void write_router_props(const request *r, const void *subject, writer *w) {
    (void)subject;
    const router_options *options = &router_of(r)->options;
    begin_object(w, NULL);
    write_text(w, "role", "router");
    write_int(w, "max_instances", options->max_loaded);
    write_bool(w, "models_autoload", options->autoload);
    write_text(w, "build_info", options->build);
    /* Clients read these without looking at the role. */
    write_text(w, "model_alias", "llama-server");
    write_text(w, "model_path", "none");
    begin_object(w, "default_generation_settings");
    write_int(w, "n_ctx", 0);
    write_null(w, "params");
    end_object(w);
    end_object(w);
}

static status handle_router_props(request *r, const json_t *body, diag *d) {
    const char *model = request_query(r, "model");
    if (model && *model)
        return relay_request(r, body, d);
    return request_reply(r, write_router_props, NULL, d);
}

/* The list */

static void write_loaded(writer *w, const routed_report *report) {
    begin_object(w, "meta");
    write_int(w, "n_vocab", report->n_vocab);
    write_int(w, "n_ctx", report->plan.slot_context);
    write_int(w, "n_ctx_train", report->trained_context);
    write_int(w, "n_embd", report->width);
    write_int(w, "n_params", (int64_t)report->n_params);
    write_int(w, "size", (int64_t)report->model_bytes);
    end_object(w);
    begin_array(w, "devices");
    for (uint32_t i = 0; i < report->plan.n_devices; i++) {
        begin_object(w, NULL);
        write_text(w, "name", report->plan.devices[i].name);
        write_int(w, "total_bytes", (int64_t)report->plan.devices[i].total_bytes);
        end_object(w);
    }
    end_array(w);
}

static void write_entry(writer *w, const roster_entry *m, int64_t created) {
    static const char *const text = "text";
    begin_object(w, NULL);
    write_text(w, "id", m->name);
    write_strings(w, "aliases", m->offer->aliases);
    write_strings(w, "tags", m->offer->tags);
    write_text(w, "object", "model");
    write_int(w, "created", created);
    write_text(w, "owned_by", "llamacpp");
    write_text(w, "source", m->offer->source);
    write_bool(w, "can_remove", false);
    begin_object(w, "architecture");
    write_strings(w, "input_modalities", (string_list){&text, 1});
    write_strings(w, "output_modalities", (string_list){&text, 1});
    end_object(w);
    begin_object(w, "status");
    write_text(w, "value", m->shown);
    write_strings(w, "args", m->offer->arguments);
    write_failure(w, m);
    end_object(w);
    if (m->state == MODEL_LOADED || m->state == MODEL_STOPPING)
        write_loaded(w, &m->report);
    end_object(w);
}

static void write_roster(writer *w, router *owner) {
    roster *t = &owner->roster;
    pthread_mutex_lock(&t->lock);
    begin_object(w, NULL);
    write_text(w, "object", "list");
    begin_array(w, "data");
    for (const roster_entry *m = t->entries; m < t->entries + t->count; m++) {
        if (m->offer && !m->offer->hidden)
            write_entry(w, m, owner->started);
    }
    end_array(w);
    end_object(w);
    pthread_mutex_unlock(&t->lock);
}

static status handle_roster(request *r, const json_t *body, diag *d) {
    (void)body;
    if (request_switch(r, "reload", false))
        TRY(router_reload(router_of(r), d));
    r->out = (writer){.data = r->small, .capacity = sizeof r->small};
    /* The list may grow while we wait for the memory to hold it. */
    for (write_roster(&r->out, router_of(r)); r->out.length > r->out.capacity;) {
        size_t bytes = r->out.length + KIB;
        lease_return(&r->answer);
        TRY(request_borrow(r, &r->answer, &r->service->answers, bytes, d));
        r->out = (writer){.data = (char *)r->answer.memory.base, .capacity = bytes};
        write_roster(&r->out, router_of(r));
    }
    r->http_status = 200;
    return OK;
}

/* Loading and unloading */

static status succeed(request *r, diag *d) {
    return request_reply_with(r, "{\"success\":true}", d);
}

static status handle_load(request *r, const json_t *body, diag *d) {
    char name[ROUTER_MAX_NAME + 1];
    TRY(read_model_name(r, body, name, d));
    roster *t = &router_of(r)->roster;
    roster_entry *m;
    pthread_mutex_lock(&t->lock);
    bool is_known = roster_find(t, name, &m, d) == OK;
    status result = is_known ? roster_load(t, m, d) : OK;
    pthread_mutex_unlock(&t->lock);
    if (!is_known) {
        request_refuse(r, 404, d->text); /* as llama-server does, here alone */
        return OK;
    }
    return result == OK ? succeed(r, d) : result;
}

/* The memory of an idle model is free by the time of the reply. A busy one stops later. */
static status handle_unload(request *r, const json_t *body, diag *d) {
    char name[ROUTER_MAX_NAME + 1];
    TRY(read_model_name(r, body, name, d));
    roster *t = &router_of(r)->roster;
    roster_entry *m;
    pthread_mutex_lock(&t->lock);
    status result = roster_find(t, name, &m, d);
    if (result == OK)
        result = roster_unload(t, m, d);
    while (result == OK && m->must_stop && !m->users) {
        wait_at_most(&t->changed, &t->lock, CHECK_INTERVAL_MS * MILLISECOND);
        result = request_check(r, d);
    }
    pthread_mutex_unlock(&t->lock);
    return result == OK ? succeed(r, d) : result;
}

static const route routes[] = {
    {.path = "/health", .handle = handle_router_health, .open = true},
    {.path = "/v1/health", .handle = handle_router_health, .open = true},
    {.path = "/props", .handle = handle_router_props},
    {.path = "/models", .handle = handle_roster},
    {.path = "/v1/models", .handle = handle_roster},
    {.path = "/models/sse", .handle = handle_model_events},
    {.path = "/models/load", .handle = handle_load, .takes_body = true},
    {.path = "/models/unload", .handle = handle_unload, .takes_body = true},
};

static void stop_models(void *owner) {
    children_signal_all(&((router *)owner)->children);
}

delegate endpoints_delegate(router *r) {
    return (delegate){routes, COUNT(routes), relay_request, stop_models, r};
}
