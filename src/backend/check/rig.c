#include "backend/check/rig.h"

#include "backend/order.h"
#include "backend/registry.h"
#include "format/grids.h"
#include "format/half.h"

#include <assert.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BLOCK_BYTES (96 * MIB)
#define MAX_BUFFERS 24
#define GAP_BYTES 256
#define POISON 0xff
#define WHOLE 1 /* a buffer that spans all the others, to poison and to check the gaps */

enum { TESTED, REFERENCE, SIDES };

typedef struct {
    device *device;
    runner *runner;
    address at[MAX_BUFFERS];
    uint64_t end[MAX_BUFFERS]; /* entry 0 of both is the workspace */
    uint64_t used_bytes;
    uint8_t *bytes; /* what is about to be written, or was read */
} side;

struct op_rig {
    side sides[SIDES];
    char name[160];
    rng random;
    buffer buffers[MAX_BUFFERS];
    op op;
    program program;
    step *step;
    rig_handler *handler;
    void *context;
    diag why;
};

static _Noreturn void give_up(op_rig *rig) {
    diag_set(&rig->why, rig->why.code, "%s: %s", rig->name, rig->why.text);
    rig->handler(rig->context, &rig->why);
    abort(); /* No handler returns. */
}

/* For a call that fills rig->why. */
static void must(op_rig *rig, status result) {
    if (result == OK)
        return;
    rig->why.code = result;
    give_up(rig);
}

#define refute(rig, ...) must((rig), fail(&(rig)->why, ERR_DEVICE, __VA_ARGS__))

static status no_memory(diag *d) {
    return fail(d, ERR_MEMORY, "no memory to check kernels in; close other programs");
}

static status open_side(side *s, const device_info *info, diag *d) {
    TRY(device_open(info, &s->device, d));
    TRY(device_take(s->device, BLOCK_BYTES, d));
    s->bytes = malloc(BLOCK_BYTES);
    return s->bytes ? OK : no_memory(d);
}

static status open_sides(op_rig *rig, const device_info *info, diag *d) {
    device_info reference;
    uint32_t count;
    TRY(reference_backend.list(&reference, 1, &count, d));
    TRY(open_side(&rig->sides[TESTED], info, d));
    return open_side(&rig->sides[REFERENCE], &reference, d);
}

status rig_create(const device_info *info, op_rig **rig, diag *d) {
    *rig = calloc(1, sizeof **rig);
    if (!*rig)
        return no_memory(d);
    status result = open_sides(*rig, info, d);
    if (result != OK) {
        rig_close(*rig);
        *rig = NULL;
    }
    return result;
}

void rig_on_trouble(op_rig *rig, rig_handler *handler, void *context) {
    rig->handler = handler;
    rig->context = context;
}

static void drop_case(op_rig *rig) {
    for (side *s = rig->sides; s < rig->sides + SIDES; s++) {
        runner_free(s->runner);
        s->runner = NULL;
    }
    free(rig->step);
    rig->step = NULL;
}

device *rig_device(op_rig *rig) {
    return rig->sides[TESTED].device;
}

void rig_close(op_rig *rig) {
    if (!rig)
        return;
    drop_case(rig);
    for (side *s = rig->sides; s < rig->sides + SIDES; s++) {
        device_close(s->device);
        free(s->bytes);
    }
    free(rig);
}

void rig_begin(op_rig *rig, const step_limits *limits, const char *format, ...) {
    drop_case(rig);
    va_list args;
    va_start(args, format);
    vsnprintf(rig->name, sizeof rig->name, format, args);
    va_end(args);
    rig->random.state = 0;
    for (const char *c = rig->name; *c; c++)
        rig->random.state = rig->random.state * 31 + (uint8_t)*c;
    rig->program = (program){rig->buffers, 1, &rig->op, 1, .limits = *limits};
    rig_buffer(rig, BUFFER_ROWS, DTYPE_F32, DEVICE_ALIGN / sizeof(float),
               BLOCK_BYTES / DEVICE_ALIGN);
    rig->step = calloc(1, step_bytes(limits));
    if (!rig->step)
        must(rig, no_memory(&rig->why));
}

buffer_id rig_buffer(op_rig *rig, buffer_role role, dtype type, uint32_t width, uint64_t rows) {
    buffer_id id = rig->program.n_buffers++;
    assert(id < MAX_BUFFERS);
    rig->buffers[id] = (buffer){"test", role, type, width, rows};
    return id;
}

static void bind_side(op_rig *rig, side *s) {
    const device_info *info = &s->device->info;
    stage only = {.program = &rig->program, .n_ops = 1, .at = s->at};
    region r = {.used = GAP_BYTES, .align = DEVICE_ALIGN};
    for (buffer_id id = 0; id < rig->program.n_buffers; id++) {
        uint64_t bytes = 0;
        if (id == NO_BUFFER)
            bytes = info->backend->workspace_bytes(info, &only);
        else if (id != WHOLE)
            bytes = info->backend->buffer_bytes(&rig->buffers[id]);
        s->at[id].offset = id == WHOLE ? 0 : region_take(&r, bytes + GAP_BYTES);
        s->end[id] = s->at[id].offset + bytes;
    }
    s->used_bytes = round_up(r.used, DEVICE_ALIGN);
    if (s->used_bytes > BLOCK_BYTES)
        refute(rig, "the case needs more memory than the check has");
    only.workspace = s->at[NO_BUFFER];

    must(rig, runner_bind(s->device, &only, &s->runner, &rig->why));
    byte_source poison = memory_source(memset(s->bytes, POISON, s->used_bytes));
    must(rig, runner_write(s->runner, WHOLE, s->used_bytes / DEVICE_ALIGN, poison, &rig->why));
}

void rig_bind(op_rig *rig, const op *o) {
    rig->op = *o;
    must(rig, rig_device(rig)->info.backend->supports(&rig->program, o, &rig->why));
    for (side *s = rig->sides; s < rig->sides + SIDES; s++)
        bind_side(rig, s);
}

void rig_end(op_rig *rig) {
    side *s = &rig->sides[TESTED];
    must(rig, runner_read(s->runner, WHOLE, s->used_bytes / DEVICE_ALIGN, s->bytes, &rig->why));
    for (buffer_id id = 0; id < rig->program.n_buffers; id++) {
        for (uint64_t i = s->end[id]; i < s->end[id] + GAP_BYTES; i++) {
            if (s->bytes[i] != POISON)
                refute(rig, "wrote past buffer %u (0 is the workspace)", id);
        }
    }
    drop_case(rig);
}

rng *rig_random(op_rig *rig) {
    return &rig->random;
}

void *rig_draft(op_rig *rig, buffer_id id) {
    assert(buffer_bytes(&rig->buffers[id]) <= BLOCK_BYTES);
    return rig->sides[TESTED].bytes;
}

void rig_write(op_rig *rig, buffer_id id) {
    byte_source draft = memory_source(rig_draft(rig, id));
    for (side *s = rig->sides; s < rig->sides + SIDES; s++)
        must(rig, runner_write(s->runner, id, rig->buffers[id].rows, draft, &rig->why));
}

static float random_value(rng *r, float size) {
    return (rng_unit(r) + rng_unit(r) + rng_unit(r) - 1.5f) * 2 * size;
}

/* Where a block's f16 scale is, the size of what it multiplies, and its offset (which follows the
 * scale) in units of it. Every other bit of a block may be anything. */
static const struct {
    size_t scale_at;
    float spread, offset;
} block_shapes[DTYPE_LIMIT] = {
    [DTYPE_Q4_0] = {offsetof(block_q4_0, d), 4.6f, 0},
    [DTYPE_Q4_1] = {offsetof(block_q4_1, d), 4.6f, -7.5f},
    [DTYPE_Q5_0] = {offsetof(block_q5_0, d), 9.2f, 0},
    [DTYPE_Q5_1] = {offsetof(block_q5_1, d), 9.2f, -15.5f},
    [DTYPE_Q8_0] = {offsetof(block_q8_0, d), 74, 0},
    [DTYPE_Q4_K] = {offsetof(block_q4_k, d), 250, 7.5f},
    [DTYPE_Q5_K] = {offsetof(block_q5_k, d), 500, 15.5f},
    [DTYPE_Q6_K] = {offsetof(block_q6_k, d), 1370, 0},
    [DTYPE_Q2_K] = {offsetof(block_q2_k, d), 14, 1.5f},
    [DTYPE_Q3_K] = {offsetof(block_q3_k, d), 43, 0},
    [DTYPE_IQ4_NL] = {offsetof(block_iq4_nl, d), 68, 0},
    [DTYPE_IQ4_XS] = {offsetof(block_iq4_xs, d), 1260, 0},
    [DTYPE_MXFP4] = {offsetof(block_mxfp4, e), 4.2f, 0},
    [DTYPE_IQ1_S] = {offsetof(block_iq1_s, d), 7.3f, 0},
    [DTYPE_IQ1_M] = {offsetof(block_iq1_m, steps), 7.3f, 0},
    [DTYPE_IQ2_XXS] = {offsetof(block_iq2_xxs, d), 51, 0},
    [DTYPE_IQ2_XS] = {offsetof(block_iq2_xs, d), 53, 0},
    [DTYPE_IQ2_S] = {offsetof(block_iq2_s, d), 55, 0},
    [DTYPE_IQ3_XXS] = {offsetof(block_iq3_xxs, d), 150, 0},
    [DTYPE_IQ3_S] = {offsetof(block_iq3_s, d), 140, 0},
};

static void random_block(rng *r, dtype type, float size, uint8_t *block) {
    for (uint32_t i = 0; i < dtype_block_bytes(type); i++)
        block[i] = (uint8_t)rng_next(r);
    float scale = size / block_shapes[type].spread * (0.5f + rng_unit(r));
    scale = rng_below(r, 2) ? scale : -scale;
    if (type == DTYPE_MXFP4) {
        /* Now and then an exponent far below what an f16 has. */
        block[0] = (uint8_t)(rng_below(r, 32) ? 128 + ilogbf(scale) : (int)rng_below(r, 100));
        return;
    }
    uint16_t *fields = (uint16_t *)(block + block_shapes[type].scale_at);
    if (type == DTYPE_IQ1_M) {
        for (uint32_t i = 0; i < 4; i++)
            fields[i] = (uint16_t)((fields[i] & 0xfff) | (f16_from_float(scale) >> 4 * i) << 12);
        return;
    }
    fields[0] = f16_from_float(scale);
    if (block_shapes[type].offset != 0)
        fields[1] = f16_from_float(scale * block_shapes[type].offset * (0.75f + rng_unit(r) / 2));
}

void rig_fill(op_rig *rig, buffer_id id, float size) {
    const buffer *b = &rig->buffers[id];
    uint8_t *bytes = rig_draft(rig, id);
    for (uint8_t *at = bytes; at < bytes + buffer_bytes(b); at += dtype_block_bytes(b->type)) {
        if (b->type == DTYPE_F32)
            *(float *)at = random_value(&rig->random, size);
        else if (b->type == DTYPE_F16)
            *(uint16_t *)at = f16_from_float(random_value(&rig->random, size));
        else if (b->type == DTYPE_BF16)
            *(uint16_t *)at = bf16_from_float(random_value(&rig->random, size));
        else
            random_block(&rig->random, b->type, size, at);
    }
    rig_write(rig, id);
}

step *rig_step(op_rig *rig) {
    return step_init(rig->step, &rig->program.limits);
}

void rig_run(op_rig *rig) {
    for (side *s = rig->sides; s < rig->sides + SIDES; s++)
        must(rig, runner_run(s->runner, rig->step, &rig->why));
}

void rig_swap_page(op_rig *rig, buffer_id id, uint32_t page) {
    uint64_t bytes = buffer_row_bytes(&rig->buffers[id]) * PAGE_TOKENS;
    address at[SIDES];
    for (size_t i = 0; i < SIDES; i++) {
        side *s = &rig->sides[i];
        at[i] = (address){s->at[id].block, s->at[id].offset + page * bytes};
        must(rig, device_download(s->device, s->bytes, at[i], bytes, &rig->why));
        runner_reorder(s->runner, &rig->op, id,
                       (reordering){s->bytes, s->bytes + bytes, bytes, false});
    }
    for (size_t i = 0; i < SIDES; i++) {
        side *s = &rig->sides[i];
        const uint8_t *theirs = rig->sides[SIDES - 1 - i].bytes + bytes;
        runner_reorder(s->runner, &rig->op, id, (reordering){theirs, s->bytes, bytes, true});
        must(rig, device_upload(s->device, at[i], memory_source(s->bytes), bytes, &rig->why));
    }
}

void rig_compare(op_rig *rig, buffer_id id, uint32_t rows, double tolerance) {
    const buffer *b = &rig->buffers[id];
    for (side *s = rig->sides; s < rig->sides + SIDES; s++)
        must(rig, runner_read(s->runner, id, b->rows, s->bytes, &rig->why));
    const float *got = (const float *)rig->sides[TESTED].bytes;
    const float *want = (const float *)rig->sides[REFERENCE].bytes;

    size_t live = (size_t)rows * b->width;
    double power = 0;
    for (size_t i = 0; i < live; i++)
        power += (double)want[i] * want[i] / rows;
    for (size_t row = 0; row < rows; row++) {
        double error = 0;
        for (size_t i = row * b->width; i < (row + 1) * b->width; i++)
            error += pow((double)got[i] - want[i], 2);
        if (!(sqrt(error / power) <= tolerance))
            refute(rig, "row %zu of buffer %u is off by %.3g, over %.3g (first value %g, not %g)",
                   row, id, sqrt(error / power), tolerance, got[row * b->width],
                   want[row * b->width]);
    }
    size_t live_bytes = live * sizeof(float);
    if (memcmp(rig->sides[TESTED].bytes + live_bytes, rig->sides[REFERENCE].bytes + live_bytes,
               buffer_bytes(b) - live_bytes) != 0)
        refute(rig, "buffer %u changed past row %u", id, rows);
}

void rig_compare_leaders(op_rig *rig, buffer_id id, uint32_t rows) {
    side *tested = &rig->sides[TESTED], *reference = &rig->sides[REFERENCE];
    if (!runner_finds_leaders(tested->runner))
        must(rig, fail(&rig->why, ERR_UNSUPPORTED, "the host reads its logits whole"));
    row_leaders *found = (row_leaders *)tested->bytes, *wanted = found + rows;
    float *logits = (float *)reference->bytes;
    must(rig, runner_read_leaders(tested->runner, id, rows, found, &rig->why));
    for (uint32_t row = 0; row < rows; row++) {
        must(rig, runner_read_row(reference->runner, id, row, logits, &rig->why));
        find_leaders(logits, rig->buffers[id].width, wanted);
        if (memcmp((const void *)&found[row], (const void *)wanted, sizeof *wanted) != 0)
            refute(rig, "row %u has the wrong leaders", row);
    }
}
