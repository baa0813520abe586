/* library.h: loads a shared library as if some folders were not on LD_LIBRARY_PATH. For start-up.
 *
 * The dynamic loader reads that variable once, when the process starts, and searches it before a
 * library's own folders. But it takes a loaded library of the right name before it searches at all.
 * So a second loader, which is given the shorter path, says where each dependency should come from,
 * and those that a folder would shadow are loaded first, by their full paths. */
#ifndef KEEL_BASE_LIBRARY_H
#define KEEL_BASE_LIBRARY_H

#include "base/diag.h"

#include <limits.h>

/* Copies the next folder of a list like LD_LIBRARY_PATH, which may be NULL, and moves `*list` on.
 * False at its end. */
bool next_library_folder(const char **list, char folder[PATH_MAX]);

typedef struct {
    bool (*leaves_out)(const char *folder, const void *context);
    const void *context;
} folder_filter;

/* Whether a folder that is left out has a file of this name. */
bool library_is_shadowed(const char *name, folder_filter filter);

/* The library stays loaded. A dependency that only a left-out folder has still comes from there,
 * and one that this process has already loaded is not replaced. */
MUST_USE status library_open(const char *path, folder_filter filter, void **library, diag *d);

#endif
