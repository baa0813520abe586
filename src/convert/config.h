/* config.h: a model's config.json, checked, and its GGUF keys. */
#ifndef KEEL_CONVERT_CONFIG_H
#define KEEL_CONVERT_CONFIG_H

#include "format/folder.h"
#include "format/gguf_write.h"

/* The remedy for a model that keel may well run, but does not convert. */
#define OTHER_WAYS "get it from a GGUF repository, or run llama.cpp's convert_hf_to_gguf.py"

/* What sets one family's checkpoints apart. */
enum {
    TRAIT_ADJACENT_ROPE = 1 << 0, /* GGUF has its Q and K rows in another order */
    TRAIT_ANY_BIAS = 1 << 1,      /* each projection may have a bias */
    TRAIT_QKV_BIAS = 1 << 2,
    TRAIT_QK_NORM = 1 << 3,
};

typedef struct {
    const char *class_name; /* in transformers */
    const char *model_type;
    const char *architecture; /* in GGUF */
    uint32_t traits;
} model_family;

#define YARN_BETA_FAST 32
#define YARN_BETA_SLOW 1

typedef enum { SCALING_NONE, SCALING_LINEAR, SCALING_YARN, SCALING_LLAMA3 } config_scaling;

typedef struct {
    config_scaling scaling;
    double base, factor;
    uint32_t original_context;
    double low_frequency_factor, high_frequency_factor; /* llama3 */
    double beta_fast, beta_slow;                        /* YaRN */
    double magnitude; /* YaRN: relative to the usual one for its factor */
} config_rope;

typedef struct {
    const model_folder *folder;
    json_t *json;
    const model_family *family;
    uint32_t layers, width, ffn_width, heads, kv_heads, head_size, vocabulary, context;
    double epsilon;
    config_rope rope;
} model_config;

/* Refuses a model that the GGUF keys could not describe faithfully. */
MUST_USE status config_read(const model_folder *folder, model_config *c, diag *d);
void config_put_keys(const model_config *c, gguf_writer *w);

/* For SCALING_LLAMA3: what each of the head_size / 2 frequencies is divided by. */
void config_rope_divisors(const model_config *c, float *divisors);

#endif
