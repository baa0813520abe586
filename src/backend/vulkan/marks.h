/* marks.h: times the ops of a stage with timestamps between them. */
#ifndef KEEL_BACKEND_VULKAN_MARKS_H
#define KEEL_BACKEND_VULKAN_MARKS_H

#include "backend/vulkan/context.h"

/* Zeroed for a stage that is not timed. */
typedef struct {
    VkQueryPool pool;
    uint32_t n_ops;
    double tick_ns;
    uint64_t tick_mask; /* the bits that the clock has */
} vulkan_marks;

MUST_USE status vulkan_marks_open(vulkan_device *dev, const stage *s, vulkan_marks *m, diag *d);
void vulkan_marks_close(vulkan_device *dev, vulkan_marks *m);

/* Records the mark that follows the first `n_done` ops, for each number from 0 to all of them. */
void vulkan_marks_record(const vulkan_device *dev, const vulkan_marks *m, VkCommandBuffer commands,
                         uint32_t n_done);

/* As runner_times. */
MUST_USE status vulkan_marks_read(vulkan_device *dev, const vulkan_marks *m, double *op_ns,
                                  diag *d);

#endif
