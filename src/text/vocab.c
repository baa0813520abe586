#include "text/vocab.h"

#include <inttypes.h>
#include <stdlib.h>

/* A slot holds id + 1 in its low bits and part of the hash above, which spares most comparisons. */
#define ID_MASK 0xffffffU
#define MAX_LIST_ITEMS (ID_MASK - 1)

void *counted_alloc(uint64_t *host_bytes, size_t count, size_t item_bytes) {
    *host_bytes += (count + 1) * item_bytes;
    return calloc(count + 1, item_bytes); /* Of nothing, calloc may give NULL. */
}

status vocab_strings(const gguf *file, const char *key, const gguf_value **list, diag *d) {
    const gguf_value *value = gguf_find(file, key);
    if (!value)
        return fail_damaged(d, "%s is missing", key);
    if (!value->is_array || value->type != GGUF_STRING)
        return fail_damaged(d, "%s is not a list of strings", key);
    if (value->count > MAX_LIST_ITEMS || value->items.length > GIB)
        return fail_damaged(d, "%s is absurdly long", key);
    *list = value;
    return OK;
}

status vocab_flag(const gguf *file, const char *key, bool *value, diag *d) {
    const gguf_value *entry = gguf_find(file, key);
    int64_t number = *value;
    if (entry && !gguf_int(entry, 0, &number))
        return fail_damaged(d, "%s is neither true nor false", key);
    *value = number != 0;
    return OK;
}

static uint64_t hash_piece(str piece) {
    uint64_t hash = 0;
    for (size_t i = 0; i < piece.length; i++)
        hash = (hash + (uint8_t)piece.data[i] + 1) * 0x9e3779b97f4a7c15U;
    return (hash ^ (hash >> 32)) * 0xd6e8feb86659fd93U;
}

static token_id slot_token(uint32_t slot) {
    return (token_id)(slot & ID_MASK) - 1;
}

/* The slot that holds `piece`, or the empty one where it belongs. */
static uint32_t *find_slot(const vocab *v, str piece, uint64_t hash) {
    uint32_t tag = (uint32_t)hash & ~ID_MASK;
    uint32_t at = (uint32_t)(((hash >> 32) * v->n_slots) >> 32);
    for (;; at = at + 1 < v->n_slots ? at + 1 : 0) {
        uint32_t slot = v->slots[at];
        if (!slot ||
            ((slot & ~ID_MASK) == tag && str_equal(vocab_piece(v, slot_token(slot)), piece)))
            return &v->slots[at];
    }
}

token_id vocab_find(const vocab *v, str piece) {
    return slot_token(*find_slot(v, piece, hash_piece(piece)));
}

static int precedence(const vocab *v, token_id id) {
    return vocab_is_ordinary(v, id) + (vocab_kind(v, id) == TOKEN_NORMAL);
}

static void index_token(vocab *v, token_id id) {
    str piece = vocab_piece(v, id);
    uint64_t hash = hash_piece(piece);
    uint32_t *slot = find_slot(v, piece, hash);
    if (!*slot || precedence(v, id) > precedence(v, slot_token(*slot)))
        *slot = ((uint32_t)hash & ~ID_MASK) | (uint32_t)(id + 1);
}

static status read_kinds(vocab *v, const gguf *file, diag *d) {
    const gguf_value *kinds = gguf_find(file, "tokenizer.ggml.token_type");
    for (uint32_t id = 0; id < v->n_tokens; id++) {
        int64_t kind = TOKEN_NORMAL;
        if (kinds && (!gguf_int(kinds, id, &kind) || kind < 0 || kind > TOKEN_BYTE))
            return fail_damaged(d, "token %" PRIu32 " has no valid type", id);
        v->traits[id].kind = (uint8_t)(kind == TOKEN_UNDEFINED ? TOKEN_UNUSED : kind);
    }
    return OK;
}

static void read_pieces(vocab *v, const gguf_value *spellings, spelling_decoder *decode) {
    str rest = spellings->items;
    for (token_id id = 0; id < (token_id)v->n_tokens; id++) {
        str spelling = gguf_next_string(&rest);
        char *piece = v->bytes + v->starts[id];
        size_t length = spelling.length;
        token_kind kind = vocab_kind(v, id);
        if (vocab_is_ordinary(v, id))
            length = decode(spelling, &kind, piece);
        else
            memcpy(piece, spelling.data, length);
        v->traits[id].kind = (uint8_t)kind;
        v->starts[id + 1] = v->starts[id] + (uint32_t)length;
        v->max_piece_bytes = MAX(v->max_piece_bytes, (uint32_t)length);
        index_token(v, id);
    }
}

status vocab_load(vocab *v, const gguf *file, spelling_decoder *decode, diag *d) {
    const char *key = "tokenizer.ggml.tokens";
    const gguf_value *spellings = NULL;
    TRY(vocab_strings(file, key, &spellings, d));
    if (spellings->count == 0)
        return fail_damaged(d, "%s is empty", key);

    v->n_tokens = (uint32_t)spellings->count;
    v->n_slots = 2 * v->n_tokens;
    size_t text_bytes = spellings->items.length - v->n_tokens * sizeof(uint64_t);
    v->bytes = counted_alloc(&v->host_bytes, text_bytes, 1);
    v->starts = counted_alloc(&v->host_bytes, v->n_tokens + 1, sizeof *v->starts);
    v->traits = counted_alloc(&v->host_bytes, v->n_tokens, sizeof *v->traits);
    v->slots = counted_alloc(&v->host_bytes, v->n_slots, sizeof *v->slots);
    if (!v->bytes || !v->starts || !v->traits || !v->slots)
        return fail_loading(d);

    TRY(read_kinds(v, file, d));
    read_pieces(v, spellings, decode);
    return vocab_find_roles(v, file, d);
}

void vocab_free(vocab *v) {
    free(v->bytes);
    free(v->starts);
    free(v->traits);
    free(v->slots);
}
