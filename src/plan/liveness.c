/* Activations and streamed weights share memory: a buffer's bytes are free again after the last op
 * that uses it. */
#include "plan/layout.h"

#include <string.h>

typedef struct {
    plan *plan;
    plan_device *device;
    buffer_id *alive; /* in the order of their offsets */
    uint32_t n_alive;
    uint64_t bytes;
} row_pool;

static uint64_t padded_bytes(const row_pool *pool, buffer_id id) {
    const buffer *b = &pool->plan->buffers[id];
    return round_up(pool->device->info.backend->buffer_bytes(b), DEVICE_ALIGN);
}

static void drop_dead(row_pool *pool, uint32_t op_index) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < pool->n_alive; i++) {
        if (pool->plan->lives[pool->alive[i]].last_op >= op_index)
            pool->alive[kept++] = pool->alive[i];
    }
    pool->n_alive = kept;
}

/* Puts a buffer in the first gap that holds it, unless it has its place already. */
static void place(row_pool *pool, buffer_id id) {
    for (uint32_t i = 0; i < pool->n_alive; i++) {
        if (pool->alive[i] == id)
            return;
    }
    address *at = pool->device->at;
    uint64_t bytes = padded_bytes(pool, id), offset = 0;
    uint32_t i = 0;
    for (; i < pool->n_alive && at[pool->alive[i]].offset < sat_add(offset, bytes); i++)
        offset = sat_add(at[pool->alive[i]].offset, padded_bytes(pool, pool->alive[i]));
    memmove(pool->alive + i + 1, pool->alive + i, (pool->n_alive - i) * sizeof *pool->alive);
    pool->alive[i] = id;
    pool->n_alive++;
    at[id] = (address){.offset = offset};
    pool->bytes = MAX(pool->bytes, sat_add(offset, bytes));
}

bool in_pool(const plan *p, uint32_t device_index, buffer_id id) {
    bool held = p->devices[device_index].holds[id];
    if (p->buffers[id].role == BUFFER_ROWS)
        return held;
    return !held && p->lives[id].streamed && device_index == p->first_gpu;
}

/* A life spans the uses on every device, which keeps both ends of a hand-off intact. */
uint64_t share_pool(plan *p, uint32_t device_index) {
    row_pool pool = {.plan = p, .device = &p->devices[device_index], .alive = p->alive};
    for (uint32_t i = 0; i < p->program.n_ops; i++) {
        drop_dead(&pool, i);
        buffer_use uses[MAX_USES];
        uint32_t n_uses = op_uses(&p->program.ops[i], uses);
        for (uint32_t u = 0; u < n_uses; u++) {
            if (in_pool(p, device_index, uses[u].id))
                place(&pool, uses[u].id);
        }
    }
    return pool.bytes;
}
