#include "backend/registry.h"

#include "backend/trial.h"
#include "base/log.h"

#include <string.h>
#include <strings.h>

#define MAX_GPUS (MAX_DEVICES - 2) /* The two host devices always keep their places. */

/* The best first. */
static const backend *const gpu_backends[] = {
#ifdef KEEL_WITH_CUDA
    &cuda_backend,
#endif
#ifdef KEEL_WITH_VULKAN
    &vulkan_backend,
#endif
#ifdef KEEL_WITH_HIP
    &hip_backend, /* after Vulkan, until it has been seen to win on real hardware */
#endif
    NULL,
};

static device_listing listings[COUNT(gpu_backends)];
static bool is_listed[COUNT(gpu_backends)];

bool device_same_card(const device_info *a, const device_info *b) {
    if (a->pci_address[0] && b->pci_address[0])
        return strcmp(a->pci_address, b->pci_address) == 0;
    static const uint8_t unknown[sizeof a->uuid];
    return memcmp(a->uuid, b->uuid, sizeof a->uuid) == 0 &&
           memcmp(a->uuid, unknown, sizeof unknown) != 0;
}

void registry_mark_twins(device_info *devices, uint32_t count) {
    for (uint32_t later = 0; later < count; later++) {
        for (uint32_t earlier = 0; earlier < later; earlier++) {
            if (!devices[earlier].only_if_named &&
                device_same_card(&devices[earlier], &devices[later]))
                devices[later].is_twin = true;
        }
    }
}

static bool belongs_to(const char *name, const backend *b) {
    return strncasecmp(name, b->name, strlen(b->name)) == 0;
}

/* A name that is no back end's may be an alias or a mistake, and both need the whole list. */
static bool is_needed(const backend *b, const char *wanted) {
    if (!wanted || belongs_to(wanted, b))
        return true;
    for (size_t other = 0; gpu_backends[other]; other++) {
        if (belongs_to(wanted, gpu_backends[other]))
            return false;
    }
    return !belongs_to(wanted, &cpu_backend) && !belongs_to(wanted, &reference_backend);
}

static uint32_t add_host(const backend *b, device_info *found) {
    diag ignored;
    uint32_t added = 0;
    return b->list(found, 1, &added, &ignored) == OK ? added : 0;
}

uint32_t device_list(device_info found[MAX_DEVICES], const char *wanted) {
    uint32_t count = 0;
    for (size_t b = 0; gpu_backends[b]; b++) {
        if (!is_needed(gpu_backends[b], wanted))
            continue;
        if (!is_listed[b])
            trial_list(gpu_backends[b], &listings[b]);
        is_listed[b] = true;
        for (uint32_t i = 0; i < listings[b].count && count < MAX_GPUS; i++)
            found[count++] = listings[b].devices[i];
    }
    registry_mark_twins(found, count);
    count += add_host(&cpu_backend, found + count);
    return count + add_host(&reference_backend, found + count);
}

bool device_log_troubles(void) {
    bool any = false;
    for (size_t b = 0; gpu_backends[b]; b++) {
        const diag *trouble = &listings[b].trouble;
        if (trouble->code == ERR_UNSUPPORTED) {
            log_debug("no %s device: %s", gpu_backends[b]->name, trouble->text);
        } else if (trouble->code != OK) {
            log_warn("%s", trouble->text);
            any = true;
        }
    }
    return any;
}

const diag *registry_trouble(const char *name) {
    for (size_t b = 0; gpu_backends[b]; b++) {
        if (belongs_to(name, gpu_backends[b]))
            return &listings[b].trouble;
    }
    return NULL;
}

const char *device_why_absent(const char *name) {
    const diag *trouble = registry_trouble(name);
    return trouble && trouble->code != OK ? trouble->text : NULL;
}
