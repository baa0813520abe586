/* host.h: what this machine gives this process. Every call asks the system afresh, from any
 * thread, and none fails: a figure that cannot be read sets no limit. */
#ifndef KEEL_BASE_HOST_H
#define KEEL_BASE_HOST_H

#include "base/common.h"

/* The machine's memory, or the control group's limit if that is lower. */
uint64_t host_total_bytes(void);

/* What can still be taken without swapping or being killed: the least of what the machine, the
 * control groups (v1 or v2) and RLIMIT_AS leave. File caches count as available. */
uint64_t host_available_bytes(void);

/* Under RLIMIT_AS, stops the C library from reserving 64 MiB for each thread that allocates, which
 * no plan counts. Call it before any thread starts. */
void host_save_address_space(void);

/* The most memory that this process has had resident; 0 if the system does not say. */
uint64_t host_peak_bytes(void);
void host_forget_peak(void); /* starts that count again from what is resident now */

/* Physical cores within the affinity mask and the control group's quota; at least 1. */
uint32_t host_cores(void);

void host_cpu_name(char *out, size_t size);

typedef struct {
    uint64_t total_bytes, available_bytes;
    uint64_t cores;
} host_limits;

/* The limits that /proc and /sys under the folder `root` state; "" is this machine's own.
 * UINT64_MAX means none. */
host_limits host_limits_under(const char *root);

#endif
