/* registry.h: the back ends of this build. */
#ifndef KEEL_BACKEND_REGISTRY_H
#define KEEL_BACKEND_REGISTRY_H

#include "backend/device.h"

extern const backend cpu_backend;
extern const backend reference_backend; /* the device "Reference": scalar code, for checking */
#ifdef KEEL_WITH_CUDA
extern const backend cuda_backend;
#endif
#ifdef KEEL_WITH_VULKAN
extern const backend vulkan_backend;
#endif
#ifdef KEEL_WITH_HIP
extern const backend hip_backend; /* the devices "ROCm0" and up */
#endif

/* After device_list: what kept the devices of the back end with this name off it, with the code OK
 * if nothing did. NULL if this build lacks the back end. */
const diag *registry_trouble(const char *name);

/* Sets `is_twin` of each device whose card comes earlier in the list too. */
void registry_mark_twins(device_info *devices, uint32_t count);

#endif
