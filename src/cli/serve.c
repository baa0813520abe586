#include "base/clock.h"
#include "cli/command.h"
#include "cli/load.h"
#include "cli/offers.h"
#include "format/shard_name.h"
#include "ranks/ranks.h"
#include "server/router/routed.h"

#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>

/* Requests are ended within a second. What may take longer is a step, which nobody waits for. */
#define STOP_MS 1200
/* Taking a large model's memory cannot be cancelled, and no request is waiting to be ended. */
#define LOADING_STOP_MS 800
#define WATCH_INTERVAL (200 * MILLISECOND)

static atomic_bool stopping;
static atomic_bool port_open;  /* until then there is nothing to put away */
static atomic_bool has_router; /* which repeats a signal that a service manager sent to all */
static atomic_bool loaded;
static atomic_bool broken;
static diag breakage; /* written before `broken` is set */

static void set_deadline(int ms) {
    struct timeval delay = {.tv_sec = ms / 1000, .tv_usec = ms % 1000 * 1000L};
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = delay}, NULL);
}

static void on_stop_signal(int number) {
    (void)number;
    bool is_second = atomic_exchange(&stopping, true);
    if (!port_open || (is_second && !has_router))
        _exit(broken);
    if (!is_second)
        set_deadline(loaded ? STOP_MS : LOADING_STOP_MS);
}

static void write_stderr(const char *text) {
    ssize_t written = write(STDERR_FILENO, text, strlen(text));
    (void)written;
}

/* A driver that never returns must not keep the program alive, nor swallow its last message. */
static void on_deadline(int number) {
    (void)number;
    if (broken) {
        write_stderr("error: ");
        write_stderr(breakage.text);
        write_stderr("\n");
    } else if (loaded && log_enabled(LOG_INFO)) {
        write_stderr("the work under way takes too long to wait for; exiting\n");
    }
    _exit(broken);
}

static void handle_signals(void) {
    has_router = is_routed();
    struct sigaction action = {.sa_handler = on_stop_signal, .sa_flags = SA_RESTART};
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    action.sa_handler = on_deadline;
    sigaction(SIGALRM, &action, NULL);
    action.sa_handler = SIG_IGN;
    sigaction(SIGPIPE, &action, NULL);
}

static status watch_engine(engine *e, diag *d) {
    while (!stopping) {
        if (engine_health(e, d) != OK) {
            breakage = *d;
            broken = true;
            set_deadline(STOP_MS);
            return d->code;
        }
        struct timespec pause = clock_timespec(WATCH_INTERVAL);
        nanosleep(&pause, NULL); /* a signal cuts it short */
    }
    return OK;
}

/* A split model has one name, whichever shard was given. */
static const char *file_name(const char *path) {
    static char name[PATH_MAX];
    shard_name shard = shard_name_parse(basename(path));
    snprintf(name, sizeof name, "%.*s%s", STR_ARG(shard.stem), shard.extension);
    return name;
}

static const char *build_name(void) {
    static char build[64];
    snprintf(build, sizeof build, "b%u-%s", keel_build.number, keel_build.commit);
    return build;
}

static served_model describe_model(const settings *s, const char *path, const chat_setup *chat) {
    served_model model = served_model_defaults();
    model.chat = chat->template;
    model.path = path;
    model.name = s->hub.repo ? s->hub.repo : file_name(path);
    if (s->aliases.count)
        model.name = s->aliases.items[0];
    model.aliases = s->aliases;
    model.tags = s->router.tags;
    model.build = build_name();
    model.sampling = s->sampling;
    model.grammar = s->grammar;
    model.n_predict = MAX(s->n_predict, -1);
    model.shift = settings_shift(s);
    model.cache_prompt = s->cache_prompt;
    model.prefill_assistant = s->prefill_assistant;
    model.replies = s->replies;
    model.template_kwargs = chat->variables;
    return model;
}

static void warn_of_router_options(const router_settings *given) {
    if (given->models_dir || given->presets)
        log_warn("a model is named, so --models-dir and --models-preset have no effect");
    if (given->sleep_seconds > 0)
        log_warn(
            "--sleep-idle-seconds has no effect on a single model; serve it with --models-dir");
}

static status serve_model(const settings *s, const server_options *http,
                          const engine_options *options, served_model *model, diag *d) {
    server *listener;
    TRY(server_start(http, &listener, d));
    port_open = true;
    engine *e = NULL;
    status result = load_engine(options, &e, d);
    if (result == OK) {
        loaded = true;
        settings_log_no_effect(s);
        warn_of_router_options(&s->router);
        model->engine = e;
        result = server_ready(listener, model, d);
    }
    if (result == OK) {
        routed_announce(engine_describe(e));
        result = watch_engine(e, d);
    }
    server_stop(listener);
    unload_engine(e);
    return result == ERR_CANCELLED && stopping ? OK : result;
}

static status serve_router(const settings *s, diag *d) {
    server_options http = load_http_options(s);
    router_options options = {
        .list = offers_list,
        .context = s,
        .max_loaded = MIN((uint32_t)s->router.max_loaded, ROUTER_MAX_LOADED),
        .max_connections = http.max_connections,
        .gpu_cap_bytes = s->placement.gpu_cap_bytes,
        .autoload = s->router.autoload,
        .build = build_name(),
    };
    router *r;
    TRY(router_create(&options, &r, d));
    http.delegate = router_delegate(r);
    server *listener;
    status result = server_start(&http, &listener, d);
    if (result == OK) {
        port_open = loaded = true;
        result = server_ready(listener, NULL, d);
    }
    if (result == OK)
        router_run(r, &stopping);
    server_stop(listener);
    router_destroy(r);
    set_deadline(0);
    return result;
}

static status serve(settings *s, diag *d) {
    handle_signals();
    ranks_heed(&stopping);
    if (!s->model && !s->hub.repo && !is_routed())
        return serve_router(s, d);
    char path[PATH_MAX];
    server_options http;
    engine_options options;
    TRY(load_server_options(s, path, &http, &options, d));
    options.cancel = &stopping;
    chat_setup chat;
    TRY(load_chat(s, &options, &chat, d));
    served_model model = describe_model(s, path, &chat);
    routed_adopt(&http, &model);
    status result = load_check(s, &options, d);
    if (result == OK)
        result = serve_model(s, &http, &options, &model, d);
    set_deadline(0);
    chat_template_free(chat.template);
    return result;
}

const command serve_command = {
    .id = SERVE,
    .name = "serve",
    .link = "llama-server",
    .operands = "[-m FILE | -hf USER/REPO | --models-dir FOLDER] [options]",
    .summary = "Serves a model over HTTP, with the API of OpenAI and of llama-server.",
    .run = serve,
};
