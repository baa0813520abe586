/* slots.c: GET /slots, and POST /slots/ID?action=save, restore or erase. */
#include "server/fields.h"
#include "server/report.h"
#include "server/routes.h"

#include "base/clock.h"
#include "base/log.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

/* Listing */

static void write_slot_job(writer *w, const slot_report *slot) {
    const job_timings *t = &slot->timings;
    write_int(w, "id_task", (int64_t)slot->job_number);
    write_int(w, "n_prompt_tokens_processed", t->prompt);
    write_int(w, "n_prompt_tokens_cache", t->cached);
    begin_object(w, "params");
    write_sampling(w, &slot->sampling);
    write_limits(w, slot->max_tokens, &slot->shift);
    end_object(w);
    begin_array(w, "next_token");
    begin_object(w, NULL);
    write_bool(w, "has_next_token", slot->busy);
    bool is_limited = slot->busy && slot->max_tokens >= 0;
    write_int(w, "n_remain", is_limited ? slot->max_tokens - (int64_t)t->generated : -1);
    write_int(w, "n_decoded", slot->busy ? t->generated : 0);
    end_object(w);
    end_array(w);
}

static void write_slots(const request *r, const void *subject, writer *w) {
    const slot_report *slots = subject;
    const memory_plan *plan = &r->service->info->plan;
    begin_array(w, NULL);
    for (uint32_t i = 0; i < plan->slots; i++) {
        begin_object(w, NULL);
        write_int(w, "id", i);
        write_int(w, "n_ctx", plan->slot_context);
        write_bool(w, "speculative", plan->drafts.ngram_tokens + plan->drafts.network_tokens > 0);
        write_bool(w, "is_processing", slots[i].busy);
        write_int(w, "n_prompt_tokens", slots[i].tokens);
        if (slots[i].job_number > 0)
            write_slot_job(w, &slots[i]);
        end_object(w);
    }
    end_array(w);
}

status handle_slots(request *r, const json_t *body, diag *d) {
    (void)body;
    const service *s = r->service;
    if (!s->options.lists_slots) {
        request_refuse(r, 501, "This server does not list its slots; start it without --no-slots");
        return OK;
    }
    slot_report slots[ENGINE_MAX_SLOTS]; /* taken once, since a reply is written twice */
    bool any_idle = false;
    for (uint32_t i = 0; i < s->info->plan.slots; i++) {
        engine_report_slot(s->model.engine, i, &slots[i]);
        any_idle |= !slots[i].busy;
    }
    if (request_switch(r, "fail_on_no_slot", false) && !any_idle)
        return fail(d, ERR_FULL, "no slot available");
    return request_reply(r, write_slots, slots, d);
}

/* Acting */

/* llama-server's words for an action and for what came of it. */
typedef struct {
    const char *name, *tokens, *bytes, *time;
} action_words;

static const action_words actions[] = {
    [SLOT_SAVE] = {"save", "n_saved", "n_written", "save_ms"},
    [SLOT_RESTORE] = {"restore", "n_restored", "n_read", "restore_ms"},
    [SLOT_ERASE] = {"erase", "n_erased", NULL, NULL},
};

typedef struct {
    feed feed; /* so that it waits for its slot without the memory for parsing */
    request *request;
    slot_request asked;
    slot_result result;
    uint64_t took_ns;
    char path[PATH_MAX];
} slot_task;

static void write_result(const request *r, const void *subject, writer *w) {
    (void)r;
    const slot_task *t = subject;
    const action_words *words = &actions[t->asked.action];
    begin_object(w, NULL);
    write_int(w, "id_slot", t->asked.slot);
    write_int(w, words->tokens, t->result.tokens);
    if (words->bytes) {
        write_text(w, "filename", basename(t->path));
        write_int(w, words->bytes, (int64_t)t->result.bytes);
        begin_object(w, "timings");
        write_real(w, words->time, (double)t->took_ns / MILLISECOND);
        end_object(w);
    }
    end_object(w);
}

static status check_client(void *context, diag *d) {
    return request_check(context, d);
}

static status act(feed *f, diag *d) {
    slot_task *t = (slot_task *)f;
    request *r = t->request;
    r->feed = NULL; /* The reply comes whole. */
    uint64_t began = clock_now();
    TRY(engine_slot_act(r->service->model.engine, &t->asked, &t->result, d));
    t->took_ns = clock_now() - began;
    log_info("slot %u: %s, %u tokens", t->asked.slot, actions[t->asked.action].name,
             t->result.tokens);
    return request_reply(r, write_result, t, d);
}

static status read_slot(const request *r, uint32_t *slot, diag *d) {
    uint32_t slots = r->service->info->plan.slots;
    unsigned long number = strtoul(r->rest, NULL, 10);
    if (!*r->rest || r->rest[strspn(r->rest, "0123456789")] || number >= slots)
        return fail(d, ERR_INPUT, "there is no slot '%.20s'; use an id from 0 to %u", r->rest,
                    slots - 1);
    *slot = (uint32_t)number;
    return OK;
}

static status read_action(const request *r, slot_action *action, diag *d) {
    const char *name = request_query(r, "action");
    for (size_t i = 0; name && i < COUNT(actions); i++) {
        *action = (slot_action)i;
        if (strcmp(name, actions[i].name) == 0)
            return OK;
    }
    return fail(d, ERR_INPUT, "add ?action=save, ?action=restore or ?action=erase to the URL");
}

static bool is_plain_name(str name) {
    for (size_t i = 0; i < name.length; i++) {
        unsigned char c = (unsigned char)name.data[i];
        if (c < ' ' || c == 0x7f || c == '/' || c == '\\')
            return false;
    }
    return name.length > 0 && name.length <= NAME_MAX && name.data[0] != '.';
}

static status read_path(const request *r, const json_t *body, char path[PATH_MAX], diag *d) {
    fields f = {.object = body, .d = d};
    str name = {"", 0};
    if (!field_string(&f, "filename", &name) || !is_plain_name(name))
        field_wrong(&f, "filename", "a name of up to 255 bytes, with no slash and no dot first",
                    field_value(&f, "filename"));
    TRY(f.status);
    const char *folder = r->service->options.slot_folder;
    if (snprintf(path, PATH_MAX, "%s/%.*s", folder, STR_ARG(name)) >= PATH_MAX)
        return fail(d, ERR_INPUT, "'filename' makes the file's path too long; shorten it");
    return OK;
}

status handle_slot_action(request *r, const json_t *body, diag *d) {
    slot_task draft = {.feed.begin = act, .request = r};
    draft.asked = (slot_request){.check = check_client, .context = r};
    TRY(read_slot(r, &draft.asked.slot, d));
    TRY(read_action(r, &draft.asked.action, d));
    if (draft.asked.action != SLOT_ERASE && !r->service->options.slot_folder) {
        request_refuse(
            r, 501, "This server does not save or restore slots; start it with --slot-save-path");
        return OK;
    }
    if (draft.asked.action != SLOT_ERASE)
        TRY(read_path(r, body, draft.path, d));
    TRY(request_borrow(r, &r->answer, &r->service->answers, round_up(sizeof draft, 16), d));
    slot_task *t = arena_alloc(&r->answer.memory, sizeof *t);
    *t = draft;
    t->asked.path = t->path;
    r->feed = &t->feed;
    return OK;
}
