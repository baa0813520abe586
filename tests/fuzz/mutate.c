/* TARGET ROUNDS FILE...: runs each file, then splices and changes them in a fixed sequence. */
#include "fuzz.h"

#include "base/rng.h"

#include <stdio.h>

#define MAX_BYTES (32 * KIB)

typedef struct {
    uint8_t bytes[MAX_BYTES];
    uint32_t size;
} input;

/* Replaces a few bytes by a few of another input. */
static void splice(input *into, const input *from, rng *random) {
    uint32_t at = rng_below(random, into->size + 1), start = rng_below(random, from->size + 1);
    uint32_t span = 1u << rng_below(random, 6);
    uint32_t removed = rng_below(random, MIN(span, into->size - at) + 1);
    uint32_t added = rng_below(random, MIN(span, from->size - start) + 1);
    if (into->size - removed + added > MAX_BYTES)
        return;
    memmove(into->bytes + at + added, into->bytes + at + removed, into->size - at - removed);
    memcpy(into->bytes + at, from->bytes + start, added);
    into->size += added - removed;
}

/* Binary formats survive only a change that moves nothing. */
static void change_a_byte(input *changed, rng *random) {
    uint32_t at = rng_below(random, changed->size);
    if (at < MAX_BYTES)
        changed->bytes[at] ^= 1u << rng_below(random, 8);
}

/* On a copy of the exact size, so that ASan sees a read past its end. */
static void run(const input *given) {
    uint8_t *copy = malloc(MAX(given->size, 1));
    REQUIRE(copy);
    LLVMFuzzerTestOneInput(memcpy(copy, given->bytes, given->size), given->size);
    free(copy);
}

int main(int argc, char **argv) {
    if (argc < 3)
        return 2;
    uint32_t n = (uint32_t)argc - 2;
    input *seeds = calloc(n, sizeof *seeds);
    for (uint32_t i = 0; i < n; i++) {
        FILE *file = fopen(argv[i + 2], "rb");
        REQUIRE(file && seeds);
        seeds[i].size = (uint32_t)fread(seeds[i].bytes, 1, MAX_BYTES, file);
        fclose(file);
        run(&seeds[i]);
    }
    rng random = {1};
    for (unsigned long round = strtoul(argv[1], NULL, 10); round > 0; round--) {
        input changed = seeds[rng_below(&random, n)];
        do {
            if (round % 3 == 0)
                change_a_byte(&changed, &random);
            else
                splice(&changed, &seeds[rng_below(&random, n)], &random);
        } while (rng_below(&random, 3) == 0);
        run(&changed);
    }
    free(seeds);
    return 0;
}
