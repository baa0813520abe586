/* Byte-level BPE, as in GPT-2: normalise, cut into words, and merge the bytes of each word. */
#include "base/encoding.h"
#include "base/log.h"
#include "text/merge.h"
#include "text/scheme.h"
#include "text/split.h"
#include "text/unicode.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct {
    const vocab *tokens;
    const pre_tokenizer *pre;
    bool nfc;
    splitter *words;
    merge_table merges;
    token_id byte_tokens[256]; /* or NO_TOKEN */
} bpe;

/* Files spell a visible Latin-1 byte as that character, and the 68 others, in order, as U+0100 and
 * up. Returns -1 for a two-byte character outside this alphabet. */
static int spelled_byte(unsigned code) {
    if (code >= 0xa1 && code <= 0xff && code != 0xad)
        return (int)code;
    if (code >= 0x100 && code <= 0x120)
        return (int)code - 0x100;
    if (code >= 0x121 && code <= 0x142)
        return (int)code - 0x121 + 0x7f;
    return code == 0x143 ? 0xad : -1;
}

/* What is outside the alphabet stands for itself. */
static size_t decode_bytes(str spelling, char *out) {
    const uint8_t *in = (const uint8_t *)spelling.data;
    size_t length = 0;
    for (size_t i = 0; i < spelling.length; i++) {
        int byte = -1;
        if ((in[i] & 0xe0) == 0xc0 && i + 1 < spelling.length && (in[i + 1] & 0xc0) == 0x80)
            byte = spelled_byte((in[i] & 0x1fU) << 6 | (in[i + 1] & 0x3fU));
        out[length++] = (char)(byte < 0 ? in[i] : byte);
        i += byte >= 0;
    }
    return length;
}

static size_t decode_spelling(str spelling, token_kind *kind, char *out) {
    *kind = TOKEN_NORMAL; /* Single bytes are tokens like any other here. */
    return decode_bytes(spelling, out);
}

/* A rule is "LEFT RIGHT". `buffer` has room for the whole rule. */
static bool add_rule(bpe *b, str rule, uint32_t rank, char *buffer) {
    const char *space = rule.length ? memchr(rule.data + 1, ' ', rule.length - 1) : NULL;
    if (!space)
        return false;
    size_t cut = (size_t)(space - rule.data);
    size_t n_left = decode_bytes((str){rule.data, cut}, buffer);
    size_t n_right = decode_bytes((str){space + 1, rule.length - cut - 1}, buffer + n_left);
    token_id left = vocab_find(b->tokens, (str){buffer, n_left});
    token_id right = vocab_find(b->tokens, (str){buffer + n_left, n_right});
    token_id result = vocab_find(b->tokens, (str){buffer, n_left + n_right});
    if (left == NO_TOKEN || right == NO_TOKEN || result == NO_TOKEN)
        return false;
    /* Plain text must never turn into a control token. */
    if (vocab_kind(b->tokens, result) != TOKEN_CONTROL)
        merge_table_add(&b->merges, left, right, result, rank);
    return true;
}

static status load_merges(bpe *b, const gguf *file, diag *d) {
    const gguf_value *rules = NULL;
    TRY(vocab_strings(file, "tokenizer.ggml.merges", &rules, d));
    TRY(merge_table_create(&b->merges, (uint32_t)rules->count, d));
    size_t longest = 2 * (size_t)b->tokens->max_piece_bytes + 1;
    char *buffer = malloc(longest);
    if (!buffer)
        return fail_loading(d);

    status result = OK;
    str rest = rules->items;
    for (uint64_t i = 0; i < rules->count && result == OK; i++) {
        str rule = gguf_next_string(&rest);
        if (rule.length > longest || !add_rule(b, rule, (uint32_t)i, buffer))
            result = fail_damaged(d, "merge %" PRIu64 " does not join two tokens into a third", i);
    }
    free(buffer);
    return result;
}

static status load_pre_tokenizer(bpe *b, const gguf *file, diag *d) {
    const char *key = "tokenizer.ggml.pre";
    const gguf_value *value = gguf_find(file, key);
    str name = {0};
    if (value && !gguf_string(value, &name))
        return fail_damaged(d, "%s is not a string", key);
    if (name.length == 0) {
        log_warn("%s names no pre-tokenizer, so answers may be poor; convert the model again",
                 gguf_path(file));
        name = str_from("default");
    }
    TRY(pre_tokenizer_find(name, &b->pre, d));
    b->nfc = b->pre->nfc;
    TRY(vocab_flag(file, "tokenizer.ggml.normalizer.nfc", &b->nfc, d));
    return splitter_create(b->pre, &b->words, d);
}

static status bpe_load(const gguf *file, const vocab *v, scheme_instance *out, diag *d) {
    bpe *b = calloc(1, sizeof *b);
    if (!b)
        return fail_loading(d);
    out->state = b;
    b->tokens = v;
    for (size_t i = 0; i < COUNT(b->byte_tokens); i++) {
        char byte = (char)i;
        b->byte_tokens[i] = vocab_find(v, (str){&byte, 1});
    }
    TRY(load_pre_tokenizer(b, file, d));
    TRY(load_merges(b, file, d));
    out->adds_bos = b->pre->adds_bos;
    out->host_bytes = sizeof *b + splitter_host_bytes(b->words) + b->merges.host_bytes;
    return OK;
}

static void bpe_release(void *state) {
    bpe *b = state;
    splitter_free(b->words);
    merge_table_free(&b->merges);
    free(b);
}

static size_t bpe_max_tokens(const void *state, str text) {
    const bpe *b = state;
    return b->nfc ? nfc_max_bytes(text) : text.length;
}

typedef struct {
    const bpe *model;
    arena *scratch;
    token_list *out;
} encoding;

static bool encode_word(void *context, str text) {
    const encoding *e = context;
    const bpe *b = e->model;
    if (b->pre->whole_words && text.length <= b->tokens->max_piece_bytes) {
        token_id id = vocab_find(b->tokens, text);
        if (id != NO_TOKEN && vocab_is_ordinary(b->tokens, id)) {
            e->out->ids[e->out->count++] = id;
            return true;
        }
    }
    /* A byte without a token is dropped, as it was when the model was trained. */
    token_list word = {e->out->ids + e->out->count, 0};
    for (size_t i = 0; i < text.length; i++) {
        token_id id = b->byte_tokens[(uint8_t)text.data[i]];
        if (id != NO_TOKEN)
            word.ids[word.count++] = id;
    }
    if (!merge_word(&b->merges, &word, e->scratch))
        return false;
    e->out->count += word.count;
    return true;
}

static bool encode_valid_text(encoding *e, str text) {
    size_t mark = e->scratch->used;
    if (e->model->nfc && !nfc_normalize(&text, e->scratch))
        return false;
    if (!split_text(e->model->words, text, e->scratch, encode_word, e))
        return false;
    arena_rewind(e->scratch, mark);
    return true;
}

/* Each run of bytes that are not UTF-8 is a word of its own. */
static bool bpe_encode(const void *state, str text, arena *scratch, token_list *out) {
    encoding e = {state, scratch, out};
    while (text.length > 0) {
        size_t valid = utf8_valid_prefix(text);
        str run = {text.data, valid ? valid : utf8_invalid_prefix(text)};
        if (!(valid ? encode_valid_text(&e, run) : encode_word(&e, run)))
            return false;
        text = (str){text.data + run.length, text.length - run.length};
    }
    return true;
}

const scheme byte_level_bpe = {
    .name = "gpt2",
    .decode = decode_spelling,
    .load = bpe_load,
    .release = bpe_release,
    .max_tokens = bpe_max_tokens,
    .encode = bpe_encode,
};
