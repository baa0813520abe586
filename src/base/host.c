#include "base/host.h"

#include "base/sysfs.h"

#include <limits.h>
#include <malloc.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static uint64_t or_zero(uint64_t number) {
    return number == SYSFS_UNKNOWN ? 0 : number;
}

static uint64_t left_of(uint64_t limit, uint64_t used) {
    return limit > used ? limit - used : 0;
}

static void limit_memory(host_limits *limits, uint64_t limit, uint64_t used, uint64_t cached) {
    if (limit == SYSFS_UNKNOWN)
        return;
    uint64_t available = left_of(limit, left_of(or_zero(used), cached));
    limits->total_bytes = MIN(limits->total_bytes, limit);
    limits->available_bytes = MIN(limits->available_bytes, available);
}

static void limit_cores(host_limits *limits, uint64_t quota, uint64_t period) {
    if (quota != SYSFS_UNKNOWN && or_zero(period) > 0)
        limits->cores = MIN(limits->cores, div_up(quota, period));
}

static uint64_t read_stat(const char *group, const char *key) {
    return sysfs_count(group, "memory.stat", key);
}

static void read_v2(host_limits *limits, const char *group) {
    uint64_t used = sysfs_number(group, "memory.current", "");
    uint64_t cached = read_stat(group, "active_file ") + read_stat(group, "inactive_file ");
    limit_memory(limits, sysfs_number(group, "memory.max", ""), used, cached);
    limit_memory(limits, sysfs_number(group, "memory.high", ""), used, cached);

    char line[SYSFS_LINE_BYTES];
    const char *quota = sysfs_field(group, "cpu.max", "", line);
    const char *space = quota ? strchr(quota, ' ') : NULL;
    if (space)
        limit_cores(limits, sysfs_parse(quota), sysfs_parse(space + 1));
}

static void read_v1_memory(host_limits *limits, const char *group) {
    limit_memory(limits, sysfs_number(group, "memory.limit_in_bytes", ""),
                 sysfs_number(group, "memory.usage_in_bytes", ""),
                 read_stat(group, "total_active_file ") + read_stat(group, "total_inactive_file "));
}

static void read_v1_cpu(host_limits *limits, const char *group) {
    limit_cores(limits, sysfs_number(group, "cpu.cfs_quota_us", ""),
                sysfs_number(group, "cpu.cfs_period_us", ""));
}

/* Any ancestor of a group may set the limit. In a container the path may not exist at all, and
 * then the mount itself is the group. */
static void read_ancestors(host_limits *limits, const char *root, const char *mount,
                           const char *path, void (*read_group)(host_limits *, const char *)) {
    for (size_t length = strlen(path) + 1; length-- > 0;) {
        if (path[length] != '/' && path[length] != '\0')
            continue;
        char group[PATH_MAX];
        snprintf(group, sizeof group, "%s/sys/fs/cgroup%s%.*s", root, mount, (int)length, path);
        read_group(limits, group);
    }
}

static bool lists(const char *names, const char *name) {
    char padded[SYSFS_LINE_BYTES + 2], wanted[32];
    snprintf(padded, sizeof padded, ",%s,", names);
    snprintf(wanted, sizeof wanted, ",%s,", name);
    return strstr(padded, wanted) != NULL;
}

/* Each line is "number:controllers:path", and version 2 names no controllers. */
static void read_groups(host_limits *limits, const char *root) {
    FILE *file = sysfs_open(root, "proc/self/cgroup");
    if (!file)
        return;
    char line[SYSFS_LINE_BYTES];
    while (fgets(line, sizeof line, file)) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        const char *path = strsep(&rest, "\n");
        if (!controllers || !path)
            continue;
        if (!*controllers)
            read_ancestors(limits, root, "", path, read_v2);
        if (lists(controllers, "memory"))
            read_ancestors(limits, root, "/memory", path, read_v1_memory);
        if (lists(controllers, "cpu"))
            read_ancestors(limits, root, "/cpu", path, read_v1_cpu);
    }
    fclose(file);
}

host_limits host_limits_under(const char *root) {
    host_limits limits = {
        .total_bytes = sat_mul(sysfs_number(root, "proc/meminfo", "MemTotal:"), KIB),
        .available_bytes = sat_mul(sysfs_number(root, "proc/meminfo", "MemAvailable:"), KIB),
        .cores = SYSFS_UNKNOWN,
    };
    read_groups(&limits, root);
    return limits;
}

static uint64_t own_bytes(const char *key) {
    return sysfs_count("/proc/self", "status", key) * KIB;
}

uint64_t host_total_bytes(void) {
    uint64_t physical = sat_mul(sysfs_count(sysfs_root(), "proc/meminfo", "MemTotal:"), KIB);
    if (!physical)
        physical = sat_mul((uint64_t)sysconf(_SC_PHYS_PAGES), (uint64_t)getpagesize());
    uint64_t stated = host_limits_under(sysfs_root()).total_bytes;
    return MIN(physical, stated);
}

static uint64_t address_space_bytes(void) {
    struct rlimit space;
    bool limited = getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur != RLIM_INFINITY;
    return limited ? space.rlim_cur : SYSFS_UNKNOWN;
}

void host_save_address_space(void) {
#ifdef M_ARENA_MAX
    if (address_space_bytes() != SYSFS_UNKNOWN)
        mallopt(M_ARENA_MAX, 1);
#endif
}

uint64_t host_available_bytes(void) {
    uint64_t available = host_limits_under(sysfs_root()).available_bytes;
    if (available == SYSFS_UNKNOWN)
        available = host_total_bytes();
    uint64_t space = address_space_bytes();
    if (space == SYSFS_UNKNOWN)
        return available;
    uint64_t unmapped = left_of(space, own_bytes("VmSize:"));
    return MIN(available, unmapped);
}

uint64_t host_peak_bytes(void) {
    return own_bytes("VmHWM:");
}

void host_forget_peak(void) {
    FILE *control = fopen("/proc/self/clear_refs", "we");
    if (control) {
        fputs("5", control);
        fclose(control);
    }
}

/* A core goes by the number of its first hardware thread. */
static uint64_t core_of(uint32_t cpu) {
    char folder[64];
    snprintf(folder, sizeof folder, "/sys/devices/system/cpu/cpu%u/topology", cpu);
    uint64_t first = sysfs_number(folder, "thread_siblings_list", "");
    return first < CPU_SETSIZE ? first : cpu;
}

static uint64_t allowed_cores(void) {
    cpu_set_t allowed, cores;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) {
        long online = sysconf(_SC_NPROCESSORS_ONLN);
        return (uint64_t)MAX(online, 1);
    }
    CPU_ZERO(&cores);
    for (uint32_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &allowed))
            CPU_SET(core_of(cpu), &cores);
    }
    return (uint64_t)CPU_COUNT(&cores);
}

uint32_t host_cores(void) {
    uint64_t allowed = allowed_cores();
    uint64_t quota = host_limits_under(sysfs_root()).cores;
    uint64_t cores = MIN(allowed, quota);
    return (uint32_t)MAX(cores, 1);
}

void host_cpu_name(char *out, size_t size) {
    char line[SYSFS_LINE_BYTES];
    const char *name = sysfs_field("/proc", "cpuinfo", "model name", line);
    if (!name || !*name)
        name = "CPU";
    size_t length = strlen(name);
    while (length > 0 && name[length - 1] == ' ')
        length--;
    snprintf(out, size, "%.*s", (int)length, name);
}
