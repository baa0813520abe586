#include "server/router/ledger.h"

#include <stdio.h>

static const device_usage *host_of(const memory_plan *plan) {
    return &plan->devices[plan->n_devices - 1];
}

/* No machine has more devices than there are accounts. */
static ledger_account *account_of(ledger *l, const device_usage *device) {
    for (uint32_t i = 0; i < l->count; i++) {
        if (strcmp(l->accounts[i].name, device->name) == 0)
            return &l->accounts[i];
    }
    l->count = MIN(l->count + 1, ENGINE_MAX_DEVICES);
    ledger_account *added = &l->accounts[l->count - 1];
    snprintf(added->name, sizeof added->name, "%s", device->name);
    return added;
}

static device_set bit_of(ledger *l, const device_usage *device) {
    return (device_set)1 << (account_of(l, device) - l->accounts);
}

/* What a plan calls free on a GPU may be that model's own cap, so it says nothing of the others. */
static void observe(ledger *l, const memory_plan *plan) {
    uint64_t cap = l->gpu_cap_bytes ? l->gpu_cap_bytes : UINT64_MAX;
    for (const device_usage *gpu = plan->devices; gpu < host_of(plan); gpu++)
        account_of(l, gpu)->empty_bytes = MIN(gpu->capacity_bytes, cap);
    ledger_account *host = account_of(l, host_of(plan));
    if (!host->held_bytes || host_of(plan)->free_bytes > host->empty_bytes)
        host->empty_bytes = host_of(plan)->free_bytes;
}

device_set ledger_add(ledger *l, const memory_plan *plan) {
    observe(l, plan);
    device_set used = 0;
    for (const device_usage *device = plan->devices; device <= host_of(plan); device++) {
        account_of(l, device)->held_bytes += device->total_bytes;
        used |= bit_of(l, device);
    }
    return used;
}

void ledger_remove(ledger *l, const memory_plan *plan) {
    for (const device_usage *device = plan->devices; device <= host_of(plan); device++)
        account_of(l, device)->held_bytes -= device->total_bytes;
}

static uint64_t room_on(ledger *l, const device_usage *device, const memory_plan *now) {
    const ledger_account *a = account_of(l, device);
    uint64_t room = a->empty_bytes - MIN(a->held_bytes, a->empty_bytes);
    for (const device_usage *seen = now->devices; seen <= host_of(now); seen++) {
        if (strcmp(seen->name, device->name) == 0)
            room = MIN(room, seen->free_bytes);
    }
    return room;
}

static device_set overdrawn(ledger *l, const memory_plan *plan, const memory_plan *now) {
    device_set found = 0;
    for (const device_usage *device = plan->devices; device <= host_of(plan); device++) {
        if (device->total_bytes > room_on(l, device, now))
            found |= bit_of(l, device);
    }
    return found;
}

/* Whether fitting took something away, if only to keep its margin. */
static bool was_shrunk(const memory_plan *whole, const memory_plan *now) {
    return now->context < whole->context || now->gpu_layers < whole->gpu_layers ||
           host_of(now)->weights_bytes > host_of(whole)->weights_bytes;
}

/* A plan that does not fit is already the smallest. What is freed on a GPU relieves the host too,
 * by taking its layers or by being the same memory, and the other way round. */
static bool is_hopeless(ledger *l, const memory_plan *now) {
    uint64_t held = 0;
    for (uint32_t i = 0; i < l->count; i++)
        held += l->accounts[i].held_bytes;
    for (const device_usage *device = now->devices; device <= host_of(now); device++) {
        uint64_t most = sat_add(device->free_bytes, held);
        if (device != host_of(now))
            most = MIN(most, device->capacity_bytes);
        if (device->total_bytes > most)
            return true;
    }
    return false;
}

verdict ledger_judge(ledger *l, const memory_plan *whole, const memory_plan *now, bool host_only) {
    observe(l, whole);
    observe(l, now);
    device_set crowded = overdrawn(l, whole, now) | overdrawn(l, now, now);
    for (uint32_t i = 0; was_shrunk(whole, now) && i < MAX(whole->n_devices - 1, 1); i++)
        crowded |= bit_of(l, &whole->devices[i]);
    /* A GPU can be too full for its driver to start, and then the plans do not name it. */
    if (!host_only && whole->n_devices == 1)
        crowded |= ~bit_of(l, host_of(whole));
    if (now->fits)
        return (verdict){.crowded = crowded};
    return (verdict){.hopeless = is_hopeless(l, now), .crowded = crowded ? crowded : EVERY_DEVICE};
}
