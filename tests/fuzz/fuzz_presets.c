/* A file for --models-preset. A child has to accept the arguments of each model that it offers. */
#include "fuzz.h"

#include "cli/offers.h"

#include <ctype.h>
#include <stdio.h>

#define PATH "presets.ini"

/* Keys name files to read, and those must be in this folder. A slash stays only inside a word. */
static void write_presets(const uint8_t *data, size_t size) {
    char *text = arena_string(fuzz_arena(1), (const char *)data, size);
    REQUIRE(text);
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '/' && (i == 0 || !isalnum(data[i - 1])))
            text[i] = '_';
    }
    fuzz_write(PATH, (str){text, size}, 0);
}

static void start_child(const model_offer *offer, arena *memory) {
    settings child = settings_defaults(SERVE, "keel serve", memory);
    diag d;
    status result = settings_parse(&child, (int)offer->arguments.count,
                                   (char *const *)offer->arguments.items, &d);
    if (result != OK && !memory->exhausted)
        fuzz_broken(d.text, __FILE__, __LINE__);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    log_set_level(LOG_OFF);
    write_presets(data, size);
    arena *memory = fuzz_arena(size);
    settings s = settings_defaults(SERVE, "keel serve", memory);
    s.router.presets = PATH;
    diag d;
    offer_list offers = {0};
    if (offers_list(&s, memory, &offers, &d) != OK)
        return 0;
    for (size_t i = 0; i < offers.count; i++) {
        if (!offers.items[i].problem)
            start_child(&offers.items[i], memory);
    }
    return 0;
}
