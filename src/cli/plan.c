#include "cli/command.h"
#include "cli/load.h"
#include "cli/output.h"
#include "doctor/usage.h"

#include <inttypes.h>

#define PUBLISHED_BYTES (256 * KIB)

static const struct {
    const char *heading;
    const char *key;
    size_t offset;
} columns[] = {
    {"weights", "weights_bytes", offsetof(device_usage, weights_bytes)},
    {"KV cache", "kv_bytes", offsetof(device_usage, kv_bytes)},
    {"state", "state_bytes", offsetof(device_usage, state_bytes)},
    {"scratch", "scratch_bytes", offsetof(device_usage, scratch_bytes)},
    {"runtime", "runtime_bytes", offsetof(device_usage, runtime_bytes)},
    {"total", "total_bytes", offsetof(device_usage, total_bytes)},
    {"free", "free_bytes", offsetof(device_usage, free_bytes)},
    {"capacity", "capacity_bytes", offsetof(device_usage, capacity_bytes)},
};

static uint64_t column_bytes(const device_usage *device, size_t column) {
    return *(const uint64_t *)((const char *)device + columns[column].offset);
}

static void print_drafts(const draft_plan *drafts) {
    if (drafts->ngram_tokens > 0)
        printf("drafts   up to %" PRIu32 " tokens from n-grams\n", drafts->ngram_tokens);
    if (drafts->network_tokens > 0)
        printf("drafts   up to %" PRIu32 " tokens from %s, with %.1f MiB of weights and %.1f MiB "
               "of cache\n",
               drafts->network_tokens, drafts->mtp ? "MTP" : "the draft model",
               (double)drafts->weights_bytes / MIB, (double)drafts->cache_bytes / MIB);
}

static json_t *drafts_json(const draft_plan *drafts) {
    return json_pack("{s:i, s:i, s:i, s:I, s:I}", "n_ngram", (int)drafts->ngram_tokens, "n_mtp",
                     drafts->mtp ? (int)drafts->network_tokens : 0, "n_model",
                     drafts->mtp ? 0 : (int)drafts->network_tokens, "weights_bytes",
                     (json_int_t)MIN(drafts->weights_bytes, INT64_MAX), "cache_bytes",
                     (json_int_t)MIN(drafts->cache_bytes, INT64_MAX));
}

static void print_table(const memory_plan *plan, const engine_options *options, arena *memory) {
    printf("model    %s\n", output_line(memory, options->model_path));
    printf("context  %" PRIu32 " tokens, of which one request may use %" PRIu32 "\n", plan->context,
           plan->slot_context);
    printf("cache    keys in %s, values in %s\n", dtype_name(options->key_type),
           dtype_name(options->value_type));
    printf("slots    %" PRIu32 ", with up to %" PRIu32 " tokens in a step\n", plan->slots,
           plan->batch);
    printf("layers   %" PRIu32 " of %" PRIu32 " on the GPU\n", plan->gpu_layers, plan->layers);
    if (plan->host_expert_layers > 0)
        printf("experts  those of %" PRIu32 " layers on the CPU\n", plan->host_expert_layers);
    const reuse_plan *reuse = &plan->reuse;
    printf("reuse    %" PRIu32 " snapshots and a host tier of %" PRIu64 " tokens, in %.1f MiB\n",
           reuse->snapshots, reuse->tier_tokens,
           (double)(reuse->snapshots_bytes + reuse->tier_bytes) / MIB);
    print_drafts(&plan->drafts);

    printf("\n%-9s", "MiB");
    for (size_t c = 0; c < COUNT(columns); c++)
        printf(" %9s", columns[c].heading);
    putchar('\n');
    for (const device_usage *device = plan->devices; device < plan->devices + plan->n_devices;
         device++) {
        printf("%-9s", device->name);
        for (size_t c = 0; c < COUNT(columns); c++)
            printf(" %9.1f", (double)column_bytes(device, c) / (double)MIB);
        printf("  %s\n", output_line(memory, device->description));
    }
    puts(plan->fits ? "\nIt fits." : "\nIt does not fit.");
}

static json_t *device_json(const device_usage *device, arena *memory) {
    json_t *object = json_pack("{s:s, s:o, s:I}", "name", device->name, "description",
                               output_json_string(memory, device->description), "layers",
                               (json_int_t)device->layers);
    for (size_t c = 0; c < COUNT(columns); c++) {
        uint64_t bytes = MIN(column_bytes(device, c), (uint64_t)INT64_MAX);
        json_object_set_new(object, columns[c].key, json_integer((json_int_t)bytes));
    }
    return object;
}

static json_t *plan_json(const memory_plan *plan, const engine_options *options, arena *memory) {
    json_t *root = json_object();
    json_object_set_new(root, "fits", json_boolean(plan->fits));
    if (!plan->fits)
        json_object_set_new(root, "refusal", output_json_string(memory, plan->refusal.text));
    json_object_set_new(root, "model", output_json_string(memory, options->model_path));
    json_object_set_new(root, "n_ctx", json_integer(plan->context));
    json_object_set_new(root, "n_ctx_slot", json_integer(plan->slot_context));
    json_object_set_new(root, "n_slots", json_integer(plan->slots));
    json_object_set_new(root, "n_ubatch", json_integer(plan->batch));
    json_object_set_new(root, "n_layers", json_integer(plan->layers));
    json_object_set_new(root, "n_gpu_layers", json_integer(plan->gpu_layers));
    json_object_set_new(root, "n_cpu_moe", json_integer(plan->host_expert_layers));
    json_object_set_new(root, "n_stream_min", json_integer(plan->stream_rows));
    json_object_set_new(root, "n_snapshots", json_integer(plan->reuse.snapshots));
    json_object_set_new(root, "n_tier", json_integer((json_int_t)plan->reuse.tier_tokens));
    json_object_set_new(root, "drafts", drafts_json(&plan->drafts));
    json_object_set_new(root, "type_k", json_string(dtype_name(options->key_type)));
    json_object_set_new(root, "type_v", json_string(dtype_name(options->value_type)));
    json_t *devices = json_array();
    for (uint32_t i = 0; i < plan->n_devices; i++)
        json_array_append_new(devices, device_json(&plan->devices[i], memory));
    json_object_set_new(root, "devices", devices);
    return root;
}

static void print_json(const memory_plan *plan, const engine_options *options, arena *memory) {
    arena *previous = json_bind(memory);
    json_dumpf(plan_json(plan, options, memory), stdout, JSON_INDENT(2));
    putchar('\n');
    json_bind(previous);
}

void plan_publish(const engine *e, const engine_options *options) {
    arena memory;
    diag ignored;
    if (arena_create(&memory, PUBLISHED_BYTES, &ignored) != OK)
        return;
    arena *previous = json_bind(&memory);
    usage_publish(plan_json(&engine_describe(e)->plan, options, &memory));
    json_bind(previous);
    arena_destroy(&memory);
}

static status print_plan(settings *s, diag *d) {
    char path[PATH_MAX];
    server_options http;
    engine_options options;
    TRY(load_server_options(s, path, &http, &options, d));
    chat_setup chat; /* The server would hold it, and would refuse a bad one too. */
    TRY(load_chat(s, &options, &chat, d));
    chat_template_free(chat.template);
    memory_plan plan;
    TRY(engine_plan(&options, &plan, d));
    if (plan.fits)
        settings_log_no_effect(s);
    if (s->json)
        print_json(&plan, &options, s->memory);
    else
        print_table(&plan, &options, s->memory);
    return plan.fits ? OK : fail(d, ERR_NO_FIT, "%s", plan.refusal.text);
}

const command plan_command = {
    .id = PLAN,
    .name = "plan",
    .operands = "(-m FILE | -hf USER/REPO) [--json] [the server's options]",
    .summary = "Shows the memory that the server would take, without loading the model.",
    .run = print_plan,
};
