#include "support/test.h"

#include "base/rng.h"
#include "support/gguf_sample.h"
#include "text/tokenizer.h"

#include <stdio.h>
#include <stdlib.h>

/* The ids after the 256 bytes. */
enum {
    AA = 256,
    AAAA,
    TWO_SPACES,
    BC,
    ABC, /* no merge leads to it */
    CLOSING_TAG,
    BOS,
    EOS,
    LONGER_EOS,
    THINK,
    THINKING,
    MISTYPED_END,
    PAD,
    N_TOKENS
};

static const struct {
    const char *text;
    int32_t type;
} extras[] = {
    {"aa", 1},           {"aaaa", 1},       {"ĠĠ", 1},     {"bc", 1},      {"abc", 1},
    {"</s>", 1},         {"<bos>", 3},      {"<stop>", 3}, {"<stop>!", 3}, {"<think>", 4},
    {"<think>ing é", 4}, {"<|im_end|>", 1}, {"[PAD]", 5},
};

/* A small vocabulary. Fields that are left zero give a sound one. */
typedef struct {
    const char *model, *pre;
    const char *extra_merge;
    const char *without;  /* a key to leave out */
    const char *mistyped; /* a key to write as a real number */
    uint32_t eos, n_types;
    int32_t last_type;
    bool adds_eos;
} sample;

static bool keeps(gguf_writer *w, const sample *s, const char *key) {
    bool is_mistyped = s->mistyped && strcmp(s->mistyped, key) == 0;
    if (is_mistyped)
        gguf_put_f32(w, key, 1.5F);
    return !is_mistyped && !(s->without && strcmp(s->without, key) == 0);
}

static void put_tokens(gguf_writer *w, const sample *s) {
    char spellings[256][2];
    str tokens[N_TOKENS];
    int32_t types[N_TOKENS];
    unsigned hidden = 0x100;
    for (unsigned byte = 0; byte < 256; byte++) {
        bool is_visible = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
        unsigned code = is_visible ? byte : hidden++;
        spellings[byte][0] = (char)(code < 0x80 ? code : 0xc0 | code >> 6);
        spellings[byte][1] = (char)(0x80 | (code & 0x3f));
        tokens[byte] = (str){spellings[byte], code < 0x80 ? 1 : 2};
        types[byte] = 1;
    }
    for (size_t i = 0; i < COUNT(extras); i++) {
        tokens[256 + i] = str_from(extras[i].text);
        types[256 + i] = extras[i].type;
    }
    if (s->last_type)
        types[N_TOKENS - 1] = s->last_type;
    if (keeps(w, s, "tokenizer.ggml.tokens"))
        gguf_put_strings(w, "tokenizer.ggml.tokens", tokens, N_TOKENS);
    if (keeps(w, s, "tokenizer.ggml.token_type"))
        gguf_put_array(w, "tokenizer.ggml.token_type", GGUF_I32, types,
                       s->n_types ? s->n_types : N_TOKENS);
}

static status load(sample s, tokenizer **t, diag *d) {
    gguf_writer *w = gguf_sample_begin();
    put_tokens(w, &s);
    str merges[] = {str_from("a a"), str_from("aa aa"), str_from("Ġ Ġ"),
                    str_from(s.extra_merge ? s.extra_merge : "b c")};
    if (keeps(w, &s, "tokenizer.ggml.merges"))
        gguf_put_strings(w, "tokenizer.ggml.merges", merges, COUNT(merges));
    if (keeps(w, &s, "tokenizer.ggml.model"))
        gguf_put_string(w, "tokenizer.ggml.model", str_from(s.model ? s.model : "gpt2"));
    if (keeps(w, &s, "tokenizer.ggml.pre"))
        gguf_put_string(w, "tokenizer.ggml.pre", str_from(s.pre ? s.pre : "qwen2"));
    if (keeps(w, &s, "tokenizer.ggml.bos_token_id"))
        gguf_put_u32(w, "tokenizer.ggml.bos_token_id", BOS);
    if (keeps(w, &s, "tokenizer.ggml.add_eos_token"))
        gguf_put_bool(w, "tokenizer.ggml.add_eos_token", s.adds_eos);
    gguf_put_u32(w, "tokenizer.ggml.eos_token_id", s.eos ? s.eos : EOS);
    gguf_put_u32(w, "tokenizer.ggml.eot_token_id", LONGER_EOS);
    gguf *file = gguf_sample_open(w);
    status result = tokenizer_load(file, t, d);
    gguf_close(file);
    return result;
}

static tokenizer *sound(sample s) {
    diag d;
    tokenizer *t = NULL;
    assert_ok(load(s, &t, &d));
    return t;
}

/* Encodes in just the memory that is promised. The caller destroys the arena. */
static token_list encode(const tokenizer *t, str text, unsigned flags, arena *memory) {
    diag d;
    token_list list = {0};
    assert_ok(arena_create(memory, tokenizer_encode_bytes(text.length), &d));
    assert_ok(tokenizer_encode(t, text, flags, memory, &list, &d));
    assert_int_equal(memory->used, list.count * sizeof(token_id));
    return list;
}

static void expect_ids(const tokenizer *t, const char *text, unsigned flags, const token_id *ids,
                       size_t count) {
    arena memory;
    token_list list = encode(t, str_from(text), flags, &memory);
    assert_int_equal(list.count, count);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(list.ids[i], ids[i]);
    arena_destroy(&memory);
}

#define assert_ids(t, text, flags, ...)                                                            \
    expect_ids(t, text, flags, (token_id[]){__VA_ARGS__}, COUNT(((token_id[]){__VA_ARGS__})))

static void leftmost_pair_merges_first(void **state) {
    (void)state;
    tokenizer *t = sound((sample){0});
    assert_ids(t, "aaaaaaa", 0, AAAA, AA, 'a');
    assert_ids(t, "abc   x", 0, 'a', BC, TWO_SPACES, ' ', 'x');
    expect_ids(t, "", 0, NULL, 0);
    tokenizer_free(t);
}

static void only_llama3_takes_whole_words(void **state) {
    (void)state;
    tokenizer *t = sound((sample){.pre = "llama-bpe"});
    assert_ids(t, "abc.abc", 0, ABC, '.', 'a', BC);
    tokenizer_free(t);
}

static void default_splits_after_punctuation(void **state) {
    (void)state;
    tokenizer *t = sound((sample){.without = "tokenizer.ggml.pre"});
    assert_ids(t, "a  +", 0, 'a', TWO_SPACES, '+');
    tokenizer_free(t);
    t = sound((sample){.pre = "gpt-2"});
    assert_ids(t, "a  +", 0, 'a', ' ', ' ', '+');
    tokenizer_free(t);
}

static void control_tokens_need_the_flag(void **state) {
    (void)state;
    tokenizer *t = sound((sample){0});
    assert_ids(t, "<bos><think>", 0, '<', 'b', 'o', 's', '>', THINK);
    assert_ids(t, "<<bos><think>i", ENCODE_PARSE_SPECIAL, '<', BOS, THINK, 'i');
    assert_ids(t, "<stop><stop>!<think>ing é", ENCODE_PARSE_SPECIAL, EOS, LONGER_EOS, THINKING);
    assert_ids(t, "[PAD]<st", ENCODE_PARSE_SPECIAL, '[', 'P', 'A', 'D', ']', '<', 's', 't');
    assert_true(str_is(tokenizer_piece(t, THINKING), "<think>ing é"));
    tokenizer_free(t);
}

static void bos_is_added_once(void **state) {
    (void)state;
    unsigned both = ENCODE_ADD_SPECIAL | ENCODE_PARSE_SPECIAL;
    tokenizer *t = sound((sample){.pre = "llama-bpe"});
    assert_ids(t, "", both, BOS);
    assert_ids(t, "x", both, BOS, 'x');
    assert_ids(t, "<bos>x", both, BOS, 'x');
    tokenizer_free(t);
    t = sound((sample){.pre = "llama-bpe", .without = "tokenizer.ggml.bos_token_id"});
    assert_ids(t, "x", both, 'x');
    tokenizer_free(t);
    t = sound((sample){.adds_eos = true});
    assert_ids(t, "x", both, 'x', EOS);
    assert_ids(t, "x", 0, 'x');
    tokenizer_free(t);
}

static void ends_are_found_by_key_and_by_name(void **state) {
    (void)state;
    tokenizer *t = sound((sample){0});
    for (token_id id = 0; id < N_TOKENS; id++) {
        bool ends = id == EOS || id == LONGER_EOS || id == MISTYPED_END;
        assert_int_equal(tokenizer_ends_generation(t, id), ends);
        assert_int_equal(tokenizer_is_control(t, id), ends || id == BOS || id == PAD);
    }
    assert_ids(t, "<|im_end|>", ENCODE_PARSE_SPECIAL, MISTYPED_END);
    assert_int_equal(tokenizer_describe(t)->max_piece_bytes, strlen("<think>ing é"));
    tokenizer_free(t);
}

/* Gives a letter for each of these control tokens: it Ends generation, is Hidden or is Shown. */
static void expect_roles(const char *const *names, const char *roles, uint32_t eot) {
    str tokens[16];
    int32_t types[16];
    size_t count = strlen(roles);
    for (size_t i = 0; i < count; i++) {
        tokens[i] = str_from(names[i]);
        types[i] = 3;
    }
    gguf_writer *w = gguf_sample_begin();
    gguf_put_string(w, "tokenizer.ggml.model", str_from("gpt2"));
    gguf_put_string(w, "tokenizer.ggml.pre", str_from("gpt-4o"));
    gguf_put_strings(w, "tokenizer.ggml.tokens", tokens, count);
    gguf_put_array(w, "tokenizer.ggml.token_type", GGUF_I32, types, count);
    gguf_put_strings(w, "tokenizer.ggml.merges", NULL, 0);
    gguf_put_u32(w, "tokenizer.ggml.eot_token_id", eot);
    gguf *file = gguf_sample_open(w);
    diag d;
    tokenizer *t = NULL;
    assert_ok(tokenizer_load(file, &t, &d));
    for (token_id id = 0; id < (token_id)count; id++) {
        assert_int_equal(tokenizer_ends_generation(t, id), roles[id] == 'E');
        assert_int_equal(tokenizer_is_control(t, id), roles[id] != 'S');
        assert_ids(t, names[id], ENCODE_PARSE_SPECIAL, id);
        expect_ids(t, names[id], 0, NULL, 0); /* A user's text never becomes one of them. */
    }
    tokenizer_free(t);
    gguf_close(file);
}

static void each_family_has_its_ends(void **state) {
    (void)state;
    const char *gpt_oss[] = {"<|end|>",     "<|return|>",  "<|call|>",      "<|start|>",
                             "<|channel|>", "<|message|>", "<|constrain|>", "<|startoftext|>"};
    expect_roles(gpt_oss, "SEESSSSH", 0);
    const char *glm[] = {"<|endoftext|>", "<|user|>", "<|observation|>", "<|assistant|>"};
    expect_roles(glm, "EEEH", UINT32_MAX);
    const char *phi[] = {"<|end|>", "<|user|>"};
    expect_roles(phi, "EH", UINT32_MAX);
    const char *minimax[] = {"[e~[", "]~b]", "<think>", "</think>"};
    expect_roles(minimax, "EHSS", UINT32_MAX);
}

static void any_bytes_come_back(void **state) {
    (void)state;
    static const char alphabet[] = "aaa  bc1'\n\0\x80\xa0\xbf\xc0\xc3\xe2\xed\xf0\xf4\xf5\xff";
    tokenizer *t = sound((sample){.pre = "smollm"});
    rng random = {1};
    for (int round = 0; round < 2000; round++) {
        char text[48];
        size_t length = rng_next(&random) % sizeof text;
        for (size_t i = 0; i < length; i++)
            text[i] = alphabet[rng_next(&random) % (sizeof alphabet - 1)];
        arena memory;
        token_list list = encode(t, (str){text, length}, 0, &memory);
        strbuf decoded = {.memory = &memory};
        for (size_t i = 0; i < list.count; i++)
            strbuf_add(&decoded, tokenizer_piece(t, list.ids[i]));
        assert_true(str_equal(strbuf_str(&decoded), (str){text, length}));
        arena_destroy(&memory);
    }
    tokenizer_free(t);
}

/* A quadratic step anywhere would keep these from finishing. */
static void megabyte_words_fit_the_promised_memory(void **state) {
    (void)state;
    static const struct {
        const char *unit;
        size_t tokens;
    } cases[] = {
        {"aaaa", 1},         {"  ", 1},          {"\n", 1},
        {"\xff", 1},         {"\U0001d160", 12}, /* triples in NFC */
        {"\u0390", 2},                           /* has the longest decomposition for its size */
        {"\u0305\u0323", 4},                     /* marks in the wrong order */
    };
    tokenizer *t = sound((sample){0});
    char *text = malloc(MIB);
    if (!text)
        test_fail("no memory");
    for (size_t i = 0; i < COUNT(cases); i++) {
        size_t unit = strlen(cases[i].unit);
        for (size_t at = 0; at < MIB; at++)
            text[at] = cases[i].unit[at % unit];
        arena memory;
        assert_int_equal(encode(t, (str){text, MIB}, 0, &memory).count,
                         MIB / unit * cases[i].tokens);
        arena_destroy(&memory);
    }
    free(text);
    tokenizer_free(t);
}

/* These make the patterns look far ahead, and then take it back. The pre-tokenizers that are not
 * named have the same patterns as one that is. */
static void every_split_is_linear(void **state) {
    (void)state;
    static const char *const names[] = {"gpt-2",  "smollm", "qwen2",       "qwen35", "glm4",
                                        "gpt-4o", "tekken", "deepseek-v3", "default"};
    static const char *const units[] = {"x",    "X", "\u6f22X", "\u0301", "\t",
                                        "\t\n", "1", "/",       "\1",     " "};
    static char text[MIB];
    for (size_t n = 0; n < COUNT(names); n++) {
        tokenizer *t = sound((sample){.pre = names[n]});
        for (size_t i = 0; i < COUNT(units); i++) {
            size_t unit = strlen(units[i]);
            for (size_t at = 0; at < MIB; at++)
                text[at] = units[i][at % unit];
            arena memory;
            size_t tokens = text[0] == ' ' ? MIB / 2 : MIB; /* Only spaces merge. */
            assert_int_equal(encode(t, (str){text, MIB}, 0, &memory).count, tokens);
            arena_destroy(&memory);
        }
        tokenizer_free(t);
    }
}

static void too_little_memory_is_an_error(void **state) {
    (void)state;
    static _Alignas(16) char memory[32 * KIB];
    tokenizer *t = sound((sample){0});
    str text = str_from("e\u0301aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa\xff\xfe<think>");
    diag d;
    token_list list = {0};
    for (size_t bytes = 0;; bytes += 4) {
        assert_true(bytes <= sizeof memory);
        arena a = arena_over(memory, bytes);
        if (tokenizer_encode(t, text, 0, &a, &list, &d) == OK)
            break;
        assert_int_equal(d.code, ERR_MEMORY);
        assert_int_equal(a.used, 0);
    }
    assert_int_equal(list.count, 2 + 8 + 2 + 1);
    tokenizer_free(t);
}

static void unknown_kinds_are_named(void **state) {
    (void)state;
    diag d;
    tokenizer *t = NULL;
    assert_fails(load((sample){.model = "rwkv"}, &t, &d), ERR_UNSUPPORTED, "'rwkv' is not");
    assert_fails(load((sample){.pre = "novel"}, &t, &d), ERR_UNSUPPORTED,
                 "'novel' is not supported; use a model with one of gpt-2, ");
    assert_null(t);
}

static void damage_is_an_error(void **state) {
    (void)state;
    static const struct {
        sample damaged;
        const char *words;
    } cases[] = {
        {{.without = "tokenizer.ggml.model"}, "no tokenizer"},
        {{.without = "tokenizer.ggml.tokens"}, "tokens is missing"},
        {{.without = "tokenizer.ggml.merges"}, "merges is missing"},
        {{.mistyped = "tokenizer.ggml.tokens"}, "not a list of strings"},
        {{.mistyped = "tokenizer.ggml.merges"}, "not a list of strings"},
        {{.mistyped = "tokenizer.ggml.pre"}, "not a string"},
        {{.mistyped = "tokenizer.ggml.token_type"}, "token 0 has no valid type"},
        {{.mistyped = "tokenizer.ggml.bos_token_id"}, "not a number"},
        {{.mistyped = "tokenizer.ggml.add_eos_token"}, "neither true nor false"},
        {{.n_types = 100}, "token 100 has no valid type"},
        {{.last_type = -1}, "no valid type"},
        {{.last_type = 7}, "no valid type"},
        {{.eos = N_TOKENS}, "eos_token_id is 269 but there are 269 tokens"},
        {{.extra_merge = ""}, "merge 3"},
        {{.extra_merge = "bc"}, "merge 3"},
        {{.extra_merge = "b "}, "merge 3"},
        {{.extra_merge = "x y"}, "merge 3"},
        {{.extra_merge = "ab c"}, "merge 3"},
        {{.extra_merge = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa a"}, "merge 3"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        diag d;
        tokenizer *t = NULL;
        assert_fails(load(cases[i].damaged, &t, &d), ERR_FORMAT, cases[i].words);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(leftmost_pair_merges_first),
        cmocka_unit_test(only_llama3_takes_whole_words),
        cmocka_unit_test(default_splits_after_punctuation),
        cmocka_unit_test(control_tokens_need_the_flag),
        cmocka_unit_test(bos_is_added_once),
        cmocka_unit_test(ends_are_found_by_key_and_by_name),
        cmocka_unit_test(each_family_has_its_ends),
        cmocka_unit_test(any_bytes_come_back),
        cmocka_unit_test(megabyte_words_fit_the_promised_memory),
        cmocka_unit_test(every_split_is_linear),
        cmocka_unit_test(too_little_memory_is_an_error),
        cmocka_unit_test(unknown_kinds_are_named),
        cmocka_unit_test(damage_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
