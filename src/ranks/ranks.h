/* ranks.h: the processes that mpirun started together. Rank 0 leads, and has a stream of bytes to
 * and from each of the others. A process that mpirun did not start is rank 0 of 1, and loads no
 * library. Once any rank has failed or is lost, every call on a stream fails with that cause. */
#ifndef KEEL_RANKS_RANKS_H
#define KEEL_RANKS_RANKS_H

#include "base/watchdog.h"

#include <stdatomic.h>

#define MAX_RANKS 8

/* Once, from the main thread, after watchdog_start: a rank that is silent for that deadline is
 * lost. If this process outlasts such a loss, `handler` must end it; it gets NULL if the cause has
 * been printed. All ranks must have the same `build`. Whatever this returns, ranks_leave follows.
 */
MUST_USE status ranks_join(const char *build, stall_handler *handler, diag *d);

/* Ends the job. Rank 0 has printed its own `failure` by now; any other rank's is sent there to be
 * printed. NULL for none. Returns what is left for this rank to print. */
MUST_USE status ranks_leave(const diag *failure, diag *d);

/* `flag` is set when this process is told to stop, and lasts as long as it does. */
void ranks_heed(const atomic_bool *flag);

uint32_t ranks_self(void);
uint32_t ranks_count(void);
uint32_t ranks_on_this_host(void);
uint64_t ranks_host_bytes(void);       /* that MPI and the streams hold in this process */
const char *ranks_name(uint32_t rank); /* "rank 1 on HOST" */

/* For any thread. The job's end is ERR_CANCELLED, unless a rank failed. */
MUST_USE status ranks_health(diag *d);
const atomic_bool *ranks_ended(void);

/* The streams, for one thread at a time. Writes are collected until a flush or a read that has to
 * wait. Waits sleep. */
MUST_USE status ranks_write(uint32_t to, const void *data, size_t bytes, diag *d);
MUST_USE status ranks_flush(uint32_t to, diag *d);
MUST_USE status ranks_read(uint32_t from, void *out, size_t bytes, diag *d);

#endif
