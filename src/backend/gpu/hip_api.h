/* hip_api.h: what keel uses of HIP beyond driver.h, so that it builds without ROCm's headers.
 * tests/e2e/test_real_hip.py holds all of it against them. */
#ifndef KEEL_BACKEND_GPU_HIP_API_H
#define KEEL_BACKEND_GPU_HIP_API_H

#include "backend/gpu/driver.h"

enum {
    HIP_SCHEDULE_BLOCKING = 4,
    HIP_VERSION_MAJOR_UNIT = 10000000,
    HIP_VERSION_MINOR_UNIT = 100000
};

/* hipDeviceProp_t, which has had this layout since ROCm 6.0. */
typedef struct {
    char name[256];
    uint64_t unused_1[16];
    int unused_2;
    int units; /* from gfx10 on, pairs of compute units */
    int unused_3;
    int integrated;
    uint64_t unused_4[95];
    char chip[256]; /* "gfx906:sramecc+:xnack-" */
    uint64_t unused_5[7];
} hip_properties;

/* X(our name, HIP's symbol, parameters). The plain hipGetDeviceProperties has ROCm 5's layout. */
#define HIP_FUNCTIONS(X)                                                                           \
    X(version, hipRuntimeGetVersion, (int *version))                                               \
    X(properties, hipGetDevicePropertiesR0600, (hip_properties * properties, int device))          \
    X(address, hipDeviceGetPCIBusId, (char *text, int size, int device))                           \
    X(set_device, hipSetDevice, (int device))                                                      \
    X(set_flags, hipSetDeviceFlags, (unsigned flags))

#endif
