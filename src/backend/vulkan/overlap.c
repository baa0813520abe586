#include "backend/vulkan/overlap.h"

#include "backend/vulkan/product.h"

static bool takes_scratch(const recorder *r, const op *o) {
    if (o->kind == OP_PROJECT)
        return rows_of(r, o) > 1 || !vulkan_stages_input(r, buffer_of(r, o->project.in)->width);
    return o->kind != OP_GATE;
}

/* By address, since buffers that are not live together may share one. */
static bool share_memory(const recorder *r, buffer_id a, buffer_id b) {
    address x = r->stage->at[a], y = r->stage->at[b];
    return x.block == y.block && x.offset < y.offset + buffer_bytes(buffer_of(r, b)) &&
           y.offset < x.offset + buffer_bytes(buffer_of(r, a));
}

static bool are_independent(const recorder *r, const op *a, const op *b) {
    buffer_use of_a[MAX_USES], of_b[MAX_USES];
    uint32_t n_a = op_uses(a, of_a), n_b = op_uses(b, of_b);
    for (const buffer_use *x = of_a; x < of_a + n_a; x++) {
        for (const buffer_use *y = of_b; y < of_b + n_b; y++) {
            if ((x->writes || y->writes) && share_memory(r, x->id, y->id))
                return false;
        }
    }
    return !takes_scratch(r, a) || !takes_scratch(r, b);
}

bool vulkan_may_overlap(const recorder *r, const op *first, const op *o) {
    while (first < o && are_independent(r, first, o))
        first++;
    return first == o;
}
