/* Why the job ends, and a thread that watches for ranks that fall silent. It never calls MPI, since
 * any such call may hang once a rank has died. */
#include "ranks/job.h"

#include "base/thread.h"

#include <stdio.h>
#include <string.h>

/* A second after a rank dies, mpirun signals the others, and a second later it kills them. So a
 * signal after such a silence means a loss, once a live rank has had time to answer. */
#define SILENCE_BEFORE_SIGNAL SECOND
#define TIME_TO_ANSWER (250 * MILLISECOND)
#define TIME_TO_END_IF_SIGNALLED (200 * MILLISECOND)
#define TIME_TO_END (3 * SECOND)
/* If rank 0 has not ended the job by then, the signal was for this rank alone. */
#define TIME_TO_BE_DISMISSED SECOND

typedef struct {
    char name[96];
    uint64_t heard_at;
    bool met, excused, lost;
} watched_rank;

static const atomic_bool *_Atomic signalled;
static atomic_bool ended, cause_is_said;
static stall_handler *last_resort;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* of all below */
static watched_rank watched[MAX_RANKS];
static diag ending;
static uint64_t signalled_at, lost_at;

const char *ranks_name(uint32_t rank) {
    return watched[rank].name;
}

void ranks_heed(const atomic_bool *flag) {
    signalled = flag;
}

const atomic_bool *ranks_ended(void) {
    return &ended;
}

status ranks_health(diag *d) {
    if (!ended)
        return OK;
    pthread_mutex_lock(&lock);
    *d = ending;
    pthread_mutex_unlock(&lock);
    return d->code;
}

/* The first failure is the cause, even if it comes to light while stopping. */
static void note_end(const diag *cause) {
    if (!ended || ending.code == ERR_CANCELLED)
        ending = cause ? *cause : (diag){ERR_CANCELLED, "the engine is shutting down"};
    ended = true;
}

void health_end(const diag *cause) {
    pthread_mutex_lock(&lock);
    note_end(cause);
    pthread_mutex_unlock(&lock);
}

void health_said(void) {
    cause_is_said = true;
}

static void note_loss(watched_rank *w) {
    diag cause;
    if (w->met)
        diag_set(&cause, ERR_DEVICE,
                 "%s is lost: it has ended, or its host or the network is down; see that host's "
                 "log, and start keel again",
                 w->name);
    else
        diag_set(&cause, ERR_IO,
                 "%s cannot be reached; give mpirun the network that the hosts share, as in --mca "
                 "btl_tcp_if_include 192.168.1.0/24",
                 w->name);
    w->lost = true;
    lost_at = lost_at ? lost_at : clock_now();
    note_end(&cause);
}

void health_lose(uint32_t rank) {
    pthread_mutex_lock(&lock);
    note_loss(&watched[rank]);
    pthread_mutex_unlock(&lock);
}

bool health_is_lost(uint32_t rank) {
    pthread_mutex_lock(&lock);
    bool lost = watched[rank].lost;
    pthread_mutex_unlock(&lock);
    return lost;
}

void health_heard(uint32_t rank, const char *host) {
    pthread_mutex_lock(&lock);
    watched_rank *w = &watched[rank];
    if (!w->met)
        snprintf(w->name, sizeof w->name, "rank %u on %.63s", rank, host);
    w->met = true;
    w->heard_at = clock_now();
    pthread_mutex_unlock(&lock);
}

void health_excuse(uint32_t rank) {
    pthread_mutex_lock(&lock);
    watched[rank].excused = true;
    pthread_mutex_unlock(&lock);
}

static void heed_signal(uint64_t now) {
    const atomic_bool *flag = signalled;
    if (!signalled_at && flag && *flag)
        signalled_at = now;
    if (signalled_at && ranks_self() == 0)
        note_end(NULL);
    else if (signalled_at && now - signalled_at > TIME_TO_BE_DISMISSED && !ended)
        note_end(&(diag){ERR_DEVICE, "a signal told it to stop, and the model cannot run without "
                                     "it; start keel again"});
}

/* A call that hangs makes all seem silent, so the one that has been so the longest is blamed. */
static void judge_silence(uint64_t now) {
    watched_rank *quietest = NULL;
    for (uint32_t rank = 0; rank < ranks_count(); rank++) {
        watched_rank *w = &watched[rank];
        if (is_neighbour(rank) && !w->excused && !w->lost &&
            (!quietest || w->heard_at < quietest->heard_at))
            quietest = w;
    }
    uint64_t deadline = watchdog_seconds() * SECOND;
    if (signalled_at && now - signalled_at > TIME_TO_ANSWER)
        deadline = SILENCE_BEFORE_SIGNAL;
    if (quietest && deadline > 0 && now - quietest->heard_at > deadline)
        note_loss(quietest);
}

static void *keep_watch(void *unused) {
    (void)unused;
    for (bool overdue = false; !overdue;) {
        pause_for(LOOK_INTERVAL);
        pthread_mutex_lock(&lock);
        uint64_t now = clock_now();
        heed_signal(now);
        overdue =
            lost_at && now - lost_at > (signalled_at ? TIME_TO_END_IF_SIGNALLED : TIME_TO_END);
        judge_silence(now);
        pthread_mutex_unlock(&lock);
    }
    diag cause;
    last_resort(ranks_health(&cause) != OK && !cause_is_said ? &cause : NULL);
    return NULL;
}

status start_helper(pthread_t *thread, void *(*run)(void *), diag *d) {
    int error = thread_start(thread, run, NULL);
    if (error)
        return fail(d, ERR_MEMORY, "cannot start a thread: %s; raise ulimit -u", strerror(error));
    return OK;
}

status health_start(stall_handler *handler, diag *d) {
    last_resort = handler;
    for (uint32_t rank = 0; rank < ranks_count(); rank++) {
        snprintf(watched[rank].name, sizeof watched[rank].name, "rank %u", rank);
        watched[rank].heard_at = clock_now();
    }
    pthread_t thread;
    TRY(start_helper(&thread, keep_watch, d));
    pthread_detach(thread);
    return OK;
}
