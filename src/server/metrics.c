/* metrics.c: /metrics: what the engine does and holds, in Prometheus's text. */
#include "base/clock.h"
#include "server/reading.h"
#include "server/routes.h"

#include <stdio.h>

typedef struct {
    reading engine;
    double prompt_rate, generate_rate;
} scraped;

static double seconds(uint64_t ns) {
    return (double)ns / (double)SECOND;
}

static double ratio(double a, double b) {
    return b > 0 ? a / b : 0;
}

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

static void write_gauges(writer *w, const scraped *taken) {
    const engine_statistics *now = &taken->engine.now;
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
        for (size_t use = 0; use < N_MEMORY_USES; use++) {
            char labels[64];
            snprintf(labels, sizeof labels, "{device=\"%s\",use=\"%s\"}", device->name,
                     memory_uses[use]);
            write_sample(w, name, labels, (double)planned_bytes(device, use));
        }
    }
    write_by_device(w, plan, "memory_used_bytes", "The most in use so far, by the system's count.",
                    taken->peak_bytes);
    write_by_device(w, plan, "memory_capacity_bytes", "What the device has.", capacity_bytes);
}

static void write_metrics(const request *r, const void *subject, writer *w) {
    const scraped *taken = subject;
    write_counters(w, &taken->engine.now.totals);
    write_drafts(w, &taken->engine.now.totals, &r->service->info->plan.drafts);
    write_gauges(w, taken);
    write_memory(w, &r->service->info->plan, &taken->engine);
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
    scraped taken = {.engine = take_reading(s)};
    const engine_totals *t = &taken.engine.now.totals;
    taken.prompt_rate = rate_since(&s->prompt_scrape, t->prompt_tokens, t->prompt_ns);
    taken.generate_rate = rate_since(&s->generate_scrape, t->generated_tokens, t->generate_ns);
    r->content_type = "text/plain; version=0.0.4";
    return request_reply(r, write_metrics, &taken, d);
}
