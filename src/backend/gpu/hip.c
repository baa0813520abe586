/* AMD GPUs, through the system's HIP runtime. The kernels are embedded as machine code, so nothing
 * is compiled at start-up.
 *
 * There is no link: it would have the runtime pin ordinary memory, which is how loading hangs. */
#include "backend/budget.h"
#include "backend/gpu/amd_code.h"
#include "backend/gpu/gpu.h"
#include "backend/gpu/hip_runtime.h"
#include "backend/registry.h"
#include "base/user_cache.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef KEEL_WITH_HIP

/* Allowances for the runtime: its queues and our code on the GPU, and on the host the compiler
 * with which it builds its own copying kernels. */
#define DRIVER_DEVICE_BYTES (256 * MIB)
#define DRIVER_HOST_BYTES (448 * MIB)

static status find_code(const hip_library *hip, const char *chip, amd_code *code, diag *d) {
    const char *override = getenv("HSA_OVERRIDE_GFX_VERSION");
    if (!amd_code_find(chip, code))
        return fail(d, ERR_UNSUPPORTED, "this build has no kernels for %s; %s", chip,
                    override ? "unset HSA_OVERRIDE_GFX_VERSION, or use Vulkan" : "use Vulkan");
    if (code->is_generic && hip->major * 100 + hip->minor < 604)
        return fail(d, ERR_UNSUPPORTED,
                    "%s runs the kernels for %s, which ROCm %d.%d cannot load; install 6.4 or "
                    "later, or use Vulkan",
                    chip, code->target, hip->major, hip->minor);
    return OK;
}

static status identify(const hip_library *hip, int ordinal, device_info *info, amd_code *code,
                       diag *d) {
    *info = (device_info){.backend = &hip_backend,
                          .index = (uint32_t)ordinal,
                          .reserve_bytes = DRIVER_DEVICE_BYTES,
                          .host_bytes = DRIVER_HOST_BYTES + STAGING_SLOTS * STAGING_BYTES};
    snprintf(info->name, sizeof info->name, "ROCm%d", ordinal);
    snprintf(info->driver, sizeof info->driver, "ROCm %d.%d", hip->major, hip->minor);
    hip_properties p = {0};
    int result = hip->properties(&p, ordinal);
    if (result == 0)
        result = hip->address(info->pci_address, sizeof info->pci_address, ordinal);
    TRY(driver_check(&hip->driver, result, "describe a GPU", d));
    p.chip[strcspn(p.chip, ":")] = '\0';
    snprintf(info->description, sizeof info->description, "%.64s, %.24s",
             p.name[0] ? p.name : "AMD GPU", p.chip);
    TRY(find_code(hip, p.chip, code, d));
    info->is_host = p.integrated;
    info->units = (uint32_t)p.units * (code->wave_lanes == 32 ? 2 : 1);
    return OK;
}

static status describe(const hip_library *hip, int ordinal, device_info *info, diag *d) {
    amd_code code;
    TRY(identify(hip, ordinal, info, &code, d));
    size_t free_bytes = 0, total_bytes = 0;
    int result = hip->set_device(ordinal);
    if (result == 0)
        result = hip->driver.memory_info(&free_bytes, &total_bytes);
    TRY(driver_check(&hip->driver, result, "measure free memory", d));
    info->free_bytes = free_bytes;
    info->total_bytes = total_bytes;
    /* One allocation may have 85% of what the runtime takes for the total, or 75% of a small one.
     */
    info->max_block_bytes = total_bytes / MIB * 3 / 4 * MIB;
    budget_for_rocm(info);
    return OK;
}

static status list(device_info *found, uint32_t capacity, uint32_t *count, diag *d) {
    *count = 0;
    const hip_library *hip;
    TRY(hip_load(&hip, d));
    int present = 0;
    TRY(driver_check(&hip->driver, hip->driver.device_count(&present), "count GPUs", d));
    status result = OK;
    for (int ordinal = 0; ordinal < present && *count < capacity; ordinal++) {
        diag why;
        if (describe(hip, ordinal, &found[*count], &why) == OK)
            (*count)++;
        else
            result = fail(d, why.code, "leaving out ROCm%d: %s", ordinal, why.text);
    }
    return result;
}

/* Another runtime than this one may have listed the card, and counted differently. */
static status find_card(const hip_library *hip, const device_info *info, int *ordinal, diag *d) {
    int present = 0;
    TRY(driver_check(&hip->driver, hip->driver.device_count(&present), "count GPUs", d));
    for (int i = 0; i < present; i++) {
        *ordinal = ((int)info->index + i) % present;
        char place[sizeof info->pci_address] = "";
        TRY(driver_check(&hip->driver, hip->address(place, sizeof place, *ordinal),
                         "describe a GPU", d));
        if (strcmp(place, info->pci_address) == 0)
            return OK;
    }
    return fail(d, ERR_DEVICE, "HIP does not see %s (%s); run `keel doctor`", info->name,
                info->description);
}

static status open_device(const device_info *info, device **dev, diag *d) {
    const hip_library *hip;
    TRY(hip_load(&hip, d));
    int ordinal = 0;
    TRY(find_card(hip, info, &ordinal, d));
    device_info seen;
    amd_code code;
    TRY(identify(hip, ordinal, &seen, &code, d));
    const void *const images[N_MODULES] = {code.image};
    TRY(gpu_open(&hip->driver, images, ordinal, dev, d));
    gpu_device *gpu = (gpu_device *)*dev;
    gpu->variants[CHOICE_NO_THIN] = !code.has_matrix_units;
    snprintf(gpu->timing_key, sizeof gpu->timing_key, "%016" PRIx64 " %u %s %s",
             user_cache_hash(code.image, code.bytes), seen.units, seen.driver, seen.description);
    return OK;
}

const backend hip_backend = {
    .name = "ROCm",
    .prepare = hip_prepare,
    .use_driver = hip_use_runtime,
    .list = list,
    .open = open_device,
    GPU_BACKEND_FUNCTIONS,
};

#endif
