/* bandwidth.h: how fast a device's memory is, which bounds how fast it can generate. */
#ifndef KEEL_BACKEND_BANDWIDTH_H
#define KEEL_BACKEND_BANDWIDTH_H

#include "backend/device.h"

/* Opens the device, measures for a fraction of a second, and closes it. That takes 1 GiB, or half
 * of `free_bytes` if it is less. The CPU reads with all its threads. A GPU copies, and both the
 * bytes read and those written count. */
MUST_USE status device_bandwidth(const device_info *info, double *bytes_per_second, diag *d);

#endif
