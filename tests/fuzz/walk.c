#include "fuzz.h"

#include "base/rng.h"
#include "text/matcher.h"

#define STEPS 24

static tokenizer *vocabulary;
static matcher *walker;
static carver carved;

static void set_up(void) {
    diag d;
    gguf *file = NULL;
    REQUIRE(gguf_open("vocabulary.gguf", &file, &d) == OK);
    REQUIRE(tokenizer_load(file, &vocabulary, &d) == OK);
    gguf_close(file);
    matcher_carve(&carved, vocabulary);
    REQUIRE(carver_commit(&carved, &d) == OK);
    walker = matcher_carve(&carved, vocabulary);
    matcher_init(walker);
}

grammar_builder fuzz_builder(size_t salt) {
    if (!vocabulary)
        set_up();
    return (grammar_builder){.memory = fuzz_arena(salt), .tokenizer = vocabulary};
}

str fuzz_walk(grammar_builder *b, expr root, uint64_t seed) {
    diag d;
    constraint *c = NULL;
    if (grammar_compile(b, root, "input", &c, &d) != OK)
        return (str){0};
    rng random = {seed};
    strbuf text = {.memory = b->memory};
    for (int step = 0; step < STEPS; step++) {
        matcher_load(walker, c);
        token_list allowed;
        if (!matcher_list(walker, UINT32_MAX, &allowed) || allowed.count == 0)
            break;
        token_id token = allowed.ids[rng_below(&random, (uint32_t)allowed.count)];
        if (step % 3 == 2 && matcher_allows(walker, '"'))
            token = '"';
        matcher_load(walker, c);
        REQUIRE(matcher_allows(walker, token));
        if (tokenizer_ends_generation(vocabulary, token))
            return text.failed ? (str){0} : strbuf_str(&text);
        strbuf_add(&text, tokenizer_piece(vocabulary, token));
        if (!matcher_advance(walker, token))
            break;
    }
    return (str){0};
}
