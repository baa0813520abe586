/* Saving, restoring and erasing a slot. An errand is a job, so it waits for its slot and for pages
 * in its turn. What is slow and needs no device, checking a file and syncing one, is left to the
 * caller's thread. */
#include "engine/core.h"

#include <assert.h>

#define CHECK_INTERVAL (100 * MILLISECOND)

/* The thread's side */

/* One that needs pages comes last, since it could take those of a slot that is to be saved. */
static slot *next_ready(scheduler *s) {
    for (uint32_t i = 0; i < s->n_running; i++) {
        const errand *e = s->running[i]->job->errand;
        if (e && (e->action != SLOT_RESTORE || e->tokens == 0))
            return s->running[i];
    }
    for (uint32_t i = 0; i < s->n_running; i++) {
        if (s->running[i]->job->errand)
            return slots_make_room(s, i) ? s->running[i] : NULL;
    }
    return NULL;
}

static status move_contents(scheduler *s, slot *place, errand *e, diag *d) {
    TRY(transfers_run(&s->transfers, d));
    return e->action == SLOT_SAVE ? slot_save(s, place, e, d) : slot_restore(s, place, e, d);
}

static void run(scheduler *s, slot *place) {
    job *j = place->job;
    errand *e = j->errand;
    if (e->action == SLOT_ERASE) {
        e->tokens = cached_length(place->cached);
        reuse_erase(s, place);
    } else {
        e->under_way = true;
        pthread_mutex_unlock(&s->lock);
        e->result = move_contents(s, place, e, &e->failure);
        pthread_mutex_lock(&s->lock);
        e->under_way = false;
        if (s->transfers.failure.code != OK)
            jobs_break_down(s, &s->transfers.failure);
    }
    job_end(j, END_MAX_TOKENS, e->result == OK ? NULL : &e->failure);
}

bool errands_run(scheduler *s) {
    bool any = false;
    for (slot *place = next_ready(s); place; place = next_ready(s)) {
        jobs_wake_readers(s);
        run(s, place);
        slots_retire(s);
        any = true;
    }
    return any;
}

/* The caller's side */

/* Once the thread is at work on an errand, it has the caller's memory, and must be waited for. */
static status await(job *j, const slot_request *request, diag *d) {
    scheduler *s = j->owner;
    errand *e = j->errand;
    status result = OK;
    pthread_mutex_lock(&s->lock);
    while (e->under_way || (!j->ended && result == OK)) {
        struct timespec deadline = clock_timespec(clock_now() + CHECK_INTERVAL);
        pthread_cond_timedwait(j->news, &s->lock, &deadline);
        if (result == OK && !j->ended && request->check)
            result = request->check(request->context, d);
        e->given_up = result != OK || s->failure.code != OK;
    }
    if (result == OK && j->error) {
        *d = *j->error;
        result = d->code;
    }
    job_end(j, END_ERROR, NULL);
    pthread_mutex_unlock(&s->lock);
    job_release(j);
    return result;
}

static status open_file(engine *e, const slot_request *request, slot_file *f, diag *d) {
    assert(e->options.reuse.slot_files);
    slot_identity ours;
    TRY(slot_identify(e, &ours, d));
    if (request->action == SLOT_SAVE)
        return slot_file_create(f, request->path, &ours, d);
    TRY(slot_file_open(f, request->path, &ours, request, d));
    return slot_check_contents(&e->host.scheduler, f, d);
}

static status act(engine *e, const slot_request *request, errand *task, diag *d) {
    if (request->action != SLOT_ERASE)
        TRY(open_file(e, request, task->file, d));
    task->tokens = task->file->header.n_tokens;
    job *j = NULL;
    TRY(jobs_submit_errand(&e->host.scheduler, request->slot, task, &j, d));
    TRY(await(j, request, d));
    return request->action == SLOT_SAVE ? slot_file_commit(task->file, d) : OK;
}

status engine_slot_act(engine *e, const slot_request *request, slot_result *out, diag *d) {
    assert(e->options.max_jobs > 0 && request->slot < e->plan.shape.slots);
    slot_file file = {0};
    errand task = {.action = request->action, .file = &file};
    status result = act(e, request, &task, d);
    *out = (slot_result){.tokens = task.tokens, .bytes = file.offset};
    slot_file_close(&file);
    return result;
}
