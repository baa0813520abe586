/* Follows llama-perplexity's method, so that the figures compare: the text is cut into chunks,
 * each is read from an empty cache, and only its second half is scored. */
#include "base/encoding.h"
#include "base/log.h"
#include "cli/command.h"
#include "cli/load.h"
#include "cli/user_file.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#define MAX_TEXT_BYTES (256 * MIB)
#define LOGIT_ROWS 128 /* a row is half a megabyte for a large vocabulary */

typedef struct {
    arena memory;
    token_list tokens;
} corpus;

typedef struct {
    double sum, sum_of_squares; /* of each token's negative log-likelihood */
    uint64_t count;
} score;

static status tokenize(const settings *s, const char *model_path, str text, corpus *c, diag *d) {
    /* llama.cpp drops one line feed from the end of a file, and changes nothing else. */
    if (text.length && text.data[text.length - 1] == '\n')
        text.length--;
    gguf *file;
    TRY(gguf_open(model_path, &file, d));
    gguf_override(file, s->overrides);
    tokenizer *t = NULL;
    status result = tokenizer_load(file, &t, d);
    gguf_close(file);
    if (result == OK)
        result = arena_create(&c->memory, tokenizer_encode_bytes(text.length), d);
    if (result == OK)
        result = tokenizer_encode(t, text, ENCODE_ADD_SPECIAL, &c->memory, &c->tokens, d);
    tokenizer_free(t);
    return result;
}

static status read_corpus(const settings *s, const char *model_path, corpus *c, diag *d) {
    arena memory;
    TRY(arena_create(&memory, 2 * MAX_TEXT_BYTES, d));
    str text;
    status result = user_file_bytes(s->file, MAX_TEXT_BYTES, &memory, &text, d);
    if (result == OK && is_utf16(text)) /* Other files are scored byte for byte, as in llama.cpp. */
        result = decode_text(s->file, &memory, &text, d);
    if (result == OK)
        result = tokenize(s, model_path, text, c, d);
    arena_destroy(&memory);
    if (result == OK && c->tokens.count < 2 * (size_t)s->context)
        return fail(d, ERR_INPUT,
                    "%s has %zu tokens, and two chunks need %zu; use a longer text or a lower -c",
                    s->file, c->tokens.count, 2 * (size_t)s->context);
    return result;
}

static void score_token(score *total, const float *logits, uint32_t n_vocab, token_id truth) {
    float highest = logits[0];
    for (uint32_t i = 1; i < n_vocab; i++)
        highest = MAX(highest, logits[i]);
    double sum = 0;
    for (uint32_t i = 0; i < n_vocab; i++)
        sum += expf(logits[i] - highest);
    double surprise = log(sum) - (logits[truth] - highest);
    total->sum += surprise;
    total->sum_of_squares += surprise * surprise;
    total->count++;
}

/* Overwrites the chunk's first token with BOS, if the model wants one. */
static status score_chunk(engine *e, token_id *chunk, uint32_t length, uint32_t rows, score *total,
                          diag *d) {
    const engine_info *info = engine_describe(e);
    const tokenizer_info *vocabulary = tokenizer_describe(info->tokenizer);
    if (vocabulary->adds_bos)
        chunk[0] = vocabulary->bos;
    engine_truncate(e, 0);
    /* Position i predicts token i + 1, so the last token is never read. */
    for (uint32_t read = 0, first = length / 2; first < length - 1; first = read) {
        uint32_t n_rows = MIN(rows, length - 1 - first);
        const float *logits;
        TRY(engine_eval(e, chunk + read, first + n_rows - read, n_rows, &logits, d));
        for (uint32_t i = 0; i < n_rows; i++)
            score_token(total, logits + (size_t)i * info->n_vocab, info->n_vocab,
                        chunk[first + i + 1]);
        read = first + n_rows;
    }
    if (!isfinite(total->sum))
        return fail(d, ERR_FORMAT,
                    "the model's logits are not finite; the file may be damaged, so fetch or "
                    "convert it again");
    return OK;
}

static status score_corpus(engine *e, const settings *s, token_list tokens, uint32_t rows,
                           diag *d) {
    uint32_t length = (uint32_t)s->context;
    size_t chunks = tokens.count / length;
    if (s->chunks > 0)
        chunks = MIN(chunks, (size_t)s->chunks);
    log_info("scoring %zu chunks of %" PRIu32 " tokens", chunks, length);
    score total = {0};
    for (size_t i = 0; i < chunks; i++) {
        TRY(score_chunk(e, tokens.ids + i * length, length, rows, &total, d));
        printf("[%zu]%.4f,", i + 1, exp(total.sum / (double)total.count));
        fflush(stdout);
    }
    double count = (double)total.count;
    double mean = total.sum / count;
    double variance = fmax(total.sum_of_squares / count - mean * mean, 0);
    double standard_error = sqrt(variance / fmax(count - 1, 1));
    printf("\nFinal estimate: PPL = %.4f +/- %.5f\n", exp(mean), exp(mean) * standard_error);
    return OK;
}

static status perplexity(settings *s, diag *d) {
    if (!s->file)
        return fail(d, ERR_INPUT, "no text is named; pass -f FILE");
    if (s->chunks == 0)
        return fail(d, ERR_INPUT,
                    "--chunks 0 leaves nothing to score; pass 1 or more, or -1 for all");
    char path[PATH_MAX];
    engine_options options;
    TRY(load_options(s, path, &options, d));
    options.logit_rows = MIN(MIN(options.batch, LOGIT_ROWS), options.context / 2);

    corpus text = {0};
    engine *e = NULL;
    status result = read_corpus(s, path, &text, d);
    options.caller_bytes = text.memory.used;
    if (result == OK)
        result = load_engine(&options, &e, d);
    if (result == OK) {
        settings_log_no_effect(s);
        result = score_corpus(e, s, text.tokens, options.logit_rows, d);
    }
    unload_engine(e);
    arena_destroy(&text.memory);
    return result;
}

const command perplexity_command = {
    .id = PERPLEXITY,
    .name = "perplexity",
    .operands = "(-m FILE | -hf USER/REPO) -f TEXT [options]",
    .summary = "Measures how well a model predicts a text, as llama-perplexity does.",
    .run = perplexity,
};
