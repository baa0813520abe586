/* digest.h: the hash by which the hub names a file: the SHA-256 of one in LFS, and for any other
 * Git's, which is the SHA-1 of a short prefix and the content. */
#ifndef KEEL_HUB_DIGEST_H
#define KEEL_HUB_DIGEST_H

#include "hub/repo.h"

#include <nettle/sha1.h>
#include <nettle/sha2.h>

typedef struct {
    const repo_file *file; /* borrowed */
    uint64_t length;       /* of the content so far */
    struct sha256_ctx lfs;
    struct sha1_ctx git;
} digest;

digest digest_start(const repo_file *file);
void digest_add(digest *g, str bytes);

/* Whether what was added is the file. */
bool digest_matches(digest g);

#endif
