/* Attention: storing q, k and v, the walk over the pages, and the merge of its parts. */
#include "backend/cache_types.h"
#include "backend/vulkan/ops.h"

#define MAX_KEY_SIZE 576u /* the queries stay in shared memory */
#define MAX_VALUE_SIZE 512u
#define MAX_SUMS 8192u /* of a workgroup, in registers */
#define FEWEST_QUERIES 16u
#define MOST_QUERIES 64u
/* Rows times splits: keeps the scratch independent of the context. */
#define MAX_PARTIAL_ROWS 1024u
#define WORKGROUPS_PER_UNIT 4u
#define LONGEST_WHOLE_WINDOW (2 * PAGE_TOKENS) /* walking it takes less than merging its parts */
#define FEWEST_ROWS_AT_DEPTH 32u

status vulkan_attention_supported(const program *p, const op_attention *a, diag *d) {
    if (a->key_size > MAX_KEY_SIZE || a->value_size > MAX_VALUE_SIZE)
        return fail(
            d, ERR_UNSUPPORTED,
            "its attention takes keys of up to %u values and values of up to %u; use -dev none",
            MAX_KEY_SIZE, MAX_VALUE_SIZE);
    uint64_t group = a->heads / a->kv_heads;
    if (p->limits.rows * group > MAX_GRID * FEWEST_QUERIES || a->heads > MAX_GRID)
        return fail(d, ERR_UNSUPPORTED, "the batch is too large; lower -ub");
    return check_cache_types(p, a, d);
}

/* The scratch holds the queries and then the partial sums. */
static uint64_t queries_bytes(const program *p, const op_attention *a) {
    uint64_t each = round_up(a->key_size, SLICE) * sizeof(uint16_t);
    return round_up((uint64_t)p->limits.rows * a->heads * each, DEVICE_ALIGN);
}

uint64_t vulkan_attention_bytes(const program *p, const op_attention *a) {
    uint64_t each = (div_up(a->value_size, 4) + 1) * sizeof(float[4]);
    return queries_bytes(p, a) + (uint64_t)MAX_PARTIAL_ROWS * a->heads * each;
}

static uint32_t slab_bytes(const recorder *r, buffer_id cache, uint32_t size) {
    return (uint32_t)dtype_bytes(buffer_of(r, cache)->type, size) * PAGE_TOKENS;
}

static vulkan_kernel with_keys(vulkan_kernel k, cache_form f, uint32_t size) {
    k.key_kind = f.kind;
    k.key_bits = f.bits;
    k.key_block = f.block;
    k.key_span = f.span;
    k.key_size = size;
    return k;
}

static vulkan_kernel with_values(vulkan_kernel k, const recorder *r, const op_attention *a) {
    cache_form f = value_form(r->stage->program, a);
    k.value_kind = f.kind;
    k.value_bits = f.bits;
    k.value_block = f.block;
    k.value_span = f.span;
    k.value_size = a->value_size;
    k.value_row = a->q_latent ? a->key_size : a->value_size;
    return k;
}

static void record_store(recorder *r, const store_args *args, cache_form f, uint32_t size) {
    vulkan_kernel kernel = {SHADER_cache_store, .threads = r->dev->adapter.subgroup};
    launch l = {with_keys(kernel, f, size), .grid = {args->heads, r->batch}};
    record_launch(r, l, args, sizeof *args);
}

static void record_stores(recorder *r, const op_attention *a) {
    const program *p = r->stage->program;
    store_args v = {.count = find_step(r).n_rows,
                    .rows = find_step(r).rows,
                    .heads = a->kv_heads,
                    .windowed = a->window > 0,
                    .eps = a->eps};
    store_args k = v;
    k.whole_norm = a->q_norm && buffer_of(r, a->q_norm)->width > a->key_size;
    k.lead_size = a->q_latent ? a->value_size : 0;
    k.rope = address_of(r, a->rope.table);
    k.rope_pairs = a->rope.table ? buffer_of(r, a->rope.table)->width : 0;
    k.rope_adjacent = a->rope.pairing == ROPE_ADJACENT;
    k.rope_magnitude = a->rope.magnitude;

    store_args q = k;
    q.lead = address_of(r, a->q_latent);
    q.x = address_of(r, a->q);
    q.norm = address_of(r, a->q_norm);
    q.y = scratch_address(r);
    q.heads = a->heads;
    q.is_query = true;
    q.scale = a->scale;
    record_store(r, &q, key_form(p, a), a->key_size);

    k.lead = address_of(r, a->v);
    k.lead_norm = address_of(r, a->v_norm);
    k.x = address_of(r, a->k);
    k.norm = address_of(r, a->k_norm);
    k.y = address_of(r, a->k_cache);
    k.slab_bytes = slab_bytes(r, a->k_cache, a->key_size);
    record_store(r, &k, key_form(p, a), a->key_size);
    if (a->q_latent)
        return;

    v.x = address_of(r, a->v);
    v.y = address_of(r, a->v_cache);
    v.slab_bytes = slab_bytes(r, a->v_cache, a->value_size);
    record_store(r, &v, value_form(p, a), a->value_size);
}

/* As attend.glsl declares it: a slice of a page, and for each query itself, scores and a factor. */
static uint64_t shared_bytes(const op_attention *a, uint32_t queries) {
    uint64_t query = 2 * round_up(a->key_size, SLICE) + 16, scores = 4 * PAGE_TOKENS + 16;
    return PAGE_TOKENS * (2 * SLICE + 16) + queries * (query + scores + 4);
}

/* For a workgroup. Small batches are mostly single tokens of several sequences. */
static uint32_t choose_queries(const recorder *r, const op_attention *a) {
    if (r->dev->adapter.small_tiles)
        return FEWEST_QUERIES;
    uint32_t span_rows = r->batch <= spans_of(r) ? 1 : r->batch;
    uint32_t queries = MOST_QUERIES, wanted = span_rows * (a->heads / a->kv_heads);
    while (queries > FEWEST_QUERIES &&
           (wanted <= queries / 2 || queries * a->value_size > MAX_SUMS ||
            shared_bytes(a, queries) > r->dev->adapter.shared_bytes))
        queries /= 2;
    return queries;
}

/* As many as fill the device. The shader uses fewer for a short sequence. */
static uint32_t choose_splits(const recorder *r, const op_attention *a, uint32_t query_runs) {
    if (a->window && a->window <= LONGEST_WHOLE_WINDOW)
        return 1;
    uint32_t splits = r->dev->adapter.units * WORKGROUPS_PER_UNIT / (query_runs * a->kv_heads);
    splits = MIN(splits, MIN(MERGE_THREADS, MAX_PARTIAL_ROWS / r->batch));
    return MAX(splits, 1);
}

/* Steps shrink with depth, but not below a few rows, and few queries cost a whole workgroup. */
static uint64_t worst_work(const recorder *r, const op_attention *a, uint32_t queries) {
    uint64_t keys = buffer_of(r, a->k_cache)->rows, most_scores = r->stage->program->step_scores;
    if (a->window)
        keys = MIN(keys, (uint64_t)a->window + r->batch);
    uint64_t scores = r->batch * keys;
    if (most_scores && !a->window)
        scores = MIN(scores, MAX(most_scores, FEWEST_ROWS_AT_DEPTH * keys));
    uint64_t products = MAX(scores * a->heads, keys * queries * a->kv_heads);
    return sat_mul(products, a->key_size + a->value_size);
}

void record_attention(recorder *r, const op *o) {
    const program *p = r->stage->program;
    const op_attention *a = &o->attention;
    record_stores(r, a);
    record_barrier(r);

    uint32_t queries = choose_queries(r, a);
    uint32_t query_runs = workgroups_for(r->batch * (a->heads / a->kv_heads), queries);
    step_addresses at = find_step(r);
    attend_args args = {.count = at.n_spans,
                        .rows = at.rows,
                        .spans = at.spans,
                        .pages = at.pages,
                        .queries = scratch_address(r),
                        .keys = address_of(r, a->k_cache),
                        .values = address_of(r, a->q_latent ? a->k_cache : a->v_cache),
                        .sinks = address_of(r, a->sinks),
                        .partials = scratch_address(r) + queries_bytes(p, a),
                        .y = address_of(r, a->out),
                        .heads = a->heads,
                        .kv_heads = a->kv_heads,
                        .window = a->window,
                        .splits = choose_splits(r, a, query_runs),
                        .key_slab_bytes = slab_bytes(r, a->k_cache, a->key_size)};
    args.value_slab_bytes =
        a->q_latent ? args.key_slab_bytes : slab_bytes(r, a->v_cache, a->value_size);

    vulkan_kernel walk = {r->dev->adapter.tile ? SHADER_attend_coop : SHADER_attend_plain,
                          ATTEND_THREADS, .tokens = queries};
    launch l = {with_values(with_keys(walk, key_form(p, a), a->key_size), r, a),
                {query_runs, a->kv_heads * args.splits, spans_of(r)},
                worst_work(r, a, queries)};
    record_launch(r, l, &args, sizeof args);
    if (args.splits == 1 && value_form(p, a).span == 0)
        return;

    record_barrier(r);
    args.count = at.n_rows;
    vulkan_kernel merge = {SHADER_attend_merge, .threads = MERGE_THREADS};
    record_launch(r, (launch){with_values(merge, r, a), .grid = {a->heads, r->batch}}, &args,
                  sizeof args);
}
