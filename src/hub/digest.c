#include "hub/digest.h"

#include <inttypes.h>
#include <nettle/version.h>
#include <stdio.h>
#include <strings.h>

#if NETTLE_VERSION_MAJOR >= 4
#define FINISH(function, state, size, sum) function(state, sum)
#else
#define FINISH(function, state, size, sum) function(state, size, sum)
#endif

static bool is_in_lfs(const repo_file *file) {
    return strlen(file->hash) / 2 == SHA256_DIGEST_SIZE;
}

digest digest_start(const repo_file *file) {
    digest g = {.file = file};
    sha256_init(&g.lfs);
    sha1_init(&g.git);
    char prefix[32];
    snprintf(prefix, sizeof prefix, "blob %" PRIu64, file->size);
    sha1_update(&g.git, strlen(prefix) + 1, (const uint8_t *)prefix);
    return g;
}

void digest_add(digest *g, str bytes) {
    if (is_in_lfs(g->file))
        sha256_update(&g->lfs, bytes.length, (const uint8_t *)bytes.data);
    else
        sha1_update(&g->git, bytes.length, (const uint8_t *)bytes.data);
    g->length += bytes.length;
}

bool digest_matches(digest g) {
    uint8_t sum[SHA256_DIGEST_SIZE] = {0};
    if (is_in_lfs(g.file))
        FINISH(sha256_digest, &g.lfs, SHA256_DIGEST_SIZE, sum);
    else
        FINISH(sha1_digest, &g.git, SHA1_DIGEST_SIZE, sum);
    char text[2 * sizeof sum + 1];
    for (size_t i = 0; i < sizeof sum; i++)
        snprintf(text + 2 * i, sizeof "00", "%02x", sum[i]);
    return strncasecmp(text, g.file->hash, strlen(g.file->hash)) == 0;
}
