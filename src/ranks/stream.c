/* The streams between rank 0 and the others. */
#include "ranks/job.h"

#include <string.h>

/* Open MPI can only spin or be polled. Each nap is a small part of the wait so far, which bounds
 * both the delay and the work. */
#define NAP_PART 32
#define LONGEST_NAP (20 * MILLISECOND)

/* Never freed, since MPI may still use a message that was given up. */
typedef struct {
    uint8_t out[CHUNK_BYTES], in[CHUNK_BYTES];
    size_t written, received, read;
} stream;

static stream streams[MAX_RANKS];
static const wire *over;

void streams_start(const wire *w) {
    over = w;
    for (uint32_t rank = 0; rank < ranks_count(); rank++) {
        if (is_neighbour(rank))
            memset(&streams[rank], 0, sizeof *streams); /* so that it is really there */
    }
}

static status nap(uint64_t waiting_since, diag *d) {
    TRY(ranks_health(d));
    pause_for(MIN((clock_now() - waiting_since) / NAP_PART + 1, LONGEST_NAP));
    return OK;
}

static status lose(uint32_t rank, diag *d) {
    health_lose(rank);
    return ranks_health(d);
}

static status await_message(uint32_t rank, wire_message m, diag *d) {
    wire_state state;
    for (uint64_t since = clock_now(); (state = over->test(&m)) == WIRE_PENDING;)
        TRY(nap(since, d));
    return state == WIRE_DONE ? OK : lose(rank, d);
}

status ranks_flush(uint32_t to, diag *d) {
    TRY(ranks_health(d));
    stream *s = &streams[to];
    size_t bytes = s->written;
    s->written = 0;
    return bytes > 0 ? await_message(to, over->send(to, WIRE_STREAM, s->out, bytes), d) : OK;
}

status ranks_write(uint32_t to, const void *data, size_t bytes, diag *d) {
    TRY(ranks_health(d));
    stream *s = &streams[to];
    for (size_t done = 0, piece; done < bytes; done += piece) {
        if (s->written == CHUNK_BYTES)
            TRY(ranks_flush(to, d));
        piece = MIN(bytes - done, CHUNK_BYTES - s->written);
        memcpy(s->out + s->written, (const uint8_t *)data + done, piece);
        s->written += piece;
    }
    return OK;
}

/* A large message comes in several turns, so its arrival starts the naps afresh. */
static status refill(uint32_t from, diag *d) {
    TRY(ranks_flush(from, d));
    stream *s = &streams[from];
    size_t bytes = 0;
    wire_state state;
    for (uint64_t since = clock_now();
         (state = over->probe(from, WIRE_STREAM, &bytes)) == WIRE_PENDING;)
        TRY(nap(since, d));
    if (state == WIRE_BROKEN)
        return lose(from, d);
    TRY(await_message(from, over->receive(from, WIRE_STREAM, s->in, CHUNK_BYTES), d));
    s->received = bytes;
    s->read = 0;
    return OK;
}

status ranks_read(uint32_t from, void *out, size_t bytes, diag *d) {
    stream *s = &streams[from];
    for (size_t done = 0, piece; done < bytes; done += piece) {
        if (s->read == s->received)
            TRY(refill(from, d));
        piece = MIN(bytes - done, s->received - s->read);
        memcpy((uint8_t *)out + done, s->in + s->read, piece);
        s->read += piece;
    }
    return OK;
}
