/* Runs the conformance suite on a device, in a child that is replaced if it dies. */
#include "doctor/exam.h"

#include "backend/check/checks.h"
#include "backend/registry.h"
#include "base/child.h"
#include "base/log.h"

#include <sys/mman.h>

#define MAX_DEATHS 3 /* after which the driver is not worth more waiting */

typedef enum { NOT_RUN, PASSED, FAILED, SKIPPED, OUTCOMES } outcome;

/* In memory that the child shares, so that its death loses nothing. */
typedef struct {
    device_info info;
    op_check checks[MAX_OP_CHECKS];
    outcome outcomes[MAX_OP_CHECKS];
    diag why[MAX_OP_CHECKS];
    size_t count, next;
} ledger;

static size_t choose_checks(const char *part, op_check checks[MAX_OP_CHECKS]) {
    size_t offered = op_checks_list(checks), count = 0;
    for (size_t i = 0; i < offered; i++) {
        if (!part || strcasestr(checks[i].name, part))
            checks[count++] = checks[i];
    }
    return count;
}

status check_name_exists(const char *part, diag *d) {
    op_check checks[MAX_OP_CHECKS];
    if (choose_checks(part, checks) > 0)
        return OK;
    return fail(d, ERR_INPUT,
                "no check has '%.64s' in its name; give an op or a type, such as attention or q4_k",
                part);
}

static status run_checks(void *data, diag *d) {
    ledger *l = *(ledger **)data;
    op_rig *rig = NULL;
    child_begin_phase(WORKING_TIMES, NULL);
    TRY(rig_create(&l->info, &rig, d));
    /* A software driver would take hours over the large cases. */
    bool large = l->info.backend == &cpu_backend || !l->info.only_if_named;
    for (; l->next < l->count; l->next++) {
        child_begin_phase(WORKING_TIMES, NULL);
        status result = op_check_run(rig, &l->checks[l->next], large, &l->why[l->next]);
        outcome failure = result == ERR_UNSUPPORTED ? SKIPPED : FAILED;
        l->outcomes[l->next] = result == OK ? PASSED : failure;
    }
    rig_close(rig);
    return OK;
}

static void run_all(const exam_device *dev, ledger *l) {
    for (int deaths = 0; l->next < l->count && deaths < MAX_DEATHS; deaths++) {
        diag d;
        if (exam_call(dev, run_checks, (void *)&l, sizeof(ledger *), &d) == OK)
            return;
        size_t at = MIN(l->next, l->count - 1); /* It may have died while closing. */
        l->outcomes[at] = FAILED;
        l->why[at] = d;
        l->next = at + 1;
    }
}

static void report_checks(exam *e, exam_device *dev, const ledger *l) {
    int counts[OUTCOMES] = {0};
    json_t *failures = json_array();
    const char *first = NULL;
    for (size_t i = 0; i < l->count; i++) {
        counts[l->outcomes[i]]++;
        if (l->outcomes[i] != FAILED)
            continue;
        first = first ? first : l->checks[i].name;
        json_array_append_new(failures, json_pack("{s:s, s:o}", "name", l->checks[i].name, "why",
                                                  exam_text(e, "%s", l->why[i].text)));
    }
    json_object_set_new(dev->entry, "checks",
                        json_pack("{s:i, s:i, s:i, s:i, s:o}", "passed", counts[PASSED], "failed",
                                  counts[FAILED], "skipped", counts[SKIPPED], "not_run",
                                  counts[NOT_RUN], "failures", failures));
    dev->sound = !first;
    if (first)
        exam_problem(e, "kernels",
                     "%s failed %d of %zu checks; use another device, update its driver, and "
                     "please report this. `keel doctor -dev %s --only %s` repeats the first",
                     dev->info.name, counts[FAILED], l->count, dev->info.name, first);
}

void examine_kernels(exam *e, exam_device *dev) {
    ledger *l = mmap(NULL, sizeof *l, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (l == MAP_FAILED) {
        exam_problem(e, "memory", "no memory to check %s in; free some", dev->info.name);
        return;
    }
    l->info = dev->info;
    l->count = choose_checks(e->options->only, l->checks);
    log_info("%s: running %zu checks against the reference", dev->info.name, l->count);
    run_all(dev, l);
    report_checks(e, dev, l);
    munmap(l, sizeof *l);
}
