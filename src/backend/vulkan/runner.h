/* runner.h: stages as command buffers, recorded once when they are bound.
 *
 * A stage has one launch sequence for each power of two of rows. Shaders read the true number of
 * rows from the step record, which every run copies to the start of the workspace. */
#ifndef KEEL_BACKEND_VULKAN_RUNNER_H
#define KEEL_BACKEND_VULKAN_RUNNER_H

#include "backend/vulkan/context.h"

/* The entries of vulkan_backend with the same names. */
MUST_USE status vulkan_supports(const program *p, const op *o, diag *d);
uint64_t vulkan_workspace_bytes(const device_info *info, const stage *s);
MUST_USE status vulkan_bind(device *dev, const stage *s, runner **r, diag *d);
void vulkan_unbind(runner *r);
MUST_USE status vulkan_run(runner *r, const step *s, diag *d);
MUST_USE status vulkan_times(runner *r, double *op_ns, diag *d);
MUST_USE status vulkan_find_leaders(runner *r, address rows, uint32_t width, uint32_t n_rows,
                                    address *found, diag *d);

/* The part of binding that builds pipelines. It needs neither memory nor a queue. */
MUST_USE status vulkan_compile(vulkan_device *dev, const stage *s, diag *d);

#endif
