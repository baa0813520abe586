/* A thread on each rank tells its neighbours how it is, however long its work takes. That is how a
 * failure reaches rank 0, how the others learn of the end, and how a dead host is noticed. */
#include "ranks/job.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define HURRIED_LOOK_INTERVAL (2 * MILLISECOND) /* while joining or leaving */
#define BEAT_INTERVAL (200 * MILLISECOND)

typedef enum { UNHEARD, WORKING, FAILED, LEAVING } rank_state;

/* Its layout must never change, since it is how different builds tell each other apart. */
typedef struct {
    char build[64], host[64];
    uint32_t state, code;
    char text[512];
} beat;

/* The thread's own, but for the flags. */
typedef struct {
    atomic_bool met, parted;
    rank_state state, told;
    uint64_t told_at;
    beat in, out;
    wire_message receiving, sending;
} neighbour;

static const wire *over;
static pthread_t thread;
static neighbour neighbours[MAX_RANKS];
static beat own;
static _Atomic rank_state own_state;
static diag own_failure; /* written before the state says so */
static atomic_bool running, hurried;

static void check_build(uint32_t rank, const beat *theirs) {
    if (rank == 0 || strncmp(theirs->build, own.build, sizeof own.build) == 0)
        return;
    diag cause;
    diag_set(&cause, ERR_INPUT, "%s runs keel %.63s, and rank 0 runs %s; install the same on both",
             ranks_name(rank), theirs->build, own.build);
    health_end(&cause);
}

static void hear(neighbour *n, uint32_t rank) {
    health_heard(rank, n->in.host);
    if (!n->met)
        check_build(rank, &n->in);
    n->met = true;
    n->state = (rank_state)n->in.state;
    if (n->state == FAILED) {
        diag cause;
        diag_set(&cause, (status)n->in.code, "%s: %.511s", ranks_name(rank), n->in.text);
        health_end(&cause);
    } else if (n->state == LEAVING && rank == 0) {
        own_state = LEAVING;
        health_end(NULL);
    }
}

/* After a beat that says LEAVING, no other follows. */
static void listen_to(neighbour *n, uint32_t rank) {
    wire_state state = WIRE_DONE;
    while (n->state != LEAVING && (state = over->test(&n->receiving)) == WIRE_DONE) {
        hear(n, rank);
        if (n->state != LEAVING)
            n->receiving = over->receive(rank, WIRE_PULSE, &n->in, sizeof n->in);
    }
    if (state == WIRE_BROKEN)
        health_lose(rank);
}

static void speak_to(neighbour *n, uint32_t rank) {
    rank_state state = own_state;
    bool is_due =
        n->told != state || (state != LEAVING && clock_now() - n->told_at > BEAT_INTERVAL);
    if (over->test(&n->sending) != WIRE_DONE || !is_due)
        return;
    n->out = own;
    n->out.state = n->told = state;
    if (state == FAILED) {
        n->out.code = own_failure.code;
        snprintf(n->out.text, sizeof n->out.text, "%s", own_failure.text);
    }
    n->told_at = clock_now();
    n->sending = over->send(rank, WIRE_PULSE, &n->out, sizeof n->out);
}

static void exchange_beats(uint32_t rank) {
    neighbour *n = &neighbours[rank];
    listen_to(n, rank);
    speak_to(n, rank);
    if (n->state == LEAVING && n->told == LEAVING && over->test(&n->sending) == WIRE_DONE) {
        health_excuse(rank);
        n->parted = true;
    }
}

static void *keep_beating(void *unused) {
    (void)unused;
    for (; running; pause_for(hurried ? HURRIED_LOOK_INTERVAL : LOOK_INTERVAL)) {
        for (uint32_t rank = 0; rank < ranks_count(); rank++) {
            if (is_neighbour(rank) && !health_is_lost(rank))
                exchange_beats(rank);
        }
    }
    return NULL;
}

/* Returns whether all have met, or all have parted; if not, one was lost. */
static bool await_neighbours(bool to_part) {
    bool all = true;
    hurried = true;
    for (uint32_t rank = 0; rank < ranks_count(); rank++) {
        const atomic_bool *done = to_part ? &neighbours[rank].parted : &neighbours[rank].met;
        while (is_neighbour(rank) && !*done && !health_is_lost(rank))
            pause_for(HURRIED_LOOK_INTERVAL);
        all &= !health_is_lost(rank);
    }
    hurried = false;
    return all;
}

status pulse_start(const wire *w, const char *build, diag *d) {
    over = w;
    own_state = WORKING;
    snprintf(own.build, sizeof own.build, "%s", build);
    gethostname(own.host, sizeof own.host - 1);
    for (uint32_t rank = 0; rank < ranks_count(); rank++) {
        neighbour *n = &neighbours[rank];
        if (is_neighbour(rank))
            n->receiving = over->receive(rank, WIRE_PULSE, &n->in, sizeof n->in);
    }
    running = hurried = true;
    status result = start_helper(&thread, keep_beating, d);
    if (result != OK) {
        running = false;
        return result;
    }
    await_neighbours(false);
    return ranks_health(d);
}

bool pulse_stop(const diag *failure) {
    if (!running)
        return false;
    if (ranks_self() == 0) {
        own_state = LEAVING;
    } else if (failure) {
        own_failure = *failure;
        atomic_compare_exchange_strong(&own_state, &(rank_state){WORKING}, FAILED);
    }
    bool parted = await_neighbours(true);
    running = false;
    if (parted) /* Otherwise it may be stuck. */
        pthread_join(thread, NULL);
    return parted;
}
