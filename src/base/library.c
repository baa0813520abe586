#include "base/library.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_DEPTH 8 /* Libraries may depend on each other in a circle. */
#define LISTING_BYTES (32 * KIB)
#define ASSIGNMENT "LD_LIBRARY_PATH="

bool next_library_folder(const char **list, char folder[PATH_MAX]) {
    if (!*list)
        return false;
    *list += strspn(*list, ":;");
    size_t length = strcspn(*list, ":;");
    snprintf(folder, PATH_MAX, "%.*s", (int)MIN(length, PATH_MAX), *list);
    *list += length;
    return length > 0;
}

bool library_is_shadowed(const char *name, folder_filter filter) {
    const char *list = getenv("LD_LIBRARY_PATH");
    char folder[PATH_MAX], path[PATH_MAX];
    while (next_library_folder(&list, folder)) {
        snprintf(path, sizeof path, "%s/%s", folder, name);
        if (access(path, F_OK) == 0 && filter.leaves_out(folder, filter.context))
            return true;
    }
    return false;
}

/* The assignment of the shorter path, to be freed. NULL if nothing is left out. */
static char *shorter_path(folder_filter filter) {
    const char *list = getenv("LD_LIBRARY_PATH");
    char *text = list ? malloc(sizeof ASSIGNMENT + strlen(list) + 1) : NULL;
    if (!text)
        return NULL;
    char *start = stpcpy(text, ASSIGNMENT), *end = start, folder[PATH_MAX];
    bool is_shorter = false;
    while (next_library_folder(&list, folder)) {
        if (filter.leaves_out(folder, filter.context))
            is_shorter = true;
        else
            end = stpcpy(stpcpy(end, end > start ? ":" : ""), folder);
    }
    if (is_shorter)
        return text;
    free(text);
    return NULL;
}

/* The program is the first object. */
static int find_loader(struct dl_phdr_info *program, size_t size, void *out) {
    (void)size;
    for (size_t i = 0; i < program->dlpi_phnum; i++) {
        if (program->dlpi_phdr[i].p_type ==
            PT_INTERP) /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
            *(char **)out = (char *)(program->dlpi_addr + program->dlpi_phdr[i].p_vaddr);
    }
    return 1;
}

/* Runs the loader as ldd does, which runs none of the library's code. Returns 0 on failure. */
static pid_t start_loader(const char *path, char *assignment, int output) {
    char *loader = NULL;
    dl_iterate_phdr(find_loader, (void *)&loader);
    posix_spawn_file_actions_t actions;
    if (!loader || posix_spawn_file_actions_init(&actions) != 0)
        return 0;
    char *argv[] = {loader, (char *)path, NULL};
    char *environment[] = {assignment, "LD_TRACE_LOADED_OBJECTS=1", NULL};
    pid_t pid = 0;
    if (posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) != 0 ||
        posix_spawn(&pid, loader, &actions, NULL, argv, environment) != 0)
        pid = 0;
    posix_spawn_file_actions_destroy(&actions);
    return pid;
}

/* A line "NAME => PATH (ADDRESS)" for each direct or indirect dependency, to be freed; or NULL. */
static char *list_dependencies(const char *path, char *assignment) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return NULL;
    pid_t pid = start_loader(path, assignment, ends[1]);
    close(ends[1]);
    char *text = calloc(LISTING_BYTES, 1);
    size_t length = 0;
    for (ssize_t got = 1; text && got > 0; length += (size_t)MAX(got, 0))
        got = TEMP_FAILURE_RETRY(read(ends[0], text + length, LISTING_BYTES - 1 - length));
    close(ends[0]);
    if (pid)
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return text;
}

/* Cuts a line into its name, which is returned, and its path. NULL if it has no path. */
static const char *split_line(char *line, const char **path) {
    char *arrow = strstr(line, " => "), *address = strrchr(line, '(');
    if (!arrow || !address || address <= arrow + strlen(" => "))
        return NULL;
    *arrow = address[-1] = '\0';
    *path = arrow + strlen(" => ");
    return line + strspn(line, "\t ");
}

static bool is_loaded(const char *path) {
    return dlopen(path, RTLD_NOW | RTLD_NOLOAD) != NULL;
}

/* What fails here is left for the library's own loading to report. */
static void load_shadowed(const char *path, folder_filter filter, char *assignment, int depth) {
    char *listing = depth < MAX_DEPTH ? list_dependencies(path, assignment) : NULL;
    for (char *rest = listing; rest;) {
        const char *place = NULL, *name = split_line(strsep(&rest, "\n"), &place);
        if (!name || !library_is_shadowed(name, filter) || is_loaded(place))
            continue;
        load_shadowed(place, filter, assignment, depth + 1);
        dlopen(place, RTLD_NOW | RTLD_LOCAL);
    }
    free(listing);
}

status library_open(const char *path, folder_filter filter, void **library, diag *d) {
    char *assignment = shorter_path(filter);
    if (assignment)
        load_shadowed(path, filter, assignment, 0);
    free(assignment);
    *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    return *library ? OK : fail(d, ERR_DEVICE, "%s", dlerror());
}
