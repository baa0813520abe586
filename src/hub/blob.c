#include "hub/blob.h"

#include "base/log.h"
#include "format/input.h"
#include "hub/digest.h"
#include "hub/progress.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define READ_BYTES (64 * KIB)

/* Tries in a row that bring nothing new. A download that was under way gets half a minute. */
#define TRIES_AT_FIRST 4
#define TRIES_UNDER_WAY 8

/* Only its size tells an answer from a login page, and that may not be stated. So an answer that
 * starts within the partial file is compared with it, and not written over it. */
typedef struct {
    bool has_begun;
    bool differs;     /* from the partial file, and so is only counted */
    uint64_t at;      /* the place of its next byte */
    uint64_t earlier; /* how much of the partial file is not from this answer */
} answer;

typedef struct {
    const repo_file *file;
    char path[PATH_MAX];
    int fd;
    uint64_t length;    /* of the partial file */
    digest hash;        /* of a start of the file, which is usually all of it */
    answer answer;      /* the present one */
    bool range_refused; /* by the last one */
    progress meter;
} partial_blob;

static void partial_path(const repo_cache *cache, const repo_file *file, char path[PATH_MAX]) {
    cache_blob_path(cache, file, path);
    size_t length = strlen(path);
    snprintf(path + length, PATH_MAX - length, ".incomplete");
}

static status cut_back(partial_blob *blob, uint64_t length, diag *d) {
    if (length < blob->length && ftruncate(blob->fd, (off_t)length) != 0)
        return fail_cache_write(d, blob->path);
    blob->length = length;
    if (length < blob->hash.length)
        blob->hash = digest_start(blob->file);
    return OK;
}

/* For the bytes that were not hashed as they arrived. */
static status hash_from_disk(partial_blob *blob, diag *d) {
    const input_file file = {blob->path, blob->fd, blob->length};
    char piece[READ_BYTES];
    while (blob->hash.length < blob->length) {
        size_t length = MIN(sizeof piece, blob->length - blob->hash.length);
        TRY(input_read(&file, blob->hash.length, piece, length, d));
        digest_add(&blob->hash, (str){piece, length});
    }
    return OK;
}

static status wrong_size(const partial_blob *blob, diag *d) {
    return fail(d, ERR_IO,
                "what arrived for %.200s is not the %" PRIu64 " bytes that the hub lists; check "
                "for a proxy or a login page in the way, and try again",
                blob->file->path, blob->file->size);
}

/* An answer of the wrong size is some other content, so none of it is kept. */
static status discard_answer(partial_blob *blob, diag *d) {
    TRY(cut_back(blob, blob->answer.earlier, d));
    return wrong_size(blob, d);
}

/* Takes off the start of `bytes` what the partial file holds already. */
static status pass_over_known(partial_blob *blob, const transfer *t, str *bytes, diag *d) {
    const input_file file = {blob->path, blob->fd, blob->length};
    answer *a = &blob->answer;
    char piece[READ_BYTES];
    while (bytes->length > 0 && a->at < blob->length && !a->differs) {
        size_t length = MIN(MIN(sizeof piece, bytes->length), blob->length - a->at);
        TRY(input_read(&file, a->at, piece, length, d));
        if (memcmp(piece, bytes->data, length) == 0) {
            a->at += length;
            *bytes = (str){bytes->data + length, bytes->length - length};
        } else if (t->whole_size == blob->file->size) { /* It is the disk's copy that is spoilt. */
            a->earlier = a->at;
            TRY(cut_back(blob, a->at, d));
        } else {
            a->differs = true;
        }
    }
    return OK;
}

static status append(partial_blob *blob, str bytes, diag *d) {
    while (bytes.length > 0) {
        ssize_t written = pwrite(blob->fd, bytes.data, bytes.length, (off_t)blob->length);
        if (written < 0 && errno == EINTR)
            continue;
        if (written < 0)
            return fail_cache_write(d, blob->path);
        if (blob->hash.length == blob->length)
            digest_add(&blob->hash, (str){bytes.data, (size_t)written});
        blob->length += (uint64_t)written;
        bytes = (str){bytes.data + written, bytes.length - (size_t)written};
    }
    progress_update(&blob->meter, blob->length);
    return OK;
}

static status receive(transfer *t, str bytes, diag *d) {
    partial_blob *blob = t->context;
    answer *a = &blob->answer;
    if (!a->has_begun) {
        bool size_differs = t->whole_size != UNKNOWN_SIZE && t->whole_size != blob->file->size;
        if (size_differs || t->offset > blob->length)
            return wrong_size(blob, d);
        a->has_begun = true;
        a->at = t->offset;
    }
    if (bytes.length > blob->file->size - a->at)
        return discard_answer(blob, d);
    TRY(pass_over_known(blob, t, &bytes, d));
    a->at += bytes.length;
    return a->differs ? OK : append(blob, bytes, d);
}

static status fetch_rest(hub_client *client, partial_blob *blob, transfer *t, diag *d) {
    t->from = blob->range_refused ? 0 : blob->length;
    blob->answer = (answer){.earlier = blob->length};
    status result = client_get(client, t, d);
    blob->range_refused = t->http_status == 416 && t->from > 0;
    t->may_retry |= blob->range_refused;
    if (result != OK || blob->length == blob->file->size)
        return result;
    if (blob->answer.differs && blob->answer.at == blob->file->size) { /* It was the file. */
        TRY(cut_back(blob, 0, d));
        t->may_retry = true;
        return fail(d, ERR_IO, "the earlier part of %.200s was spoilt; try again",
                    blob->file->path);
    }
    if (t->whole_size != blob->file->size)
        return discard_answer(blob, d);
    t->may_retry = true;
    return fail(d, ERR_IO, "the server sent only a part of %.200s; try again", blob->file->path);
}

static status fetch_with_retries(hub_client *client, const char *route, partial_blob *blob,
                                 diag *d) {
    transfer t = {.route = route, .receive = receive, .context = blob};
    uint64_t furthest = blob->length;
    unsigned allowed = TRIES_AT_FIRST;
    for (unsigned failures = 1; blob->length < blob->file->size; failures++) {
        status result = fetch_rest(client, blob, &t, d);
        progress_hide(&blob->meter);
        if (blob->length > furthest) {
            furthest = blob->length;
            allowed = TRIES_UNDER_WAY;
            failures = 1;
        }
        if (result == OK || !t.may_retry || failures == allowed)
            return result;
        log_warn("%.*s; retrying", (int)strcspn(d->text, ";"), d->text);
        client_back_off(&t, failures);
    }
    return OK;
}

/* Keeps nothing of a file with the wrong hash, since any part may be at fault. */
static status fetch_and_check(hub_client *client, const char *route, partial_blob *blob,
                              bool *is_wrong, diag *d) {
    TRY(hash_from_disk(blob, d));
    blob->meter = progress_start(blob->file->path, blob->length, blob->file->size);
    TRY(fetch_with_retries(client, route, blob, d));
    TRY(hash_from_disk(blob, d));
    *is_wrong = !digest_matches(blob->hash);
    if (!*is_wrong)
        return OK;
    TRY(cut_back(blob, 0, d));
    return fail(d, ERR_IO,
                "what arrived for %.200s does not have the hash that the hub lists, and was "
                "deleted; try again, and if it recurs check the mirror, the proxy and the disk",
                blob->file->path);
}

static status complete(hub_client *client, const char *route, partial_blob *blob, diag *d) {
    struct stat info;
    if (fstat(blob->fd, &info) != 0)
        return fail_cache_write(d, blob->path);
    blob->length = (uint64_t)info.st_size;
    if (blob->length > blob->file->size)
        TRY(cut_back(blob, 0, d));
    bool resumes = blob->length > 0, is_wrong = false;
    if (resumes)
        log_info("checking the %s of %s that are there", format_size((double)blob->length).text,
                 blob->file->path);
    status result = fetch_and_check(client, route, blob, &is_wrong, d);
    if (is_wrong && resumes) { /* A power cut may have spoilt the earlier part. */
        log_warn("the resumed %s has the wrong hash; fetching all of it again", blob->file->path);
        result = fetch_and_check(client, route, blob, &is_wrong, d);
    }
    TRY(result);
    if (fsync(blob->fd) != 0)
        return fail_cache_write(d, blob->path);
    progress_finish(&blob->meter);
    return OK;
}

status blob_fetch(hub_client *client, const repo_cache *cache, const char *route,
                  const repo_file *file, diag *d) {
    char final[PATH_MAX];
    cache_blob_path(cache, file, final);
    if (cache_holds(final, file->size))
        return OK;
    partial_blob blob = {.file = file, .hash = digest_start(file)};
    partial_path(cache, file, blob.path);
    blob.fd = open(blob.path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (blob.fd < 0)
        return fail_cache_write(d, blob.path);
    status result = complete(client, route, &blob, d);
    close(blob.fd);
    if (result != OK && blob.length == 0)
        unlink(blob.path);
    TRY(result);
    /* Where the file system has no locks, another process may have finished first. */
    if (rename(blob.path, final) == 0 || (errno == ENOENT && cache_holds(final, file->size)))
        return OK;
    return fail_cache_write(d, final);
}

uint64_t blob_missing_bytes(const repo_cache *cache, const repo_file *file) {
    char path[PATH_MAX];
    cache_blob_path(cache, file, path);
    if (cache_holds(path, file->size))
        return 0;
    partial_path(cache, file, path);
    struct stat info;
    uint64_t present = stat(path, &info) == 0 ? (uint64_t)info.st_size : 0;
    return file->size - MIN(present, file->size);
}
