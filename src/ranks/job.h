/* job.h: what the files of this folder share. */
#ifndef KEEL_RANKS_JOB_H
#define KEEL_RANKS_JOB_H

#include "base/clock.h"
#include "ranks/ranks.h"
#include "ranks/wire.h"

#include <pthread.h>

#define LOOK_INTERVAL (50 * MILLISECOND)

static inline void pause_for(uint64_t time) {
    struct timespec pause = clock_timespec(time);
    nanosleep(&pause, NULL);
}

/* Rank 0 talks to all others, and they to it alone. */
static inline bool is_neighbour(uint32_t rank) {
    return rank != ranks_self() && (rank == 0 || ranks_self() == 0);
}

/* health.c; for any thread */

MUST_USE status start_helper(pthread_t *thread, void *(*run)(void *), diag *d);
MUST_USE status health_start(stall_handler *handler, diag *d);
void health_heard(uint32_t rank, const char *host);
void health_excuse(uint32_t rank); /* it has left, and may be silent from now on */
void health_lose(uint32_t rank);
bool health_is_lost(uint32_t rank);
void health_end(const diag *cause); /* NULL: nothing has failed */
void health_said(void);             /* the cause is printed, or about to be */

/* pulse.c */

/* Returns once every neighbour has been heard from. */
MUST_USE status pulse_start(const wire *w, const char *build, diag *d);

/* Returns whether all neighbours know that the job is over. */
bool pulse_stop(const diag *failure);

/* stream.c */

#define CHUNK_BYTES (512 * KIB) /* the most in one message; each neighbour has two */

void streams_start(const wire *w);

#endif
