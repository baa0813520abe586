/* vocab.h: what all tokenizer models share: each token's bytes and kind, and a search by bytes.
 * It owns its memory and never changes once it is loaded. */
#ifndef KEEL_TEXT_VOCAB_H
#define KEEL_TEXT_VOCAB_H

#include "text/tokenizer.h"

/* The values are those of tokenizer.ggml.token_type. */
typedef enum {
    TOKEN_UNDEFINED,
    TOKEN_NORMAL,
    TOKEN_UNKNOWN,
    TOKEN_CONTROL,
    TOKEN_USER_DEFINED,
    TOKEN_UNUSED,
    TOKEN_BYTE,
} token_kind;

typedef struct {
    uint8_t kind; /* a token_kind */
    bool ends_generation;
    bool is_marker; /* shown in generated text even if it is a control token */
} token_traits;

typedef struct {
    uint32_t n_tokens;
    uint32_t max_piece_bytes;
    char *bytes;      /* all pieces, end to end */
    uint32_t *starts; /* n_tokens + 1 offsets into `bytes` */
    token_traits *traits;
    uint32_t *slots; /* a hash table of ids by their bytes */
    uint32_t n_slots;
    token_id bos, eos;
    uint64_t host_bytes;
} vocab;

/* Writes the bytes that a file's spelling stands for, never more than spelling.length of them,
 * and returns their number. It may change `kind` from one ordinary kind to the other. */
typedef size_t spelling_decoder(str spelling, token_kind *kind, char *out);

/* `v` starts zeroed, and needs vocab_free even after a failure. Special tokens are stored as plain
 * text, so `decode` sees only the others. */
MUST_USE status vocab_load(vocab *v, const gguf *file, spelling_decoder *decode, diag *d);
void vocab_free(vocab *v);

/* NO_TOKEN if there is none. Of equal pieces it finds a normal one first, then a byte, and of
 * these the lowest. */
token_id vocab_find(const vocab *v, str piece);

static inline str vocab_piece(const vocab *v, token_id id) {
    return (str){v->bytes + v->starts[id], v->starts[id + 1] - v->starts[id]};
}

static inline token_kind vocab_kind(const vocab *v, token_id id) {
    return (token_kind)v->traits[id].kind;
}

/* Ordinary tokens are those that a tokenizer model makes from text. */
static inline bool vocab_is_ordinary(const vocab *v, token_id id) {
    return vocab_kind(v, id) == TOKEN_NORMAL || vocab_kind(v, id) == TOKEN_BYTE;
}

/* For the loaders of this folder. */

/* Sets BOS, EOS and the traits, once the pieces can be found. */
MUST_USE status vocab_find_roles(vocab *v, const gguf *file, diag *d);

/* Finds a list of strings that the file must have. */
MUST_USE status vocab_strings(const gguf *file, const char *key, const gguf_value **list, diag *d);

/* Leaves `value` alone if the key is absent. */
MUST_USE status vocab_flag(const gguf *file, const char *key, bool *value, diag *d);

/* calloc that adds to `*host_bytes`. */
void *counted_alloc(uint64_t *host_bytes, size_t count, size_t item_bytes);

#define fail_damaged(d, format, ...)                                                               \
    fail(d, ERR_FORMAT,                                                                            \
         "the vocabulary is damaged: " format "; download or convert the model again",             \
         __VA_ARGS__)

#define fail_loading(d) fail(d, ERR_MEMORY, "no memory for the vocabulary; free some and try again")

#endif
