/* The ops that are one matrix product. */
#include "backend/vulkan/ops.h"
#include "backend/vulkan/product.h"

void record_project(recorder *r, const op *o) {
    const op_project *project = &o->project;
    vulkan_product p = {.op = o,
                        .matrices = 1,
                        .fan = 1,
                        .x = address_of(r, project->in),
                        .norm = address_of(r, project->norm),
                        .scratch = scratch_address(r),
                        .eps = project->eps,
                        .finish = project->finish,
                        .limit = project->limit};
    for (const project_part *part = project->parts; p.n_parts < project->n_parts; part++)
        p.parts[p.n_parts++] = (vulkan_part){part->weight, part->bias, address_of(r, part->out)};
    record_product(r, &p);
}

void record_head_project(recorder *r, const op *o) {
    const op_head_project *h = &o->head_project;
    vulkan_product p = {.op = o,
                        .matrices = h->heads,
                        .fan = h->heads,
                        .input_per_pair = true,
                        .x = address_of(r, h->in),
                        .scratch = scratch_address(r),
                        .n_parts = 1,
                        .parts = {{h->weight, .y = address_of(r, h->out)}}};
    record_product(r, &p);
}
