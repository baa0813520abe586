#include "server/server.h"

#include "base/clock.h"
#include "base/log.h"
#include "server/http.h"
#include "server/listener.h"
#include "server/page.h"

#include <assert.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define OTHER_FILES 64 /* the model's, the drivers' and the log */
#define DRAIN_TIME (800 * MILLISECOND)

struct server {
    service service;
    connections connections;
    listener listener;
    http_daemon http;
};

server_options server_default_options(void) {
    return (server_options){
        .host = "127.0.0.1",
        .port = 8080,
        .timeout_seconds = 3600,
        .ping_seconds = 30,
        .web_page = true,
        .lists_slots = true,
    };
}

served_model served_model_defaults(void) {
    return (served_model){
        .sampling = sampling_defaults(),
        .n_predict = -1,
        .cache_prompt = true,
        .prefill_assistant = true,
        .replies.budget = -1,
    };
}

/* The usual soft limit is 1024, for the sake of programs that use select. */
static status allow_sockets(const server_options *options, diag *d) {
    uint32_t count = options->max_connections;
    rlim_t wanted = (rlim_t)count + OTHER_FILES;
    if (options->delegate) /* It passes each request on, and has pipes to its children. */
        wanted = 2 * wanted + OTHER_FILES;
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0 || files.rlim_cur >= wanted)
        return OK;
    files.rlim_cur = wanted;
    if (setrlimit(RLIMIT_NOFILE, &files) != 0)
        return fail(d, ERR_INPUT,
                    "%u connections need %llu open files, but %llu are allowed; lower "
                    "--max-connections or raise ulimit -Hn",
                    count, (unsigned long long)wanted, (unsigned long long)files.rlim_max);
    return OK;
}

static status start(server *s, diag *d) {
    const server_options *options = &s->service.options;
    assert(options->max_connections >= SERVER_MIN_CONNECTIONS);
    assert(options->request_bytes >= SERVER_MIN_REQUEST_MIB * MIB);
    TRY(page_check_folder(options, d));
    TRY(allow_sockets(options, d));
    if (options->inherited_socket)
        s->listener = (listener){.socket = options->inherited_socket, .url = "the router's socket"};
    else
        TRY(listener_open(options->host, options->port, &s->listener, d));
    TRY(connections_create(&s->connections, &s->service, d));
    return http_start(&s->http, &s->connections, s->listener.socket, d);
}

/* An empty variable counts as unset, but this one is mostly a secret that failed to arrive. */
static void warn_of_empty_key(const server_options *options) {
    if (getenv("LLAMA_API_KEY") && !options->api_keys.count)
        log_warn(
            "LLAMA_API_KEY is empty, so the server asks for no key; put one in it, or unset it");
}

status server_start(const server_options *options, server **s, diag *d) {
    *s = calloc(1, sizeof **s);
    if (!*s)
        return fail(d, ERR_MEMORY, "cannot start the server: out of memory; free some");
    (*s)->service.options = *options;
    (*s)->listener.socket = -1;

    /* New threads inherit the mask. */
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &previous);
    status result = start(*s, d);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);

    if (result != OK) {
        server_stop(*s);
        *s = NULL;
        return result;
    }
    warn_of_empty_key(options);
    log_info("listening on %s", (*s)->listener.url);
    return OK;
}

static status create_budgets(service *s, uint32_t slot_context, diag *d) {
    uint64_t more = s->options.follows_context ? server_context_bytes(slot_context) : 0;
    uint64_t eighth = (s->options.request_bytes + more) / 8;
    TRY(budget_create(&s->bodies, eighth, d));
    TRY(budget_create(&s->work, 5 * eighth, d));
    return budget_create(&s->answers, 2 * eighth, d);
}

status server_ready(server *s, const served_model *model, diag *d) {
    const engine_info *info = model ? engine_describe(model->engine) : NULL;
    TRY(create_budgets(&s->service, info ? info->plan.slot_context : 0, d));
    if (model)
        s->service.model = *model;
    s->service.info = info;
    s->service.ready_time = time(NULL);
    s->service.ready = true;
    log_info("ready: the server is listening on %s", s->listener.url); /* Scripts wait for this. */
    return OK;
}

void server_stop(server *s) {
    if (!s)
        return;
    s->service.stopping = clock_now();
    if (s->listener.path) /* first, since the caller may not wait for the rest */
        unlink(s->listener.path);
    const delegate *other = s->service.options.delegate;
    if (other)
        other->stop(other->state);
    if (s->service.model.engine)
        engine_shut_down(s->service.model.engine);
    connections_drain(&s->connections, DRAIN_TIME);
    http_stop(&s->http);
    connections_destroy(&s->connections);
    if (s->listener.socket >= 0)
        close(s->listener.socket);
    budget_destroy(&s->service.answers);
    budget_destroy(&s->service.work);
    budget_destroy(&s->service.bodies);
    free(s);
}
