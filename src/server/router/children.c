#include "server/router/children.h"

#include "base/clock.h"
#include "base/log.h"

#include <poll.h>
#include <sys/eventfd.h>

#define TEND_MS 200
#define DYING_MS 5 /* once its log has closed, a process is about to end */
#define LAST_PATIENCE (900 * MILLISECOND)

status children_start(children *all, const process_setup *setup, child **started, diag *d) {
    child *c = all->items;
    while (c < all->items + all->count && c->process.pid)
        c++;
    if (c == all->items + COUNT(all->items))
        return fail(d, ERR_DEVICE, "too many processes have failed to exit; see dmesg");
    if (c < all->items + all->count)
        process_close(&c->process);
    else
        all->count++;
    *c = (child){0};
    *started = c;
    return process_start(&c->process, setup, d);
}

void children_adopt(children *all, child *c, roster_entry *m, const routed_report *report,
                    const upstream_address *address) {
    c->model = m;
    c->devices = ledger_add(&all->ledger, &report->plan);
    pthread_mutex_lock(&all->roster->lock);
    m->state = MODEL_LOADED;
    m->asleep = false;
    m->last_used = clock_now();
    m->report = *report;
    m->address = *address;
    roster_update(all->roster, m);
    pthread_mutex_unlock(&all->roster->lock);
}

void children_unload(children *all, child *c) {
    c->model->state = MODEL_STOPPING;
    roster_update(all->roster, c->model);
    process_stop(&c->process, c->stop_ns);
}

static void note_exit(children *all, child *c) {
    roster_entry *m = c->model;
    c->model = NULL;
    ledger_remove(&all->ledger, &m->report.plan);
    if (m->state == MODEL_STOPPING) {
        roster_unloaded(all->roster, m, NULL, 0);
        return;
    }
    diag failure;
    diag_set(&failure, ERR_DEVICE, "model '%.100s' stopped: %s", m->name, c->process.cause.text);
    log_error("%s", failure.text);
    roster_unloaded(all->roster, m, &failure, c->process.exit_code);
}

static void tend_model(children *all, child *c) {
    roster_entry *m = c->model;
    if (!c->process.pid) {
        note_exit(all, c);
    } else if (m->state != MODEL_LOADED || m->users) {
        return;
    } else if (m->must_stop) {
        log_info("unloading '%s'", m->name);
        children_unload(all, c);
    } else if (m->offer->sleep_seconds &&
               clock_now() - m->last_used > m->offer->sleep_seconds * SECOND) {
        log_info("unloading '%s' until it is asked for again", m->name);
        m->asleep = true;
        children_unload(all, c);
    }
}

static void wait_for_news(const children *all) {
    struct pollfd files[1 + 2 * COUNT(all->items)];
    nfds_t count = 0;
    int timeout_ms = TEND_MS;
    files[count++] = (struct pollfd){.fd = all->roster->doorbell, .events = POLLIN};
    for (const child *c = all->items; c < all->items + all->count; c++) {
        const process *p = &c->process;
        if (!p->pid)
            continue;
        files[count++] = (struct pollfd){.fd = p->log, .events = POLLIN};
        if (!p->is_quiet && !p->kill_at)
            files[count++] = (struct pollfd){.fd = p->report, .events = POLLIN};
        if (p->log < 0)
            timeout_ms = DYING_MS;
    }
    poll(files, count, timeout_ms);
    eventfd_t rings;
    eventfd_read(all->roster->doorbell, &rings);
}

void children_tend(children *all) {
    wait_for_news(all);
    for (child *c = all->items; c < all->items + all->count; c++) {
        process_tend(&c->process);
        if (!c->model)
            continue;
        pthread_mutex_lock(&all->roster->lock);
        tend_model(all, c);
        pthread_mutex_unlock(&all->roster->lock);
    }
}

static bool any_runs(const children *all) {
    for (const child *c = all->items; c < all->items + all->count; c++) {
        if (c->process.pid)
            return true;
    }
    return false;
}

void children_signal_all(children *all) {
    for (child *c = all->items; c < all->items + all->count; c++) {
        c->model = NULL;
        process_stop(&c->process, LAST_PATIENCE);
    }
}

void children_stop_all(children *all) {
    children_signal_all(all);
    uint64_t deadline = clock_now() + LAST_PATIENCE + 2 * (TEND_MS * MILLISECOND);
    while (any_runs(all) && clock_now() < deadline)
        children_tend(all);
    for (child *c = all->items; c < all->items + all->count; c++)
        process_close(&c->process);
}
