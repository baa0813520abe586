#include "doctor/products.h"

#include "base/arena.h"
#include "base/clock.h"
#include "base/rng.h"
#include "format/encode.h"

#include <string.h>

#define MAX_WIDTH 4096
#define MAX_PRODUCTS 48
#define MAX_TOKENS 512
#define PATTERN_VALUES 65536
#define WORK_BYTES (4 * MIB)
#define LONGEST_STEP (2 * SECOND) /* a larger chain that would take longer is not tried */
#define TIMING_TIME (250 * MILLISECOND)

enum { NORM = 1, EVEN, ODD, FIRST_MATRIX };
#define N_BUFFERS (FIRST_MATRIX + MAX_PRODUCTS)

typedef struct {
    uint32_t width, products;
} size;

/* Bytes that repeat, so that little has to be made up. */
typedef struct {
    uint8_t *bytes;
    size_t length;
} pattern;

typedef struct {
    uint32_t tokens;
    pattern values, weights;
    buffer buffers[N_BUFFERS];
    op ops[MAX_PRODUCTS];
    address at[N_BUFFERS];
    program program;
    step *step;
} chain;

static status read_pattern(void *context, uint64_t offset, void *out, size_t bytes, diag *d) {
    (void)d;
    const pattern *p = context;
    for (size_t done = 0, n = 0; done < bytes; done += n) {
        size_t at = (offset + done) % p->length;
        n = MIN(bytes - done, p->length - at);
        memcpy((uint8_t *)out + done, p->bytes + at, n);
    }
    return OK;
}

static void make_inputs(chain *c, arena *memory) {
    static const int32_t tokens[MAX_TOKENS];
    static const uint32_t pages[MAX_TOKENS / PAGE_TOKENS];
    rng random = {1};
    float *values = arena_array(memory, PATTERN_VALUES, sizeof *values);
    for (size_t i = 0; i < PATTERN_VALUES; i++)
        values[i] = rng_unit(&random) - 0.5f;
    c->values = (pattern){(uint8_t *)values, PATTERN_VALUES * sizeof *values};
    c->weights.length =
        buffer_bytes(&(buffer){.type = TIMED_TYPE, .width = PATTERN_VALUES, .rows = 1});
    c->weights.bytes = arena_alloc(memory, c->weights.length);
    dtype_encode(TIMED_TYPE, values, c->weights.bytes, PATTERN_VALUES);

    step_limits limits = {.rows = c->tokens, .spans = 1, .outputs = 1, .pages = COUNT(pages)};
    c->program = (program){.buffers = c->buffers, .ops = c->ops, .limits = limits};
    c->step = step_init(arena_alloc(memory, step_bytes(&limits)), &limits);
    step_add_span(c->step, 0, tokens, c->tokens, 0, pages, 1);
}

static void describe(chain *c, size s) {
    c->buffers[NORM] = (buffer){"norm", BUFFER_VECTOR, DTYPE_F32, s.width, 1};
    c->buffers[EVEN] = c->buffers[ODD] = (buffer){"x", BUFFER_ROWS, DTYPE_F32, s.width, c->tokens};
    for (uint32_t i = 0; i < s.products; i++) {
        buffer_id matrix = FIRST_MATRIX + i;
        c->buffers[matrix] = (buffer){"weight", BUFFER_MATRIX, TIMED_TYPE, s.width, s.width};
        c->ops[i] = (op){.kind = OP_PROJECT,
                         .project = {.in = i % 2 ? ODD : EVEN,
                                     .norm = NORM,
                                     .eps = 1e-5f,
                                     .n_parts = 1,
                                     .parts = {{.weight = matrix, .out = i % 2 ? EVEN : ODD}}}};
    }
    c->program.n_buffers = FIRST_MATRIX + s.products;
    c->program.n_ops = s.products;
}

/* The shortest step: the first may compile, and other programs can only slow one down. */
static status time_steps(chain *c, runner *r, uint64_t *best, diag *d) {
    for (buffer_id id = NORM; id < c->program.n_buffers; id++) {
        byte_source from = {read_pattern, id < FIRST_MATRIX ? &c->values : &c->weights};
        TRY(runner_write(r, id, c->buffers[id].rows, from, d));
    }
    *best = UINT64_MAX;
    for (uint64_t steps = 0, began = clock_now(); steps < 2 || clock_now() - began < TIMING_TIME;
         steps++) {
        uint64_t start = clock_now();
        TRY(runner_run(r, c->step, d));
        TRY(device_wait(r->device, d));
        uint64_t took = clock_now() - start;
        *best = MIN(*best, took);
    }
    return OK;
}

/* Leaves `*took` alone if the chain does not fit. */
static status time_chain(chain *c, device *dev, uint64_t *took, diag *d) {
    const device_info *info = &dev->info;
    stage whole = {.program = &c->program, .n_ops = c->program.n_ops, .at = c->at};
    region block = {.align = DEVICE_ALIGN};
    for (buffer_id id = NORM; id < c->program.n_buffers; id++) {
        uint64_t bytes = info->backend->buffer_bytes(&c->buffers[id]);
        c->at[id] = (address){dev->n_blocks, region_take(&block, bytes)};
    }
    uint64_t workspace_bytes = info->backend->workspace_bytes(info, &whole);
    whole.workspace = (address){dev->n_blocks, region_take(&block, workspace_bytes)};
    if (block.used > MIN(info->max_block_bytes, info->free_bytes / 2))
        return OK;
    TRY(device_take(dev, round_up(block.used, DEVICE_ALIGN), d));
    runner *r = NULL;
    TRY(runner_bind(dev, &whole, &r, d));
    status result = time_steps(c, r, took, d);
    runner_free(r);
    return result;
}

static status time_sizes(chain *c, device *dev, double *rate, diag *d) {
    static const size sizes[] = {{256, 1}, {1024, 2}, {MAX_WIDTH, 2}, {MAX_WIDTH, MAX_PRODUCTS}};
    *rate = 0;
    for (const size *s = sizes; s < sizes + COUNT(sizes); s++) {
        double work = (double)s->width * s->width * s->products * c->tokens;
        if (*rate > 0 && work / *rate * SECOND > LONGEST_STEP)
            break;
        uint64_t took = 0;
        describe(c, *s);
        TRY(time_chain(c, dev, &took, d));
        if (took)
            *rate = work * SECOND / (double)took;
    }
    return *rate > 0 ? OK : fail(d, ERR_MEMORY, "%s has no memory free; free some", dev->info.name);
}

status time_products(const device_info *info, uint32_t tokens, double *rate, diag *d) {
    arena memory;
    TRY(arena_create(&memory, WORK_BYTES, d));
    chain *c = arena_alloc(&memory, sizeof *c);
    c->tokens = MIN(tokens, MAX_TOKENS);
    make_inputs(c, &memory);
    device *dev = NULL;
    status result = device_open(info, &dev, d);
    if (result == OK)
        result = time_sizes(c, dev, rate, d);
    device_close(dev);
    arena_destroy(&memory);
    return result;
}
