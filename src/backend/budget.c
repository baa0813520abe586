#include "backend/budget.h"

static bool find_radeon(const device_info *info, card_info *card) {
    return card_at(info->pci_address, card) && card->vram.total_bytes + card->gtt.total_bytes > 0;
}

/* GTT may be set larger than ttm's cap, but past the cap ROCm is refused and Vulkan is swapped. */
apu_limit budget_gtt_limit(const card_info *card) {
    card_limits kernel = card_limits_read();
    card_pool pool = card->gtt;
    if (kernel.limit_bytes)
        pool.total_bytes = MIN(pool.total_bytes, kernel.limit_bytes);
    return (apu_limit){.pool = APU_GTT,
                       .limit_bytes = pool.total_bytes,
                       .free_bytes = card_pool_free(pool),
                       .gtt_bytes = card->gtt.total_bytes,
                       .ttm_bytes = kernel.limit_bytes,
                       .page_bytes = kernel.page_bytes,
                       .module = kernel.module,
                       .gtt_follows_ttm = !kernel.gttsize_bytes &&
                                          kernel.limit_bytes / MIB == card->gtt.total_bytes / MIB};
}

void budget_for_vulkan(device_info *info) {
    card_info card;
    if (!info->is_host || !find_radeon(info, &card))
        return;
    info->dedicated_bytes = card_pool_free(card.vram);
    info->apu = budget_gtt_limit(&card);
    info->free_bytes = MIN(info->free_bytes, info->dedicated_bytes + info->apu.free_bytes);
    info->apu.free_bytes = info->free_bytes; /* Its heaps grow with the limit. */
}

/* Linux before 6.10 always gives ROCm the carve-out, and recent ones do if it is the larger pool.
 * Distributions backport such things, so this goes by the size that the runtime reports. */
static bool uses_carve_out(const device_info *info, const card_info *card) {
    uint64_t carve_out = card->vram.total_bytes, slack = carve_out / 16;
    return info->free_bytes <= carve_out && info->total_bytes <= carve_out + slack &&
           info->total_bytes + slack >= carve_out;
}

/* ROCm counts only its own allocations, so not the desktop's, and on an APU its total can be far
 * off. */
void budget_for_rocm(device_info *info) {
    card_info card;
    if (!find_radeon(info, &card))
        return;
    info->is_host |= card.apu; /* Early runtimes do not call an APU integrated. */
    uint64_t free_vram = card_pool_free(card.vram);
    if (!info->is_host) {
        info->free_bytes = MIN(info->free_bytes, free_vram);
        return;
    }
    if (uses_carve_out(info, &card)) {
        info->apu = (apu_limit){
            .pool = APU_CARVE_OUT, .limit_bytes = card.vram.total_bytes, .free_bytes = free_vram};
        info->dedicated_bytes = free_vram;
    } else {
        info->apu = budget_gtt_limit(&card);
    }
    info->total_bytes = info->apu.limit_bytes;
    info->free_bytes = MIN(info->free_bytes, info->apu.free_bytes);
}
