/* scratch.h: what the C kernels' back end and Vulkan's have in common. They cut all ops but
 * attention into the same launches, and so have the same limits and the same scratch. Everything is
 * pure.
 *
 * A workspace holds the step record and then one op's scratch; while loading, a file's blocks. */
#ifndef KEEL_BACKEND_SCRATCH_H
#define KEEL_BACKEND_SCRATCH_H

#include "backend/device.h"

#define MAX_GRID 65535u /* blocks along any axis */

/* The kernels' own headers repeat these. */
#define MOST_MATRICES 1024u /* in a stack: experts, or heads */
#define LONGEST_SCAN_KEY 128u
#define SHORTEST_RUN 16u /* of pairs that share a matrix, in a tile */
#define RUN_BYTES 16u
#define HALVES_ALIGN 128u /* to which rows of f16 inputs are padded */

/* All of these are offsets. */

typedef struct {
    uint64_t sorted, runs, scales, converted, bytes;
} product_scratch;

typedef struct {
    uint64_t choices, weights, hidden, results; /* an entry, or a row, for each pair */
    uint64_t product, bytes;
} experts_scratch;

product_scratch lay_out_product(uint64_t inputs, uint32_t width, uint64_t pairs, uint32_t matrices);
experts_scratch lay_out_experts(const program *p, const op *o);

/* Every matrix can end in a run that is not full. */
static inline uint32_t most_runs(uint64_t pairs, uint32_t matrices, uint32_t run_length) {
    return (uint32_t)MIN(pairs, matrices + pairs / run_length);
}

/* Of a recurrent layer's scratch: the convolved x, then each head's decay, then its rate. */
static inline uint32_t mixed_width(const op_recurrent *r) {
    return (uint32_t)round_up(recurrent_channels(r) + 2 * r->value_heads, 4);
}

static inline uint64_t scratch_offset(const program *p) {
    return round_up(step_bytes(&p->limits), DEVICE_ALIGN);
}

typedef uint64_t attention_sizer(const program *p, const op_attention *a);

/* The step record and the largest scratch, that of the leaders included. */
uint64_t scratch_end(const stage *s, attention_sizer *attention_bytes);

/* ERR_UNSUPPORTED if the op passes a limit that both have. */
MUST_USE status check_shared_limits(const program *p, const op *o, diag *d);

#endif
