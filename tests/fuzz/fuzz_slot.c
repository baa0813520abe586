/* A saved slot, for the model that its header names. It is tried as it is, and then with the size
 * and the checksum that its header calls for. What is restored has to answer, and to save again. */
#include "fuzz.h"

#include "engine/core.h"

#include <zlib.h>

#define PATH "input.slot"
#define CONTEXT 256
#define MAX_FILE_BYTES (512 * KIB)

static engine *hybrid, *windowed;

/* An open engine has pointers in mapped memory, where LeakSanitizer does not look. */
int sanitizer_ignores_leaks(void) {
    return hybrid != NULL;
}

static void close_engines(void) {
    engine_close(hybrid);
    engine_close(windowed);
    hybrid = windowed = NULL;
}

/* As the files in tests/e2e/recorded were saved. */
static engine *open_engine(const char *path, dtype key_type, dtype value_type) {
    engine_options options = engine_default_options();
    options.model_path = path;
    options.device = "CPU";
    options.threads = options.slots = options.max_jobs = 1;
    options.context = CONTEXT;
    options.key_type = key_type;
    options.value_type = value_type;
    options.reuse.slot_files = true;
    diag d;
    engine *e = NULL;
    REQUIRE(engine_open(&options, &e, &d) == OK);
    return e;
}

static engine *engine_for(const slot_header *h) {
    if (!hybrid) {
        log_set_level(LOG_OFF);
        hybrid = open_engine("hybrid.gguf", DTYPE_F16, DTYPE_Q8_0);
        windowed = open_engine("windowed.gguf", DTYPE_Q4_0, DTYPE_Q5_1);
        atexit(close_engines);
    }
    return h->identity.architecture[0] == 'q' ? hybrid : windowed;
}

static status act(engine *e, slot_action action) {
    diag d;
    slot_result result;
    return engine_slot_act(e, &(slot_request){.action = action, .path = PATH}, &result, &d);
}

/* By docs/slot-files.md, and trusting the header as the reader must not. */
static uint64_t size_called_for(const engine *e, const slot_header *h) {
    const item_layout *items = e->host.scheduler.transfers.items, *state = &items[ITEM_STATE];
    uint64_t bytes = sizeof *h + sizeof(token_id) * h->n_tokens + sizeof(uint32_t);
    bytes += div_up(h->n_tokens, PAGE_TOKENS) * items[ITEM_PAGE].bytes;
    for (const saved_tail *t = h->tails; t < h->tails + MIN(h->n_tails, SLOT_FILE_TAILS); t++) {
        bytes += (div_up(t->length, PAGE_TOKENS) - t->first_page) * items[ITEM_WINDOW_PAGE].bytes;
        for (const item_part *p = state->parts; p < state->parts + state->n_parts; p++) {
            const buffer *b = &p->runner->stage.program->buffers[p->id];
            uint32_t logged = t->length - t->settled;
            bytes += b->role == BUFFER_LOG ? logged * buffer_row_bytes(b) : p->bytes;
        }
    }
    return bytes;
}

/* What follows the header is repeated to fill the file. */
static const uint8_t *write_sealed(const uint8_t *data, size_t size, size_t length) {
    static uint8_t file[MAX_FILE_BYTES];
    const size_t head = sizeof(slot_header);
    memcpy(file, data, head);
    for (size_t at = head; at < length; at += size - head)
        memcpy(file + at, data + head, MIN(size - head, length - at));
    uint32_t sum = (uint32_t)crc32_z(0, file, length - sizeof sum);
    memcpy(file + length - sizeof sum, &sum, sizeof sum);
    fuzz_write(PATH, (str){(const char *)file, length}, 0);
    return file + head;
}

/* The prompt departs from the saved tokens after `shared` of them. */
static void answer(engine *e, const uint8_t *saved_tokens, uint32_t shared) {
    token_id prompt[CONTEXT] = {0};
    shared = MIN(shared, CONTEXT - 4);
    for (uint32_t i = 0; i < shared; i++)
        prompt[i] = saved_tokens[i * sizeof(token_id)];
    job_request request = {.prompt = {prompt, shared + 1},
                           .max_tokens = 2,
                           .sampling = sampling_defaults(),
                           .cache_prompt = true};
    request.sampling.seed = 1;
    diag d;
    job *j = NULL;
    REQUIRE(engine_submit(e, &request, &j, &d) == OK);
    for (job_event event = {0}; event.kind != EVENT_END;)
        job_next(j, 1000, &event);
    job_release(j);
    REQUIRE(engine_health(e, &d) == OK);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    slot_header h = {0};
    memcpy(&h, data, MIN(size, sizeof h));
    engine *e = engine_for(&h);
    fuzz_write(PATH, (str){(const char *)data, size}, 0);
    status result = act(e, SLOT_RESTORE);
    REQUIRE(result == OK || result == ERR_INPUT);

    uint64_t length = size_called_for(e, &h);
    if (size > sizeof h && length > sizeof h + sizeof(uint32_t) && length <= MAX_FILE_BYTES) {
        const uint8_t *tokens = write_sealed(data, size, length);
        result = act(e, SLOT_RESTORE);
        REQUIRE(result == OK || result == ERR_INPUT);
        if (result == OK) {
            answer(e, tokens, h.n_tokens - MIN(h.n_tokens, size % 16));
            REQUIRE(act(e, SLOT_SAVE) == OK && act(e, SLOT_RESTORE) == OK);
        }
    }
    REQUIRE(act(e, SLOT_ERASE) == OK);
    return 0;
}
