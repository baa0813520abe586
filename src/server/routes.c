#include "server/routes.h"

#include "server/page.h"

#define RESPONSES                                                                                  \
    .takes_body = true, .errors = write_responses_error, .last_event = write_responses_last_event
#define ANTHROPIC .takes_body = true, .errors = write_anthropic_error

static const route routes[] = {
    {.path = "/health", .handle = handle_health, .open = true},
    {.path = "/v1/health", .handle = handle_health, .open = true},
    {.path = "/props", .handle = handle_props},
    {.path = "/models", .handle = handle_models},
    {.path = "/v1/models", .handle = handle_models},
    {.path = "/lora-adapters", .handle = handle_lora_adapters},
    {.path = "/slots", .handle = handle_slots},
    {.path = "/slots/", .handle = handle_slot_action, .takes_body = true, .may_be_empty = true},
    {.path = "/metrics", .handle = handle_metrics},
    {.path = "/status", .handle = handle_status},

    {.path = "/chat/completions", .handle = handle_openai_chat, .takes_body = true},
    {.path = "/v1/chat/completions", .handle = handle_openai_chat, .takes_body = true},
    {.path = "/v1/completions", .handle = handle_openai_completion, .takes_body = true},
    {.path = "/completion", .handle = handle_native_completion, .takes_body = true},
    {.path = "/completions", .handle = handle_native_completion, .takes_body = true},
    {.path = "/infill", .handle = handle_infill, .takes_body = true},
    {.path = "/tokenize", .handle = handle_tokenize, .takes_body = true},
    {.path = "/detokenize", .handle = handle_detokenize, .takes_body = true},
    {.path = "/apply-template", .handle = handle_apply_template, .takes_body = true},
    {.path = "/chat/completions/input_tokens", .handle = handle_input_tokens, .takes_body = true},
    {.path = "/v1/chat/completions/input_tokens",
     .handle = handle_input_tokens,
     .takes_body = true},

    {.path = "/responses", .handle = handle_responses, RESPONSES},
    {.path = "/v1/responses", .handle = handle_responses, RESPONSES},
    {.path = "/responses/input_tokens", .handle = handle_responses_count, RESPONSES},
    {.path = "/v1/responses/input_tokens", .handle = handle_responses_count, RESPONSES},
    {.path = "/v1/messages", .handle = handle_anthropic_messages, ANTHROPIC},
    {.path = "/v1/messages/count_tokens", .handle = handle_anthropic_count, ANTHROPIC},

    {.path = "/embedding", .missing = "embeddings", .takes_body = true},
    {.path = "/embeddings", .missing = "embeddings", .takes_body = true},
    {.path = "/v1/embeddings", .missing = "embeddings", .takes_body = true},
    {.path = "/rerank", .missing = "reranking", .takes_body = true},
    {.path = "/reranking", .missing = "reranking", .takes_body = true},
    {.path = "/v1/rerank", .missing = "reranking", .takes_body = true},
    {.path = "/v1/reranking", .missing = "reranking", .takes_body = true},
};

/* What follows the prefix, which may have a slash at either end; NULL if the path lacks it. */
static const char *below(const char *prefix, const char *path) {
    prefix = prefix ? prefix + strspn(prefix, "/") : "";
    size_t length = strlen(prefix);
    while (length && prefix[length - 1] == '/')
        length--;
    if (!length)
        return path;
    return path[0] == '/' && strncmp(path + 1, prefix, length) == 0 ? path + 1 + length : NULL;
}

static bool covers(const char *pattern, const char *path) {
    size_t length = strlen(pattern);
    bool is_folder = length > 1 && pattern[length - 1] == '/';
    return strncmp(path, pattern, length) == 0 && (is_folder || !path[length]);
}

static void find_among(request *r, const route *rows, size_t count, const char *path) {
    for (size_t i = 0; path && !r->route && i < count; i++) {
        if (covers(rows[i].path, path)) {
            r->route = &rows[i];
            r->rest = path + strlen(rows[i].path);
        }
    }
}

static bool is_reading(const char *method) {
    return strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0;
}

void route_find(request *r, const char *method, const char *path) {
    const server_options *options = &r->service->options;
    path = below(options->api_prefix, path);
    if (options->delegate)
        find_among(r, options->delegate->routes, options->delegate->n_routes, path);
    find_among(r, routes, COUNT(routes), path);
    if (!r->route && path && is_reading(method)) {
        r->route = page_route(options, path);
        r->rest = path;
    }
}

const char *route_methods(const route *found) {
    return found->takes_body ? "POST" : "GET, HEAD";
}

bool route_takes_method(const route *found, const char *method) {
    return found->takes_body ? strcmp(method, "POST") == 0 : is_reading(method);
}
