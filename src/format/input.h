/* input.h: a file that is read at offsets. It is never mapped, so one that shrinks while it is open
 * gives an error and not a signal. Any thread may read. */
#ifndef KEEL_FORMAT_INPUT_H
#define KEEL_FORMAT_INPUT_H

#include "base/diag.h"

#include <sys/types.h>

typedef struct {
    const char *path; /* borrowed; NULL while no file is open */
    int fd;
    uint64_t size;
} input_file;

/* Takes only a regular file that is not empty. A failure leaves `f` closed. */
MUST_USE status input_open(input_file *f, const char *path, diag *d);
void input_close(input_file *f); /* takes a zeroed or closed one too */

/* The error for errno after a failed open. */
status input_unopenable(const char *path, diag *d);

/* All of the bytes, or an error. */
MUST_USE status input_read(const input_file *f, uint64_t offset, void *out, size_t bytes, diag *d);

/* One pread on a descriptor of the file, under the stall deadline; and the error for its errno. */
ssize_t input_pread(const input_file *f, int fd, uint64_t offset, void *out, size_t bytes);
status input_unreadable(const input_file *f, diag *d);

/* The error for a file that should be `needed` bytes long and is shorter. */
status input_truncated(const input_file *f, uint64_t needed, diag *d);

#endif
