/* What the engine itself keeps on the host. */
#include "engine/core.h"

#include "engine/loader.h"
#include "ranks/ranks.h"

/* Code, libraries, stacks and the C library's own heaps. */
#define PROGRAM_BYTES (24 * MIB)

void carve_host_memory(const engine *e, const plan_shape *shape, carver *c, host_memory *host) {
    host->logit_rows = drafts_logit_rows(e);
    host->step = carve(c, step_bytes(&shape->limits), 1);
    host->logits = carve(c, host->logit_rows, (uint64_t)e->model.n_vocab * sizeof(float));
    host->leaders = carve(c, host->logit_rows, sizeof(row_leaders));
    cache_carve(&host->cache, c, shape);
    if (ranks_self() > 0)
        follower_carve(e, shape, c, &host->follower);
    profile_carve(e, c, &host->profile);
    if (e->options.max_jobs == 0)
        return;
    host->scheduler = (scheduler){.tokenizer = e->tokenizer,
                                  .shape = *shape,
                                  .cache = &host->cache,
                                  .reuse = e->options.reuse,
                                  .max_jobs = e->options.max_jobs,
                                  .n_vocab = e->model.n_vocab,
                                  .patience = STALL_PATIENCE,
                                  .step = host->step,
                                  .logits = host->logits,
                                  .leaders = host->leaders};
    scheduler_carve(&host->scheduler, c);
    drafts_carve(e, shape, c, &host->scheduler.drafter);
    reuse_carve(e, &host->scheduler, c);
}

uint64_t host_memory_bytes(const void *caller, const plan_shape *shape) {
    const engine *e = caller;
    carver counter = {0};
    host_memory ignored;
    carve_host_memory(e, shape, &counter, &ignored);
    uint64_t fixed = PROGRAM_BYTES + sizeof *e + gguf_host_bytes(e->file) + e->model.memory.used +
                     tokenizer_describe(e->tokenizer)->host_bytes + loader_host_bytes(&e->model);
    if (e->draft_file)
        fixed += gguf_host_bytes(e->draft_file);
    fixed += ranks_host_bytes();
    if (e->options.caller_context_bytes)
        fixed += e->options.caller_context_bytes(shape->slot_context);
    return sat_add(sat_add(fixed, counter.used), e->options.caller_bytes);
}
