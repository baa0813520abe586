#include "hub/download.h"

#include "base/web.h"
#include "hub/blob.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <unistd.h>

void download_route(const repo_name *name, const char *commit, const char *file,
                    char route[PATH_MAX]) {
    char *end = route + snprintf(route, PATH_MAX, "/%s/resolve/%s/", name->id, commit);
    for (const char *c = file; *c; c++)
        end = stpcpy(end, url_escape(*c).text);
}

static bool is_in_snapshot(const repo_cache *cache, const char *commit, const repo_file *file) {
    char path[PATH_MAX];
    cache_snapshot_path(cache, commit, file->path, path);
    return cache_holds(path, file->size);
}

bool download_is_complete(const repo_cache *cache, const repo_listing *wanted) {
    for (size_t i = 0; i < wanted->count; i++) {
        if (!is_in_snapshot(cache, wanted->commit, &wanted->files[i]))
            return false;
    }
    return true;
}

static status download_file(hub_client *client, const repo_cache *cache, const repo_name *name,
                            const char *commit, const repo_file *file, diag *d) {
    if (is_in_snapshot(cache, commit, file))
        return OK;
    char route[PATH_MAX];
    download_route(name, commit, file->path, route);
    int lock = -1;
    TRY(cache_lock(cache, file->hash, &lock, d));
    status result = OK;
    if (!is_in_snapshot(cache, commit, file)) { /* The lock's last holder may have done it all. */
        result = blob_fetch(client, cache, route, file, d);
        if (result == OK)
            result = cache_link(cache, commit, file, d);
    }
    close(lock);
    return result;
}

static status check_space(const repo_cache *cache, const repo_name *name,
                          const repo_listing *wanted, diag *d) {
    uint64_t needed = 0;
    for (size_t i = 0; i < wanted->count; i++) {
        if (!is_in_snapshot(cache, wanted->commit, &wanted->files[i]))
            needed = sat_add(needed, blob_missing_bytes(cache, &wanted->files[i]));
    }
    struct statvfs disk;
    if (statvfs(cache->folder, &disk) != 0 || disk.f_blocks == 0) /* Some do not say. */
        return OK;
    uint64_t available = sat_mul(disk.f_bavail, disk.f_frsize);
    if (needed <= available)
        return OK;
    return fail(d, ERR_IO,
                "%s needs %" PRIu64 " MiB more, but only %" PRIu64 " MiB are free in %.200s; free "
                "some space, choose a smaller quant, or set LLAMA_CACHE to another disk",
                name->id, div_up(needed, MIB), available / MIB, cache->folder);
}

status download_files(hub_client *client, const repo_cache *cache, const repo_name *name,
                      const repo_listing *wanted, diag *d) {
    /* huggingface_hub calls a repository without snapshots/ corrupt, so that comes first. */
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/snapshots/", cache->folder);
    TRY(cache_make_parents(path, d));
    snprintf(path, sizeof path, "%s/blobs/", cache->folder);
    TRY(cache_make_parents(path, d));

    TRY(check_space(cache, name, wanted, d));
    for (size_t i = 0; i < wanted->count; i++)
        TRY(download_file(client, cache, name, wanted->commit, &wanted->files[i], d));
    return cache_write_main(cache, wanted->commit, d);
}
