#include "backend/check/checks.h"

#include "backend/cache_types.h"

#include <math.h>

/* Fast kernels may round queries and probabilities to f16. With a quantised cache they may round
 * queries to 8 bits too, and a stored value that lies near a tie can land on either side. */
#define TOLERANCE_FLOATS 5e-3
#define TOLERANCE_CODES 2.5e-2

const dtype checked_cache_types[N_CACHE_TYPES] = {DTYPE_F32,    DTYPE_F16,   DTYPE_BF16, DTYPE_Q8_0,
                                                  DTYPE_Q5_1,   DTYPE_Q5_0,  DTYPE_Q4_1, DTYPE_Q4_0,
                                                  DTYPE_IQ4_NL, DTYPE_TURBO3};

#define SEQUENCES 3
#define MAX_STEPS 8
#define MAX_PAGES 40 /* of one sequence */
#define MAX_ROWS 600

typedef struct {
    uint32_t heads, kv_heads, key_size, value_size;
    uint32_t rope_pairs;
    rope_pairing pairing;
    uint32_t window;
    bool norms, sinks;
    bool whole_norms; /* over all heads at once */
    bool latent;
    bool lengthy; /* left out for the rarer types, unless the check is large */
    uint32_t steps[MAX_STEPS][SEQUENCES]; /* the tokens that each step adds to each sequence */
} attention_case;

static const attention_case small_cases[] = {
    {6, 2, 64, 64, 32, ROPE_ADJACENT, .lengthy = true,
     .steps = {{1}, {62, 5}, {1, 1, 1}, {1}, {0, 1, 70}, {1, 0, 1}}},
    {7, 1, 64, 64, 32, ROPE_HALF, .lengthy = true, .steps = {{0, 21}, {3, 1}}},
    {2, 1, 128, 128, 64, ROPE_HALF, .norms = true, .steps = {{35}, {1, 2}, {33}, {1}}},
    {2, 2, 32, 32, 8, ROPE_HALF, .sinks = true, .steps = {{70}, {1, 9}}},
    {2, 1, 96, 64, .steps = {{18, 2}, {1, 1}}},
    {2, 1, 256, 256, 32, ROPE_HALF, .norms = true, .steps = {{20}, {1, 3}}},
    {3, 3, 20, 20, 10, ROPE_ADJACENT, .steps = {{7, 2}, {1, 1}}},
};

static const attention_case large_cases[] = {
    {8, 2, 128, 128, 64, ROPE_ADJACENT, .steps = {{512}, {1}, {300, 131}, {1, 1}, {7, 1, 3}}},
    {2, 1, 64, 64, 32, ROPE_HALF, .steps = {{600}, {600}, {600}, {600}, {1}, {1, 1}, {17}}},
    {32, 1, 80, 80, 40, ROPE_HALF, .steps = {{70}, {1, 1}, {2}}},
};

static const attention_case variant_cases[] = {
    {2, 2, 32, 32, 8, ROPE_HALF, .window = 20, .sinks = true, .lengthy = true,
     .steps = {{150}, {1, 9}, {2, 1}, {70}}},
    {4, 1, 64, 64, 32, ROPE_HALF, .window = 64, .lengthy = true,
     .steps = {{127}, {1}, {1}, {3, 65}}},
    {6, 2, 32, 32, 8, ROPE_HALF, .norms = true, .whole_norms = true, .steps = {{9, 3}, {1, 1}}},
    {3, 1, 96, 64, 16, ROPE_ADJACENT, .latent = true, .steps = {{66}, {1, 5}, {1}}},
    {2, 1, 40, 32, 4, ROPE_ADJACENT, .latent = true, .steps = {{11}, {1, 1}}},
    {5, 1, 576, 512, 32, ROPE_ADJACENT, .latent = true, .steps = {{4}, {1, 1}}},
};

static const attention_case large_variant_cases[] = {
    {4, 1, 64, 64, 32, ROPE_HALF, .window = 128, .sinks = true,
     .steps = {{600}, {1}, {90, 1}, {1}}},
    {20, 1, 576, 512, 32, ROPE_ADJACENT, .latent = true, .steps = {{150}, {1}, {1, 3}}},
};

/* Keys and values differ in size, so in their rotation and in turbo3's blocks. */
static const attention_case pair_case = {2, 1, 128, 64, 16, ROPE_HALF, .steps = {{6}}};

typedef struct {
    uint32_t length;
    uint32_t pages[MAX_PAGES];
} sequence;

typedef struct {
    op_rig *rig;
    op op;
    double tolerance;
    sequence sequences[SEQUENCES];
    uint32_t free_pages;
} session;

static step_limits find_limits(const attention_case *c) {
    step_limits limits = {.spans = SEQUENCES, .outputs = SEQUENCES};
    uint32_t tokens = 0;
    for (size_t i = 0; i < MAX_STEPS; i++) {
        uint32_t rows = c->steps[i][0] + c->steps[i][1] + c->steps[i][2];
        limits.rows = MAX(limits.rows, rows + 2);
        tokens += rows;
    }
    /* A fork lists pages twice, and so does a window. */
    limits.pages = 4 * (tokens / PAGE_TOKENS + SEQUENCES);
    return limits;
}

static op describe(op_rig *rig, const attention_case *c, dtype key_type, dtype value_type,
                   const step_limits *limits) {
    op o = {.kind = OP_ATTENTION};
    op_attention *a = &o.attention;
    *a = (op_attention){.heads = c->heads,
                        .kv_heads = c->kv_heads,
                        .key_size = c->key_size,
                        .value_size = c->value_size,
                        .window = c->window,
                        .eps = 0.01f,
                        .scale = 1 / sqrtf((float)c->key_size),
                        .rope = {.pairing = c->pairing, .magnitude = 1.1f}};
    uint32_t keys = c->kv_heads * c->key_size, values = c->kv_heads * c->value_size;
    uint64_t cells = (uint64_t)limits->pages * PAGE_TOKENS;
    uint32_t size = c->latent ? c->key_size - c->value_size : c->key_size;
    a->q = rig_buffer(rig, BUFFER_ROWS, DTYPE_F32, c->heads * size, limits->rows);
    a->k = rig_buffer(rig, BUFFER_ROWS, DTYPE_F32, c->kv_heads * size, limits->rows);
    a->v = rig_buffer(rig, BUFFER_ROWS, DTYPE_F32, values, limits->rows);
    a->out = rig_buffer(rig, BUFFER_ROWS, DTYPE_F32, c->heads * c->value_size, limits->rows);
    a->k_cache = rig_buffer(rig, BUFFER_CACHE, key_type, keys, cells);
    if (c->latent) {
        a->q_latent = rig_buffer(rig, BUFFER_ROWS, DTYPE_F32, c->heads * values, limits->rows);
        a->v_norm = rig_buffer(rig, BUFFER_VECTOR, DTYPE_F32, values, 1);
    } else {
        a->v_cache = rig_buffer(rig, BUFFER_CACHE, value_type, values, cells);
    }
    if (c->rope_pairs)
        a->rope.table = rig_buffer(rig, BUFFER_VECTOR, DTYPE_I64, c->rope_pairs, 1);
    if (c->norms) {
        uint32_t q_width = c->whole_norms ? c->heads * size : size;
        a->q_norm = rig_buffer(rig, BUFFER_VECTOR, DTYPE_F32, q_width, 1);
        a->k_norm = rig_buffer(rig, BUFFER_VECTOR, DTYPE_F32, c->whole_norms ? keys : size, 1);
    }
    if (c->sinks)
        a->sinks = rig_buffer(rig, BUFFER_VECTOR, DTYPE_F32, c->heads, 1);
    return o;
}

static void write_constants(op_rig *rig, const attention_case *c, const op_attention *a) {
    if (a->rope.table) {
        uint64_t *turns = rig_draft(rig, a->rope.table);
        for (uint32_t i = 0; i < c->rope_pairs; i++)
            turns[i] = (uint64_t)(pow(1e4, -(double)i / c->rope_pairs) / (2 * M_PI) * 0x1p64);
        rig_write(rig, a->rope.table);
    }
    const buffer_id vectors[] = {a->q_norm, a->k_norm, a->v_norm, a->sinks};
    for (size_t i = 0; i < COUNT(vectors); i++) {
        if (vectors[i])
            rig_fill(rig, vectors[i], 1);
    }
}

/* Pages are handed out from the top, so no sequence's are in order. */
static void add_tokens(session *t, step *s, uint32_t slot, uint32_t n) {
    static const int32_t tokens[MAX_ROWS];
    sequence *q = &t->sequences[slot];
    for (uint32_t pos = q->length; pos < q->length + n; pos++) {
        if (pos % PAGE_TOKENS == 0)
            q->pages[pos / PAGE_TOKENS] = --t->free_pages;
    }
    static const uint32_t unused_pages[MAX_PAGES];
    uint32_t window = t->op.attention.window;
    step_add_span(s, slot, tokens, n, q->length, window ? unused_pages : q->pages, 1);
    if (window) {
        uint32_t oldest = q->length - MIN(q->length, window - 1);
        step_set_window(s, q->pages + oldest / PAGE_TOKENS, oldest);
    }
    q->length += n;
}

static void run_step(session *t, const step *s) {
    const op_attention *a = &t->op.attention;
    const buffer_id rows[] = {a->q, a->k, a->v, a->out, a->q_latent};
    for (size_t i = 0; i < COUNT(rows) && rows[i]; i++)
        rig_fill(t->rig, rows[i], 1);
    rig_run(t->rig);
    rig_compare(t->rig, a->out, s->n_rows, t->tolerance);
}

/* Sequence 1 becomes sequence 0 less its last token, with its own copy of the last page. */
static void run_fork(session *t) {
    step *s = rig_step(t->rig);
    sequence *copy = &t->sequences[1];
    *copy = t->sequences[0];
    copy->length--;
    if (copy->length % PAGE_TOKENS) {
        uint32_t *last = &copy->pages[copy->length / PAGE_TOKENS];
        if (t->op.attention.window)
            step_add_window_copy(s, *last, --t->free_pages);
        else
            step_add_copy(s, *last, --t->free_pages);
        *last = t->free_pages;
    }
    add_tokens(t, s, 1, 2);
    add_tokens(t, s, 0, 1);
    run_step(t, s);
}

/* Saved slots carry pages from one device to another. */
static void swap_last_page(session *t) {
    const op_attention *a = &t->op.attention;
    const sequence *q = &t->sequences[0];
    uint32_t page = q->pages[(q->length - 1) / PAGE_TOKENS];
    rig_swap_page(t->rig, a->k_cache, page);
    if (a->v_cache)
        rig_swap_page(t->rig, a->v_cache, page);
}

/* False if no such cache can exist. */
static bool fit_types(const attention_case *c, dtype *key_type, dtype *value_type) {
    op_attention a = {.key_size = c->key_size, .value_size = c->value_size, .q_latent = c->latent};
    diag d;
    return choose_cache_type(&a, false, *key_type, key_type, &d) == OK &&
           choose_cache_type(&a, true, *value_type, value_type, &d) == OK;
}

static void run_case(op_rig *rig, const attention_case *c, dtype key_type, dtype value_type) {
    if (!fit_types(c, &key_type, &value_type))
        return;
    step_limits limits = find_limits(c);
    rig_begin(rig, &limits, "attention %s/%s, %u/%u heads of %u", dtype_name(key_type),
              dtype_name(value_type), c->heads, c->kv_heads, c->key_size);
    bool floats = dtype_block_values(key_type) == 1 && dtype_block_values(value_type) == 1;
    session t = {.rig = rig,
                 .op = describe(rig, c, key_type, value_type, &limits),
                 .tolerance = floats ? TOLERANCE_FLOATS : TOLERANCE_CODES,
                 .free_pages = limits.pages};
    rig_bind(rig, &t.op);
    write_constants(rig, c, &t.op.attention);
    for (size_t i = 0; i < MAX_STEPS; i++) {
        step *s = rig_step(rig);
        for (uint32_t slot = 0; slot < SEQUENCES; slot++) {
            if (c->steps[i][slot])
                add_tokens(&t, s, slot, c->steps[i][slot]);
        }
        if (s->n_rows)
            run_step(&t, s);
    }
    swap_last_page(&t);
    run_fork(&t);
    rig_end(rig);
}

static bool is_common(dtype type) {
    return type == DTYPE_F16 || type == DTYPE_Q8_0 || type == DTYPE_TURBO3;
}

void check_attention(op_rig *rig, dtype key_type, dtype value_type, bool large) {
    for (size_t i = 0; i < COUNT(small_cases); i++) {
        if (large || is_common(key_type) || !small_cases[i].lengthy)
            run_case(rig, &small_cases[i], key_type, value_type);
    }
    for (size_t i = 0; large && i < COUNT(large_cases); i++)
        run_case(rig, &large_cases[i], key_type, value_type);
}

void check_attention_variants(op_rig *rig, dtype type, bool large) {
    for (size_t i = 0; i < COUNT(variant_cases); i++) {
        if (large || is_common(type) || !variant_cases[i].lengthy)
            run_case(rig, &variant_cases[i], type, type);
    }
    for (size_t i = 0; large && i < COUNT(large_variant_cases); i++)
        run_case(rig, &large_variant_cases[i], type, type);
}

void check_attention_prompt(op_rig *rig, dtype type) {
    run_case(rig, &small_cases[0], type, type);
}

void check_attention_pair(op_rig *rig, dtype key_type, dtype value_type) {
    run_case(rig, &pair_case, key_type, value_type);
}

void check_attention_pairs(op_rig *rig, dtype key_type) {
    for (size_t i = 0; i < N_CACHE_TYPES; i++)
        check_attention_pair(rig, key_type, checked_cache_types[i]);
}
