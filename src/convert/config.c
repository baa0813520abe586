#include "convert/config.h"

#include <float.h>
#include <math.h>

#define REQUIRED 0 /* as a default */

static const model_family families[] = {
    {"LlamaForCausalLM", "llama", "llama", TRAIT_ADJACENT_ROPE | TRAIT_ANY_BIAS},
    {"MistralForCausalLM", "mistral", "llama", TRAIT_ADJACENT_ROPE},
    {"Qwen2ForCausalLM", "qwen2", "qwen2", TRAIT_QKV_BIAS},
    {"Qwen3ForCausalLM", "qwen3", "qwen3", TRAIT_QK_NORM},
};

static status bad_setting(const model_config *c, const char *key, const char *rule, diag *d) {
    return fail(d, ERR_FORMAT, "config.json in %s: %s must be %s; correct it, or download it again",
                c->folder->path, key, rule);
}

static status unsupported(const model_config *c, const char *what, const char *value, diag *d) {
    return fail(d, ERR_UNSUPPORTED,
                "the model in %s uses %s%.40s, which keel does not convert; " OTHER_WAYS,
                c->folder->path, what, value);
}

static status read_size(const model_config *c, const json_t *object, const char *key,
                        uint32_t absent, uint32_t *out, diag *d) {
    const json_t *value = json_given(object, key);
    uint64_t size = absent;
    if ((value && !json_whole(value, INT32_MAX, &size)) || size == 0)
        return bad_setting(c, key, "a positive integer", d);
    *out = (uint32_t)size;
    return OK;
}

static status read_real(const model_config *c, const json_t *object, const char *key, double absent,
                        double *out, diag *d) {
    const json_t *value = json_given(object, key);
    *out = value ? json_number_value(value) : absent;
    return *out >= FLT_MIN && *out <= FLT_MAX ? OK : bad_setting(c, key, "a positive number", d);
}

static status read_family(model_config *c, diag *d) {
    str class_name = json_str(json_array_get(json_object_get(c->json, "architectures"), 0));
    str name = class_name.length ? class_name : json_str(json_object_get(c->json, "model_type"));
    for (c->family = families; c->family < families + COUNT(families); c->family++) {
        if (str_is(name, class_name.length ? c->family->class_name : c->family->model_type))
            return OK;
    }
    diag_set(d, ERR_UNSUPPORTED,
             "the model in %s is of class %.60s, which keel does not convert; " OTHER_WAYS
             ", or use one of",
             c->folder->path, name.length ? name.data : "(none)");
    for (size_t i = 0; i < COUNT(families); i++)
        diag_set(d, ERR_UNSUPPORTED, "%s%s %s", d->text, i ? "," : "", families[i].class_name);
    return ERR_UNSUPPORTED;
}

static status read_sizes(model_config *c, diag *d) {
    const json_t *j = c->json;
    TRY(read_size(c, j, "num_hidden_layers", REQUIRED, &c->layers, d));
    TRY(read_size(c, j, "hidden_size", REQUIRED, &c->width, d));
    TRY(read_size(c, j, "intermediate_size", REQUIRED, &c->ffn_width, d));
    TRY(read_size(c, j, "vocab_size", REQUIRED, &c->vocabulary, d));
    TRY(read_size(c, j, "max_position_embeddings", REQUIRED, &c->context, d));
    TRY(read_size(c, j, "num_attention_heads", REQUIRED, &c->heads, d));
    TRY(read_size(c, j, "num_key_value_heads", c->heads, &c->kv_heads, d));
    TRY(read_size(c, j, "head_dim", c->width / c->heads, &c->head_size, d));
    if (c->heads % c->kv_heads != 0)
        return bad_setting(c, "num_key_value_heads", "a divisor of num_attention_heads", d);
    if (c->head_size % 2 != 0)
        return bad_setting(c, "head_dim", "even", d);
    return read_real(c, j, "rms_norm_eps", 1e-6, &c->epsilon, d);
}

static bool has_window(const model_config *c) {
    const json_t *window = json_object_get(c->json, "sliding_window");
    double tokens = window ? json_number_value(window) : 4096; /* null is none; absent is this */
    if (tokens <= 0 || tokens >= c->context)
        return false;
    if (strcmp(c->family->model_type, "mistral") == 0)
        return true;
    const json_t *kinds = json_given(c->json, "layer_types");
    for (size_t i = 0; i < json_array_size(kinds); i++) {
        if (!str_is(json_str(json_array_get(kinds, i)), "full_attention"))
            return true;
    }
    return !kinds && json_is_true(json_object_get(c->json, "use_sliding_window")) &&
           json_number_value(json_object_get(c->json, "max_window_layers")) < c->layers;
}

static status check_features(const model_config *c, diag *d) {
    if (json_given(c->json, "quantization_config"))
        return fail(d, ERR_UNSUPPORTED,
                    "the weights in %s are already quantized (quantization_config); convert the "
                    "model's original F16 or BF16 weights",
                    c->folder->path);
    str activation = json_str(json_object_get(c->json, "hidden_act"));
    if (activation.length && !str_is(activation, "silu") && !str_is(activation, "swish"))
        return unsupported(c, "the activation ", activation.data, d);
    return has_window(c) ? unsupported(c, "sliding-window attention", "", d) : OK;
}

static bool differs(const json_t *object, const char *key, double usual) {
    const json_t *value = json_given(object, key);
    return value && json_number_value(value) != usual;
}

static double yarn_magnitude(double factor, double weight) {
    return factor <= 1 ? 1 : 1 + 0.1 * weight * log(factor);
}

static status read_yarn(model_config *c, const json_t *settings, diag *d) {
    if (json_is_false(json_object_get(settings, "truncate")))
        return unsupported(c, "YaRN without truncation", "", d);
    TRY(read_real(c, settings, "beta_fast", YARN_BETA_FAST, &c->rope.beta_fast, d));
    TRY(read_real(c, settings, "beta_slow", YARN_BETA_SLOW, &c->rope.beta_slow, d));
    double factor = c->rope.factor;
    double usual = yarn_magnitude(factor, 1), magnitude = usual;
    double above = json_number_value(json_object_get(settings, "mscale"));
    double below = json_number_value(json_object_get(settings, "mscale_all_dim"));
    if (above > 0 && below > 0)
        magnitude = yarn_magnitude(factor, above) / yarn_magnitude(factor, below);
    TRY(read_real(c, settings, "attention_factor", magnitude, &magnitude, d));
    c->rope.magnitude = magnitude / usual;
    return OK;
}

static status read_llama3(model_config *c, const json_t *settings, diag *d) {
    config_rope *rope = &c->rope;
    rope->scaling = SCALING_LLAMA3;
    TRY(read_real(c, settings, "low_freq_factor", REQUIRED, &rope->low_frequency_factor, d));
    TRY(read_real(c, settings, "high_freq_factor", REQUIRED, &rope->high_frequency_factor, d));
    if (rope->high_frequency_factor <= rope->low_frequency_factor)
        return bad_setting(c, "high_freq_factor", "above low_freq_factor", d);
    return OK;
}

/* Transformers 4 has rope_theta and rope_scaling; version 5 has both in rope_parameters. */
static status read_rope(model_config *c, diag *d) {
    config_rope *rope = &c->rope;
    const json_t *parameters = json_given(c->json, "rope_parameters");
    const json_t *scaling = json_given(c->json, "rope_scaling");
    const json_t *settings = scaling ? scaling : parameters;
    if (settings && !json_is_object(settings))
        return bad_setting(c, scaling ? "rope_scaling" : "rope_parameters", "an object", d);
    TRY(read_real(c, c->json, "rope_theta", 10000, &rope->base, d));
    TRY(read_real(c, parameters, "rope_theta", rope->base, &rope->base, d));
    TRY(read_real(c, scaling, "rope_theta", rope->base, &rope->base, d));
    if (differs(c->json, "partial_rotary_factor", 1) ||
        differs(settings, "partial_rotary_factor", 1))
        return unsupported(c, "partial_rotary_factor", "", d);
    if (json_given(settings, "full_attention"))
        return unsupported(c, "RoPE settings by layer type", "", d);

    const json_t *type = json_given(settings, "rope_type");
    str kind = json_str(type ? type : json_given(settings, "type"));
    /* Dynamic scaling begins only past the trained context. */
    if (kind.length == 0 || str_is(kind, "default") || str_is(kind, "dynamic"))
        return OK;
    if (str_is(kind, "linear"))
        rope->scaling = SCALING_LINEAR;
    else if (str_is(kind, "yarn"))
        rope->scaling = SCALING_YARN;
    else if (!str_is(kind, "llama3") || strcmp(c->family->architecture, "llama") != 0)
        return unsupported(c, "the RoPE scaling ", kind.data, d);
    TRY(read_real(c, settings, "factor", REQUIRED, &rope->factor, d));
    TRY(read_size(c, settings, "original_max_position_embeddings", c->context,
                  &rope->original_context, d));
    if (rope->scaling == SCALING_LINEAR)
        return OK;
    return rope->scaling == SCALING_YARN ? read_yarn(c, settings, d) : read_llama3(c, settings, d);
}

status config_read(const model_folder *folder, model_config *c, diag *d) {
    *c = (model_config){.folder = folder};
    if (!folder_has(folder, "config.json"))
        return fail(d, ERR_FORMAT, "%s has no config.json; %s", folder->path,
                    folder_has(folder, "adapter_config.json")
                        ? "it is an adapter, so merge it into its base model first"
                        : "give the folder of a Hugging Face model");
    TRY(folder_json(folder, "config.json", &c->json, d));
    TRY(read_family(c, d));
    TRY(read_sizes(c, d));
    TRY(check_features(c, d));
    return read_rope(c, d);
}
