/* metrics.c: what the engine does and holds: /metrics for Prometheus, /status for the web page. */
#include "base/clock.h"
#include "server/routes.h"

#include <stdio.h>

/* Taken once, since a reply is written twice and must not change in between. */
typedef struct {
    engine_statistics now;
    uint64_t peak_bytes[ENGINE_MAX_DEVICES];
    double prompt_rate, generate_rate;
} reading;

static reading take_reading(const service *s) {
    reading taken = {0};
    engine_stats(s->model.engine, &taken.now);
    engine_measure(s->model.engine, taken.peak_bytes);
    return taken;
}

static const char *const uses[] = {"weights", "cache", "state", "scratch", "runtime"};

static uint64_t planned_bytes(const device_usage *device, size_t use) {
    const uint64_t bytes[COUNT(uses)] = {device->weights_bytes, device->kv_bytes,
                                         device->state_bytes, device->scratch_bytes,
                                         device->runtime_bytes};
    return bytes[use];
}

static double seconds(uint64_t ns) {
    return (double)ns / (double)SECOND;
}

static double ratio(double a, double b) {
    return b > 0 ? a / b : 0;
}

/* Prometheus */

#define PREFIX "llamacpp:"

typedef struct {
    const char *name, *help;
    double value;
} metric;

static void write_heading(writer *w, const char *name, const char *type, const char *help) {
    char lines[320];
    snprintf(lines, sizeof lines, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", name, help,
             name, type);
    write_raw(w, lines);
}

static void write_sample(writer *w, const char *name, const char *labels, double value) {
    char line[192];
    snprintf(line, sizeof line, PREFIX "%s%s %.15g\n", name, labels, value);
    write_raw(w, line);
}

static void write_group(writer *w, const char *type, const metric *metrics, size_t count) {
    for (size_t i = 0; i < count; i++) {
        write_heading(w, metrics[i].name, type, metrics[i].help);
        write_sample(w, metrics[i].name, "", metrics[i].value);
    }
}

static void write_counters(writer *w, const engine_totals *t) {
    const metric counters[] = {
        {"prompt_tokens_total", "Prompt tokens computed.", (double)t->prompt_tokens},
        {"prompt_tokens_cached_total", "Prompt tokens that the cache held already.",
         (double)t->cached_tokens},
        {"prompt_seconds_total", "Time spent on prompts.", seconds(t->prompt_ns)},
        {"tokens_predicted_total", "Tokens generated.", (double)t->generated_tokens},
        {"tokens_predicted_seconds_total", "Time spent generating.", seconds(t->generate_ns)},
        {"n_decode_total", "Steps that the model has run.", (double)t->steps},
        {"n_tokens_max", "The longest sequence so far, in tokens.", t->longest},
    };
    write_group(w, "counter", counters, COUNT(counters));
}

static void write_drafts(writer *w, const engine_totals *t, const draft_plan *plan) {
    uint64_t accepted = 0;
    for (size_t i = 0; i < MAX_DRAFT; i++)
        accepted += t->accepted_at[i];
    const metric counters[] = {
        {"spec_decode_num_draft_tokens_total", "Tokens in drafts.", (double)t->drafted_tokens},
        {"spec_decode_num_accepted_tokens_total", "Those that were right.", (double)accepted},
        {"spec_decode_num_drafts_total", "Drafts that the model has checked.", (double)t->drafts},
    };
    write_group(w, "counter", counters, COUNT(counters));

    const char *name = "spec_decode_num_accepted_tokens_per_pos_total";
    uint32_t longest = MAX(plan->ngram_tokens, plan->network_tokens);
    if (longest > 0)
        write_heading(w, name, "counter", "Tokens that were right, by their place in a draft.");
    for (uint32_t i = 0; i < longest; i++) {
        char labels[32];
        snprintf(labels, sizeof labels, "{position=\"%u\"}", i);
        write_sample(w, name, labels, (double)t->accepted_at[i]);
    }
}

static void write_gauges(writer *w, const reading *taken) {
    const engine_statistics *now = &taken->now;
    const metric gauges[] = {
        {"prompt_tokens_seconds", "Prompt tokens a second, since the last scrape.",
         taken->prompt_rate},
        {"predicted_tokens_seconds", "Generated tokens a second, since the last scrape.",
         taken->generate_rate},
        {"requests_processing", "Requests that have a slot.", now->running},
        {"requests_paused", "Those of them that wait for cache or for their readers.", now->paused},
        {"requests_deferred", "Requests that wait for a slot.", now->waiting},
        {"n_busy_slots_per_decode", "Slots that take part in a step, on average.",
         ratio((double)now->totals.step_slots, (double)now->totals.steps)},
        {"kv_cache_size_tokens", "What the cache can hold.", now->cache_size},
        {"kv_cache_tokens", "Cache that running requests hold.", now->cache_in_use},
        {"kv_cache_remembered_tokens", "Cache that only remembered prefixes hold.",
         now->cache_remembered},
        {"kv_cache_usage_ratio", "The share of the cache that running requests hold.",
         ratio(now->cache_in_use, now->cache_size)},
        {"snapshots", "Places for snapshots of recurrent and windowed layers.", now->snapshots},
        {"snapshots_used", "Those of them in use.", now->snapshots_used},
        {"cache_ram_bytes", "Host memory set aside for prompts.", (double)now->tier_bytes},
        {"cache_ram_used_bytes", "The part of it in use.", (double)now->tier_used_bytes},
    };
    write_group(w, "gauge", gauges, COUNT(gauges));
}

/* A device's name is ours, such as "CUDA0", so it needs no escapes. */
static void write_by_device(writer *w, const memory_plan *plan, const char *name, const char *help,
                            const uint64_t *bytes) {
    write_heading(w, name, "gauge", help);
    for (uint32_t i = 0; i < plan->n_devices; i++) {
        char labels[64];
        snprintf(labels, sizeof labels, "{device=\"%s\"}", plan->devices[i].name);
        write_sample(w, name, labels, (double)bytes[i]);
    }
}

static void write_memory(writer *w, const memory_plan *plan, const reading *taken) {
    const char *name = "memory_planned_bytes";
    write_heading(w, name, "gauge", "The memory plan; a device's parts add up to its limit.");
    uint64_t capacity_bytes[ENGINE_MAX_DEVICES] = {0};
    for (uint32_t i = 0; i < plan->n_devices; i++) {
        const device_usage *device = &plan->devices[i];
        capacity_bytes[i] = device->capacity_bytes;
        for (size_t use = 0; use < COUNT(uses); use++) {
            char labels[64];
            snprintf(labels, sizeof labels, "{device=\"%s\",use=\"%s\"}", device->name, uses[use]);
            write_sample(w, name, labels, (double)planned_bytes(device, use));
        }
    }
    write_by_device(w, plan, "memory_used_bytes", "The most in use so far, by the system's count.",
                    taken->peak_bytes);
    write_by_device(w, plan, "memory_capacity_bytes", "What the device has.", capacity_bytes);
}

static void write_metrics(const request *r, const void *subject, writer *w) {
    const reading *taken = subject;
    write_counters(w, &taken->now.totals);
    write_drafts(w, &taken->now.totals, &r->service->info->plan.drafts);
    write_gauges(w, taken);
    write_memory(w, &r->service->info->plan, taken);
}

static double rate_since(scrape *last, uint64_t tokens, uint64_t ns) {
    uint64_t tokens_before = atomic_exchange(&last->tokens, tokens);
    uint64_t ns_before = atomic_exchange(&last->ns, ns);
    if (tokens < tokens_before || ns < ns_before) /* Another scrape has overtaken this one. */
        return 0;
    return ratio((double)(tokens - tokens_before), seconds(ns - ns_before));
}

status handle_metrics(request *r, const json_t *body, diag *d) {
    (void)body;
    service *s = r->service;
    if (!s->options.metrics) {
        request_refuse(r, 501,
                       "This server does not support metrics endpoint. Start it with `--metrics`");
        return OK;
    }
    reading taken = take_reading(s);
    const engine_totals *t = &taken.now.totals;
    taken.prompt_rate = rate_since(&s->prompt_scrape, t->prompt_tokens, t->prompt_ns);
    taken.generate_rate = rate_since(&s->generate_scrape, t->generated_tokens, t->generate_ns);
    r->content_type = "text/plain; version=0.0.4";
    return request_reply(r, write_metrics, &taken, d);
}

/* JSON */

static void write_device(writer *w, const device_usage *device, uint64_t peak_bytes) {
    begin_object(w, NULL);
    write_text(w, "name", device->name);
    write_text(w, "description", device->description);
    write_int(w, "layers", device->layers);
    write_int(w, "capacity_bytes", (int64_t)device->capacity_bytes);
    write_int(w, "planned_bytes", (int64_t)device->total_bytes);
    write_int(w, "used_bytes", (int64_t)peak_bytes);
    begin_object(w, "plan");
    for (size_t use = 0; use < COUNT(uses); use++)
        write_int(w, uses[use], (int64_t)planned_bytes(device, use));
    end_object(w);
    end_object(w);
}

static void write_model(writer *w, const service *s) {
    str title = {0};
    gguf_string(gguf_find(s->info->file, "general.name"), &title);
    begin_object(w, "model");
    write_text(w, "id", s->model.name);
    write_str(w, "name", title);
    write_text(w, "architecture", s->info->architecture);
    write_int(w, "parameters", (int64_t)s->info->n_params);
    write_int(w, "context", s->info->plan.slot_context);
    end_object(w);
}

static void write_activity(writer *w, const engine_statistics *now, uint32_t slots) {
    begin_object(w, "cache");
    write_int(w, "tokens", now->cache_size);
    write_int(w, "in_use", now->cache_in_use);
    write_int(w, "remembered", now->cache_remembered);
    write_int(w, "ram_bytes", (int64_t)now->tier_bytes);
    write_int(w, "ram_used_bytes", (int64_t)now->tier_used_bytes);
    end_object(w);
    begin_object(w, "requests");
    write_int(w, "slots", slots);
    write_int(w, "running", now->running);
    write_int(w, "paused", now->paused);
    write_int(w, "waiting", now->waiting);
    end_object(w);
    begin_object(w, "totals");
    write_int(w, "prompt_tokens", (int64_t)now->totals.prompt_tokens);
    write_int(w, "cached_tokens", (int64_t)now->totals.cached_tokens);
    write_int(w, "generated_tokens", (int64_t)now->totals.generated_tokens);
    write_int(w, "prompt_ns", (int64_t)now->totals.prompt_ns);
    write_int(w, "generate_ns", (int64_t)now->totals.generate_ns);
    end_object(w);
}

static void write_status(const request *r, const void *subject, writer *w) {
    const reading *taken = subject;
    const memory_plan *plan = &r->service->info->plan;
    begin_object(w, NULL);
    write_model(w, r->service);
    begin_array(w, "devices");
    for (uint32_t i = 0; i < plan->n_devices; i++)
        write_device(w, &plan->devices[i], taken->peak_bytes[i]);
    end_array(w);
    write_activity(w, &taken->now, plan->slots);
    end_object(w);
}

status handle_status(request *r, const json_t *body, diag *d) {
    (void)body;
    reading taken = take_reading(r->service);
    return request_reply(r, write_status, &taken, d);
}
