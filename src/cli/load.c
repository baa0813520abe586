#include "cli/load.h"

#include "cli/command.h"
#include "doctor/usage.h"

#include <stdio.h>

static status find_model(const settings *s, char path[PATH_MAX], diag *d) {
    if (s->hub.repo) {
        hub_request request = s->hub;
        request.headers_only = s->command == PLAN;
        return hub_resolve(&request, path, d);
    }
    if (!s->model)
        return fail(d, ERR_INPUT,
                    "no model is named; pass -m FILE.gguf, or -hf USER/REPO to download one");
    if (snprintf(path, PATH_MAX, "%s", s->model) >= PATH_MAX)
        return fail(d, ERR_INPUT, "the model's path is over %d bytes long; check -m", PATH_MAX - 1);
    return OK;
}

/* NULL, after a warning, if it cannot be had: the answers are the same without it. */
static const char *fetch_draft_model(const settings *s) {
    hub_request request = {.repo = s->draft_repo,
                           .token = s->hub.token,
                           .offline = s->hub.offline,
                           .headers_only = s->command == PLAN};
    char path[PATH_MAX];
    diag why;
    if (hub_resolve(&request, path, &why) == OK)
        return arena_string(s->memory, path, strlen(path));
    log_warn("going on without the draft model: %s", why.text);
    return NULL;
}

static void choose_drafts(const settings *s, engine_options *options) {
    options->drafts = s->drafts;
    if (s->draft_repo)
        options->drafts.path = fetch_draft_model(s);
    if (s->draft_on_host)
        options->drafts.gpu_layers = 0;
    options->draft_key_type = s->draft_key_type;
    options->draft_value_type = s->draft_value_type;
}

status load_options(const settings *s, char path[PATH_MAX], engine_options *options, diag *d) {
    TRY(find_model(s, path, d));
    bool fit = s->fit != 0;
    *options = engine_default_options();
    options->model_path = path;
    options->overrides = s->overrides;
    options->device = s->device;
    options->main_gpu = (uint32_t)MAX(s->main_gpu, 0);
    options->gpu_layers = s->gpu_layers == GPU_LAYERS_AUTO && !fit ? GPU_LAYERS_ALL : s->gpu_layers;
    options->threads = (uint32_t)MAX(s->threads, 0);
    options->context = (uint32_t)MAX(s->context, 0);
    options->fit_context = fit && s->context == AUTO;
    options->slots = 1;
    options->shared_context = true;
    options->batch = (uint32_t)MIN(s->batch, s->micro_batch);
    options->max_jobs = 0;
    options->key_type = s->key_type;
    options->value_type = s->value_type;
    options->rope = s->rope;
    options->reuse = s->reuse;
    choose_drafts(s, options);
    options->loading = settings_loading(s);
    options->placement = settings_placement(s);
    if (s->margin_mib != AUTO)
        options->margin_bytes = (uint64_t)s->margin_mib * MIB;
    return OK;
}

static uint32_t slots_of(const settings *s) {
    return s->slots == AUTO ? engine_default_options().slots : (uint32_t)s->slots;
}

server_options load_http_options(const settings *s) {
    server_options http = s->server;
    http.port = (uint16_t)s->port;
    http.ping_seconds = (uint32_t)MAX(s->ping_seconds, 0);
    http.request_bytes = (uint64_t)s->request_mib * MIB;
    server_choose_limits(&http, slots_of(s));
    return http;
}

status load_server_options(const settings *s, char path[PATH_MAX], server_options *http,
                           engine_options *options, diag *d) {
    *http = load_http_options(s);
    TRY(load_options(s, path, options, d));
    options->slots = slots_of(s);
    options->shared_context = s->shared_context == AUTO ? s->slots == AUTO : s->shared_context;
    options->caller_context_bytes = http->follows_context ? server_context_bytes : NULL;
    options->max_jobs = server_max_jobs(http);
    options->caller_bytes = server_host_bytes(http);
    return OK;
}

static status plan_quietly(const settings *s, const engine_options *options, memory_plan *plan,
                           diag *d) {
    log_set_level(LOG_OFF); /* Loading will say the same things again. */
    status result = engine_plan(options, plan, d);
    log_set_level(settings_log_level(s));
    return result;
}

status load_check(const settings *s, engine_options *options, diag *d) {
    memory_plan plan;
    TRY(plan_quietly(s, options, &plan, d));
    /* The caller is about to take its share, which must not count as both taken and wanted. */
    options->placement.host_free_bytes = plan.devices[plan.n_devices - 1].free_bytes;
    return plan.fits ? OK : fail(d, ERR_NO_FIT, "%s", plan.refusal.text);
}

status load_engine(const engine_options *options, engine **e, diag *d) {
    TRY(engine_open(options, e, d));
    plan_publish(*e, options);
    return OK;
}

void unload_engine(engine *e) {
    usage_withdraw();
    engine_close(e);
}

status load_chat(settings *s, engine_options *options, chat_setup *chat, diag *d) {
    if (chat_setup_read(s, options->model_path, chat, d) == OK) {
        options->caller_bytes += chat_template_host_bytes(chat->template);
        if (s->sampling.constraint)
            options->caller_bytes += constraint_bytes(s->sampling.constraint);
        return OK;
    }
    /* If keel cannot run the model at all, that is the thing to say. */
    memory_plan plan;
    diag deeper;
    if (plan_quietly(s, options, &plan, &deeper) != OK)
        *d = deeper;
    return d->code;
}
