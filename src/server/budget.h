/* budget.h: a fixed block of memory that threads borrow parts of, waiting their turn.
 *
 * The oldest waiter has first call on the start of the block. Others may pass it, but only into the
 * room beyond, so it is never starved. The last eighth is kept for small leases, so that they do
 * not queue behind large ones. */
#ifndef KEEL_SERVER_BUDGET_H
#define KEEL_SERVER_BUDGET_H

#include "base/arena.h"

#include <pthread.h>

typedef struct budget budget;

/* Zeroed when it holds nothing. It must not move while it is held. */
typedef struct lease {
    arena memory;
    budget *from;
    struct lease *next;
} lease;

struct budget {
    arena block;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    lease *held;    /* by address */
    lease *waiting; /* oldest first */
};

/* Takes the memory and touches it. A zeroed or failed budget may be destroyed too. */
MUST_USE status budget_create(budget *b, size_t bytes, diag *d);
void budget_destroy(budget *b);

/* The most that one lease may hold. */
size_t budget_largest(const budget *b);

bool budget_has_waiters(budget *b);

/* Asked a few times a second whether a wait has lost its point. */
typedef bool give_up_fn(void *context);

/* Waits for `bytes`, at most budget_largest. False if it gave up. To rule out deadlock, a thread
 * holds one lease of a budget at most, and all threads take from budgets in the same order. */
MUST_USE bool lease_take(lease *l, budget *b, size_t bytes, give_up_fn *give_up, void *context);
void lease_return(lease *l); /* takes an empty one too */

/* Takes room past `offset` if there is some now. If no lease_take of this budget asks for more than
 * `offset` bytes, such a lease is in no waiter's way, so its holder may wait for a second. */
MUST_USE bool lease_try_beyond(lease *l, budget *b, size_t bytes, size_t offset);

/* Returns `l`, and moves `by` into it. */
void lease_replace(lease *l, lease *by);

#endif
