#include "hub/stand_in.h"

#include "base/log.h"
#include "format/gguf_header.h"
#include "hub/download.h"
#include "hub/hub.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define FIRST_BYTES (256 * KIB) /* holds the header of any shard but the first */
#define GROWTH 4

static char folder[PATH_MAX]; /* empty until there is one */
static pid_t sweeper;

typedef struct {
    input_file file; /* goes by the hub's name for it */
    uint64_t held, wanted;
} header;

static void remove_folder(void) {
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    int fd = dirfd(listing);
    for (const struct dirent *entry = readdir(listing); entry && fd >= 0; entry = readdir(listing))
        unlinkat(fd, entry->d_name, 0);
    closedir(listing);
    rmdir(folder);
}

/* A process that removes the folder once this one is gone, whichever signal has ended it. */
static void start_sweeper(void) {
    int lifeline[2];
    if (pipe2(lifeline, O_CLOEXEC) != 0)
        return;
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &previous);
    sweeper = fork();
    if (sweeper == 0) {
        setsid(); /* out of the reach of a signal to the whole group */
        close(lifeline[1]);
        char nothing;
        if (read(lifeline[0], &nothing, 1) == 0)
            remove_folder();
        _exit(0);
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    close(lifeline[0]);
}

static void clean_up(void) {
    remove_folder();
    if (sweeper > 0 && kill(sweeper, SIGKILL) == 0)
        waitpid(sweeper, NULL, 0);
}

static status cannot_write(diag *d) {
    return fail(d, ERR_IO, "cannot keep the model's header in %s: %s; set TMPDIR to another folder",
                folder, strerror(errno));
}

static status make_folder(diag *d) {
    if (folder[0])
        return OK;
    const char *parent = hub_setting("TMPDIR");
    snprintf(folder, sizeof folder, "%s/keel-headers-XXXXXX", parent ? parent : "/tmp");
    if (mkdtemp(folder) && atexit(clean_up) == 0) {
        start_sweeper();
        return OK;
    }
    status result = cannot_write(d);
    folder[0] = 0;
    return result;
}

bool hub_is_stand_in(const char *path) {
    return folder[0] && strncmp(path, folder, strlen(folder)) == 0;
}

static status not_the_file(const header *h, diag *d) {
    return fail(d, ERR_IO,
                "what arrived for %.200s is not the file that the hub lists; check for a proxy or "
                "a login page in the way, and try again",
                h->file.path);
}

/* A server that ignores the range sends the whole file, and is hung up on. */
static status receive(transfer *t, str bytes, diag *d) {
    header *h = t->context;
    if (t->offset > h->held || (t->whole_size != UNKNOWN_SIZE && t->whole_size != h->file.size))
        return not_the_file(h, d);
    size_t kept = MIN(bytes.length, h->wanted - t->offset);
    errno = ENOSPC; /* what a short write means */
    if (pwrite(h->file.fd, bytes.data, kept, (off_t)t->offset) != (ssize_t)kept)
        return cannot_write(d);
    t->offset += kept;
    h->held = MAX(h->held, t->offset);
    return kept < bytes.length ? fail(d, ERR_CANCELLED, "that is enough") : OK;
}

static status fetch(hub_client *client, const char *route, header *h, diag *d) {
    transfer t = {.route = route, .until = h->wanted, .receive = receive, .context = h};
    for (unsigned tries = 1;; tries++) {
        t.from = h->held;
        status result = client_get(client, &t, d);
        if (h->held == h->wanted)
            return OK;
        if (result == OK)
            return not_the_file(h, d);
        if (!client_await_retry(&t, tries))
            return result;
    }
}

/* A header does not state its length, so more is fetched until it parses. */
static status fill(hub_client *client, const char *route, header *h, diag *d) {
    if (ftruncate(h->file.fd, (off_t)h->file.size) != 0)
        return cannot_write(d);
    for (uint64_t needed = FIRST_BYTES; needed > h->held && h->held < h->file.size;) {
        h->wanted = MIN(MAX(needed, GROWTH * h->held), h->file.size);
        TRY(fetch(client, route, h, d));
        TRY(gguf_identify(&h->file, d));
        TRY(gguf_header_measure(&h->file, h->held, &needed, d));
    }
    return OK;
}

static status make_one(hub_client *client, const char *route, const repo_file *file,
                       char path[PATH_MAX], diag *d) {
    snprintf(path, PATH_MAX, "%s/%s", folder, basename(file->path));
    int fd = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return cannot_write(d);
    header h = {.file = {.path = file->path, .fd = fd, .size = file->size}};
    status result = fill(client, route, &h, d);
    close(fd);
    log_debug("fetched the first %zu bytes of %s", (size_t)h.held, file->path);
    return result;
}

status stand_ins_make(hub_client *client, const repo_name *name, const repo_listing *wanted,
                      char path[PATH_MAX], diag *d) {
    TRY(make_folder(d));
    for (size_t i = wanted->count; i-- > 0;) { /* backwards, to leave the first one's path */
        char route[PATH_MAX];
        download_route(name, wanted->commit, wanted->files[i].path, route);
        TRY(make_one(client, route, &wanted->files[i], path, d));
    }
    return OK;
}
