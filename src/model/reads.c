/* How many bytes of weights an op reads. */
#include "model/model.h"

#include <math.h>

/* The part of a weight that `tokens` read on their way through `o`. */
static double bytes_read(const op *o, buffer_id id, const buffer *b, uint32_t tokens) {
    if (o->kind == OP_EMBED)
        return (double)buffer_row_bytes(b) * tokens;
    const op_experts *e = &o->experts;
    if (o->kind != OP_EXPERTS || id == e->norm || id == e->router.bias)
        return (double)buffer_bytes(b);
    double never_chosen = pow(1 - (double)e->router.used / e->router.experts, tokens);
    return (double)buffer_bytes(b) * (1 - never_chosen);
}

double model_batch_bytes(const model *m, const op *o, uint32_t tokens) {
    double bytes = 0;
    buffer_use uses[MAX_USES];
    for (uint32_t n = op_uses(o, uses); n-- > 0;) {
        buffer_id id = uses[n].id;
        if (m->sources[id].tensor)
            bytes += bytes_read(o, id, &m->program.buffers[id], tokens);
    }
    return bytes;
}

uint64_t model_op_bytes(const model *m, const op *o) {
    return (uint64_t)round(model_batch_bytes(m, o, 1));
}
