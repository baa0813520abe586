#include "server/connections.h"

#include "server/http_reply.h"
#include "server/wait.h"

#include <sys/socket.h>

#define WATCH_INTERVAL (250 * MILLISECOND)
#define CROWDED_IDLE_TIME SECOND
#define ARRIVAL_TIME (5 * SECOND) /* the most from announcing a connection to adding it */

/* A request that is arriving holds memory and a place in the queue, so it may not dawdle. */
#define LONGEST_PAUSE (30 * SECOND)
#define SLOWEST_BYTES_PER_SECOND (8 * KIB)

/* A body that is dropped has no place in the queue, so it may be holding a spare connection. It is
 * read only because a client that is still sending would miss the reply. */
#define DROPPING_PAUSE (2 * SECOND) /* and its whole time, when connections are short */
#define DROPPING_TIME (30 * SECOND)

static uint64_t silence_limit(const service *s) {
    uint32_t seconds = s->options.timeout_seconds;
    return seconds ? seconds * SECOND : UINT64_MAX;
}

static uint64_t full_credit(const service *s) {
    uint64_t limit = silence_limit(s);
    return limit == UINT64_MAX ? limit : MIN(limit, LONGEST_PAUSE);
}

static uint64_t time_until(uint64_t due) {
    uint64_t now = clock_now();
    return due > now ? due - now : 0;
}

static void earn_credit(connection *c, size_t bytes) {
    uint64_t earned = bytes * SECOND / SLOWEST_BYTES_PER_SECOND;
    c->credit = MIN(sat_add(c->credit, earned), full_credit(c->request.service));
}

static void cut_off(connection *c, const refusal *why) {
    if (c->due)
        http_reply_interject(c, why);
    c->due = 0;
    c->cut_off = true;
    shutdown(c->socket, SHUT_RDWR); /* Its own thread wakes and cleans up. */
}

static bool has_passed(uint64_t since, uint64_t limit, uint64_t now) {
    return since && sat_add(since, limit) < now;
}

static bool sends_too_slowly(const connection *c, bool crowded, uint64_t now) {
    uint64_t dropping_limit = crowded ? DROPPING_PAUSE : DROPPING_TIME;
    return c->due && (c->due < now || has_passed(c->dropping_since, dropping_limit, now));
}

static void close_slow(const connections *table) {
    static const refusal too_slow = {
        .http_status = 408,
        .message = "the request arrived too slowly; send it again, without a pause"};
    service *s = table->service;
    /* Connections that are only kept alive must not lock out /health. */
    bool crowded = table->open > server_max_jobs(&s->options);
    bool memory_is_short = s->ready && budget_has_waiters(&s->answers);
    uint64_t now = clock_now();
    for (connection *c = table->entries; c < table->entries + table->count; c++) {
        if (c->socket < 0)
            continue;
        uint64_t limit = crowded && !c->busy ? CROWDED_IDLE_TIME : silence_limit(s);
        bool is_silent = has_passed(c->silent_since, limit, now);
        bool holds_others_up = memory_is_short && has_passed(c->reading_due, 0, now);
        if (is_silent || holds_others_up || sends_too_slowly(c, crowded, now))
            cut_off(c, &too_slow);
    }
}

static void *watch(void *context) {
    connections *table = context;
    pthread_mutex_lock(&table->lock);
    while (!table->closing) {
        close_slow(table);
        if (table->open)
            wait_at_most(&table->changed, &table->lock, WATCH_INTERVAL);
        else
            pthread_cond_wait(&table->changed, &table->lock);
    }
    pthread_mutex_unlock(&table->lock);
    return NULL;
}

static void free_table(connections *table) {
    pthread_cond_destroy(&table->has_room);
    pthread_cond_destroy(&table->changed);
    pthread_mutex_destroy(&table->lock);
    arena_destroy(&table->memory);
    *table = (connections){0};
}

status connections_create(connections *table, service *s, diag *d) {
    *table = (connections){.service = s};
    TRY(arena_create(&table->memory, s->options.max_connections * sizeof(connection), d));
    table->count = s->options.max_connections;
    table->entries = arena_array(&table->memory, table->count, sizeof(connection));
    for (uint32_t i = 0; i < table->count; i++)
        table->entries[i].socket = -1;
    pthread_mutex_init(&table->lock, NULL);
    pthread_cond_init(&table->changed, NULL);
    pthread_cond_init(&table->has_room, NULL);
    int error = pthread_create(&table->watcher, NULL, watch, table);
    if (error) {
        free_table(table);
        return fail(d, ERR_MEMORY, "cannot start a thread: %s; raise ulimit -u", strerror(error));
    }
    return OK;
}

void connections_destroy(connections *table) {
    if (!table->entries)
        return;
    pthread_mutex_lock(&table->lock);
    table->closing = true;
    pthread_cond_signal(&table->changed);
    pthread_mutex_unlock(&table->lock);
    pthread_join(table->watcher, NULL);
    free_table(table);
}

/* Coming and going */

bool connections_await_room(connections *table) {
    pthread_mutex_lock(&table->lock);
    if (table->open + table->arriving >= table->count)
        wait_at_most(&table->has_room, &table->lock, CHECK_INTERVAL_MS * MILLISECOND);
    /* The library does not tell of one that it had no memory for. */
    if (clock_now() > table->last_arrival + ARRIVAL_TIME)
        table->arriving = 0;
    bool has_room = table->open + table->arriving < table->count;
    pthread_mutex_unlock(&table->lock);
    return has_room;
}

void connections_announce(connections *table) {
    pthread_mutex_lock(&table->lock);
    table->arriving++;
    table->last_arrival = clock_now();
    pthread_mutex_unlock(&table->lock);
}

connection *connections_add(connections *table, int socket) {
    connection *c = NULL;
    pthread_mutex_lock(&table->lock);
    table->arriving -= table->arriving > 0;
    for (uint32_t i = 0; i < table->count && !c; i++) {
        if (table->entries[i].socket < 0)
            c = &table->entries[i];
    }
    if (c) {
        c->request = (request){.service = table->service, .socket = socket};
        c->socket = socket;
        c->busy = c->cut_off = false;
        c->silent_since = clock_now();
        if (table->open++ == 0)
            pthread_cond_signal(&table->changed);
    }
    pthread_mutex_unlock(&table->lock);
    return c;
}

void connections_remove(connections *table, connection *c) {
    pthread_mutex_lock(&table->lock);
    c->socket = -1;
    c->due = 0;
    table->open--;
    pthread_cond_signal(&table->has_room);
    pthread_mutex_unlock(&table->lock);
}

/* A request's arrival */

void connections_expect_request(connections *table, connection *c) {
    c->credit = full_credit(table->service);
    connections_expect_more(table, c, true);
}

bool connections_take_part(connections *table, connection *c, size_t bytes) {
    pthread_mutex_lock(&table->lock);
    c->credit = time_until(c->due);
    earn_credit(c, bytes);
    c->due = c->silent_since = c->reading_due = 0;
    bool is_in_time = !c->cut_off;
    pthread_mutex_unlock(&table->lock);
    return is_in_time;
}

void connections_expect_more(connections *table, connection *c, bool is_wanted) {
    pthread_mutex_lock(&table->lock);
    uint64_t now = clock_now();
    if (is_wanted)
        c->dropping_since = 0;
    else if (!c->dropping_since)
        c->dropping_since = now;
    c->due = sat_add(now, is_wanted ? c->credit : MIN(c->credit, DROPPING_PAUSE));
    pthread_mutex_unlock(&table->lock);
}

/* Its reply */

void connection_begin_reply(connection *c) {
    c->credit = full_credit(c->request.service);
    connection_expect_reader(c, 0);
}

void connection_make_part(connection *c) {
    c->credit = time_until(c->reading_due);
    c->silent_since = c->reading_due = 0;
}

void connection_expect_reader(connection *c, size_t bytes) {
    earn_credit(c, bytes);
    uint64_t now = clock_now();
    c->silent_since = now;
    c->reading_due = c->request.answer.from ? sat_add(now, c->credit) : 0;
}

/* Stopping */

static bool any_busy(const connections *table) {
    for (uint32_t i = 0; i < table->count; i++) {
        if (table->entries[i].busy)
            return true;
    }
    return false;
}

void connections_drain(connections *table, uint64_t timeout_ns) {
    if (!table->entries)
        return;
    uint64_t until = clock_now() + timeout_ns;
    struct timespec pause = clock_timespec(5 * MILLISECOND);
    while (any_busy(table) && clock_now() < until)
        nanosleep(&pause, NULL);

    static const refusal too_late = {.http_status = 503, .message = SHUTTING_DOWN};
    pthread_mutex_lock(&table->lock);
    for (connection *c = table->entries; c < table->entries + table->count; c++) {
        if (c->due)
            cut_off(c, &too_late);
    }
    pthread_mutex_unlock(&table->lock);
}
