/* The weights are read in the file's order, whatever the order of the ops, so that the disk sees
 * one long run of large reads. */
#include "engine/loader.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/watchdog.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#define PIECE_BYTES (16 * MIB) /* between two looks at the clock and at `cancel` */
#define REPORT_INTERVAL (2 * SECOND)

/* One buffer on one device. */
typedef struct {
    uint64_t position; /* in the file */
    buffer_id id;
    uint32_t stage; /* the first there that uses it */
} weight;

typedef struct {
    model model;          /* the caller's, but reading through `file` */
    const gguf *original; /* the model's file or the draft model's, whose turn it is */
    gguf *file;
    pipeline *pipeline;
    const atomic_bool *cancel;
    weight *weights;
    size_t n_weights;
    buffer_id matrix; /* the one being read */
    void *vector;     /* room for the widest */
    uint64_t done_bytes, total_bytes;
    uint64_t started, reported;
} loader;

static void count_read(const model *m, buffer_id id, read_ahead_limits *limits) {
    const buffer *b = &m->program.buffers[id];
    const buffer_source *source = &m->sources[id];
    if (!buffer_is_weight(b) || !source->tensor)
        return;
    bool is_matrix = b->role == BUFFER_MATRIX;
    limits->bytes += is_matrix ? buffer_bytes(b) : source->tensor->bytes;
    for (const row_map *map = source->maps; map < source->maps + MAX_ROW_MAPS; map++)
        limits->ranges += is_matrix ? map->runs : 1;
}

/* As if every op were on a device of its own. */
static read_ahead_limits count_reads(const model *m) {
    read_ahead_limits limits = {.files = gguf_shard_count(m->file)};
    if (m->draft.file)
        limits.files = MAX(limits.files, gguf_shard_count(m->draft.file));
    for (uint32_t i = 0; i < m->program.n_ops; i++) {
        buffer_use uses[MAX_USES];
        for (uint32_t n = op_uses(&m->program.ops[i], uses); n-- > 0;)
            count_read(m, uses[n].id, &limits);
    }
    return limits;
}

static uint64_t widest_vector_bytes(const program *p) {
    uint64_t bytes = 0;
    for (buffer_id id = 1; id < p->n_buffers; id++) {
        if (p->buffers[id].role == BUFFER_VECTOR)
            bytes = MAX(bytes, buffer_bytes(&p->buffers[id]));
    }
    return bytes;
}

static uint64_t list_bytes(const program *p) {
    uint64_t weights = (uint64_t)p->n_ops * MAX_USES * sizeof(weight);
    return widest_vector_bytes(p) + weights + p->n_buffers * sizeof(uint32_t) + KIB;
}

uint64_t loader_host_bytes(const model *m) {
    return list_bytes(&m->program) + read_ahead_host_bytes(count_reads(m));
}

/* `listed` has a bit for each device that has the buffer, since ops may share one. */
static void list_stage(loader *l, uint32_t index, uint32_t *listed) {
    const program *code = &l->pipeline->plan->program;
    const plan_stage *s = &l->pipeline->plan->stages[index];
    for (uint32_t i = 0; i < s->stage.n_ops; i++) {
        buffer_use uses[MAX_USES];
        uint32_t n_uses = op_uses(&code->ops[s->stage.first_op + i], uses);
        for (uint32_t u = 0; u < n_uses; u++) {
            buffer_id id = uses[u].id;
            const buffer *b = &code->buffers[id];
            if (!buffer_is_weight(b) || model_file_of(&l->model, id) != l->original ||
                (listed[id] & 1u << s->device))
                continue;
            listed[id] |= 1u << s->device;
            const gguf_tensor *t = l->model.sources[id].tensor;
            l->weights[l->n_weights++] = (weight){t ? t->offset : 0, id, index};
            l->total_bytes += b->role == BUFFER_MATRIX ? buffer_bytes(b) : 0;
        }
    }
}

static int by_position(const void *left, const void *right) {
    const weight *a = left, *b = right;
    if (a->position != b->position)
        return a->position < b->position ? -1 : 1;
    return (a->id > b->id) - (a->id < b->id);
}

static void list_weights(loader *l, arena *memory) {
    const program *code = &l->model.program;
    l->vector = arena_alloc(memory, widest_vector_bytes(code));
    l->weights = arena_array(memory, code->n_ops, MAX_USES * sizeof(weight));
    uint32_t *listed = arena_array(memory, code->n_buffers, sizeof *listed);
    const plan *layout = l->pipeline->plan;
    for (uint32_t i = 0; i < layout->n_stages; i++) {
        if (layout->stages[i].device < PLAN_PEER) /* Other ranks read their own. */
            list_stage(l, i, listed);
    }
    qsort(l->weights, l->n_weights, sizeof(weight), by_position);
}

static void announce(const loader *l, buffer_id id) {
    const buffer *b = &l->model.program.buffers[id];
    const buffer_source *source = &l->model.sources[id];
    if (!source->tensor)
        return;
    if (b->role == BUFFER_VECTOR) {
        gguf_announce(l->file, source->tensor, 0, source->tensor->bytes);
        return;
    }
    uint64_t row_bytes = buffer_row_bytes(b);
    for (const row_map *map = source->maps; map < source->maps + MAX_ROW_MAPS; map++) {
        for (uint64_t run = 0; run < map->runs; run++)
            gguf_announce(l->file, source->tensor, (map->first + run * map->stride) * row_bytes,
                          map->run * row_bytes);
    }
}

static double bytes_per_second(const loader *l, uint64_t now) {
    return (double)l->done_bytes * SECOND / (double)MAX(now - l->started, 1);
}

static void report_progress(loader *l) {
    uint64_t now = clock_now();
    if (now - l->reported < REPORT_INTERVAL || l->done_bytes >= l->total_bytes)
        return;
    l->reported = now;
    double rate = bytes_per_second(l, now);
    log_info("loading: %.0f%% of %.0f MiB at %.0f MiB/s, %.0f s left",
             100.0 * (double)l->done_bytes / (double)l->total_bytes, (double)l->total_bytes / MIB,
             rate / MIB, (double)(l->total_bytes - l->done_bytes) / rate);
}

static status read_pieces(loader *l, uint64_t offset, char *out, size_t bytes, diag *d) {
    for (size_t at = 0; at < bytes; at += PIECE_BYTES) {
        TRY(check_cancel(l->cancel, d));
        size_t piece = MIN(bytes - at, PIECE_BYTES);
        TRY(model_read_matrix(&l->model, l->matrix, offset + at, out + at, piece, d));
        l->done_bytes += piece;
        report_progress(l);
    }
    return OK;
}

/* A device calls this, and is not to blame for the time it takes. The reads have their own watch.
 */
static status read_matrix(void *context, uint64_t offset, void *out, size_t bytes, diag *d) {
    watch outer = watch_pause();
    status result = read_pieces(context, offset, out, bytes, d);
    watch_end(outer);
    return result;
}

static status load_weight(loader *l, const weight *w, diag *d) {
    runner *r = l->pipeline->runners[w->stage];
    const buffer *b = &l->model.program.buffers[w->id];
    if (b->role == BUFFER_MATRIX) {
        l->matrix = w->id;
        return runner_write(r, w->id, b->rows, (byte_source){read_matrix, l}, d);
    }
    TRY(model_read_vector(&l->model, w->id, l->vector, d));
    return runner_write(r, w->id, 1, memory_source(l->vector), d);
}

static status stream_weights(loader *l, read_ahead *ahead, diag *d) {
    TRY(gguf_through(l->original, ahead, &l->file, d));
    l->model.file = l->model.draft.file = l->file;
    for (size_t i = 0; i < l->n_weights; i++)
        announce(l, l->weights[i].id);
    l->started = l->reported = clock_now();
    TRY(read_ahead_start(ahead, d));
    for (size_t i = 0; i < l->n_weights; i++)
        TRY(load_weight(l, &l->weights[i], d));
    TRY(pipeline_wait(l->pipeline, d));
    uint64_t now = clock_now();
    log_info("read %.0f MiB of weights in %.2f s, at %.0f MiB/s", (double)l->total_bytes / MIB,
             (double)(now - l->started) / SECOND, bytes_per_second(l, now) / MIB);
    return OK;
}

/* Planned memory is resident by now. MCL_ONFAULT keeps what is only reserved from becoming so. */
static void lock_memory(void) {
    if (mlockall(MCL_CURRENT | MCL_ONFAULT) != 0)
        log_warn("--mlock cannot keep memory out of swap: %s; run `ulimit -l unlimited` first",
                 strerror(errno));
}

static status load_file(loader l, const gguf *file, read_mode reads, diag *d) {
    const model *m = &l.model;
    l.original = file;
    arena memory;
    TRY(arena_create(&memory, list_bytes(&m->program), d));
    list_weights(&l, &memory);
    read_ahead *ahead = NULL;
    status result = read_ahead_open(count_reads(m), reads, &ahead, d);
    if (result == OK)
        result = stream_weights(&l, ahead, d);
    gguf_close(l.file);
    read_ahead_close(ahead);
    arena_destroy(&memory);
    return result;
}

status load_weights(pipeline *p, const model *m, loading_options options, const atomic_bool *cancel,
                    diag *d) {
    loader l = {.model = *m, .pipeline = p, .cancel = cancel};
    TRY(load_file(l, m->file, options.reads, d));
    if (m->draft.file && m->draft.file != m->file)
        TRY(load_file(l, m->draft.file, options.reads, d));
    if (options.lock)
        lock_memory();
    return OK;
}
