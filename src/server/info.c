/* info.c: the endpoints that describe the server and its model. */
#include "server/report.h"
#include "server/routes.h"

enum { VOCAB_TYPE_SPM = 1, VOCAB_TYPE_BPE = 2 }; /* llama.cpp's numbers */

status handle_health(request *r, const json_t *body, diag *d) {
    (void)body;
    if (engine_health(r->service->model.engine, d) == OK)
        return request_reply_with(r, "{\"status\":\"ok\"}", d);
    request_refuse(r, 503, d->text);
    return OK;
}

status handle_lora_adapters(request *r, const json_t *body, diag *d) {
    (void)body;
    return request_reply_with(r, "[]", d);
}

static void write_special(writer *w, const char *key, const tokenizer *vocabulary, token_id id) {
    write_str(w, key, id == NO_TOKEN ? (str){"", 0} : tokenizer_piece(vocabulary, id));
}

static void write_template(writer *w, const chat_template *chat) {
    chat_caps caps = chat_template_caps(chat);
    write_str(w, "chat_template", chat_template_source(chat));
    if (chat_template_tool_use_source(chat).length)
        write_str(w, "chat_template_tool_use", chat_template_tool_use_source(chat));
    begin_object(w, "chat_template_caps");
    write_bool(w, "supports_system_role", caps.system_role);
    write_bool(w, "supports_tools", caps.tools);
    write_bool(w, "supports_tool_calls", caps.tool_calls);
    write_bool(w, "supports_parallel_tool_calls", caps.parallel_tool_calls);
    end_object(w);
}

static void write_props(const request *r, const void *subject, writer *w) {
    (void)subject;
    const service *s = r->service;
    const tokenizer *vocabulary = s->info->tokenizer;
    task defaults = task_defaults(s);
    begin_object(w, NULL);
    begin_object(w, "default_generation_settings");
    write_int(w, "n_ctx", s->info->plan.slot_context);
    write_settings(w, "params", &defaults);
    end_object(w);
    write_int(w, "total_slots", s->info->plan.slots);
    write_text(w, "model_alias", s->model.name);
    write_text(w, "model_path", s->model.path);
    begin_object(w, "modalities");
    write_bool(w, "vision", false);
    write_bool(w, "audio", false);
    end_object(w);
    write_bool(w, "endpoint_slots", s->options.lists_slots);
    write_bool(w, "endpoint_props", false);
    write_bool(w, "endpoint_metrics", s->options.metrics);
    write_template(w, s->model.chat);
    write_special(w, "bos_token", vocabulary, tokenizer_describe(vocabulary)->bos);
    write_special(w, "eos_token", vocabulary, tokenizer_describe(vocabulary)->eos);
    write_text(w, "build_info", s->model.build);
    write_bool(w, "is_sleeping", false);
    end_object(w);
}

status handle_props(request *r, const json_t *body, diag *d) {
    (void)body;
    return request_reply(r, write_props, NULL, d);
}

static int vocab_type(const gguf *file) {
    str kind = {0};
    gguf_string(gguf_find(file, "tokenizer.ggml.model"), &kind);
    return str_is(kind, "llama") ? VOCAB_TYPE_SPM : VOCAB_TYPE_BPE;
}

static void write_openai_model(writer *w, const service *s) {
    begin_object(w, NULL);
    write_text(w, "id", s->model.name);
    write_strings(w, "aliases", s->model.aliases);
    write_strings(w, "tags", s->model.tags);
    write_text(w, "object", "model");
    write_int(w, "created", s->ready_time);
    write_text(w, "owned_by", "llamacpp"); /* Clients tell which API they have by this. */
    begin_object(w, "meta");
    write_int(w, "vocab_type", vocab_type(s->info->file));
    write_int(w, "n_vocab", tokenizer_describe(s->info->tokenizer)->n_tokens);
    write_int(w, "n_ctx", s->info->plan.slot_context);
    write_int(w, "n_ctx_train", s->info->trained_context);
    write_int(w, "n_embd", s->info->width);
    write_int(w, "n_params", (int64_t)s->info->n_params);
    write_int(w, "size", (int64_t)s->info->model_bytes);
    end_object(w);
    end_object(w);
}

static void write_ollama_model(writer *w, const service *s) {
    static const char *const capabilities[] = {"completion"};
    begin_object(w, NULL);
    write_text(w, "name", s->model.name);
    write_text(w, "model", s->model.name);
    write_text(w, "type", "model");
    write_strings(w, "capabilities", (string_list){capabilities, COUNT(capabilities)});
    begin_object(w, "details");
    write_text(w, "format", "gguf");
    write_text(w, "family", s->info->architecture);
    end_object(w);
    end_object(w);
}

static void write_models(const request *r, const void *subject, writer *w) {
    (void)subject;
    begin_object(w, NULL);
    write_text(w, "object", "list");
    begin_array(w, "data");
    write_openai_model(w, r->service);
    end_array(w);
    begin_array(w, "models");
    write_ollama_model(w, r->service);
    end_array(w);
    end_object(w);
}

status handle_models(request *r, const json_t *body, diag *d) {
    (void)body;
    return request_reply(r, write_models, NULL, d);
}
