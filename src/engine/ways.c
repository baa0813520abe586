#include "engine/ways.h"

#include "base/cards.h"

#include <stdlib.h>
#include <strings.h>

static bool is_default_gpu(const device_info *info) {
    return !is_host_name(info->name) && !info->only_if_named;
}

const device_info *nth_card(const device_choices *devices, unsigned long cards_before) {
    for (const device_info *gpu = devices->items; gpu < devices->items + devices->count; gpu++) {
        if (is_default_gpu(gpu) && !gpu->is_twin && cards_before-- == 0)
            return gpu;
    }
    return NULL;
}

const device_info *working_driver(const device_choices *devices, const device_info *card,
                                  device_bits failed) {
    for (uint32_t i = 0; i < devices->count; i++) {
        const device_info *gpu = &devices->items[i];
        if (is_default_gpu(gpu) && plan_same_card(gpu, card) && !(failed & 1u << i))
            return gpu;
    }
    return NULL;
}

bool is_rocm_name(const char *name) {
    return strncasecmp(name, "ROCm", 4) == 0 && name[4] >= '0' && name[4] <= '9';
}

static bool is_set(const char *variable) {
    const char *value = getenv(variable);
    return value && *value;
}

static bool rocm_lists(const device_choices *devices, const device_info *card) {
    for (const device_info *gpu = devices->items; gpu < devices->items + devices->count; gpu++) {
        if (is_rocm_name(gpu->name) && (!card || device_same_card(gpu, card)))
            return true;
    }
    return false;
}

void follow_rocm_picks(device_choices *devices) {
    bool picks = is_set("HIP_VISIBLE_DEVICES") || is_set("ROCR_VISIBLE_DEVICES") ||
                 is_set("CUDA_VISIBLE_DEVICES");
    if (!picks || is_set("GGML_VK_VISIBLE_DEVICES") || !rocm_lists(devices, NULL) ||
        device_why_absent("ROCm"))
        return;
    for (device_info *gpu = devices->items; gpu < devices->items + devices->count; gpu++) {
        card_info card;
        if (card_at(gpu->pci_address, &card) && card.chip[0] && !rocm_lists(devices, gpu))
            gpu->is_twin = true;
    }
}

const device_info *find_stand_in(const device_choices *devices, const char *name,
                                 const device_info *listed, device_bits failed) {
    if (!is_rocm_name(name))
        return NULL;
    const device_info *gpu = listed ? working_driver(devices, listed, failed) : NULL;
    if (gpu)
        return gpu;
    char *end = NULL;
    gpu = nth_card(devices, strtoul(name + strlen("ROCm"), &end, 10));
    if (!gpu || *end || is_rocm_name(gpu->name))
        return NULL;
    bool is_another_card = listed && gpu->pci_address[0] && !device_same_card(listed, gpu);
    return is_another_card ? NULL : gpu;
}

bool has_stand_in(const device_choices *devices, const device_info *gpu) {
    return find_stand_in(devices, gpu->name, gpu, bit_of(devices, gpu)) != NULL;
}
