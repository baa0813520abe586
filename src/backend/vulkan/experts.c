/* A mixture of experts: the choice, two stacked products, and the weighted sum. */
#include "backend/vulkan/ops.h"
#include "backend/vulkan/product.h"

_Static_assert(MAX_EXPERTS_USED <= MAX_CHOICES, "see route.comp");

static void record_route(recorder *r, const op *o, const experts_scratch *at) {
    const expert_router *router = &o->experts.router;
    route_args args = {.count = row_count_address(r, o),
                       .logits = address_of(r, router->logits),
                       .bias = address_of(r, router->bias),
                       .choices = scratch_address(r) + at->choices,
                       .weights = scratch_address(r) + at->weights,
                       .experts = router->experts,
                       .used = router->used,
                       .sigmoid = router->sigmoid,
                       .renormalise = router->renormalise,
                       .scale = router->scale,
                       .min_sum = MIN_WEIGHT_SUM};
    launch l = {{SHADER_route, .threads = ROW_THREADS}, .grid = {rows_of(r, o)}};
    record_launch(r, l, &args, sizeof args);
}

static void record_products(recorder *r, const op *o, const experts_scratch *at) {
    const op_experts *e = &o->experts;
    uint64_t hidden = scratch_address(r) + at->hidden, results = scratch_address(r) + at->results;
    vulkan_product both = {.op = o,
                           .matrices = e->router.experts,
                           .fan = e->router.used,
                           .choices = scratch_address(r) + at->choices,
                           .scratch = scratch_address(r) + at->product};
    vulkan_product up = both, down = both;
    up.x = address_of(r, e->in);
    up.norm = address_of(r, e->norm);
    up.eps = e->eps;
    up.finish = e->activation;
    up.limit = e->limit;
    if (e->gate.weight)
        up.parts[up.n_parts++] = (vulkan_part){e->gate.weight, e->gate.bias, hidden};
    up.parts[up.n_parts++] = (vulkan_part){e->up.weight, e->up.bias, hidden};
    record_product(r, &up);
    record_barrier(r);

    down.x = hidden;
    down.input_per_pair = true;
    down.parts[down.n_parts++] = (vulkan_part){e->down.weight, e->down.bias, results};
    record_product(r, &down);
}

static void record_sum(recorder *r, const op *o, const experts_scratch *at) {
    sum_args args = {.count = row_count_address(r, o),
                     .weights = scratch_address(r) + at->weights,
                     .results = scratch_address(r) + at->results,
                     .y = address_of(r, o->experts.out),
                     .width = buffer_of(r, o->experts.out)->width,
                     .used = o->experts.router.used,
                     .add = o->experts.add};
    launch l = {{SHADER_sum_experts, .threads = ROW_THREADS},
                .grid = {workgroups_for(args.width, ROW_THREADS), rows_of(r, o)}};
    record_launch(r, l, &args, sizeof args);
}

void record_experts(recorder *r, const op *o) {
    experts_scratch at = lay_out_experts(r->stage->program, o);
    record_route(r, o, &at);
    record_barrier(r);
    record_products(r, o, &at);
    record_barrier(r);
    record_sum(r, o, &at);
}
