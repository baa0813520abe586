/* A Hugging Face folder: the files below, with form feeds between them. An empty one is absent.
 * With a config it is converted, and the result has to open. */
#include "fuzz.h"

#include "convert/convert.h"
#include "format/safetensors.h"

#include <unistd.h>

#define OUTPUT "converted.gguf"
#define WEIGHTS_BYTES (256 * KIB)

static const char *const names[] = {
    "model.safetensors", "part.safetensors",      "model.safetensors.index.json",
    "config.json",       "tokenizer_config.json", "generation_config.json",
    "tokenizer.json",
};

/* A header alone gets its length before it, and zeros for weights. */
static void write_part(const char *name, str part, arena *memory) {
    if (part.length == 0) {
        unlink(name);
    } else if (part.data[0] == '{' && !strstr(name, ".json")) {
        uint64_t length = part.length;
        strbuf file = {.memory = memory};
        strbuf_add(&file, (str){(const char *)&length, sizeof length});
        strbuf_add(&file, part);
        fuzz_write(name, strbuf_str(&file), file.length + WEIGHTS_BYTES);
    } else {
        fuzz_write(name, part, 0);
    }
}

static void read_tensors(size_t salt) {
    diag d;
    safetensors weights;
    if (safetensors_open(&(model_folder){".", fuzz_arena(salt)}, &weights, &d) == OK) {
        for (const safetensor *t = weights.tensors; t < weights.tensors + weights.n_tensors; t++) {
            char last;
            REQUIRE(safetensors_find(&weights, t->name.data) == t);
            REQUIRE(t->bytes == 0 || safetensors_read(t, t->bytes - 1, &last, 1, &d) == OK);
        }
    }
    safetensors_close(&weights);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    log_set_level(LOG_OFF);
    str rest = {(const char *)data, size};
    for (size_t i = 0; i < COUNT(names); i++)
        write_part(names[i], fuzz_next_part(&rest), fuzz_arena(1));
    read_tensors(size);
    diag d;
    if (convert_folder(".", OUTPUT, size % 2 ? "f16" : "q8_0", "input", &d) == OK) {
        gguf *file = NULL;
        REQUIRE(gguf_open(OUTPUT, &file, &d) == OK);
        gguf_close(file);
    }
    return 0;
}
