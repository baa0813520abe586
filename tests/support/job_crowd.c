#include "support/test.h"

#include "base/rng.h"
#include "support/job_crowd.h"

typedef struct {
    engine *engine;
    crowd shape;
    rng random;
    exchange exchanges[CROWD_MAX_REQUESTS];
    diag failure;
} client;

static status ask(client *c, exchange *x) {
    uint32_t family = rng_below(&c->random, c->shape.families);
    uint32_t length = 1 + rng_below(&c->random, 200);
    exchange_prepare(x, family, length, (int32_t)rng_below(&c->random, c->shape.answer_tokens));
    x->prompt[rng_below(&c->random, RIG_CONTEXT)] = TINY_LETTERS;
    if (c->shape.slot_path) {
        x->request.slot = rng_below(&c->random, 16);
        x->request.has_slot = x->request.slot < 4;
    }
    uint32_t patience = rng_below(&c->random, 4) ? UINT32_MAX : rng_below(&c->random, 10);
    TRY(engine_submit(c->engine, &x->request, &x->job, &c->failure));
    for (; x->end.kind != EVENT_END && patience > 0; patience--) {
        if (exchange_read(x, 60000) == EVENT_TIMEOUT)
            return fail(&c->failure, ERR_FULL, "a job made no progress for a minute");
    }
    if (x->end.kind != EVENT_END)
        job_release(x->job);
    return OK;
}

/* Half of the time, none. */
static status do_chore(client *c) {
    if (!c->shape.slot_path)
        return OK;
    slot_request chore = {.action = (slot_action)rng_below(&c->random, 6),
                          .path = c->shape.slot_path};
    chore.slot = rng_below(&c->random, 4);
    if (chore.action > SLOT_ERASE)
        return OK;
    return engine_slot_act(c->engine, &chore, &(slot_result){0}, &c->failure);
}

static void *be_client(void *context) {
    client *c = context;
    for (uint32_t i = 0; i < c->shape.requests; i++) {
        if (ask(c, &c->exchanges[i]) != OK || do_chore(c) != OK)
            break;
    }
    return NULL;
}

crowd_counts crowd_run(engine *e, crowd shape) {
    static client clients[CROWD_MAX_CLIENTS];
    pthread_t threads[CROWD_MAX_CLIENTS] = {0};
    if (shape.clients > CROWD_MAX_CLIENTS || shape.requests > CROWD_MAX_REQUESTS)
        test_fail("the crowd is too large");
    for (uint32_t i = 0; i < shape.clients; i++) {
        clients[i] = (client){.engine = e, .shape = shape, .random = {i}};
        assert_int_equal(pthread_create(&threads[i], NULL, be_client, &clients[i]), 0);
    }
    for (uint32_t i = 0; i < shape.clients; i++)
        pthread_join(threads[i], NULL);

    crowd_counts counts = {0};
    for (const client *c = clients; c < clients + shape.clients; c++) {
        assert_string_equal(c->failure.text, "");
        for (const exchange *x = c->exchanges; x < c->exchanges + shape.requests; x++) {
            if (x->end.kind != EVENT_END)
                continue;
            exchange_check_alone(e, x);
            counts.finished++;
            counts.reused += x->end.timings.cached > 0;
        }
    }
    return counts;
}
