/* mishap.h: names what a failed or unfinished download has left in a file's place. Each function
 * fails if it knows the case, and else gives OK. */
#ifndef KEEL_FORMAT_MISHAP_H
#define KEEL_FORMAT_MISHAP_H

#include "base/str.h"

#define MISHAP_START_BYTES 256

/* A web page, a server's message, a Git LFS pointer, or room that was never filled. `start` is at
 * least the file's first MISHAP_START_BYTES, or all of it. */
MUST_USE status mishap_by_contents(const char *path, str start, diag *d);

/* A file that aria2 is still filling, which has its whole size from the start. */
MUST_USE status mishap_in_progress(const char *path, diag *d);

/* For a file that is missing, empty, short or foreign: a partial download beside it, a broken link,
 * one piece of a file that was cut up, or a path that only a shell would understand. */
MUST_USE status mishap_by_name(const char *path, diag *d);

#endif
