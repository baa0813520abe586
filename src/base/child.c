#include "base/child.h"

#include "base/clock.h"
#include "base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIN_NAP (250 * MICROSECOND)
#define MAX_NAP (10 * MILLISECOND)
#define NOTICE_AFTER (3 * SECOND)
#define DYING_TIME SECOND
#define IDLE_SHARE 50  /* a child that gets less than this part of a core is asleep */
#define RUN_DELAY 1    /* the field in /proc/PID/schedstat */
#define MAJOR_FAULTS 9 /* in /proc/PID/stat */

/* In memory that both processes share. */
typedef struct {
    atomic_uint phase, times;
    _Atomic(const char *) notice;
    atomic_bool answered;
    status result;
    diag why;
    max_align_t data[];
} answer;

static answer *own_answer; /* in a child */

/* What has gone by since the child began. Times are in nanoseconds. */
typedef struct {
    uint64_t waited;     /* the sum of our naps, so that a suspension does not count */
    uint64_t work;       /* its processor time */
    uint64_t queued;     /* its time in the queue for a processor */
    uint64_t disk_pages; /* how often it had to fetch code from the disk */
} usage;

typedef struct {
    pid_t pid;
    answer *answer;
    uint64_t patience;
    int exit_status;
    uint32_t phase;
    usage now, at_phase, at_lull; /* the last is from when it was last seen at work */
} child;

void child_begin_phase(uint32_t times, const char *notice) {
    if (!own_answer)
        return;
    own_answer->times = times;
    own_answer->notice = notice;
    own_answer->phase++;
}

/* A driver that calls exit() must not flush our buffers, nor clear away our files. */
static void leave_quietly(void) {
    _exit(1);
}

static _Noreturn void be_child(child_work *work, answer *a, pid_t parent) {
    own_answer = a;
    atexit(leave_quietly);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) /* It was killed before that. */
        _exit(1);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0}); /* Dumping a driver's memory can take minutes. */
    int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (nowhere >= 0)
        dup2(nowhere, STDOUT_FILENO);
    if (nowhere >= 0 && !log_enabled(LOG_DEBUG))
        dup2(nowhere, STDERR_FILENO);
    a->result = work(a->data, &a->why);
    a->answered = true;
    _exit(0);
}

/* Its end, unlike its answer, means that the driver has given its memory back. */
static bool ends_after_nap(child *c) {
    uint64_t nap = MIN(MAX(c->now.waited / 32, MIN_NAP), MAX_NAP);
    struct timespec pause = clock_timespec(nap);
    nanosleep(&pause, NULL);
    c->now.waited += nap;
    return waitpid(c->pid, &c->exit_status, WNOHANG) != 0;
}

/* A number in one of the child's files in /proc, counted from 0 after the name in brackets, if
 * the file has one. */
static uint64_t read_field(const child *c, const char *file, int field, uint64_t otherwise) {
    char text[512];
    snprintf(text, sizeof text, "/proc/%d/%s", (int)c->pid, file);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return otherwise;
    ssize_t length = read(fd, text, sizeof text - 1);
    close(fd);
    text[MAX(length, 0)] = 0;
    const char *name_end = strrchr(text, ')');
    const char *at = name_end ? name_end : text;
    for (int skip = field + (name_end != NULL); at && skip > 0; skip--)
        at = strchr(at + 1, ' ');
    return at ? strtoull(at, NULL, 10) : otherwise;
}

/* Where the system does not tell, all of the time counts as work, and as time in the queue. */
static void measure(child *c) {
    clockid_t clock;
    struct timespec t;
    uint64_t work = c->now.waited;
    if (clock_getcpuclockid(c->pid, &clock) == 0 && clock_gettime(clock, &t) == 0)
        work = (uint64_t)t.tv_sec * SECOND + (uint64_t)t.tv_nsec;
    c->now.work = MAX(c->now.work, work);
    c->now.queued = MAX(c->now.queued, read_field(c, "schedstat", RUN_DELAY, c->now.waited));
    c->now.disk_pages = read_field(c, "stat", MAJOR_FAULTS, 0);
}

static bool hangs(child *c) {
    measure(c);
    if (c->answer->phase != c->phase || c->now.disk_pages > c->at_phase.disk_pages) {
        c->phase = c->answer->phase;
        c->at_phase = c->at_lull = c->now;
    }
    if (c->now.work - c->at_lull.work > c->patience / IDLE_SHARE)
        c->at_lull = c->now;
    uint64_t allowed = sat_mul(c->patience, c->answer->times);
    uint64_t queued = c->now.queued - c->at_phase.queued;
    bool sleeps = c->now.waited - c->at_lull.waited > c->patience;
    bool spins = c->now.work - c->at_phase.work > allowed;
    bool polls = c->now.waited - c->at_phase.waited > sat_add(sat_mul(2, allowed), queued);
    return sleeps || spins || polls;
}

static status end_hung(child *c, const char *who, diag *d) {
    double seconds = (double)(c->now.waited - c->at_phase.waited) / SECOND;
    kill(c->pid, SIGKILL);
    /* One that is stuck in the kernel outlives even that. */
    uint64_t limit = c->now.waited + DYING_TIME;
    while (c->now.waited < limit && !ends_after_nap(c))
        continue;
    return fail(d, ERR_DEVICE,
                "%s gave no answer in %.1f s; see dmesg, update it, or raise --stall-timeout", who,
                seconds);
}

static status await_end(child *c, const char *who, diag *d) {
    const char *logged = NULL;
    while (!ends_after_nap(c)) {
        if (hangs(c))
            return end_hung(c, who, d);
        const char *notice = c->answer->notice;
        if (notice && notice != logged && c->now.work - c->at_phase.work > NOTICE_AFTER) {
            log_info("%s %s", who, notice);
            logged = notice;
        }
    }
    return OK;
}

static status cannot_start(const char *who, diag *d) {
    return fail(d, ERR_MEMORY, "no process to try %s in: %s; free some memory, or raise ulimit",
                who, strerror(errno));
}

static status run_child(child_work *work, answer *a, int patience_ms, const char *who, diag *d) {
    pid_t parent = getpid();
    child c = {.pid = fork(), .answer = a, .patience = (uint64_t)patience_ms * MILLISECOND};
    if (c.pid < 0)
        return cannot_start(who, d);
    if (c.pid == 0)
        be_child(work, a, parent);
    TRY(await_end(&c, who, d));
    if (!a->answered)
        return fail(d, ERR_DEVICE, "%s crashed (%s); see dmesg, or update it", who,
                    WIFSIGNALED(c.exit_status) ? strsignal(WTERMSIG(c.exit_status)) : "it exited");
    if (a->result != OK)
        *d = a->why;
    return a->result;
}

status child_call(child_work *work, void *data, size_t bytes, int patience_ms, const char *who,
                  diag *d) {
    if (own_answer)
        return work(data, d);
    size_t size = sizeof(answer) + bytes;
    answer *a = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (a == MAP_FAILED)
        return cannot_start(who, d);
    a->times = 1;
    memcpy(a->data, data, bytes);
    status result = run_child(work, a, patience_ms, who, d);
    if (result == OK)
        memcpy(data, a->data, bytes);
    munmap(a, size);
    return result;
}
