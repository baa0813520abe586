#include "cli/ranks.h"

#include "cli/load.h"
#include "ranks/ranks.h"

#include <signal.h>
#include <stdio.h>

static atomic_bool signalled;

static void on_stop_signal(int number) {
    (void)number;
    signalled = true;
}

/* mpirun signals every rank at once, and this one must stay until rank 0 has ended its streams. */
static status follow(const settings *s, diag *d) {
    struct sigaction action = {.sa_handler = on_stop_signal, .sa_flags = SA_RESTART};
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    ranks_heed(&signalled);
    static char speaker[16];
    snprintf(speaker, sizeof speaker, "rank %u: ", ranks_self());
    log_set_speaker(speaker);
    char path[PATH_MAX];
    engine_options options;
    TRY(load_options(s, path, &options, d));
    return engine_follow(&options, d);
}

status run_on_ranks(const command *c, settings *s, stall_handler *end_stalled, diag *d) {
    if (c->id & LOADERS) {
        char build[64];
        snprintf(build, sizeof build, "%s (%s)", keel_build.version, keel_build.commit);
        TRY(ranks_join(build, end_stalled, d));
    }
    if (ranks_count() > 1 && !s->model && !s->hub.repo)
        return fail(d, ERR_INPUT, "under mpirun, keel runs one model; name it with -m or -hf");
    if (ranks_self() > 0)
        return follow(s, d);
    if (s->log_file)
        TRY(log_copy_to_file(s->log_file, d));
    if (s->config_file)
        log_info("using config file: %s", s->config_file);
    return c->run(s, d);
}
