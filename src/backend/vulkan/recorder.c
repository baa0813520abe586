#include "backend/vulkan/recorder.h"

#include <assert.h>
#include <stdlib.h>

_Static_assert(sizeof(step_row) == 20 && sizeof(step_span) == 32 && PAGE_TOKENS == 64,
               "shaders/step.glsl repeats these");

static VkCommandBuffer last_part(const recorder *r) {
    return r->sequence->parts[r->sequence->n_parts - 1];
}

static bool is_recording(const recorder *r) {
    return r->sequence && r->result == OK;
}

static status begin_part(recorder *r) {
    vulkan_sequence *s = r->sequence;
    VkCommandBuffer *parts = reallocarray((void *)s->parts, s->n_parts + 1, sizeof *parts);
    if (!parts)
        return fail(r->d, ERR_MEMORY, "no memory to set up %s; free some", r->dev->base.info.name);
    s->parts = parts;
    TRY(vulkan_commands_create(r->dev, &parts[s->n_parts], r->d));
    s->n_parts++;
    r->work = 0;
    /* The next step may be queued while this one runs. */
    VkCommandBufferBeginInfo info = {VK_TYPE(COMMAND_BUFFER_BEGIN_INFO),
                                     .flags = VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT};
    return vulkan_check(r->dev->vk.BeginCommandBuffer(last_part(r), &info), "record a stage", r->d);
}

static status end_part(const recorder *r) {
    return vulkan_check(r->dev->vk.EndCommandBuffer(last_part(r)), "record a stage", r->d);
}

/* The barrier before it is that which ends the upload of the step. */
void recorder_begin(recorder *r) {
    if (is_recording(r))
        r->result = begin_part(r);
}

status recorder_end(recorder *r) {
    return is_recording(r) ? end_part(r) : r->result;
}

void sequence_free(vulkan_device *dev, vulkan_sequence *s) {
    if (s->n_parts > 0 && dev->lost.code == OK)
        dev->vk.FreeCommandBuffers(dev->handle, dev->pool, s->n_parts, s->parts);
    free((void *)s->parts);
    *s = (vulkan_sequence){0};
}

void record_barrier(recorder *r) {
    if (is_recording(r))
        vulkan_shader_barrier(r->dev, last_part(r));
}

void record_mark(recorder *r, const vulkan_marks *marks, uint32_t n_done) {
    if (is_recording(r))
        vulkan_marks_record(r->dev, marks, last_part(r), n_done);
}

static status make_room(recorder *r, uint64_t work, uint64_t limit) {
    if (r->work > 0 && sat_add(r->work, work) > limit) {
        TRY(end_part(r));
        TRY(begin_part(r));
    }
    r->work += work;
    return OK;
}

/* A launch that is too long for one submission is cut along its longer axis. */
static status record_pieces(recorder *r, const launch *l, const void *args, size_t args_bytes) {
    uint64_t limit = r->dev->adapter.most_work;
    uint32_t axis = l->grid[1] > l->grid[0], length = l->grid[axis];
    uint32_t each = workgroups_for(length, MAX(div_up(l->work, limit), 1));
    for (uint32_t done = 0; done < length; done += each) {
        uint32_t base[2] = {0}, count[2] = {l->grid[0], l->grid[1]};
        base[axis] = done;
        count[axis] = MIN(each, length - done);
        TRY(make_room(r, l->work / length * count[axis], limit));
        vulkan_use_pipeline(r->dev, last_part(r), &l->kernel, args, args_bytes);
        r->dev->vk.CmdDispatchBase(last_part(r), base[0], base[1], 0, count[0], count[1],
                                   l->grid[2]);
    }
    return OK;
}

void record_launch(recorder *r, launch l, const void *args, size_t args_bytes) {
    for (size_t i = 0; i < COUNT(l.grid); i++) {
        assert(l.grid[i] <= MAX_GRID);
        l.grid[i] = MAX(l.grid[i], 1);
    }
    if (r->result != OK)
        return;
    r->result = r->sequence ? record_pieces(r, &l, args, args_bytes)
                            : vulkan_want_pipeline(r->dev, &l.kernel, r->d);
}

step_addresses find_step(const recorder *r) {
    step s;
    step_init(&s, &r->stage->program->limits);
    uint64_t at = vulkan_address(r->dev, r->stage->workspace);
    return (step_addresses){.n_rows = at + offsetof(step, n_rows),
                            .n_spans = at + offsetof(step, n_spans),
                            .n_outputs = at + offsetof(step, n_outputs),
                            .rows = at + s.rows_at,
                            .spans = at + s.spans_at,
                            .outputs = at + s.outputs_at,
                            .pages = at + s.pages_at};
}

uint32_t rows_of(const recorder *r, const op *o) {
    return MIN(r->batch, op_max_rows(o, &r->stage->program->limits));
}

uint64_t row_count_address(const recorder *r, const op *o) {
    return o->outputs_only ? find_step(r).n_outputs : find_step(r).n_rows;
}
