#include "backend/gpu/hip_search.h"

#include "base/library.h"
#include "base/sysfs.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* The name without a version is often missing, and may be ROCm 5's. */
#define RUNTIME "libamdhip64.so.[6-9]"

static const char *const system_folders[] = {
    "/opt/rocm/lib",
    "/opt/rocm/core*/lib",
    "/opt/rocm?*/lib",
    "/opt/rocm/hip/lib",    /* a customary link on NixOS */
    "/usr/lib/*-linux-gnu", /* Debian */
    "/usr/lib64",           /* Fedora, SUSE, Gentoo */
    "/usr/lib",
    "/usr/local/lib",
    "/run/opengl-driver/lib", /* NixOS */
    "/run/current-system/sw/lib",
};

typedef struct {
    hip_runtime *found;
    uint32_t count, capacity;
} search;

static bool is_same_file(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static void add(search *s, const char *path, bool is_bundled) {
    for (uint32_t i = 0; i < s->count; i++) {
        if (is_same_file(s->found[i].path, path))
            return;
    }
    struct stat file;
    if (s->count == s->capacity || stat(path, &file) != 0)
        return;
    hip_runtime *runtime = &s->found[s->count++];
    snprintf(runtime->path, sizeof runtime->path, "%s", path);
    runtime->is_bundled = is_bundled;
}

/* Finds the files that are the text `start` followed by `pattern`. Free the result either way. */
static bool match(const char *start, const char *pattern, glob_t *files) {
    char whole[2 * PATH_MAX];
    size_t length = 0;
    for (; *start && length < PATH_MAX; start++) {
        if (strchr("*?[\\", *start))
            whole[length++] = '\\';
        whole[length++] = *start;
    }
    snprintf(whole + length, sizeof whole - length, "%s", pattern);
    *files = (glob_t){0};
    return glob(whole, 0, NULL, files) == 0;
}

static int newest_first(const void *a, const void *b) {
    return strverscmp(*(char *const *)b, *(char *const *)a);
}

static void add_from(search *s, const char *start, const char *folders, bool is_bundled) {
    char pattern[96];
    snprintf(pattern, sizeof pattern, "%s/" RUNTIME, folders);
    glob_t files;
    if (match(start, pattern, &files)) {
        qsort((void *)files.gl_pathv, files.gl_pathc, sizeof *files.gl_pathv, newest_first);
        for (size_t i = 0; i < files.gl_pathc; i++)
            add(s, files.gl_pathv[i], is_bundled);
    }
    globfree(&files);
}

static void add_bundled(search *s) {
    const char *list = getenv("LD_LIBRARY_PATH");
    char folder[PATH_MAX];
    while (next_library_folder(&list, folder))
        add_from(s, folder, "", true);
}

uint32_t hip_find_runtimes(hip_runtime found[HIP_MAX_RUNTIMES]) {
    /* However many the system has, a bundled one still gets its turn. */
    search s = {found, 0, HIP_MAX_RUNTIMES - 1};
    static const char *const variables[] = {"ROCM_PATH", "HIP_PATH"};
    for (size_t i = 0; i < COUNT(variables); i++) {
        const char *prefix = getenv(variables[i]);
        if (prefix && *prefix)
            add_from(&s, prefix, "/lib*", false);
    }
    for (size_t i = 0; i < COUNT(system_folders); i++)
        add_from(&s, sysfs_root(), system_folders[i], false);
    s.capacity = HIP_MAX_RUNTIMES;
    add_bundled(&s);
    return s.count;
}

static bool holds(const char *folder, const char *pattern) {
    glob_t files;
    bool any = match(folder, pattern, &files);
    globfree(&files);
    return any;
}

/* A bundle may keep its parts in several folders, so for a bundled runtime only another HIP tells
 * a foreign folder. */
bool hip_is_foreign_folder(const char *folder, const hip_runtime *runtime) {
    char beside[PATH_MAX];
    snprintf(beside, sizeof beside, "%s%s", folder, strrchr(runtime->path, '/'));
    if (is_same_file(beside, runtime->path))
        return false;
    if (holds(folder, "/libamdhip64.so*"))
        return true;
    return !runtime->is_bundled &&
           (holds(folder, "/libhsa-runtime64.so*") || holds(folder, "/libamd_comgr.so*"));
}
