/* A GGUF file. A model is planned for a small GPU, and now and then run or quantized; a vocabulary
 * alone has to encode. Weights would only be in the way, so the input is a header, and they are
 * zeros. */
#include "fuzz.h"

#include "base/rng.h"
#include "convert/convert.h"
#include "engine/engine.h"
#include "format/gguf_header.h"

#include <zlib.h>

#define PATH "input.gguf"
#define OUTPUT "quantized.gguf"
#define MAX_FILE_BYTES (256 * GIB)
#define MAX_RUN_BYTES (8 * MIB)

static uint32_t edge_value(uint32_t old, rng *random) {
    uint32_t power = 1u << rng_below(random, 32);
    const uint32_t values[] = {0,     1,         old - 1,    old + 1,    old / 2,   old * 2,
                               power, power - 1, UINT32_MAX, 0x7f800000, 0x7fc00000}; /* inf, NaN */
    return values[rng_below(random, COUNT(values))];
}

/* Random changes seldom hit a number, and never a width and all the shapes that have it. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    rng random = {seed};
    if (size < 16 || rng_below(&random, 2))
        return LLVMFuzzerMutate(data, size, most);
    for (size_t at = rng_below(&random, (uint32_t)MIN(size, 2 * KIB)); at + 8 < size; at++) {
        uint32_t words[2]; /* a type and a value, if a key comes before */
        memcpy(words, data + at + 1, sizeof words);
        if (data[at] < 'a' || words[0] < GGUF_U32 || words[0] > GGUF_F32)
            continue;
        uint64_t old = words[1], fresh = edge_value(words[1], &random);
        memcpy(data + at + 5, &fresh, 4);
        bool shapes_too = old >= 32 && rng_below(&random, 2);
        for (size_t i = at + 9; shapes_too && i + 10 <= size; i++) {
            if (memcmp(data + i, &old, 8) == 0 && data[i + 9] < ' ') /* not a string's length */
                memcpy(data + i, &fresh, 8);
        }
        break;
    }
    return size;
}

/* Lays the tensors end to end, whatever their shapes now are, and gives the file's length. */
static uint64_t lay_out(gguf_header *h) {
    uint64_t end = 0;
    for (const gguf_tensor *t = h->tensors; t < h->tensors + h->n_tensors; t++) {
        size_t name_end = (size_t)(t->name.data - h->bytes) + t->name.length;
        memcpy(h->bytes + name_end + 4 + sizeof end * t->n_dims + 4, &end, sizeof end);
        end = round_up(sat_add(end, MAX(t->bytes, 1)), GGUF_DEFAULT_ALIGNMENT);
    }
    return sat_add(round_up(h->length, GGUF_DEFAULT_ALIGNMENT), end);
}

/* Gives the file's new length, or 0 if it has no header. */
static uint64_t add_weights(void) {
    diag d;
    input_file file;
    gguf_header h = {0};
    uint64_t length = 0;
    if (input_open(&file, PATH, &d) == OK && gguf_header_read(&file, &h, &d) == OK) {
        length = MIN(lay_out(&h), MAX_FILE_BYTES);
        fuzz_write(PATH, (str){h.bytes, h.length}, length);
    }
    gguf_header_free(&h);
    input_close(&file);
    return length;
}

static void encode(const tokenizer *t, str text, unsigned flags) {
    arena *memory = fuzz_arena(1);
    diag d;
    token_list tokens;
    if (tokenizer_encode(t, text, flags, memory, &tokens, &d) != OK) {
        REQUIRE(!memory->exhausted || tokenizer_encode_bytes(text.length) > memory->capacity);
        return;
    }
    for (size_t i = 0; i < tokens.count; i++)
        REQUIRE((uint32_t)tokens.ids[i] < tokenizer_describe(t)->n_tokens);
    tokenizer_decode(t, tokens, &(strbuf){.memory = memory});
}

/* What follows the header is the text. */
static void try_vocabulary(const gguf *file, str input) {
    diag d;
    tokenizer *t = NULL;
    if (tokenizer_load(file, &t, &d) != OK)
        return;
    size_t length = MIN(input.length, 128);
    for (unsigned flags = 0; flags <= (ENCODE_ADD_SPECIAL | ENCODE_PARSE_SPECIAL); flags++)
        encode(t, (str){input.data + input.length - length, length}, flags);
    tokenizer_free(t);
}

static void plan_model(uint32_t salt) {
    engine_options options = engine_default_options();
    options.model_path = PATH;
    options.threads = 1;
    options.margin_bytes = 0;
    options.key_type = options.value_type = salt % 3 ? DTYPE_F16 : DTYPE_Q8_0;
    options.placement.gpu_cap_bytes = salt % 2 ? (640 + salt % 64) * MIB : 0;
    options.placement.machine = (machine_options){.described = true, .host_bytes = 4 * GIB};
    diag d;
    memory_plan plan;
    if (engine_plan(&options, &plan, &d) != OK || !plan.fits)
        return;
    for (uint32_t i = 0; i < plan.n_devices; i++)
        REQUIRE(plan.devices[i].total_bytes <= plan.devices[i].free_bytes);
}

/* If it loads, it finishes. */
static void run_model(void) {
    engine_options options = engine_default_options();
    options.model_path = PATH;
    options.device = "CPU";
    options.threads = options.slots = 1;
    options.context = 256;
    options.batch = 2;
    options.max_jobs = 0;
    diag d;
    engine *e = NULL;
    if (engine_open(&options, &e, &d) != OK)
        return;
    const float *logits = NULL;
    REQUIRE(engine_eval(e, (token_id[]){0, 0}, 2, 1, &logits, &d) == OK);
    engine_close(e);
}

static void quantize_model(uint32_t salt) {
    diag d;
    gguf *file = NULL;
    if (quantize_file(PATH, OUTPUT, salt % 2 ? "Q4_K_M" : "F16", 1, &d) == OK)
        REQUIRE(gguf_open(OUTPUT, &file, &d) == OK);
    gguf_close(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    log_set_level(LOG_OFF);
    str input = {(const char *)data, size};
    fuzz_write(PATH, input, 0);
    diag d;
    gguf *file = NULL;
    size_t n_tensors = 1;
    if (gguf_open(PATH, &file, &d) == OK)
        gguf_tensors(file, &n_tensors);
    if (n_tensors == 0)
        try_vocabulary(file, input);
    gguf_close(file);

    uint64_t length = n_tensors ? add_weights() : 0;
    uint32_t salt = (uint32_t)crc32_z(0, data, size);
    bool is_small = length && length <= MAX_RUN_BYTES;
    if (is_small && salt % 7 == 0)
        run_model();
    else if (is_small && salt % 97 == 0)
        quantize_model(salt);
    else if (length)
        plan_model(salt);
    return 0;
}
