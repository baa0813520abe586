#include "backend/apu.h"

#include <inttypes.h>
#include <stdio.h>

#define HEADROOM_BYTES GIB /* The desktop's share will differ after a reboot. */

void apu_gtt_advice(const apu_limit *limit, uint64_t bytes, char out[APU_ADVICE_BYTES]) {
    char ttm[64] = "", gtt[48] = "";
    if (limit->module && limit->ttm_bytes < bytes)
        snprintf(ttm, sizeof ttm, " %s.pages_limit=%" PRIu64, limit->module,
                 bytes / limit->page_bytes);
    if (limit->gtt_bytes < bytes && !limit->gtt_follows_ttm)
        snprintf(gtt, sizeof gtt, " amdgpu.gttsize=%" PRIu64, bytes / MIB);
    snprintf(out, APU_ADVICE_BYTES,
             "raise the GTT limit from %" PRIu64 " to %" PRIu64
             " MiB: put%s%s on the kernel's command line, and reboot",
             limit->limit_bytes / MIB, bytes / MIB, ttm, gtt);
}

bool apu_limit_advice(const apu_limit *limit, uint64_t need_bytes, char out[APU_ADVICE_BYTES]) {
    out[0] = '\0';
    if (limit->pool == APU_NONE || need_bytes <= limit->free_bytes)
        return false;
    uint64_t more = sat_add(need_bytes - limit->free_bytes, HEADROOM_BYTES);
    uint64_t bytes = round_up(sat_add(limit->limit_bytes, more), GIB);
    if (limit->pool == APU_GTT)
        apu_gtt_advice(limit, bytes, out);
    else
        snprintf(out, APU_ADVICE_BYTES,
                 "raise the BIOS's UMA frame buffer size from %" PRIu64 " to %" PRIu64
                 " MiB or more, or use Vulkan, which reaches GTT too: ROCm is using the carve-out "
                 "alone",
                 limit->limit_bytes / MIB, bytes / MIB);
    return true;
}
