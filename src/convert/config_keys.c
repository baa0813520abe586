/* Writes a checked config as GGUF has it. */
#include "convert/config.h"

#include <math.h>
#include <stdio.h>

void config_rope_divisors(const model_config *c, float *divisors) {
    const config_rope *rope = &c->rope;
    for (uint32_t i = 0; i < c->head_size / 2; i++) {
        /* Pairs that turn often in the original context keep their speed; slow ones are slowed by
         * the whole factor; those between get a blend. */
        double frequency = pow(rope->base, -2.0 * i / c->head_size);
        double turns = rope->original_context * frequency / (2 * M_PI);
        double kept = (turns - rope->low_frequency_factor) /
                      (rope->high_frequency_factor - rope->low_frequency_factor);
        kept = fmin(fmax(kept, 0), 1);
        divisors[i] = (float)(1 / (kept + (1 - kept) / rope->factor));
    }
}

typedef struct {
    char text[96];
} full_key;

static full_key key_of(const model_config *c, const char *name) {
    full_key key;
    snprintf(key.text, sizeof key.text, "%s.%s", c->family->architecture, name);
    return key;
}

static void put_size(const model_config *c, gguf_writer *w, const char *name, uint32_t value) {
    gguf_put_u32(w, key_of(c, name).text, value);
}

static void put_real(const model_config *c, gguf_writer *w, const char *name, double value) {
    gguf_put_f32(w, key_of(c, name).text, (float)value);
}

static void put_rope_keys(const model_config *c, gguf_writer *w) {
    const config_rope *rope = &c->rope;
    put_size(c, w, "rope.dimension_count", c->head_size);
    put_real(c, w, "rope.freq_base", rope->base);
    if (rope->scaling != SCALING_LINEAR && rope->scaling != SCALING_YARN)
        return;
    gguf_put_string(w, key_of(c, "rope.scaling.type").text,
                    str_from(rope->scaling == SCALING_YARN ? "yarn" : "linear"));
    put_real(c, w, "rope.scaling.factor", rope->factor);
    if (rope->scaling != SCALING_YARN)
        return;
    put_size(c, w, "rope.scaling.original_context_length", rope->original_context);
    if (rope->beta_fast != YARN_BETA_FAST || rope->beta_slow != YARN_BETA_SLOW) {
        put_real(c, w, "rope.scaling.yarn_beta_fast", rope->beta_fast);
        put_real(c, w, "rope.scaling.yarn_beta_slow", rope->beta_slow);
    }
    if (rope->magnitude != 1)
        put_real(c, w, "rope.scaling.attn_factor", rope->magnitude);
}

void config_put_keys(const model_config *c, gguf_writer *w) {
    put_size(c, w, "block_count", c->layers);
    put_size(c, w, "context_length", c->context);
    put_size(c, w, "embedding_length", c->width);
    put_size(c, w, "feed_forward_length", c->ffn_width);
    put_size(c, w, "vocab_size", c->vocabulary);
    put_size(c, w, "attention.head_count", c->heads);
    put_size(c, w, "attention.head_count_kv", c->kv_heads);
    put_size(c, w, "attention.key_length", c->head_size);
    put_size(c, w, "attention.value_length", c->head_size);
    put_real(c, w, "attention.layer_norm_rms_epsilon", c->epsilon);
    put_rope_keys(c, w);
}
