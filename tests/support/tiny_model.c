#include "support/test.h"

#include "base/rng.h"
#include "format/half.h"
#include "support/tiny_model.h"

#include <stdio.h>

#define STATE_SIZE 16 /* of the one key head and the two value heads */
#define MOST_VALUES (2 * TINY_WIDTH * TINY_VOCAB)

tiny_spec tiny_dense = {.architecture = "qwen3", .tied = true};
tiny_spec tiny_windowed = {.architecture = "step35"};
tiny_spec tiny_hybrid = {.architecture = "qwen35"};
tiny_spec tiny_recurrent = {.architecture = "qwen35", .no_attention = true};

typedef struct {
    const tiny_spec *spec;
    const char *architecture;
    gguf_writer *writer;
    bool writes_data; /* the second pass */
    rng random;
} tiny_file;

static bool names(const char *wanted, const char *name) {
    return wanted && strcmp(wanted, name) == 0;
}

static void put_count(const tiny_file *f, const char *key, uint32_t value) {
    char full[96];
    snprintf(full, sizeof full, "%s.%s", f->architecture, key);
    if (!names(f->spec->omit, key))
        gguf_put_u32(f->writer, full, value);
}

static void put_recurrent_keys(const tiny_file *f) {
    put_count(f, "full_attention_interval", TINY_LAYERS + f->spec->no_attention);
    put_count(f, "ssm.conv_kernel", 4);
    put_count(f, "ssm.group_count", 1);
    put_count(f, "ssm.time_step_rank", 2);
    put_count(f, "ssm.state_size", STATE_SIZE);
    put_count(f, "ssm.inner_size", 2 * STATE_SIZE);
}

static void put_keys(const tiny_file *f) {
    gguf_put_string(f->writer, "general.architecture", str_from(f->architecture));
    put_count(f, "block_count", TINY_LAYERS + f->spec->mtp);
    put_count(f, "context_length", TINY_CONTEXT);
    put_count(f, "embedding_length", TINY_WIDTH);
    put_count(f, "feed_forward_length", TINY_HIDDEN);
    put_count(f, "attention.head_count", 2);
    put_count(f, "attention.head_count_kv", 1);
    put_count(f, "attention.key_length", TINY_HEAD);
    put_count(f, "attention.value_length", TINY_HEAD);
    if (names(f->architecture, "step35"))
        put_count(f, "attention.sliding_window", TINY_WINDOW);
    if (names(f->architecture, "qwen35"))
        put_recurrent_keys(f);
    char key[96];
    snprintf(key, sizeof key, "%s.attention.layer_norm_rms_epsilon", f->architecture);
    gguf_put_f32(f->writer, key, 1e-5f);
    if (f->spec->keys)
        f->spec->keys(f->writer);
}

static void put_tokenizer(gguf_writer *w) {
    char letters[TINY_LETTERS];
    str tokens[TINY_TOKENS], merge = str_from("a b");
    for (int i = 0; i < TINY_LETTERS; i++) {
        letters[i] = (char)('!' + i);
        tokens[i] = (str){&letters[i], 1};
    }
    tokens[TINY_LETTERS] = str_from("ab");
    tokens[TINY_EOS] = str_from("<eos>");
    gguf_put_string(w, "tokenizer.ggml.model", str_from("gpt2"));
    gguf_put_string(w, "tokenizer.ggml.pre", str_from("gpt-2"));
    gguf_put_strings(w, "tokenizer.ggml.tokens", tokens, TINY_TOKENS);
    gguf_put_strings(w, "tokenizer.ggml.merges", &merge, 1);
    gguf_put_u32(w, "tokenizer.ggml.eos_token_id", TINY_EOS);
}

static void write_values(tiny_file *f, dtype type, uint32_t count, bool is_vector) {
    float values[MOST_VALUES] = {0};
    uint16_t halves[MOST_VALUES];
    for (uint32_t i = 0; i < count && (type == DTYPE_F32 || type == DTYPE_F16); i++) {
        halves[i] = f16_from_float(rng_unit(&f->random) - (is_vector ? -0.5f : 0.5f));
        values[i] = f16_to_float(halves[i]);
    }
    gguf_sample_data(f->writer, type == DTYPE_F16 ? (void *)halves : (void *)values,
                     dtype_bytes(type, count));
}

/* With no rows, it is a vector. */
static void put_tensor(tiny_file *f, const char *prefix, const char *tail, uint32_t width,
                       uint32_t rows) {
    char name[64];
    snprintf(name, sizeof name, "%s%s", prefix, tail);
    if (names(f->spec->omit, name))
        return;
    width *= names(f->spec->widen, name) ? 2 : 1;
    dtype type = names(f->spec->retype, name) ? f->spec->type : DTYPE_F32;
    if (f->writes_data)
        write_values(f, type, width * MAX(rows, 1), rows == 0);
    else
        gguf_sample_tensor(f->writer, name, type, width, rows);
}

static void put_attention(tiny_file *f, const char *prefix) {
    bool gated = names(f->architecture, "qwen35");
    put_tensor(f, prefix, "attn_q.weight", TINY_WIDTH, (gated ? 4 : 2) * TINY_HEAD);
    put_tensor(f, prefix, "attn_k.weight", TINY_WIDTH, TINY_HEAD);
    put_tensor(f, prefix, "attn_v.weight", TINY_WIDTH, TINY_HEAD);
    put_tensor(f, prefix, "attn_output.weight", 2 * TINY_HEAD, TINY_WIDTH);
    if (gated || names(f->architecture, "qwen3")) {
        put_tensor(f, prefix, "attn_q_norm.weight", TINY_HEAD, 0);
        put_tensor(f, prefix, "attn_k_norm.weight", TINY_HEAD, 0);
    }
}

static void put_recurrent(tiny_file *f, const char *prefix) {
    put_tensor(f, prefix, "attn_qkv.weight", TINY_WIDTH, 4 * STATE_SIZE);
    put_tensor(f, prefix, "attn_gate.weight", TINY_WIDTH, 2 * STATE_SIZE);
    put_tensor(f, prefix, "ssm_alpha.weight", TINY_WIDTH, 2);
    put_tensor(f, prefix, "ssm_beta.weight", TINY_WIDTH, 2);
    put_tensor(f, prefix, "ssm_conv1d.weight", 4, 4 * STATE_SIZE);
    put_tensor(f, prefix, "ssm_dt.bias", 2, 0);
    put_tensor(f, prefix, "ssm_norm.weight", STATE_SIZE, 0);
    put_tensor(f, prefix, "ssm_out.weight", 2 * STATE_SIZE, TINY_WIDTH);

    const float slow_decay[] = {-0.002f, -0.02f}; /* so that old mistakes still show */
    if (f->writes_data)
        gguf_sample_data(f->writer, slow_decay, sizeof slow_decay);
    else
        put_tensor(f, prefix, "ssm_a", COUNT(slow_decay), 0);
}

static void put_layer(tiny_file *f, int layer) {
    char prefix[16];
    snprintf(prefix, sizeof prefix, "blk.%d.", layer);
    bool hybrid = names(f->architecture, "qwen35");
    put_tensor(f, prefix, "attn_norm.weight", TINY_WIDTH, 0);
    if (hybrid && layer < TINY_LAYERS - !f->spec->no_attention)
        put_recurrent(f, prefix);
    else
        put_attention(f, prefix);
    put_tensor(f, prefix, hybrid ? "post_attention_norm.weight" : "ffn_norm.weight", TINY_WIDTH, 0);
    put_tensor(f, prefix, "ffn_gate.weight", TINY_WIDTH, TINY_HIDDEN);
    put_tensor(f, prefix, "ffn_up.weight", TINY_WIDTH, TINY_HIDDEN);
    put_tensor(f, prefix, "ffn_down.weight", TINY_HIDDEN, TINY_WIDTH);
    if (layer < TINY_LAYERS)
        return;
    put_tensor(f, prefix, "nextn.eh_proj.weight", 2 * TINY_WIDTH, TINY_WIDTH);
    put_tensor(f, prefix, "nextn.enorm.weight", TINY_WIDTH, 0);
    put_tensor(f, prefix, "nextn.hnorm.weight", TINY_WIDTH, 0);
}

static void put_tensors(tiny_file *f) {
    put_tensor(f, "", "token_embd.weight", TINY_WIDTH, TINY_VOCAB);
    for (int layer = 0; layer < TINY_LAYERS + f->spec->mtp; layer++)
        put_layer(f, layer);
    put_tensor(f, "", "output_norm.weight", TINY_WIDTH, 0);
    if (!f->spec->tied)
        put_tensor(f, "", "output.weight", TINY_WIDTH, TINY_VOCAB);
    if (f->spec->extra)
        put_tensor(f, "", f->spec->extra, f->spec->extra_width, 0);
}

const char *tiny_model_write(const tiny_spec *spec) {
    tiny_file f = {.spec = spec,
                   .architecture = spec->architecture ? spec->architecture : "llama",
                   .writer = gguf_sample_begin()};
    put_keys(&f);
    put_tokenizer(f.writer);
    put_tensors(&f);
    f.writes_data = true;
    put_tensors(&f);
    return gguf_sample_finish(f.writer);
}
