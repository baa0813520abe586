#include "hub/local.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_DEPTH 8
#define MAX_SNAPSHOTS 256

/* The name of the blob that a link points to; empty for anything else. */
static str link_hash(int folder, const char *name, char target[PATH_MAX]) {
    ssize_t length = readlinkat(folder, name, target, PATH_MAX - 1);
    target[MAX(length, 0)] = 0;
    const char *slash = strrchr(target, '/');
    return str_from(slash ? slash + 1 : "");
}

/* Lists the files in `root` whose path goes on with `prefix`: a folder and a slash, or nothing.
 * What cannot be read or kept is simply not found. */
static void list_folder(const char *root, const char *prefix, unsigned depth, repo_listing *out) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%s", root, prefix);
    DIR *folder = opendir(path);
    if (!folder)
        return;
    int fd = dirfd(folder);
    for (const struct dirent *entry; fd >= 0 && (entry = readdir(folder));) {
        struct stat info;
        if (entry->d_name[0] == '.' || fstatat(fd, entry->d_name, &info, 0) != 0)
            continue;
        bool is_folder = S_ISDIR(info.st_mode);
        snprintf(path, sizeof path, "%s%s%s", prefix, entry->d_name, is_folder ? "/" : "");
        if (is_folder && depth > 0)
            list_folder(root, path, depth - 1, out);
        if (!S_ISREG(info.st_mode))
            continue;
        diag d;
        char target[PATH_MAX];
        str hash = link_hash(fd, entry->d_name, target);
        if (repo_add(out, str_from(path), hash, (uint64_t)info.st_size, &d) != OK)
            break;
    }
    closedir(folder);
}

typedef struct {
    char commit[REPO_MAX_HASH + 1];
    int64_t priority;
} snapshot;

static int compare_snapshots(const void *left, const void *right) {
    const snapshot *a = left;
    const snapshot *b = right;
    return (a->priority < b->priority) - (a->priority > b->priority);
}

static size_t list_snapshots(const repo_cache *cache, snapshot found[MAX_SNAPSHOTS]) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/snapshots", cache->folder);
    DIR *folder = opendir(path);
    if (!folder)
        return 0;
    char newest[REPO_MAX_HASH + 1];
    cache_read_main(cache, newest);
    size_t count = 0;
    for (const struct dirent *entry; count < MAX_SNAPSHOTS && (entry = readdir(folder));) {
        struct stat info;
        cache_snapshot_path(cache, entry->d_name, "", path);
        if (!repo_is_hash(str_from(entry->d_name)) || stat(path, &info) != 0)
            continue;
        snapshot *s = &found[count++];
        snprintf(s->commit, sizeof s->commit, "%s", entry->d_name);
        s->priority = strcmp(s->commit, newest) == 0 ? INT64_MAX : info.st_mtime;
    }
    closedir(folder);
    qsort(found, count, sizeof *found, compare_snapshots);
    return count;
}

static bool choose_from(repo_listing *listing, const repo_name *name, const char *file,
                        model_choice *choice) {
    diag d;
    repo_sort(listing);
    return choose_model(listing, name, file, choice, &d) == OK;
}

static bool choose_flat(const repo_cache *cache, const repo_name *name, const char *file,
                        arena *memory, model_choice *choice) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/", cache->flat_folder);
    repo_listing listing = {.memory = memory};
    list_folder(path, "", 0, &listing);

    size_t prefix = strlen(cache->flat_prefix);
    size_t kept = 0;
    for (size_t i = 0; i < listing.count; i++) {
        repo_file entry = listing.files[i];
        if (strncmp(entry.path, cache->flat_prefix, prefix) != 0)
            continue;
        entry.path += prefix;
        /* Flat names are ambiguous: a_b_c-GGUF_x.gguf is from a/b_c-GGUF, and not from a/b. */
        if (!strcasestr(entry.path, "-GGUF_"))
            listing.files[kept++] = entry;
    }
    listing.count = kept;
    if (file) {
        cache_flat_path(cache, file, path);
        file = path + strlen(cache->flat_folder) + 1 + prefix;
    }
    return choose_from(&listing, name, file, choice) && !choice->convert_to;
}

/* The file's name only mentions the tag, so an older snapshot may hold a better one. */
static bool is_fallback(const repo_name *name, const char *file, const model_choice *choice) {
    return name->tag[0] && !file && !choice->convert_to &&
           !choose_ends_in_tag(choice->wanted.files[0].path, name->tag);
}

bool local_choose(const repo_cache *cache, const repo_name *name, const char *file, arena *memory,
                  model_choice *choice) {
    snapshot snapshots[MAX_SNAPSHOTS];
    size_t count = list_snapshots(cache, snapshots);
    bool found = false;
    for (size_t i = 0; i < count; i++) {
        repo_listing listing = {.memory = memory};
        memcpy(listing.commit, snapshots[i].commit, sizeof listing.commit);
        char root[PATH_MAX];
        cache_snapshot_path(cache, listing.commit, "", root);
        list_folder(root, "", MAX_DEPTH, &listing);
        model_choice candidate;
        if (!choose_from(&listing, name, file, &candidate))
            continue;
        bool is_exact = !is_fallback(name, file, &candidate);
        if (is_exact || !found)
            *choice = candidate;
        if (is_exact)
            return true;
        found = true;
    }
    return found || (cache->flat_folder[0] && choose_flat(cache, name, file, memory, choice));
}

void local_list_all(const repo_cache *cache, repo_listing *listing) {
    char root[PATH_MAX];
    snprintf(root, sizeof root, "%s/", cache->folder);
    list_folder(root, "snapshots/", MAX_DEPTH + 1, listing);
    list_folder(root, "keel/", 1, listing);
    repo_sort(listing);
}
