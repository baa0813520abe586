/* Chooses the kernels for attention. */
#include "backend/cache_types.h"
#include "backend/gpu/launch.h"

/* Rows times splits: keeps the scratch independent of the context. */
#define MAX_PARTIAL_ROWS 512u
#define BLOCKS_PER_UNIT 2u

typedef struct {
    uint64_t queries, partials, bytes;
} attention_scratch;

/* The head size that the kernel is built for. */
static uint32_t padded_size(const op_attention *a) {
    if (a->q_latent)
        return LATENT_SIZE;
    uint32_t size = MAX(a->key_size, a->value_size);
    if (size <= 64)
        return 64;
    return size <= 128 ? 128 : 256;
}

static bool in_whole_halves(cache_args c) {
    return c.form.kind == CACHE_FLOAT && c.form.bits == 16 && c.size % 8 == 0;
}

static kernel_id choose_kernel(const attention_args *a) {
    bool halves = in_whole_halves(a->keys) && in_whole_halves(a->values);
    switch (a->padded_size) {
    case 64:
        return halves ? KERNEL_attend_64_f16 : KERNEL_attend_64;
    case 128:
        return halves ? KERNEL_attend_128_f16 : KERNEL_attend_128;
    case 256:
        return halves ? KERNEL_attend_256_f16 : KERNEL_attend_256;
    default:
        return halves ? KERNEL_attend_latent_f16 : KERNEL_attend_latent;
    }
}

/* The blocks that this many tokens of one sequence need, for each KV head. */
static uint32_t query_runs(const op_attention *a, uint64_t tokens) {
    uint64_t queries = tokens * (a->heads / a->kv_heads);
    return (uint32_t)div_up(queries, a->q_latent ? LATENT_QUERIES : ATTEND_QUERIES);
}

status attention_supported(const program *p, const op_attention *a, diag *d) {
    uint32_t keys = a->q_latent ? LATENT_SIZE : MAX_HEAD_SIZE;
    uint32_t values = a->q_latent ? ATTEND_THREADS / WARP * ATTEND_VALUES : MAX_HEAD_SIZE;
    if (a->key_size > keys || a->value_size > values)
        return fail(
            d, ERR_UNSUPPORTED,
            "its attention takes keys of up to %u values and values of up to %u; use -dev none",
            keys, values);
    return check_cache_types(p, a, d);
}

static attention_scratch lay_out(const program *p, const op_attention *a) {
    uint64_t queries = (uint64_t)p->limits.rows * a->heads;
    uint64_t partials = (uint64_t)MAX_PARTIAL_ROWS * a->heads;
    region r = {.align = DEVICE_ALIGN};
    attention_scratch s;
    s.queries = region_take(&r, sat_mul(queries, padded_size(a) * sizeof(uint16_t)));
    s.partials = region_take(&r, sat_mul(partials, (a->value_size + 2) * sizeof(float)));
    s.bytes = r.used;
    return s;
}

uint64_t attention_scratch_bytes(const program *p, const op_attention *a) {
    return lay_out(p, a).bytes;
}

static cache_args describe_cache(const launcher *l, buffer_id id, cache_form form, uint32_t size) {
    dtype type = launch_buffer(l, id)->type;
    uint32_t slab_bytes = (uint32_t)dtype_bytes(type, size) * PAGE_TOKENS;
    return (cache_args){launch_pointer(l, id), form, size, slab_bytes};
}

/* As many as fill the GPU. The kernel uses fewer for a short sequence. */
static uint32_t choose_splits(const launcher *l, const op_attention *a, uint32_t column_runs) {
    uint64_t runs = MAX(l->shape.spans * query_runs(a, 1), query_runs(a, l->shape.rows));
    uint32_t per_unit = BLOCKS_PER_UNIT << l->gpu->variants[CHOICE_ATTEND_BLOCKS];
    uint64_t splits = l->gpu->base.info.units * per_unit / (runs * a->kv_heads * column_runs);
    splits = MIN(splits, MIN(MAX_SPLITS, MAX_PARTIAL_ROWS / l->shape.rows));
    return (uint32_t)MAX(splits, 1);
}

status launch_attention(const launcher *l, const op_attention *a, diag *d) {
    const program *p = l->stage->program;
    attention_scratch scratch = lay_out(p, a);
    uint32_t column_runs = a->q_latent ? 1 : (uint32_t)div_up(a->value_size, ATTEND_VALUES);
    attention_args args = {.step = as_argument(l->step),
                           .q = launch_pointer(l, a->q),
                           .k = launch_pointer(l, a->k),
                           .v = launch_pointer(l, a->v),
                           .q_norm = launch_pointer(l, a->q_norm),
                           .k_norm = launch_pointer(l, a->k_norm),
                           .q_latent = launch_pointer(l, a->q_latent),
                           .v_norm = launch_pointer(l, a->v_norm),
                           .whole_norms =
                               a->q_norm && launch_buffer(l, a->q_norm)->width > a->key_size,
                           .sinks = launch_pointer(l, a->sinks),
                           .rope = launch_pointer(l, a->rope.table),
                           .out = launch_pointer(l, a->out),
                           .keys = describe_cache(l, a->k_cache, key_form(p, a), a->key_size),
                           .values = describe_cache(l, a->q_latent ? a->k_cache : a->v_cache,
                                                    value_form(p, a), a->value_size),
                           .queries = as_argument(l->scratch + scratch.queries),
                           .partials = as_argument(l->scratch + scratch.partials),
                           .heads = a->heads,
                           .kv_heads = a->kv_heads,
                           .padded_size = padded_size(a),
                           .rope_pairs = a->rope.table ? launch_buffer(l, a->rope.table)->width : 0,
                           .rope_adjacent = a->rope.pairing == ROPE_ADJACENT,
                           .window = a->window,
                           .splits = choose_splits(l, a, column_runs),
                           .eps = a->eps,
                           .scale = a->scale,
                           .rope_magnitude = a->rope.magnitude};

    uint32_t head_runs = (uint32_t)div_up(a->heads + 2 * a->kv_heads, ATTEND_THREADS / WARP);
    TRY(gpu_launch(l->gpu, KERNEL_cache_store, (grid){head_runs, l->shape.rows, 1}, &args, d));

    grid blocks = {query_runs(a, l->shape.longest_span), a->kv_heads * args.splits * column_runs,
                   l->shape.spans};
    TRY(gpu_launch(l->gpu, choose_kernel(&args), blocks, &args, d));
    if (args.splits == 1)
        return OK;
    grid results = {a->heads, l->shape.rows, (uint32_t)div_up(a->value_size, ATTEND_THREADS)};
    return gpu_launch(l->gpu, KERNEL_attend_merge, results, &args, d);
}
