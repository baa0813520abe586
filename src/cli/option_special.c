/* Reads the values that have a form of their own. */
#include "cli/option.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

status set_model(const option *o, const char *text, settings *s, diag *d) {
    (void)o;
    if (!*text)
        return fail(d, ERR_INPUT, "the path is empty; name a GGUF file");
    s->model = text;
    s->hub.repo = NULL;
    return OK;
}

status set_repo(const option *o, const char *text, settings *s, diag *d) {
    (void)o, (void)d;
    s->hub.repo = text;
    s->model = NULL;
    return OK;
}

/* The engine reads the list. */
status set_device(const option *o, const char *text, settings *s, diag *d) {
    (void)o;
    if (strcspn(text, ",/ ") == 0)
        return fail(d, ERR_INPUT, "expected a device, not '%.64s'; --list-devices names them",
                    text);
    s->device = strcasecmp(text, "auto") == 0 ? NULL : text;
    return OK;
}

status set_gpu_layers(const option *o, const char *text, settings *s, diag *d) {
    (void)o;
    int64_t layers;
    if (strcasecmp(text, "auto") == 0)
        layers = GPU_LAYERS_AUTO;
    else if (strcasecmp(text, "all") == 0)
        layers = GPU_LAYERS_ALL;
    else if (option_read_integer(text, -2, INT32_MAX, &layers, d) != OK)
        return fail(d, ERR_INPUT, "expected a number of layers, all or auto, not '%.64s'", text);
    s->gpu_layers = layers == -2 ? GPU_LAYERS_ALL : (int32_t)layers; /* llama.cpp's "all" */
    return OK;
}

status set_cache_type(const option *o, const char *text, settings *s, diag *d) {
    dtype type;
    str choice;
    if (dtype_from_name(text, &type)) {
        for (const char *rest = o->choices; option_next_word(&rest, '|', &choice);) {
            if (str_is(choice, dtype_name(type))) {
                *(dtype *)((char *)s + o->field) = type;
                return OK;
            }
        }
    }
    return fail(d, ERR_UNSUPPORTED, "unsupported cache type '%.64s'; use one of %s", text,
                o->choices);
}

status set_slots(const option *o, const char *text, settings *s, diag *d) {
    (void)o;
    int64_t slots;
    if (option_read_integer(text, AUTO, ENGINE_MAX_SLOTS, &slots, d) != OK || slots == 0)
        return fail(d, ERR_INPUT, "expected 1 to %d requests, or -1 for automatic, not '%.64s'",
                    ENGINE_MAX_SLOTS, text);
    s->slots = (int32_t)slots;
    return OK;
}

status set_template_kwargs(const option *o, const char *text, settings *s, diag *d) {
    (void)o;
    arena *previous = json_bind(s->memory);
    status result = json_parse(str_from(text), "the value", &s->template_kwargs, d);
    json_bind(previous);
    if (result != OK)
        return fail(d, result, "%s; write it like '{\"enable_thinking\":false}'", d->text);
    if (!json_is_object(s->template_kwargs))
        return fail(d, ERR_INPUT, "expected a JSON object such as '{\"enable_thinking\":false}'");
    return OK;
}

status set_reasoning_format(const option *o, const char *text, settings *s, diag *d) {
    (void)o;
    if (!reasoning_format_named(str_from(option_lower_case(text, s->memory)), &s->replies.format))
        return fail(d, ERR_INPUT, "expected " REASONING_FORMAT_NAMES ", not '%.64s'", text);
    return OK;
}

static bool read_logit_bias(const char *text, logit_bias *bias) {
    char *sign, *end;
    long long token = strtoll(text, &sign, 10);
    if (!isdigit((unsigned char)*text) || token > INT32_MAX || (*sign != '+' && *sign != '-'))
        return false;
    *bias = (logit_bias){(token_id)token, strtof(sign, &end)};
    return !*end && bias->bias < INFINITY;
}

status add_logit_bias(const option *o, const char *text, settings *s, diag *d) {
    (void)o;
    logit_bias bias;
    if (!read_logit_bias(text, &bias))
        return fail(d, ERR_INPUT,
                    "expected a token id and a bias, such as 15043+1 or 15043-inf, not '%.64s'",
                    text);
    sampling *into = &s->sampling;
    logit_bias *biases = option_grow(s->memory, into->biases, into->n_biases, sizeof bias, d);
    if (!biases)
        return d->code;
    biases[into->n_biases++] = bias;
    into->biases = biases;
    return OK;
}
