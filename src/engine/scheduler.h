/* scheduler.h: jobs, the slots that they run in, and the thread that makes steps of them.
 *
 * One lock guards all of it. The thread holds it except while a step runs or it sleeps, so a reader
 * that has the lock can take its job away at once: the thread only reaches a job through its slot.
 * Only the thread changes a slot's tokens and pages. */
#ifndef KEEL_ENGINE_SCHEDULER_H
#define KEEL_ENGINE_SCHEDULER_H

#include "base/clock.h"
#include "engine/cache.h"
#include "engine/drafts.h"
#include "engine/sampler.h"
#include "engine/slot_file.h"
#include "engine/snapshots.h"
#include "engine/text_stream.h"
#include "engine/tier.h"
#include "engine/transfers.h"

#include <poll.h>

#define UNREAD_TOKENS 128 /* a job with this many is stalled until half of them are read */
#define PARKED_JOBS 8     /* stalled jobs that can give up their slots at a time */

#define STALL_PATIENCE                                                                             \
    SECOND /* before they do: a reader may only have lost its core for a moment */

typedef struct scheduler scheduler;
typedef struct slot slot;

typedef struct {
    sampled token;
    job_timings timings;
} token_record;

/* Where a job that gave up its slot keeps its prompt and what it has generated. */
typedef struct {
    bool taken;
    token_list tokens;
} parking_place;

/* What a job does to its slot, in place of generating. It lies on the caller's stack. */
typedef struct {
    slot_action action;
    slot_file *file;
    uint32_t tokens;
    bool under_way; /* the thread is at work on it, without the lock */
    atomic_bool given_up;
    status result;
    diag failure;
} errand;

struct job {
    scheduler *owner;
    job *next;             /* in the queue, or among the unused */
    slot *slot;            /* NULL while it waits, and once it has ended */
    parking_place *parked; /* only while it waits for a slot once more */
    int32_t slot_index;
    uint64_t number;
    job_request request;
    errand *errand; /* or NULL */
    sampler_state sampler;
    draft_record drafting;
    job_timings timings;
    uint64_t phase_started; /* the prompt's time, then generation's, count from here */

    /* What the reader has yet to see, in this order. */
    pthread_cond_t *news;
    bool has_start, has_progress;
    job_timings start, progress;
    token_record *unread; /* a ring of UNREAD_TOKENS */
    uint32_t first_unread, n_unread;
    bool stalled;
    uint64_t stalled_at;
    bool ended;
    end_reason reason;
    const diag *error;

    text_stream text;  /* the reader's own */
    text_stream watch; /* the thread's: the same text, to find a stop string without delay */
};

/* Lengths of a sequence at which a snapshot is wanted; 0 for none. */
typedef struct {
    uint32_t known;  /* where its prompt departs from all that were seen before */
    uint32_t branch; /* where a waiting prompt departs from it */
    uint32_t turn;   /* where its prompt's last message begins */
    uint32_t last;   /* where it has one already */
} snapshot_marks;

/* A sequence in the cache. Without a job, it is a prefix that a later one may reuse. */
struct slot {
    job *job;
    token_id *tokens;
    uint32_t n_tokens; /* known; those that the cache lacks have yet to be computed */
    cached_sequence *cached;
    uint64_t last_used;
    slot_report report; /* as of its job's last step */
    bool starved;       /* its job waits for pages */
    bool may_recall;    /* the host may have more of its job's tokens than the cache has */
    bool archived;      /* it has not grown since it went to the host tier */
    snapshot_marks marks;
};

/* A slot's part in the step being run. */
typedef struct {
    slot *slot;
    uint32_t rows; /* of known tokens; the draft's follow them, and all yield logits */
    bool has_output, takes_snapshot;
    draft draft;
    uint32_t draft_goal; /* how far the draft network is to read */
} slot_work;

/* What a slot passes through on its way to or from a file. */
typedef struct {
    uint8_t *item, *part;
} slot_staging;

struct scheduler {
    /* The owner sets these before carving. */
    pipeline *pipeline;
    const tokenizer *tokenizer;
    plan_shape shape;
    model_cache *cache;
    reuse_options reuse;
    uint32_t max_jobs;
    uint32_t n_vocab;
    uint64_t patience; /* STALL_PATIENCE */

    pthread_t thread;
    bool started;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    diag failure; /* once its code is set, it never changes and no job is accepted */
    bool broken;  /* the failure was a device's */

    job *jobs;
    pthread_cond_t *job_news;
    token_record *job_rings;
    char *job_texts;
    struct pollfd *job_clients;
    job *unused;
    job *queue; /* oldest first */

    slot *slots;
    slot **running; /* oldest first */
    uint32_t n_running;
    uint64_t tick; /* orders last_used */
    parking_place parking[PARKED_JOBS];
    uint64_t submitted;
    engine_totals totals;
    snapshot_pool snapshots;
    host_tier tier;
    uint64_t clock; /* of the snapshots */

    /* The thread's own. */
    uint64_t next_parking;    /* when a job whose slot is wanted runs out of patience, or 0 */
    pthread_cond_t **to_wake; /* the news of jobs that got tokens in the last step */
    uint32_t n_to_wake;
    slot_work *work;
    uint32_t n_work;
    step *step;
    float *logits;
    row_leaders *leaders;
    bool by_leaders; /* the step's logits stay on their device */
    sampler sampler;
    drafter drafter;
    transfers transfers;
    slot_staging staging;
};

/* scheduler.c */

void scheduler_carve(scheduler *s, carver *c);
MUST_USE status scheduler_start(scheduler *s, diag *d);
void scheduler_stop(scheduler *s); /* takes one that never started too */

/* jobs.c: what engine.h says of engine_submit, engine_shut_down and engine_health. */

void jobs_carve(scheduler *s, carver *c);
void jobs_init(scheduler *s);
void jobs_destroy(scheduler *s);
MUST_USE status jobs_submit(scheduler *s, const job_request *request, job **submitted, diag *d);
MUST_USE status jobs_submit_errand(scheduler *s, uint32_t slot_index, errand *e, job **submitted,
                                   diag *d);
void jobs_shut_down(scheduler *s);
MUST_USE status jobs_health(scheduler *s, diag *d);

/* Tells readers of their new tokens. That is a system call for each, so the thread puts it off
 * until a GPU has its next step, but not past anything else that takes time. It needs no lock. */
void jobs_wake_readers(scheduler *s);

/* The rest are called with the lock held. */

void job_report_start(job *j);
void job_report_progress(job *j);
void job_report_token(job *j, const sampled *token);
bool job_meets_stop(job *j, token_id token); /* once for each token, in order */
void job_unpark(job *j);
void job_end(job *j, end_reason reason, const diag *error);
void jobs_end_abandoned(scheduler *s);                   /* those whose clients have hung up */
void jobs_break_down(scheduler *s, const diag *failure); /* ends them all, for good */

/* statistics.c */

/* Adds the step in s->work to the totals, before the cache has advanced. */
void count_step(scheduler *s, uint64_t took_ns);

/* slots.c */

/* Turns the slots whose jobs have gone into remembered prefixes. */
void slots_retire(scheduler *s);

/* The idle slot that was used longest ago, among those that hold pages or those that hold none. */
slot *slots_stalest(scheduler *s, bool with_pages);

/* Fills slots from the queue. A stalled job goes back to the queue if another needs its slot. */
void slots_admit(scheduler *s);

/* Frees pages until running[index] can hold all its known tokens. False if it has to wait. */
bool slots_make_room(scheduler *s, uint32_t index);

/* Forgets tokens of a full slot as its job's `shift` says. Those after them are computed again. */
void slots_shift(scheduler *s, slot *place);

/* prefixes.c */

/* Gives an idle slot, `wanted` unless that is NULL, with as much of the prompt as it can reuse; an
 * empty prompt empties it. `*known` gets how much of the prompt some slot had pages for. */
slot *prefix_take(scheduler *s, token_list prompt, slot *wanted, uint32_t *known);

/* True if an older job is computing the beginning of this one's prompt, which it will then keep. */
bool prefix_await(scheduler *s, const job *j);

/* reuse.c. What these copy is only queued, and moves before the next step. */

uint64_t tail_bytes(const scheduler *s, uint32_t window_pages);

/* For a slot's new job, whose first `known` tokens some slot has had. */
void reuse_begin(scheduler *s, slot *place, uint32_t known);

/* Asks for a snapshot at a length that the slot has yet to reach, unless a nearer one is asked for.
 */
void reuse_mark_branch(slot *place, uint32_t length);

/* Shortens a slot's part in a step so that it ends where a snapshot is wanted. */
void reuse_limit_rows(const scheduler *s, slot_work *w);

void reuse_take_snapshot(scheduler *s, slot *place);

/* As snapshots_find; the snapshot then stays in the pool until the next step. */
snapshot_match reuse_find_snapshot(scheduler *s, const token_id *tokens, uint32_t limit);

/* Copies a sequence that is about to lose tokens to the host tier. */
void reuse_archive(scheduler *s, slot *place);

/* Empties a slot, and drops from the host what no other sequence has in common with it. */
void reuse_erase(scheduler *s, slot *place);

/* For a slot with `may_recall` and with room. Either brings back what the host has and clears that
 * flag, or only cuts the sequence, which then needs room again. False: try in the next step. */
bool reuse_recall(scheduler *s, slot *place);

/* outputs.c */

void outputs_plan(scheduler *s);                    /* once the step's work is known */
MUST_USE status outputs_run(scheduler *s, diag *d); /* runs the step; without the lock */

/* Chooses the next token of the slot's job. It may free the lock meanwhile, and gives false if the
 * job has gone by then. */
bool outputs_sample(scheduler *s, slot *place, uint32_t output, sampled *out);

/* drafts.c */

/* Shares the rows that the step has left among its generating slots, and reserves their pages. */
void drafts_deal(scheduler *s);

/* For a job that goes on, after a step that gave it `accepted` tokens of its draft and one more. */
void drafts_learn(const slot_work *w, uint32_t accepted);

/* draft_network.c, if there is one */

bool draft_network_is_near(const scheduler *s, const slot *place); /* enough to draft at once */

/* Both run without the lock. The first comes before the step has its spans: it fills in the drafts
 * that are the network's, and may shorten them. The second comes after the step has run. */
MUST_USE status draft_network_guess(scheduler *s, diag *d);
MUST_USE status draft_network_follow(scheduler *s, diag *d);

/* errands.c */

/* Runs those that have their slots and their pages, and frees the lock meanwhile. True if any. */
bool errands_run(scheduler *s);

/* slot_contents.c, without the lock */

void slot_staging_carve(slot_staging *staging, carver *c, const transfers *t);
MUST_USE status slot_check_contents(const scheduler *s, const slot_file *f, diag *d);
MUST_USE status slot_save(scheduler *s, slot *place, errand *e, diag *d);
MUST_USE status slot_restore(scheduler *s, slot *place, errand *e, diag *d); /* to an empty slot */

#endif
