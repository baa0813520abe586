/* The pre-tokenisers that keel knows, by the names that files give them. */
#include "text/split.h"

#include <stdio.h>

/* Unicode's White_Space, which the models were trained with. PCRE2's \s also takes U+180E. */
#define WHITE "\\t-\\r\\x{85}\\p{Z}"
#define SPACES "[" WHITE "]+(?![^" WHITE "])|[" WHITE "]+"
#define LINES "[" WHITE "]*[\\r\\n]+"
#define SYMBOLS(letters) " ?[^" WHITE letters "\\p{N}]+"
#define CONTRACTION "'(?:s|t|re|ve|m|ll|d)"
#define LEAD "[^\\r\\n\\p{L}\\p{N}]?" /* what a word may have before it */

#define LETTERS "\\p{L}"
#define LETTERS_AND_MARKS "\\p{L}\\p{M}"
#define ONE_DIGIT "\\p{N}"
#define THREE_DIGITS "\\p{N}{1,3}"

#define GPT2_WORDS CONTRACTION "| ?\\p{L}+| ?\\p{N}+|" SYMBOLS(LETTERS) "|" SPACES
#define LLAMA3_WORDS(letters, number)                                                              \
    "(?i:" CONTRACTION ")|" LEAD "[" letters "]+|" number "|" SYMBOLS(letters) "[\\r\\n]*|" LINES  \
                                                                               "|" SPACES

/* A word ends where a capital follows a small letter. Letters without case count as both. */
#define UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define CASED_WORDS(ending, number)                                                                \
    LEAD UPPER "*" LOWER "+" ending "|" LEAD UPPER "+" LOWER "*" ending "|" number                 \
               "|" SYMBOLS(LETTERS) "[\\r\\n/]*|" LINES "|" SPACES
#define GPT4O_WORDS CASED_WORDS("(?i:" CONTRACTION ")?", THREE_DIGITS)

#define HAN_AND_KANA "[\\x{4e00}-\\x{9fa5}\\x{3040}-\\x{30ff}]+"
#define DEEPSEEK3_WORDS                                                                            \
    "[!-/:-@\\[-`{-~][A-Za-z]+|[^\\r\\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+|"                       \
    " ?[\\p{P}\\p{S}]+[\\r\\n]*|" LINES "|" SPACES

static const pre_tokenizer pre_tokenizers[] = {
    {
        .names = {"gpt-2", "phi-2"},
        .patterns = {GPT2_WORDS},
    },
    {
        .names = {"smollm", "starcoder", "refact"},
        .patterns = {ONE_DIGIT, GPT2_WORDS},
    },
    {
        .names = {"llama-bpe", "llama3", "llama-v3", "falcon3"},
        .patterns = {LLAMA3_WORDS(LETTERS, THREE_DIGITS)},
        .whole_words = true,
        .adds_bos = true,
    },
    {
        .names = {"smaug-bpe", "dbrx", "chatglm-bpe"},
        .patterns = {LLAMA3_WORDS(LETTERS, THREE_DIGITS)},
    },
    {
        .names = {"qwen2", "deepseek-r1-qwen", "megrez"},
        .patterns = {LLAMA3_WORDS(LETTERS, ONE_DIGIT)},
        .nfc = true,
    },
    {
        .names = {"qwen35"},
        .patterns = {LLAMA3_WORDS(LETTERS_AND_MARKS, ONE_DIGIT)},
        .nfc = true,
    },
    {
        .names = {"glm4", "glm5"},
        .patterns = {LLAMA3_WORDS(LETTERS, THREE_DIGITS)},
        .whole_words = true,
    },
    {
        .names = {"gpt-4o", "llama4"},
        .patterns = {GPT4O_WORDS},
        .whole_words = true,
    },
    {
        .names = {"minimax-m2"},
        .patterns = {GPT4O_WORDS},
    },
    {
        .names = {"tekken", "pixtral"},
        .patterns = {CASED_WORDS("", ONE_DIGIT)},
        .whole_words = true,
        .adds_bos = true,
    },
    {
        .names = {"deepseek-v3", "hunyuan-dense", "joyai-llm"},
        .patterns = {THREE_DIGITS, HAN_AND_KANA, DEEPSEEK3_WORDS},
    },
    {
        .names = {"default"},
        .patterns = {"[\\p{P}$+<=>^~|]+", GPT2_WORDS, "\\p{N}+", "[0-9]{3}"},
    },
};

status pre_tokenizer_find(str name, const pre_tokenizer **pre, diag *d) {
    char known[256] = "";
    for (size_t i = 0; i < COUNT(pre_tokenizers); i++) {
        const pre_tokenizer *row = &pre_tokenizers[i];
        for (size_t n = 0; n < COUNT(row->names) && row->names[n]; n++) {
            if (str_is(name, row->names[n])) {
                *pre = row;
                return OK;
            }
        }
        size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%s", i ? ", " : "", row->names[0]);
    }
    name.length = MIN(name.length, 64);
    return fail(d, ERR_UNSUPPORTED,
                "the pre-tokenizer '%.*s' is not supported; use a model with one of %s",
                STR_ARG(name), known);
}
