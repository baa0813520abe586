#include "base/sysfs.h"

#include <ctype.h>
#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

const char *sysfs_root(void) {
    const char *root = getenv("KEEL_HOST_ROOT");
    return root ? root : "";
}

FILE *sysfs_open(const char *folder, const char *name) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return fopen(path, "re");
}

const char *sysfs_field(const char *folder, const char *name, const char *key,
                        char line[SYSFS_LINE_BYTES]) {
    FILE *file = sysfs_open(folder, name);
    if (!file)
        return NULL;
    const char *value = NULL;
    size_t length = strlen(key);
    while (!value && fgets(line, SYSFS_LINE_BYTES, file)) {
        char *newline = strchr(line, '\n');
        if (newline)
            *newline = '\0';
        if (strncmp(line, key, length) == 0)
            value = line + length + strspn(line + length, ": \t");
    }
    fclose(file);
    return value;
}

uint64_t sysfs_parse(const char *text) {
    return text && isdigit((unsigned char)*text) ? strtoull(text, NULL, 10) : SYSFS_UNKNOWN;
}

uint64_t sysfs_number(const char *folder, const char *name, const char *key) {
    char line[SYSFS_LINE_BYTES];
    return sysfs_parse(sysfs_field(folder, name, key, line));
}

uint64_t sysfs_count(const char *folder, const char *name, const char *key) {
    uint64_t number = sysfs_number(folder, name, key);
    return number == SYSFS_UNKNOWN ? 0 : number;
}

/* Numbers go by their value, and PCI addresses, which all have one length, by their digits. */
static int in_order(const struct dirent **a, const struct dirent **b) {
    const char *left = (*a)->d_name, *right = (*b)->d_name;
    return strlen(left) == strlen(right) ? strcmp(left, right) : strverscmp(left, right);
}

bool sysfs_each(const char *folder, const char *name, sysfs_visitor *visit, void *data) {
    char parent[PATH_MAX];
    snprintf(parent, sizeof parent, "%s/%s", folder, name);
    struct dirent **entries;
    int count = scandir(parent, &entries, NULL, in_order);
    if (count < 0)
        return false;
    for (int i = 0; i < count; i++) {
        if (entries[i]->d_name[0] != '.')
            visit(data, parent, entries[i]->d_name);
        free(entries[i]);
    }
    free((void *)entries);
    return true;
}
