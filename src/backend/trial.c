#include "backend/trial.h"

#include "backend/known_answer.h"
#include "base/child.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/watchdog.h"

#include <assert.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#define PATIENCE_SECONDS 6 /* with the default stall deadline */
#define LISTING_TIMES 2    /* a driver may have to boot every card first */

static device_info trusted[MAX_DEVICES];
static uint32_t n_trusted;
static const backend *loaded[MAX_DEVICES];
static uint32_t n_loaded;
static int n_open;

/* Only one back end has several drivers. */
static struct {
    const char *path;
    diag outcome;
} attempts[MAX_DRIVERS];

static bool is_loaded(const backend *b) {
    for (uint32_t i = 0; i < n_loaded; i++) {
        if (loaded[i] == b)
            return true;
    }
    return false;
}

void trial_note_loaded(const backend *b) {
    if (!is_loaded(b) && n_loaded < COUNT(loaded))
        loaded[n_loaded++] = b;
}

void trial_count_open(int change) {
    n_open += change;
}

const diag *trial_outcome(const char *path) {
    for (size_t n = 0; n < MAX_DRIVERS; n++) {
        if (attempts[n].path && strcmp(attempts[n].path, path) == 0)
            return &attempts[n].outcome;
    }
    return NULL;
}

/* A longer stall deadline lengthens it in proportion; a short one is not exceeded. */
int trial_patience_ms(void) {
    uint32_t deadline = watchdog_seconds();
    if (deadline == 0)
        return INT_MAX;
    uint32_t scaled = deadline * PATIENCE_SECONDS / WATCHDOG_SECONDS;
    return 1000 * (int)MAX(scaled, MIN(deadline, PATIENCE_SECONDS));
}

static status call_driver(const backend *b, child_work *work, void *data, size_t bytes, diag *d) {
    if (n_open > 0 || is_loaded(b)) {
        trial_note_loaded(b);
        return work(data, d);
    }
    char who[64];
    snprintf(who, sizeof who, "the %s driver", b->name);
    return child_call(work, data, bytes, trial_patience_ms(), who, d);
}

/* Does something through the driver that is in use, which is number `n`. */
typedef status driver_work(const backend *b, uint32_t n, void *data, diag *d);

/* Goes on with the first driver from number `first` on that can do the work. If none can, the
 * error is the best one's, unless that merely saw no GPU. */
static status with_any_driver(const backend *b, uint32_t first, driver_work *work, void *data,
                              diag *d) {
    if (!b->use_driver)
        return work(b, first, data, d);
    status result = OK;
    for (uint32_t n = first; n < MAX_DRIVERS; n++) {
        const char *path = b->use_driver(n);
        if (!path)
            continue;
        diag *why = &attempts[n].outcome;
        attempts[n].path = path;
        if (work(b, n, data, why) == OK) {
            *why = (diag){0};
            return OK;
        }
        log_debug("%s: %s", path, why->text);
        if (result == OK || (result == ERR_UNSUPPORTED && why->code != ERR_UNSUPPORTED))
            result = fail(d, why->code, "%s (the driver is %s)", why->text, path);
    }
    if (result == OK) /* There is none, which the back end will say. */
        return work(b, first, data, d);
    b->use_driver(first);
    return result;
}

static status list_devices(void *data, diag *d) {
    (void)d;
    device_listing *l = data;
    child_begin_phase(LISTING_TIMES, NULL);
    const backend *b = l->devices[0].backend;
    l->trouble.code = b->list(l->devices, MAX_DEVICES, &l->count, &l->trouble);
    return OK;
}

static status list_through(const backend *b, uint32_t n, void *data, diag *d) {
    device_listing *listing = data;
    *listing = (device_listing){.devices = {{.backend = b}}};
    TRY(call_driver(b, list_devices, listing, sizeof *listing, d));
    for (uint32_t i = 0; i < listing->count; i++) {
        listing->devices[i].needs_trial = true;
        listing->devices[i].driver_index = n;
    }
    if (listing->count > 0)
        return OK;
    *d = listing->trouble;
    return d->code;
}

void trial_list(const backend *b, device_listing *listing) {
    if (b->prepare)
        b->prepare();
    diag d;
    if (with_any_driver(b, 0, list_through, listing, &d) != OK)
        listing->trouble = d;
}

static status check_device(void *data, diag *d) {
    return check_known_answer(data, d);
}

static void warn_of_failures(uint32_t passed) {
    assert(passed < MAX_DRIVERS);
    for (uint32_t n = 0; n < passed; n++) {
        const diag *why = &attempts[n].outcome;
        if (attempts[n].path && why->code != OK && why->code != ERR_UNSUPPORTED)
            log_warn("using %s instead of %s: %.*s", attempts[passed].path, attempts[n].path,
                     (int)strcspn(why->text, ";"), why->text);
    }
}

static status check_through(const backend *b, uint32_t n, void *data, diag *d) {
    TRY(call_driver(b, check_device, data, sizeof(device_info), d));
    warn_of_failures(n);
    return OK;
}

status trial_run(const device_info *info, diag *d) {
    const backend *b = info->backend;
    bool has_its_driver = false; /* A process can load only one. */
    for (uint32_t i = 0; i < n_trusted; i++) {
        if (trusted[i].backend == b && trusted[i].index == info->index)
            return OK;
        has_its_driver |= trusted[i].backend == b;
    }
    uint64_t started = clock_now();
    device_info candidate = *info;
    candidate.needs_trial = false;
    TRY(has_its_driver ? check_through(b, 0, &candidate, d)
                       : with_any_driver(b, info->driver_index, check_through, &candidate, d));
    log_info("%s passed its trial in %.2f s", info->name, (double)(clock_now() - started) / SECOND);
    if (n_trusted < MAX_DEVICES)
        trusted[n_trusted++] = *info;
    return OK;
}
