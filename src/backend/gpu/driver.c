#include "backend/gpu/driver.h"

#include <dlfcn.h>
#include <string.h>

bool driver_find(void *library, const char *symbol, void *field) {
    void *function = dlsym(library, symbol);
    memcpy(field, (const void *)&function, sizeof function);
    return function != NULL;
}

/* After one of these the context is dead, whichever call happened to report it. */
static bool means_lost(int result) {
    return result == GPU_BAD_MEMORY || result == GPU_BAD_ADDRESS || result == GPU_TIMED_OUT ||
           (result >= GPU_FIRST_KERNEL_FAULT && result <= GPU_LAST_KERNEL_FAULT);
}

status driver_check(const gpu_driver *driver, int result, const char *doing, diag *d) {
    if (result == 0)
        return OK;
    const char *text = NULL;
    if (driver->error_text(result, &text) != 0 || !text)
        text = "an unknown error";
    if (result == GPU_OUT_OF_MEMORY)
        return fail(
            d, ERR_MEMORY,
            "%s could not %s: %s; close other programs that use the GPU, or lower -c or -ngl",
            driver->name, doing, text);
    if (means_lost(result))
        return fail(d, ERR_DEVICE,
                    "%s lost the GPU and could not %s: %s (%d); see dmesg, and start keel again",
                    driver->name, doing, text, result);
    return fail(
        d, ERR_DEVICE,
        "%s could not %s: %s (%d); check the GPU's driver, or run on the CPU with -dev none",
        driver->name, doing, text, result);
}
