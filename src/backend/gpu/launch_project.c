/* The ops that are made of matrix products. */
#include "backend/gpu/launch.h"

_Static_assert(MAX_EXPERTS_USED <= WARP, "`route` leaves one choice in each lane");

status launch_project(const launcher *l, const op *o, diag *d) {
    const op_project *project = &o->project;
    product p = {.tokens = launch_rows(l, o),
                 .pairs = {launch_row_count(l, o), NULL, 1},
                 .matrices = 1,
                 .in = launch_pointer(l, project->in),
                 .norm = launch_pointer(l, project->norm),
                 .eps = project->eps,
                 .finish = project->finish,
                 .limit = project->limit,
                 .n_parts = project->n_parts};
    for (uint32_t i = 0; i < p.n_parts; i++) {
        const project_part *part = &project->parts[i];
        p.parts[i] = (product_part){part->weight, part->bias, launch_pointer(l, part->out)};
    }
    return launch_product(l, &p, l->scratch, d);
}

status launch_head_project(const launcher *l, const op *o, diag *d) {
    const op_head_project *h = &o->head_project;
    product p = {.tokens = launch_rows(l, o),
                 .pairs = {launch_row_count(l, o), NULL, h->heads},
                 .matrices = h->heads,
                 .input_per_pair = true,
                 .in = launch_pointer(l, h->in),
                 .finish = FINISH_STORE,
                 .n_parts = 1,
                 .parts = {{.weight = h->weight, .out = launch_pointer(l, h->out)}}};
    return launch_product(l, &p, l->scratch, d);
}

static status launch_expert_products(const launcher *l, const op *o, experts_scratch at, diag *d) {
    const op_experts *e = &o->experts;
    float *hidden = as_argument(l->scratch + at.hidden);
    product up = {
        .tokens = launch_rows(l, o),
        .pairs = {launch_row_count(l, o), as_argument(l->scratch + at.choices), e->router.used},
        .matrices = e->router.experts,
        .in = launch_pointer(l, e->in),
        .norm = launch_pointer(l, e->norm),
        .eps = e->eps,
        .finish = e->activation,
        .limit = e->limit};
    if (e->gate.weight)
        up.parts[up.n_parts++] = (product_part){e->gate.weight, e->gate.bias, hidden};
    up.parts[up.n_parts++] = (product_part){e->up.weight, e->up.bias, hidden};
    TRY(launch_product(l, &up, l->scratch + at.product, d));

    product down = {
        .tokens = up.tokens,
        .pairs = up.pairs,
        .matrices = up.matrices,
        .input_per_pair = true,
        .in = hidden,
        .finish = FINISH_STORE,
        .n_parts = 1,
        .parts = {{e->down.weight, e->down.bias, as_argument(l->scratch + at.results)}}};
    return launch_product(l, &down, l->scratch + at.product, d);
}

status launch_experts(const launcher *l, const op *o, diag *d) {
    const op_experts *e = &o->experts;
    experts_scratch at = lay_out_experts(l->stage->program, o);
    experts_args args = {.n_tokens = launch_row_count(l, o),
                         .logits = launch_pointer(l, e->router.logits),
                         .bias = launch_pointer(l, e->router.bias),
                         .choices = as_argument(l->scratch + at.choices),
                         .weights = as_argument(l->scratch + at.weights),
                         .results = as_argument(l->scratch + at.results),
                         .out = launch_pointer(l, e->out),
                         .experts = e->router.experts,
                         .used = e->router.used,
                         .width = launch_buffer(l, e->out)->width,
                         .sigmoid = e->router.sigmoid,
                         .renormalise = e->router.renormalise,
                         .add = e->add,
                         .scale = e->router.scale,
                         .min_sum = MIN_WEIGHT_SUM};
    uint32_t tokens = launch_rows(l, o);
    TRY(gpu_launch(l->gpu, KERNEL_route, (grid){tokens, 1, 1}, &args, d));
    TRY(launch_expert_products(l, o, at, d));
    grid blocks = {(uint32_t)div_up(args.width, ROW_THREADS), tokens, 1};
    return gpu_launch(l->gpu, KERNEL_sum_experts, blocks, &args, d);
}
