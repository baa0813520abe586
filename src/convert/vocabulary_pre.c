/* GGUF does not store how text is split, only a name for it. We go by the tokenizer's structure,
 * not by a hash of its output, so a model with its own vocabulary and a known split converts. */
#include "convert/vocabulary.h"

#include "base/log.h"

#define WORDS_THEN(digits)                                                                         \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|" digits                           \
    "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

typedef struct {
    const char *name;
    const char *pattern; /* of a Split step; if NULL, ByteLevel applies GPT-2's */
    bool splits_digits;  /* in a step before that */
    bool composes;       /* the name implies NFC */
    bool keeps_words;    /* the name implies ignore_merges */
} known_split;

static const known_split splits[] = {
    {.name = "gpt-2"},
    {.name = "smollm", .splits_digits = true},
    {.name = "llama-bpe", .pattern = WORDS_THEN("\\p{N}{1,3}"), .keeps_words = true},
    {.name = "qwen2", .pattern = WORDS_THEN("\\p{N}"), .composes = true},
};

static bool tokenizer_part_is(const json_t *part, const char *type) {
    return str_is(json_str(json_object_get(part, "type")), type);
}

const json_t *tokenizer_step(const json_t *part, const char *list_key, size_t i) {
    if (tokenizer_part_is(part, "Sequence"))
        return json_array_get(json_object_get(part, list_key), i);
    return i == 0 && json_is_object(part) ? part : NULL;
}

static bool is_digit_step(const json_t *step) {
    return tokenizer_part_is(step, "Digits") &&
           json_is_true(json_object_get(step, "individual_digits"));
}

static bool is_split_step(const json_t *step, const char *pattern) {
    const json_t *regex = json_object_get(json_object_get(step, "pattern"), "Regex");
    /* These patterns match all of a text, so keeping only the matches is the same as isolating. */
    const char *behavior = json_is_true(json_object_get(step, "invert")) ? "Removed" : "Isolated";
    return tokenizer_part_is(step, "Split") && str_is(json_str(regex), pattern) &&
           str_is(json_str(json_object_get(step, "behavior")), behavior);
}

static bool is_byte_step(const json_t *step, bool uses_regex) {
    return tokenizer_part_is(step, "ByteLevel") &&
           !json_is_true(json_object_get(step, "add_prefix_space")) &&
           json_is_false(json_object_get(step, "use_regex")) != uses_regex;
}

static bool matches(const json_t *pre, const known_split *s) {
    const char *key = "pretokenizers";
    size_t i = 0;
    if (s->splits_digits && !is_digit_step(tokenizer_step(pre, key, i++)))
        return false;
    if (s->pattern && !is_split_step(tokenizer_step(pre, key, i++), s->pattern))
        return false;
    return is_byte_step(tokenizer_step(pre, key, i), !s->pattern) &&
           !tokenizer_step(pre, key, i + 1);
}

static status check_model(const hf_vocabulary *v, diag *d) {
    const json_t *model = json_object_get(v->tokenizer, "model");
    bool is_bpe = tokenizer_part_is(model, "BPE") || json_given(model, "merges");
    if (is_bpe && !json_is_true(json_object_get(model, "byte_fallback")) &&
        json_str(json_object_get(model, "continuing_subword_prefix")).length == 0 &&
        json_str(json_object_get(model, "end_of_word_suffix")).length == 0)
        return OK;
    return fail(d, ERR_UNSUPPORTED,
                "the tokenizer in %s is not byte-level BPE, the one kind that keel converts "
                "(SentencePiece is not); " OTHER_WAYS,
                v->config->folder->path);
}

static status check_options(const hf_vocabulary *v, const known_split *s, diag *d) {
    const char *folder = v->config->folder->path;
    const json_t *normalizer = json_object_get(v->tokenizer, "normalizer");
    bool composes = false;
    for (size_t i = 0; tokenizer_step(normalizer, "normalizers", i); i++) {
        const json_t *step = tokenizer_step(normalizer, "normalizers", i);
        if (!tokenizer_part_is(step, "NFC"))
            return fail(d, ERR_UNSUPPORTED,
                        "the tokenizer in %s has the normalizer %.40s, which keel does not "
                        "apply; " OTHER_WAYS,
                        folder, json_str(json_object_get(step, "type")).data);
        composes = true;
    }
    const json_t *model = json_object_get(v->tokenizer, "model");
    bool keeps_words = json_is_true(json_object_get(model, "ignore_merges"));
    if (composes != s->composes || keeps_words != s->keeps_words)
        log_warn("the tokenizer in %s differs from GGUF's %s in %s, so rare text may be split "
                 "differently",
                 folder, s->name, composes != s->composes ? "NFC normalization" : "ignore_merges");
    return OK;
}

status vocabulary_recognise(hf_vocabulary *v, diag *d) {
    TRY(check_model(v, d));
    for (const known_split *s = splits; s < splits + COUNT(splits); s++) {
        if (matches(json_object_get(v->tokenizer, "pre_tokenizer"), s)) {
            v->pre = s->name;
            return check_options(v, s, d);
        }
    }
    return fail(d, ERR_UNSUPPORTED,
                "the pre_tokenizer of tokenizer.json in %s is not that of GPT-2, SmolLM, Llama 3 "
                "or Qwen2, so keel would split text wrongly; " OTHER_WAYS,
                v->config->folder->path);
}
