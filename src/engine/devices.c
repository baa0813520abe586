/* Turns --device, or its absence, into the devices that a model may be placed on. */
#include "engine/ways.h"

#include "base/log.h"

#include <stdio.h>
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

/* One name stands for all if they are of one back end, whose driver alone is then loaded. ROCm's
 * may need another to stand in for it. */
static const char *name_for_all(const device_names *names) {
    for (uint32_t i = 0; i < names->count; i++) {
        if (is_rocm_name(names->items[i]) ||
            strncasecmp(names->items[i], names->items[0], strcspn(names->items[0], "0123456789")) !=
                0)
            return NULL;
    }
    return names->count > 0 ? names->items[0] : NULL;
}

status find_devices(const engine_options *options, device_choices *devices, diag *d) {
    device_names names;
    TRY(read_device_names(options, &names, d));
    bool host_alone = names.count == 0 && options->gpu_layers == 0;
    devices->count = device_list(devices->items, host_alone ? "CPU" : name_for_all(&names));
    follow_rocm_picks(devices);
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
    if (why && is_rocm_name(name))
        return fail(d, ERR_DEVICE, "there is no device named '%.64s': %s", name, why);
    if (why)
        return fail(d, ERR_DEVICE, "%.64s cannot be used: %s", name, why);
    return fail(d, ERR_INPUT,
                "there is no device named '%.64s'; leave out --device, or use one of %s", name,
                known);
}

static status find_gpu(const device_choices *devices, const char *name, device_bits failed,
                       const device_info **found, diag *d) {
    const device_info *listed = NULL;
    status result = find_device(devices, name, &listed, d);
    *found = listed;
    if (listed && !(failed & bit_of(devices, listed)))
        return OK;
    *found = find_stand_in(devices, name, listed, failed);
    if (!*found)
        return listed ? ERR_DEVICE : result; /* `d` still says how the listed one failed. */
    const char *why = listed ? "HIP does not work on it" : device_why_absent(name);
    log_warn("%s stands for %s (%s): %s", name, (*found)->name, (*found)->description,
             why ? why : "HIP has no such device");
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
                        const device_names *names, device_bits failed, candidates *out, diag *d) {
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
        status found = find_gpu(devices, names->items[i], failed, &gpu, d);
        if (found == ERR_INPUT && i != main) { /* which only a machine with more cards has */
            log_warn("leaving out %s: there is no such device; --list-devices shows them",
                     names->items[i]);
            continue;
        }
        TRY(found);
        add_gpu(out, gpu, i, i == main);
    }
    return OK;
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
        TRY(add_named(options, devices, &names, failed, out, d));
    else if (options->gpu_layers != 0)
        add_cards(options, devices, failed, out);
    return out->host ? OK : find_device(devices, "CPU", &out->host, d);
}
