#include "server/budget.h"

#include "server/wait.h"

#include <assert.h>
#include <string.h>

#define GRAIN 64

status budget_create(budget *b, size_t bytes, diag *d) {
    *b = (budget){0};
    TRY(arena_create(&b->block, bytes / GRAIN * GRAIN, d));
    memset(b->block.base, 0, b->block.capacity); /* Linux only promises pages until then. */
    pthread_mutex_init(&b->lock, NULL);
    pthread_cond_init(&b->changed, NULL);
    return OK;
}

void budget_destroy(budget *b) {
    if (!b->block.base)
        return;
    assert(!b->held && !b->waiting);
    pthread_cond_destroy(&b->changed);
    pthread_mutex_destroy(&b->lock);
    arena_destroy(&b->block);
}

size_t budget_largest(const budget *b) {
    return b->block.capacity / 8 * 7 / GRAIN * GRAIN;
}

bool budget_has_waiters(budget *b) {
    pthread_mutex_lock(&b->lock);
    bool any = b->waiting != NULL;
    pthread_mutex_unlock(&b->lock);
    return any;
}

/* Puts `next` where the list points to `l`. */
static void relink(lease **list, const lease *l, lease *next) {
    while (*list != l)
        list = &(*list)->next;
    *list = next;
}

static void unlink_lease(lease **list, const lease *l) {
    relink(list, l, l->next);
}

/* Moves a waiter into the first gap between the offsets `at` and `end` that is large enough. */
static bool place_within(budget *b, lease *l, size_t at, size_t end) {
    size_t bytes = l->memory.capacity;
    lease **link = &b->held;
    for (; *link; link = &(*link)->next) {
        size_t start = (size_t)((*link)->memory.base - b->block.base);
        if (start >= at + bytes)
            break;
        at = MAX(at, start + (*link)->memory.capacity);
    }
    if (at + bytes > end)
        return false;

    unlink_lease(&b->waiting, l);
    l->memory.base = b->block.base + at;
    l->next = *link;
    *link = l;
    return true;
}

static bool place(budget *b, lease *l) {
    bool small = l->memory.capacity <= b->block.capacity / 32;
    if (small && place_within(b, l, budget_largest(b), b->block.capacity))
        return true;
    size_t spoken_for = b->waiting == l ? 0 : b->waiting->memory.capacity;
    return place_within(b, l, spoken_for, budget_largest(b));
}

/* Locks the budget, and makes `l` its youngest waiter. */
static void lock_and_queue(lease *l, budget *b, size_t bytes) {
    assert(!l->from);
    *l = (lease){.memory.capacity = round_up(MAX(bytes, 1), GRAIN), .from = b};
    pthread_mutex_lock(&b->lock);
    relink(&b->waiting, NULL, l);
}

bool lease_take(lease *l, budget *b, size_t bytes, give_up_fn *give_up, void *context) {
    assert(bytes <= budget_largest(b));
    lock_and_queue(l, b, bytes);
    while (!place(b, l)) {
        if (give_up(context)) {
            unlink_lease(&b->waiting, l);
            *l = (lease){0};
            break;
        }
        wait_at_most(&b->changed, &b->lock, CHECK_INTERVAL_MS * MILLISECOND);
    }
    pthread_cond_broadcast(&b->changed); /* Another waiter may be the oldest now. */
    pthread_mutex_unlock(&b->lock);
    return l->from != NULL;
}

bool lease_try_beyond(lease *l, budget *b, size_t bytes, size_t offset) {
    lock_and_queue(l, b, bytes);
    if (!place_within(b, l, round_up(offset, GRAIN), budget_largest(b))) {
        unlink_lease(&b->waiting, l);
        *l = (lease){0};
    }
    pthread_mutex_unlock(&b->lock);
    return l->from != NULL;
}

void lease_replace(lease *l, lease *by) {
    lease_return(l);
    budget *b = by->from;
    pthread_mutex_lock(&b->lock);
    *l = *by;
    relink(&b->held, by, l);
    pthread_mutex_unlock(&b->lock);
    *by = (lease){0};
}

void lease_return(lease *l) {
    budget *b = l->from;
    if (!b)
        return;
    pthread_mutex_lock(&b->lock);
    unlink_lease(&b->held, l);
    pthread_cond_broadcast(&b->changed);
    pthread_mutex_unlock(&b->lock);
    *l = (lease){0};
}
