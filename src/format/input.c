#include "format/input.h"

#include "base/watchdog.h"
#include "format/mishap.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_READ_BYTES (16 * MIB) /* so that a slow disk is not taken for a stalled one */

static const watched_call reading = {"being read", "check its disk or network share", 1};

status input_unreadable(const input_file *f, diag *d) {
    return fail(d, ERR_IO, "cannot read %s: %s; check the disk", f->path, strerror(errno));
}

static status measure(input_file *f, diag *d) {
    struct stat info;
    if (fstat(f->fd, &info) != 0)
        return input_unreadable(f, d);
    if (!S_ISREG(info.st_mode))
        return fail(d, ERR_IO, "%s is not a regular file; give the path of a file on disk",
                    f->path);
    f->size = (uint64_t)info.st_size;
    if (f->size > 0)
        return mishap_in_progress(f->path, d);
    TRY(mishap_by_name(f->path, d));
    return fail(d, ERR_FORMAT, "%s is empty; download it again", f->path);
}

status input_unopenable(const char *path, diag *d) {
    int error = errno;
    if (error == ENOENT)
        TRY(mishap_by_name(path, d));
    return fail(d, ERR_IO, "cannot open %s: %s; check %s", path, strerror(error),
                error == EACCES ? "its permissions" : "the path");
}

status input_open(input_file *f, const char *path, diag *d) {
    *f = (input_file){0};
    watch outer = watch_begin(&reading, path);
    /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    watch_end(outer);
    if (fd < 0)
        return input_unopenable(path, d);
    *f = (input_file){.path = path, .fd = fd};
    status result = measure(f, d);
    if (result != OK)
        input_close(f);
    return result;
}

void input_close(input_file *f) {
    if (f->path)
        close(f->fd);
    *f = (input_file){0};
}

ssize_t input_pread(const input_file *f, int fd, uint64_t offset, void *out, size_t bytes) {
    watch outer = watch_begin(&reading, f->path);
    ssize_t got = TEMP_FAILURE_RETRY(pread(fd, out, bytes, (off_t)offset));
    watch_end(outer);
    return got;
}

status input_read(const input_file *f, uint64_t offset, void *out, size_t bytes, diag *d) {
    for (size_t done = 0; done < bytes;) {
        size_t piece = MIN(bytes - done, MAX_READ_BYTES);
        ssize_t got = input_pread(f, f->fd, offset + done, (char *)out + done, piece);
        if (got < 0)
            return input_unreadable(f, d);
        if (got == 0)
            return fail(d, ERR_IO, "%s shrank while it was being read; retry when it is complete",
                        f->path);
        done += (size_t)got;
    }
    return OK;
}

status input_truncated(const input_file *f, uint64_t needed, diag *d) {
    TRY(mishap_by_name(f->path, d));
    return fail(d, ERR_FORMAT,
                "%s is truncated: %" PRIu64 " of its %" PRIu64
                " bytes are missing; download it again",
                f->path, needed - f->size, needed);
}
