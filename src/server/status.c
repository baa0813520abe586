/* status.c: /status: what the engine does and holds, as JSON for the web page. */
#include "server/reading.h"
#include "server/routes.h"

static void write_device(writer *w, const device_usage *device, uint64_t peak_bytes) {
    begin_object(w, NULL);
    write_text(w, "name", device->name);
    write_text(w, "description", device->description);
    write_int(w, "layers", device->layers);
    write_int(w, "capacity_bytes", (int64_t)device->capacity_bytes);
    write_int(w, "planned_bytes", (int64_t)device->total_bytes);
    write_int(w, "used_bytes", (int64_t)peak_bytes);
    begin_object(w, "plan");
    for (size_t use = 0; use < N_MEMORY_USES; use++)
        write_int(w, memory_uses[use], (int64_t)planned_bytes(device, use));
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
