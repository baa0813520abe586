/* ranks.h: a command under mpirun. Rank 0 runs it, and the others hold layers for it. */
#ifndef KEEL_CLI_RANKS_H
#define KEEL_CLI_RANKS_H

#include "base/watchdog.h"
#include "cli/command.h"

/* Runs a command, under mpirun or not. Call ranks_leave once its error is printed. */
MUST_USE status run_on_ranks(const command *c, settings *s, stall_handler *end_stalled, diag *d);

#endif
