/* job_crowd.h: clients on threads of their own, who all use one engine at once. */
#ifndef KEEL_TESTS_SUPPORT_JOB_CROWD_H
#define KEEL_TESTS_SUPPORT_JOB_CROWD_H

#include "support/job_rig.h"

#define CROWD_MAX_CLIENTS 6
#define CROWD_MAX_REQUESTS 10

typedef struct {
    uint32_t clients, requests; /* the second for each client */
    uint32_t families;          /* of prompts that begin alike */
    uint32_t answer_tokens;     /* each answer has fewer */
    const char *slot_path; /* if given, clients name some of 4 slots, and save and restore them */
} crowd;

typedef struct {
    uint32_t finished; /* One reader in four hangs up. */
    uint32_t reused;   /* some of their prompts */
} crowd_counts;

/* Fails the test unless each finished answer is the one that its request gets alone. */
crowd_counts crowd_run(engine *e, crowd shape);

#endif
