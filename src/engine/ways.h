/* ways.h: a card may be reached through several drivers, each of which lists it as a device. */
#ifndef KEEL_ENGINE_WAYS_H
#define KEEL_ENGINE_WAYS_H

#include "engine/core.h"

static inline device_bits bit_of(const device_choices *devices, const device_info *gpu) {
    return 1u << (gpu - devices->items);
}

/* NULL if there are not that many. A card counts once, however many drivers it has. */
const device_info *nth_card(const device_choices *devices, unsigned long cards_before);

/* The best way to a card that has not failed, or NULL. */
const device_info *working_driver(const device_choices *devices, const device_info *card,
                                  device_bits failed);

bool is_rocm_name(const char *name);

/* Launchers pick Radeons with ROCm's variables, which Vulkan does not read. Like a twin, a card
 * that they leave out then counts as no further GPU, and is used only if it is named. */
void follow_rocm_picks(device_choices *devices);

/* Where HIP does not work, "ROCmN" still means a card: the one that HIP `listed`, if any other
 * driver reaches it, or else the Nth that the others do, unless that is known to be another. */
const device_info *find_stand_in(const device_choices *devices, const char *name,
                                 const device_info *listed, device_bits failed);
bool has_stand_in(const device_choices *devices, const device_info *gpu);

#endif
