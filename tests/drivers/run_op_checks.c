/* run_op_checks DEVICE [CHECK...]: compares a device's ops with the reference, in this process.
 * Without names it runs every check. */
#include "backend/check/checks.h"
#include "backend/registry.h"
#include "base/clock.h"

#include <stdio.h>
#include <string.h>

static bool is_wanted(const char *name, int count, char **wanted) {
    for (int i = 0; i < count; i++) {
        if (strcmp(wanted[i], name) == 0)
            return true;
    }
    return count == 0;
}

static status open_rig(const char *name, op_rig **rig, diag *d) {
    device_info found[MAX_DEVICES];
    uint32_t count = device_list(found, name);
    for (device_info *info = found; info < found + count; info++) {
        info->needs_trial = false; /* which would say less about a wrong kernel */
        if (strcmp(info->name, name) == 0)
            return rig_create(info, rig, d);
    }
    const char *why = device_why_absent(name);
    return fail(d, ERR_DEVICE, "there is no %s: %s", name, why ? why : "no driver lists it");
}

int main(int argc, char **argv) {
    op_rig *rig = NULL;
    diag d = {.text = "usage: run_op_checks DEVICE [CHECK...]"};
    if (argc < 2 || open_rig(argv[1], &rig, &d) != OK) {
        fprintf(stderr, "%s\n", d.text);
        return 2;
    }
    static op_check checks[MAX_OP_CHECKS];
    size_t count = op_checks_list(checks), failures = 0;
    for (const op_check *check = checks; check < checks + count; check++) {
        if (!is_wanted(check->name, argc - 2, argv + 2))
            continue;
        uint64_t began = clock_now();
        if (op_check_run(rig, check, false, &d) == OK) {
            printf("passed %s in %.1f s\n", check->name, (double)(clock_now() - began) / SECOND);
        } else {
            printf("failed %s: %s\n", check->name, d.text);
            failures++;
        }
        fflush(stdout);
    }
    rig_close(rig);
    return failures > 0;
}
