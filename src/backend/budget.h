/* budget.h: holds a driver's figures for a Radeon's memory against the kernel's.
 *
 * Each takes a device as its driver describes it, with its PCI address, and corrects is_host,
 * total_bytes, free_bytes, dedicated_bytes and apu. A card that amdgpu does not describe stays as
 * it is. The planner then takes all of an APU's share that is not dedicated from the host's RAM. */
#ifndef KEEL_BACKEND_BUDGET_H
#define KEEL_BACKEND_BUDGET_H

#include "backend/device.h"
#include "base/cards.h"

/* How much system memory the kernel lets this card have. */
apu_limit budget_gtt_limit(const card_info *card);

/* On an APU, Vulkan fills the carve-out and GTT both. */
void budget_for_vulkan(device_info *info);

/* On an APU, ROCm has one of the two, and the kernel chooses which. */
void budget_for_rocm(device_info *info);

#endif
