/* Describes the devices of a machine that is not at hand, so that no driver is needed to plan. */
#include "engine/core.h"

#include "backend/registry.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#define ANY_GPU "GPU" /* what cards are called if --device does not name them */

/* What a back end's driver is taken to need. The first row that is built is the default. */
typedef struct {
    const backend *backend;
    uint64_t reserve_bytes, host_bytes, max_block_bytes;
} stated_driver;

static const stated_driver drivers[] = {
#ifdef KEEL_WITH_CUDA
    {&cuda_backend, 640 * MIB, 512 * MIB, UINT64_MAX},
#endif
#ifdef KEEL_WITH_VULKAN
    {&vulkan_backend, 256 * MIB, 512 * MIB, 2 * GIB},
#endif
#ifdef KEEL_WITH_HIP
    {&hip_backend, 256 * MIB, 512 * MIB, UINT64_MAX},
#endif
    {0},
};

uint64_t stated_reserve_bytes(const backend *b) {
    for (size_t i = 0; i < COUNT(drivers); i++) {
        if (drivers[i].backend == b)
            return drivers[i].reserve_bytes;
    }
    return 0;
}

static bool is_named_after(const char *name, const char *prefix) {
    return strncasecmp(name, prefix, strlen(prefix)) == 0;
}

/* NULL if none is built for this name. */
static const stated_driver *driver_for(const char *name) {
    for (size_t i = 0; i < COUNT(drivers) && drivers[i].backend; i++) {
        if (is_named_after(name, ANY_GPU) || is_named_after(name, drivers[i].backend->name))
            return &drivers[i];
    }
    return NULL;
}

static status refuse_name(const char *name, diag *d) {
    char remedy[64] = "pass --host-memory alone";
    int length = 0;
    for (size_t i = 0; i < COUNT(drivers) && drivers[i].backend; i++)
        length += snprintf(remedy + length, sizeof remedy - (size_t)length, "%s %s0",
                           length ? " or" : "use", drivers[i].backend->name);
    return fail(d, ERR_UNSUPPORTED, "this build has no GPU back end to plan for '%.64s'; %s", name,
                remedy);
}

static status describe_gpu(const char *name, uint64_t bytes, device_info *gpu, diag *d) {
    const stated_driver *driver = driver_for(name);
    if (!driver)
        return refuse_name(name, d);
    *gpu = (device_info){.backend = driver->backend,
                         .total_bytes = bytes,
                         .free_bytes = bytes,
                         .max_block_bytes = driver->max_block_bytes,
                         .reserve_bytes = driver->reserve_bytes,
                         .host_bytes = driver->host_bytes};
    snprintf(gpu->name, sizeof gpu->name, "%s", name);
    snprintf(gpu->description, sizeof gpu->description,
             "as described, with %u MiB for the %s driver", (unsigned)(driver->reserve_bytes / MIB),
             driver->backend->name);
    return OK;
}

/* Without --device, there is one for each cap. */
static status name_gpus(const engine_options *o, device_names *names, diag *d) {
    const placement_options *p = &o->placement;
    TRY(read_device_names(o, names, d));
    if (!p->gpu_cap_bytes && !p->machine.unified) {
        names->count = 0;
    } else if (names->count == 0) {
        for (; names->count < MIN(MAX(p->gpu_caps.count, 1), PLAN_MAX_GPUS); names->count++)
            snprintf(names->items[names->count], sizeof names->items[0], ANY_GPU "%u",
                     names->count);
    }
    return OK;
}

status describe_machine(const engine_options *o, device_choices *devices, diag *d) {
    const placement_options *p = &o->placement;
    device_names names;
    TRY(name_gpus(o, &names, d));
    uint64_t host_bytes = p->machine.host_bytes;
    if (!host_bytes && p->machine.unified) /* Of several GPUs, the last is the integrated one. */
        host_bytes = gpu_cap_at(p, names.count - 1);
    devices->count = device_list(devices->items, "CPU");
    for (uint32_t i = 0; host_bytes && i < devices->count; i++) {
        device_info *host = &devices->items[i];
        host->total_bytes = host->free_bytes = host_bytes;
        snprintf(host->description, sizeof host->description, "as described");
    }
    for (uint32_t i = 0; i < names.count; i++) {
        if (is_host_name(names.items[i]))
            continue;
        uint64_t bytes = p->gpu_cap_bytes ? gpu_cap_at(p, i) : devices->items[0].free_bytes;
        device_info *gpu = &devices->items[devices->count++];
        TRY(describe_gpu(names.items[i], bytes, gpu, d));
        gpu->is_host = p->machine.unified && i == names.count - 1;
    }
    return OK;
}
