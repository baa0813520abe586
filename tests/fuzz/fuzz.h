/* fuzz.h: what the fuzz targets share. They run in a folder of their own, which holds the files
 * that tests/e2e/fuzz_seeds.py prepares, and in which they write theirs. */
#ifndef KEEL_TESTS_FUZZ_FUZZ_H
#define KEEL_TESTS_FUZZ_FUZZ_H

#include "base/json.h"
#include "base/log.h"
#include "text/grammar.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Hooks that a target may define, and libFuzzer's own mutator, which only its builds have. */
int sanitizer_ignores_leaks(void) __asm__("__lsan_is_turned_off");
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most) __attribute__((weak));

/* A promise of the code under test, which must hold for every input. */
#define REQUIRE(promise) ((promise) ? (void)0 : fuzz_broken(#promise, __FILE__, __LINE__))
_Noreturn void fuzz_broken(const char *promise, const char *file, int line);

/* An empty arena, bound for JSON. Its size depends on `salt`, so that it runs out at many points.
 */
arena *fuzz_arena(size_t salt);

/* Takes what precedes the next form feed off `rest`, or all of it. */
str fuzz_next_part(str *rest);

/* Writes a file of `bytes` and then a hole, which makes it `length` long in all. */
void fuzz_write(const char *path, str bytes, uint64_t length);

/* An empty builder on fuzz_arena(salt), for the tokens of vocabulary.gguf. */
grammar_builder fuzz_builder(size_t salt);

/* Compiles, and writes random tokens. Gives their text if it ended, and else a NULL one. */
str fuzz_walk(grammar_builder *b, expr root, uint64_t seed);

#endif
