/* sysfs.h: reads the kernel's small text files, in /sys and /proc. Any thread may call. */
#ifndef KEEL_BASE_SYSFS_H
#define KEEL_BASE_SYSFS_H

#include "base/common.h"

#include <stdio.h>

#define SYSFS_UNKNOWN UINT64_MAX
#define SYSFS_LINE_BYTES 1024

/* The folder that holds the machine's sys, proc and dev: $KEEL_HOST_ROOT, for a container that
 * has its host's mounted there, or else "". */
const char *sysfs_root(void);

FILE *sysfs_open(const char *folder, const char *name);

/* What follows `key` and its separators on the first line that starts with it, or NULL. The
 * result points into `line`. An empty key gives the first line. */
const char *sysfs_field(const char *folder, const char *name, const char *key,
                        char line[SYSFS_LINE_BYTES]);

/* The decimal number that `text` starts with. SYSFS_UNKNOWN for NULL, "max" or "-1". */
uint64_t sysfs_parse(const char *text);

uint64_t sysfs_number(const char *folder, const char *name, const char *key);

/* Like sysfs_number, but what cannot be read is 0. */
uint64_t sysfs_count(const char *folder, const char *name, const char *key);

/* Calls `visit` for each entry of a folder but the hidden ones, in the order of `ls -v`. Returns
 * false if the folder cannot be read. */
typedef void sysfs_visitor(void *data, const char *folder, const char *name);
bool sysfs_each(const char *folder, const char *name, sysfs_visitor *visit, void *data);

#endif
