/* vulkan_budget ADDRESS FREE_MIB NEED_MIB
 *
 * For an integrated GPU whose Vulkan driver has FREE_MIB, prints the MiB that keel counts as free
 * and as dedicated, and then what it advises for NEED_MIB. */
#include "backend/budget.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    if (argc != 4)
        return 2;
    device_info info = {.is_host = true, .free_bytes = strtoull(argv[2], NULL, 10) * MIB};
    snprintf(info.pci_address, sizeof info.pci_address, "%s", argv[1]);
    budget_for_vulkan(&info);
    char advice[APU_ADVICE_BYTES];
    apu_limit_advice(&info.apu, strtoull(argv[3], NULL, 10) * MIB, advice);
    printf("%" PRIu64 "\n%" PRIu64 "\n%s\n", info.free_bytes / MIB, info.dedicated_bytes / MIB,
           advice);
    return 0;
}
