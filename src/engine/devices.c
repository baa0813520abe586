/* Turns --device, or its absence, into the devices that a model may be placed on. */
#include "engine/core.h"

#include "base/log.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

/* The devices that can stand for the host. Every other one counts as a GPU. */
bool is_host_name(const char *name) {
    return strcasecmp(name, "CPU") == 0 || strcasecmp(name, "Reference") == 0;
}

/* The benchmark puts slashes between them. */
status read_device_names(const engine_options *options, device_names *names, diag *d) {
    names->count = 0;
    for (const char *rest = options->device; rest && *rest;) {
        rest += strspn(rest, ",/ ");
        int length = (int)strcspn(rest, ",/ ");
        if (length == 0)
            break;
        if (names->count == PLAN_MAX_GPUS)
            return fail(d, ERR_INPUT, "--device names over %d devices; give fewer", PLAN_MAX_GPUS);
        char *name = names->items[names->count++];
        snprintf(name, sizeof names->items[0], "%.*s", length, rest);
        if (strcasecmp(name, "none") == 0)
            snprintf(name, sizeof names->items[0], "CPU");
        rest += length;
    }
    return OK;
}

/* One name stands for all if they are of one back end, whose driver alone is then loaded. */
static const char *name_for_all(const device_names *names) {
    for (uint32_t i = 1; i < names->count; i++) {
        if (strncasecmp(names->items[i], names->items[0], strcspn(names->items[0], "0123456789")))
            return NULL;
    }
    return names->count > 0 ? names->items[0] : NULL;
}

status find_devices(const engine_options *options, device_choices *devices, diag *d) {
    device_names names;
    TRY(read_device_names(options, &names, d));
    bool host_alone = names.count == 0 && options->gpu_layers == 0;
    devices->count = device_list(devices->items, host_alone ? "CPU" : name_for_all(&names));
    return OK;
}

static status find_device(const device_choices *devices, const char *name,
                          const device_info **found, diag *d) {
    char known[MAX_DEVICES * (sizeof devices->items[0].name + 2)] = "";
    for (uint32_t i = 0; i < devices->count; i++) {
        if (strcasecmp(devices->items[i].name, name) == 0) {
            *found = &devices->items[i];
            return OK;
        }
        if (devices->items[i].only_if_named && strcmp(devices->items[i].name, "CPU") != 0)
            continue;
        size_t length = strlen(known);
        snprintf(known + length, sizeof known - length, "%s%s", length ? ", " : "",
                 devices->items[i].name);
    }
    const char *why = device_why_absent(name);
    if (why)
        return fail(d, ERR_DEVICE, "%.64s cannot be used: %s", name, why);
    return fail(d, ERR_INPUT,
                "there is no device named '%.64s'; leave out --device, or use one of %s", name,
                known);
}

static bool is_default_gpu(const device_info *info) {
    return !is_host_name(info->name) && !info->only_if_named;
}

/* NULL if there are not that many. A card counts once, however many drivers it has. */
static const device_info *nth_card(const device_choices *devices, unsigned long cards_before) {
    for (const device_info *gpu = devices->items; gpu < devices->items + devices->count; gpu++) {
        if (is_default_gpu(gpu) && !gpu->is_twin && cards_before-- == 0)
            return gpu;
    }
    return NULL;
}

/* Command lines for llama.cpp's ROCm build call the Nth card ROCmN, whatever our driver for it. */
static const device_info *find_rocm_alias(const device_choices *devices, const char *name) {
    if (strncasecmp(name, "ROCm", 4) != 0 || name[4] < '0' || name[4] > '9')
        return NULL;
    char *end = NULL;
    unsigned long cards_before = strtoul(name + 4, &end, 10);
    return *end ? NULL : nth_card(devices, cards_before);
}

static status find_gpu(const device_choices *devices, const char *name, const device_info **found,
                       diag *d) {
    status result = find_device(devices, name, found, d);
    if (result != ERR_INPUT)
        return result;
    *found = find_rocm_alias(devices, name);
    if (!*found)
        return result;
    log_info("%s stands for %s (%s)", name, (*found)->name, (*found)->description);
    return OK;
}

/* A saved command line may come from a machine with more cards. */
static uint32_t main_position(const engine_options *options, uint32_t count, bool quietly) {
    if (options->main_gpu < MAX(count, 1))
        return options->main_gpu;
    if (!quietly)
        log_warn("ignoring --main-gpu %u: there is no such card; --list-devices shows them",
                 options->main_gpu);
    return 0;
}

static void add_gpu(candidates *c, const device_info *info, uint32_t position, bool is_main) {
    if (is_main)
        c->main = c->gpus.count;
    c->gpus.items[c->gpus.count++] = (chosen_gpu){info, position};
}

static status add_named(const engine_options *options, const device_choices *devices,
                        const device_names *names, candidates *out, diag *d) {
    uint32_t main = main_position(options, names->count, false);
    if (is_host_name(names->items[main])) {
        if (names->count > 1)
            log_warn("the CPU takes no share beside other devices; of those in --device, that is "
                     "%s alone now. -ngl puts some layers on it",
                     names->items[main]);
        return find_device(devices, names->items[main], &out->host, d);
    }
    for (uint32_t i = 0; i < names->count; i++) {
        if (is_host_name(names->items[i]) || (options->placement.split == SPLIT_NEVER && i != main))
            continue;
        const device_info *gpu = NULL;
        TRY(find_gpu(devices, names->items[i], &gpu, d));
        add_gpu(out, gpu, i, i == main);
    }
    return OK;
}

/* The best way to a card that has not failed, or NULL. */
static const device_info *working_driver(const device_choices *devices, const device_info *card,
                                         device_bits failed) {
    for (uint32_t i = 0; i < devices->count; i++) {
        const device_info *gpu = &devices->items[i];
        if (is_default_gpu(gpu) && plan_same_card(gpu, card) && !(failed & 1u << i))
            return gpu;
    }
    return NULL;
}

/* An integrated GPU reads the RAM no faster than the CPU does. So beside a card with memory of its
 * own, it is used only if a flag points at it. */
static void add_cards(const engine_options *options, const device_choices *devices,
                      device_bits failed, candidates *out) {
    const device_info *cards[PLAN_MAX_GPUS];
    uint32_t count = 0;
    bool any_discrete = false;
    for (; count < PLAN_MAX_GPUS && nth_card(devices, count); count++) {
        cards[count] = working_driver(devices, nth_card(devices, count), failed);
        any_discrete |= cards[count] && !cards[count]->is_host;
    }
    uint32_t main = main_position(options, count, failed != 0);
    for (uint32_t i = 0; i < count; i++) {
        bool pointed_at = (i == main && main > 0) || gpu_share_at(&options->placement, i) > 0;
        if (cards[i] && cards[i]->is_host && any_discrete && !pointed_at)
            out->spare = cards[i];
        else if (cards[i])
            add_gpu(out, cards[i], i, i == main);
    }
}

status find_candidates(const engine_options *options, const device_choices *devices,
                       device_bits failed, candidates *out, diag *d) {
    device_names names;
    TRY(read_device_names(options, &names, d));
    *out = (candidates){.named = names.count > 0};
    if (out->named)
        TRY(add_named(options, devices, &names, out, d));
    else if (options->gpu_layers != 0)
        add_cards(options, devices, failed, out);
    return out->host ? OK : find_device(devices, "CPU", &out->host, d);
}
