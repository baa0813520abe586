/* draft_logits DEPTH [THE SERVER'S FLAGS]
 * Reads a prompt's token ids from stdin. After the prompt and the model's own next token, has the
 * draft network guess DEPTH more, and writes its logits for the last of them to stdout. */
#include "cli/load.h"
#include "engine/core.h"

#include <stdio.h>
#include <stdlib.h>

#define MAX_PROMPT 1024

/* The answer has room for one such draft, and no shorter one is allowed. */
static status draft_once(engine *e, uint32_t depth, diag *d) {
    static token_id prompt[MAX_PROMPT];
    job_request request = {.prompt = {prompt, fread(prompt, sizeof *prompt, MAX_PROMPT, stdin)},
                           .max_tokens = (int32_t)depth + 2,
                           .sampling = {.repeat_penalty = 1, .top_k = 1}};
    job *j;
    TRY(engine_submit(e, &request, &j, d));
    job_event event = {0};
    while (event.kind != EVENT_END)
        job_next(j, 1000, &event);
    job_release(j);
    if (event.timings.drafted != depth)
        return fail(d, ERR_INPUT, "%u tokens were drafted", event.timings.drafted);
    const float *logits = e->host.scheduler.drafter.memory.logits;
    size_t n = e->model.draft.n_vocab;
    return fwrite(logits, sizeof *logits, n, stdout) == n ? OK : fail(d, ERR_IO, "cannot write");
}

static status run(int argc, char **argv, arena *memory, diag *d) {
    if (argc < 2)
        return fail(d, ERR_INPUT, "usage: draft_logits DEPTH [FLAGS]");
    settings s = settings_defaults(SERVE, "draft_logits", memory);
    TRY(settings_parse(&s, argc - 2, argv + 2, d));
    char path[PATH_MAX];
    engine_options options;
    TRY(load_options(&s, path, &options, d));
    options.max_jobs = 1;
    options.drafts.least_chance = 1e-30f; /* so that whole rows come back from a GPU */
    options.drafts.least = options.drafts.most = (uint32_t)strtoul(argv[1], NULL, 10);
    engine *e;
    TRY(engine_open(&options, &e, d));
    status result = draft_once(e, options.drafts.most, d);
    engine_close(e);
    return result;
}

int main(int argc, char **argv) {
    diag d;
    arena memory = {0};
    status result = arena_create(&memory, MIB, &d);
    if (result == OK)
        result = run(argc, argv, &memory, &d);
    arena_destroy(&memory);
    if (result != OK)
        fprintf(stderr, "error: %s\n", d.text);
    return result != OK;
}
