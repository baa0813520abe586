/* SentencePiece's BPE, as in Llama 2: start from characters, and keep joining the two neighbours
 * that make the token with the best score. Text is not cut into words first. */
#include "base/encoding.h"
#include "text/merge.h"
#include "text/scheme.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define SPACE_MARK "\xe2\x96\x81" /* U+2581, which stands for a space */

/* SentencePiece makes no piece longer than 512 characters. Finding a piece's halves takes time by
 * the square of its length. */
#define MAX_PIECE_BYTES 2048

typedef struct {
    const vocab *tokens;
    bool adds_space;
    merge_table merges;
    token_id byte_tokens[256]; /* for characters that have no token; or NO_TOKEN */
    token_id unknown;          /* for those whose bytes have none either; or NO_TOKEN */
} spm;

/* A byte's token is spelled like "<0x0A>". */
static bool read_byte_spelling(str spelling, char *byte) {
    const char *s = spelling.data;
    if (spelling.length != strlen("<0x0A>") || memcmp(s, "<0x", 3) != 0 ||
        !isxdigit((uint8_t)s[3]) || !isxdigit((uint8_t)s[4]) || s[5] != '>')
        return false;
    *byte = (char)strtoul(s + 3, NULL, 16);
    return true;
}

static size_t decode_spelling(str spelling, token_kind *kind, char *out) {
    if (read_byte_spelling(spelling, out)) {
        *kind = TOKEN_BYTE;
        return 1;
    }
    size_t length = 0;
    for (size_t i = 0; i < spelling.length; length++) {
        bool is_mark = str_starts_with((str){spelling.data + i, spelling.length - i}, SPACE_MARK);
        out[length] = (char)(is_mark ? ' ' : spelling.data[i]);
        i += is_mark ? strlen(SPACE_MARK) : 1;
    }
    return length;
}

static token_id find_normal(const vocab *v, str piece) {
    token_id id = vocab_find(v, piece);
    return id != NO_TOKEN && vocab_kind(v, id) == TOKEN_NORMAL ? id : NO_TOKEN;
}

/* Higher scores give lower ranks, and equal scores equal ones. */
static uint32_t rank_of(float score) {
    uint32_t bits = 0;
    if (score != 0) /* of either sign */
        memcpy(&bits, &score, sizeof bits);
    return bits >> 31 ? bits : INT32_MAX - bits;
}

/* Counts the ways to make a token from two others, and adds them to `table` unless it is NULL. */
static uint32_t add_rules(const vocab *v, token_id id, uint32_t rank, merge_table *table) {
    str piece = vocab_piece(v, id);
    if (piece.length > MAX_PIECE_BYTES || find_normal(v, piece) != id)
        return 0;
    uint32_t count = 0;
    for (size_t cut = 1; cut < piece.length; cut++) {
        token_id left = find_normal(v, (str){piece.data, cut});
        if (left == NO_TOKEN)
            continue;
        token_id right = find_normal(v, (str){piece.data + cut, piece.length - cut});
        if (right != NO_TOKEN && table)
            merge_table_add(table, left, right, id, rank);
        count += right != NO_TOKEN;
    }
    return count;
}

static status load_merges(spm *s, const gguf *file, diag *d) {
    const vocab *v = s->tokens;
    uint32_t n_rules = 0; /* fewer than the vocabulary has bytes */
    for (token_id id = 0; id < (token_id)v->n_tokens; id++)
        n_rules += add_rules(v, id, 0, NULL);
    TRY(merge_table_create(&s->merges, n_rules, d));

    const gguf_value *scores = gguf_find(file, "tokenizer.ggml.scores");
    for (token_id id = 0; id < (token_id)v->n_tokens; id++) {
        double score = 0;
        if (scores && (!gguf_real(scores, (uint64_t)id, &score) || isnan(score)))
            return fail_damaged(d, "token %" PRId32 " has no valid score", id);
        add_rules(v, id, rank_of((float)score), &s->merges);
    }
    return OK;
}

static void find_fallbacks(spm *s) {
    const vocab *v = s->tokens;
    s->unknown = NO_TOKEN;
    for (size_t i = 0; i < COUNT(s->byte_tokens); i++)
        s->byte_tokens[i] = NO_TOKEN;
    for (token_id id = (token_id)v->n_tokens - 1; id >= 0; id--) {
        str piece = vocab_piece(v, id);
        if (vocab_kind(v, id) == TOKEN_BYTE && piece.length == 1)
            s->byte_tokens[(uint8_t)piece.data[0]] = id;
        else if (vocab_kind(v, id) == TOKEN_UNKNOWN)
            s->unknown = id;
    }
}

static status spm_load(const gguf *file, const vocab *v, scheme_instance *out, diag *d) {
    spm *s = calloc(1, sizeof *s);
    if (!s)
        return fail_loading(d);
    out->state = s;
    s->tokens = v;
    s->adds_space = true;
    TRY(vocab_flag(file, "tokenizer.ggml.add_space_prefix", &s->adds_space, d));
    find_fallbacks(s);
    TRY(load_merges(s, file, d));
    out->adds_bos = true;
    out->adds_space = s->adds_space;
    out->host_bytes = sizeof *s + s->merges.host_bytes;
    return OK;
}

static void spm_release(void *state) {
    spm *s = state;
    merge_table_free(&s->merges);
    free(s);
}

/* Each part may get a space, and a special token lies between any two. */
static size_t spm_max_tokens(const void *state, str text) {
    (void)state;
    return text.length + text.length / 2 + 1;
}

static void add_character(const spm *s, str character, token_list *word) {
    token_id id = find_normal(s->tokens, character);
    if (id != NO_TOKEN) {
        word->ids[word->count++] = id;
        return;
    }
    for (size_t i = 0; i < character.length; i++) {
        id = s->byte_tokens[(uint8_t)character.data[i]];
        bool follows_unknown = word->count > 0 && word->ids[word->count - 1] == s->unknown;
        if (id != NO_TOKEN)
            word->ids[word->count++] = id;
        else if (s->unknown != NO_TOKEN && !follows_unknown)
            word->ids[word->count++] = s->unknown;
    }
}

/* A byte that is not UTF-8 counts as a character. */
static size_t character_bytes(str text) {
    int32_t code = 0;
    size_t bytes = utf8_read(text, 0, &code);
    return bytes ? bytes : 1;
}

static bool spm_encode(const void *state, str text, arena *scratch, token_list *out) {
    const spm *s = state;
    const str space = str_from(" ");
    token_list word = {out->ids + out->count, 0};
    if (s->adds_space && text.length > 0)
        add_character(s, space, &word);
    while (text.length > 0) {
        str character = {text.data, character_bytes(text)};
        add_character(s, str_is(character, SPACE_MARK) ? space : character, &word);
        text = (str){text.data + character.length, text.length - character.length};
    }
    if (!merge_word(&s->merges, &word, scratch))
        return false;
    out->count += word.count;
    return true;
}

const scheme sentence_piece = {
    .name = "llama",
    .decode = decode_spelling,
    .load = spm_load,
    .release = spm_release,
    .max_tokens = spm_max_tokens,
    .encode = spm_encode,
};
