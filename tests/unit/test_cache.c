/* The three kinds of memory: the sizes that are planned for them, and random use of those plans on
 * a device that keeps tokens in place of keys and states. */
#include "support/test.h"

#include "backend/registry.h"
#include "base/rng.h"
#include "engine/cache.h"

/* Programs with nothing but the layers that remember */

static buffer buffers[512];
static op ops[64];
static program layers;
static plan made;

static int begin_program(void **state) {
    (void)state;
    layers = (program){.buffers = buffers, .n_buffers = 1, .ops = ops};
    return 0;
}

static buffer_id declare(buffer_role role, uint32_t width) {
    buffers[layers.n_buffers] = (buffer){"a buffer", role, DTYPE_F32, width, 0};
    return layers.n_buffers++;
}

static void add_attention(uint32_t count, uint32_t kv_heads, uint32_t size, uint32_t window) {
    for (uint32_t i = 0; i < count; i++, layers.n_ops++) {
        op_attention a = {.heads = 8 * kv_heads,
                          .kv_heads = kv_heads,
                          .key_size = size,
                          .value_size = size,
                          .window = window};
        a.k_cache = declare(BUFFER_CACHE, kv_heads * size);
        a.v_cache = declare(BUFFER_CACHE, kv_heads * size);
        ops[layers.n_ops] = (op){.kind = OP_ATTENTION, .layer = layers.n_ops, .attention = a};
    }
}

/* Qwen3.5-35B-A3B's. */
static void add_recurrent(uint32_t count) {
    for (uint32_t i = 0; i < count; i++, layers.n_ops++) {
        op_recurrent r = {
            .taps = 4, .key_heads = 16, .value_heads = 32, .key_size = 128, .value_size = 128};
        r.conv_state = declare(BUFFER_STATE, 3 * 8192);
        r.state = declare(BUFFER_STATE, 4096 * 128);
        r.log = declare(BUFFER_LOG, 8192 + 64);
        ops[layers.n_ops] = (op){.kind = OP_RECURRENT, .layer = layers.n_ops, .recurrent = r};
    }
}

static uint64_t no_bytes(const void *caller, const plan_shape *shape) {
    (void)caller;
    (void)shape;
    return 0;
}

static const plan_device *plan_for(uint32_t context, uint32_t slots, uint32_t batch, dtype type) {
    const device_info roomy = {
        .backend = &reference_backend, .free_bytes = 64 * GIB, .max_block_bytes = UINT64_MAX};
    const plan_request request = {.host = &roomy,
                                  .gpus = &(plan_gpu){.info = roomy},
                                  .n_gpus = 1,
                                  .context = context,
                                  .gpu_layers = UINT32_MAX,
                                  .slots = slots,
                                  .shared_context = true,
                                  .batch = batch,
                                  .key_type = type,
                                  .value_type = type,
                                  .host_bytes = no_bytes};
    diag d;
    plan_free(&made);
    assert_ok(plan_make(&layers, &request, &made, &d));
    assert_true(made.fits);
    return &made.devices[PLAN_GPU];
}

/* Sizes */

static void windows_do_not_grow_with_the_context(void **state) {
    (void)state;
    add_attention(18, 8, 64, 0); /* gpt-oss-120b */
    add_attention(18, 8, 64, 128);
    assert_int_equal(plan_for(81920, 4, 1024, DTYPE_F16)->kv_bytes, (2880 + 72) * MIB);
    assert_int_equal(plan_for(2 * 81920, 4, 1024, DTYPE_F16)->kv_bytes, (2 * 2880 + 72) * MIB);
    assert_int_equal(plan_for(1024, 1, 1024, DTYPE_F16)->kv_bytes, (36 + 36) * MIB);
    assert_int_equal(made.devices[PLAN_GPU].state_bytes, 0);
}

static void state_is_planned_by_slot(void **state) {
    (void)state;
    const uint64_t states = 64320 * KIB, logs = (uint64_t)30 * HELD_TOKENS * 8256 * 4;
    add_recurrent(30);
    assert_int_equal(plan_for(200000, 1, 512, DTYPE_Q8_0)->state_bytes, states + logs);
    assert_int_equal(made.devices[PLAN_GPU].kv_bytes, 0);
    add_attention(10, 2, 256, 0);
    assert_int_equal(plan_for(200000, 4, 512, DTYPE_Q8_0)->state_bytes, 4 * (states + logs));
    assert_int_equal(made.devices[PLAN_GPU].kv_bytes, 2127040 * KIB); /* 2077.19 MiB */
    assert_int_equal(plan_for(131072, 1, 512, DTYPE_TURBO3)->kv_bytes, 500 * MIB);
}

static void latent_attention_caches_one_row(void **state) {
    (void)state;
    add_attention(47, 1, 576, 0); /* GLM-4.7-Flash */
    for (uint32_t i = 0; i < layers.n_ops; i++) {
        ops[i].attention.value_size = 512;
        ops[i].attention.v_cache = NO_BUFFER;
        ops[i].attention.q_latent = declare(BUFFER_ROWS, 8 * 512);
    }
    assert_int_equal(plan_for(1024, 1, 1, DTYPE_F16)->kv_bytes, 54144 * KIB); /* 52.9 KiB each */
    assert_int_equal(plan_for(1024, 1, 1, DTYPE_TURBO3)->kv_bytes, KIB * 47 * 9 * 26);
}

static void chunks_shrink_with_depth(void **state) {
    (void)state;
    add_attention(16, 4, 128, 512);
    plan_for(8192, 1, 512, DTYPE_F16);
    assert_int_equal(plan_chunk(&made.shape, made.shape.step_scores, MAX_CONTEXT), 512);
    add_attention(32, 4, 128, 0); /* as much work as Llama 3 8B's */
    plan_for(8192, 1, 512, DTYPE_F16);
    const uint32_t depths[] = {0, 32768, 40000, 131072, MAX_CONTEXT};
    const uint32_t rows[] = {512, 512, 416, 128, 32};
    for (size_t i = 0; i < COUNT(depths); i++)
        assert_int_equal(plan_chunk(&made.shape, made.shape.step_scores, depths[i]), rows[i]);
}

/* Random use */

enum { SLOTS = 4, LONGEST = 1024, CELLS = SLOTS * LONGEST };

/* Tokens are large random numbers, so each can stand for its key and for the state after it. */
typedef struct {
    model_cache cache;
    step *step;
    rng random;
    int32_t tokens[SLOTS][LONGEST];
    uint32_t cells[N_POOLS][CELLS];
    uint32_t states[SLOTS], logs[SLOTS][HELD_TOKENS];
    uint32_t window_copies, rewinds, restarts, resumptions;
} world;

static void run_recurrent(world *w, const step_span *span) {
    const int32_t *tokens = w->tokens[span->slot];
    uint32_t *log = w->logs[span->slot], stored = span->first_pos - span->commit;
    assert_true(span->commit <= HELD_TOKENS && span->hold <= HELD_TOKENS);
    if (stored > 0)
        assert_int_equal(w->states[span->slot], tokens[stored - 1]);
    for (uint32_t i = 0; i < span->commit; i++)
        assert_int_equal(log[i], tokens[stored + i]);
    stored = span->first_pos + span->n_rows - span->hold;
    w->states[span->slot] = stored > 0 ? (uint32_t)tokens[stored - 1] : 0;
    memcpy(log, tokens + stored, span->hold * sizeof *log);
}

static void check_keys(const world *w, const step_span *span, uint32_t window) {
    uint32_t first = window && span->first_pos >= window ? span->first_pos - window + 1 : 0;
    const uint32_t *cells = w->cells[window ? POOL_WINDOW : POOL_FULL];
    for (uint32_t pos = first; pos < span->first_pos + span->n_rows; pos++) {
        uint32_t cell = step_page(w->step, span, window, pos) * PAGE_TOKENS + pos % PAGE_TOKENS;
        if (cells[cell] != (uint32_t)w->tokens[span->slot][pos])
            test_fail("slot %u lost position %u with window %u", span->slot, pos, window);
    }
}

static void run_step(world *w) {
    const step *s = w->step;
    const plan_shape *shape = &w->cache.shape;
    assert_true(s->n_pages <= shape->limits.pages);
    for (const step_copy *c = step_copies(s); c < step_copies(s) + s->n_copies; c++) {
        uint32_t (*pages)[PAGE_TOKENS] = (void *)w->cells[c->pool];
        memcpy(pages[c->to], pages[c->from], sizeof *pages);
        w->window_copies += c->pool == POOL_WINDOW;
    }
    for (const step_row *row = step_rows(s); row < step_rows(s) + s->n_rows; row++) {
        assert_true(row->window_cell < MAX(shape->window_cells, 1));
        w->cells[POOL_FULL][row->cell] = w->cells[POOL_WINDOW][row->window_cell] = row->token;
    }
    for (const step_span *span = step_spans(s); span < step_spans(s) + s->n_spans; span++) {
        check_keys(w, span, 0);
        if (shape->window)
            check_keys(w, span, shape->window);
        if (shape->recurrent)
            run_recurrent(w, span);
        cache_advance(&w->cache, &w->cache.sequences[span->slot], span->n_rows);
    }
}

/* Some sequences reserve room and get no rows, as prompts do that wait their turn. */
static void grow(world *w) {
    model_cache *c = &w->cache;
    step_init(w->step, &c->shape.limits);
    uint32_t rows = c->shape.limits.rows, first = rng_below(&w->random, SLOTS);
    for (uint32_t i = 0; i < c->shape.limits.spans; i++) {
        uint32_t slot = (first + i) % SLOTS;
        cached_sequence *s = &c->sequences[slot];
        uint32_t at = cached_length(s), most = rng_below(&w->random, 2) ? 2 : 300;
        uint32_t wanted = 1 + rng_below(&w->random, most), n = MIN(wanted, rows);
        if (at + wanted > MIN(LONGEST, c->shape.slot_context) || !cache_has_room(c, s, at + wanted))
            continue;
        cache_reserve(c, s, at + wanted, w->step);
        for (uint32_t pos = at; pos < at + n; pos++)
            w->tokens[slot][pos] = (int32_t)rng_below(&w->random, INT32_MAX);
        if (n > 0)
            cache_add_span(c, s, w->tokens[slot] + at, n, 0, w->step);
        rows -= n;
    }
    run_step(w);
    for (const step_span *span = step_spans(w->step); span < step_spans(w->step) + w->step->n_spans;
         span++) {
        uint32_t held = MIN(span->n_rows, HELD_TOKENS), cut = span->first_pos + span->n_rows - held;
        assert_int_equal(cache_reusable(c, &c->sequences[span->slot], cut), cut);
    }
}

static void take_back(world *w, uint32_t slot, uint32_t from) {
    model_cache *c = &w->cache;
    uint32_t had = cached_length(&c->sequences[from]);
    uint32_t back = rng_below(&w->random, rng_below(&w->random, 4) ? 4 : 200);
    uint32_t wanted = had - MIN(had, back), kept = cache_reusable(c, &c->sequences[from], wanted);
    assert_true(kept == wanted || kept == 0);
    w->restarts += kept < wanted;
    w->rewinds += kept > 0 && kept < had;
    cache_share(c, &c->sequences[slot], &c->sequences[from], kept);
    memmove(w->tokens[slot], w->tokens[from], kept * sizeof(int32_t));
    assert_int_equal(cached_length(&c->sequences[slot]), kept);
}

/* Gives a stale sequence a tail, as a snapshot of it would. */
static void resume(world *w, uint32_t slot) {
    model_cache *c = &w->cache;
    cached_sequence *s = &c->sequences[slot];
    const int32_t *tokens = w->tokens[slot];
    cache_tail tail = {.length = cached_length(s)};
    uint32_t certain = tail.length - rng_below(&w->random, MIN(tail.length, HELD_TOKENS) + 1);
    tail.settled = c->shape.recurrent ? certain : 0;
    if (c->shape.window && certain >= c->shape.window)
        tail.first_page = (certain - c->shape.window + 1) / PAGE_TOKENS;
    assert_true(cache_complete_tail(c, &tail));
    cache_resume(c, s, tail);
    for (uint32_t pos = tail.first_page * PAGE_TOKENS; c->shape.window && pos < tail.length;
         pos++) {
        uint32_t page = s->window.pages[pos / PAGE_TOKENS];
        w->cells[POOL_WINDOW][page * PAGE_TOKENS + pos % PAGE_TOKENS] = (uint32_t)tokens[pos];
    }
    w->states[slot] = certain > 0 ? (uint32_t)tokens[certain - 1] : 0;
    memcpy(w->logs[slot], tokens + certain, (tail.length - certain) * sizeof *tokens);
    assert_int_equal(cache_reusable(c, s, certain), certain);
    w->resumptions++;
}

static void share_pages(world *w, uint32_t slot, uint32_t from) {
    model_cache *c = &w->cache;
    uint32_t length = rng_below(&w->random, cached_length(&c->sequences[from]) + 1);
    cache_share(c, &c->sequences[slot], &c->sequences[from], length);
    memmove(w->tokens[slot], w->tokens[from], length * sizeof(int32_t));
}

static void act(world *w) {
    uint32_t slot = rng_below(&w->random, SLOTS), other = rng_below(&w->random, SLOTS);
    cached_sequence *s = &w->cache.sequences[slot];
    uint32_t choice = rng_below(&w->random, 10);
    if (choice < 2)
        take_back(w, slot, choice && cache_shares_tails(&w->cache) ? other : slot);
    else if (choice == 2 && s->full.n_pages > 0)
        cache_drop_page(&w->cache, s);
    else if (choice == 3)
        share_pages(w, slot, other);
    else
        grow(w);
    if (s->stale)
        resume(w, slot);
}

static void carve_world(world *w, carver *memory) {
    cache_carve(&w->cache, memory, &made.shape);
    w->step = carve(memory, step_bytes(&made.shape.limits), 1);
}

static void use_at_random(world *w) {
    diag d;
    carver memory = {0};
    carve_world(w, &memory);
    assert_ok(carver_commit(&memory, &d));
    carve_world(w, &memory);
    for (int i = 0; i < 1500; i++)
        act(w);
    model_cache *c = &w->cache;
    for (uint32_t slot = 0; slot < SLOTS; slot++)
        cache_cut(c, &c->sequences[slot], 0);
    assert_int_equal(c->full.n_free, c->full.n_pages);
    assert_int_equal(c->window.n_free, c->window.n_pages);
    carver_free(&memory);
}

static void sequences_read_what_they_wrote_and_never_lack_a_window_page(void **state) {
    static const uint32_t windows[] = {0, 1, 5, 58, 59, 128, 300, 5000};
    static const uint32_t contexts[] = {256, 768, CELLS}, batches[] = {1, 4, 64, 100};
    static world w;
    for (uint64_t seed = 0; seed < 2 * COUNT(windows) * COUNT(contexts); seed++) {
        w.random = (rng){seed};
        begin_program(state);
        add_recurrent(seed / COUNT(windows) % 2);
        add_attention(1, 1, 32, windows[seed % COUNT(windows)]);
        plan_for(contexts[seed / COUNT(windows) / 2], SLOTS,
                 batches[rng_below(&w.random, COUNT(batches))], DTYPE_F16);
        use_at_random(&w);
    }
    assert_true(w.window_copies > 100 && w.rewinds > 100 && w.restarts > 100);
    assert_true(w.resumptions > 100);
    plan_free(&made);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(windows_do_not_grow_with_the_context, begin_program),
        cmocka_unit_test_setup(state_is_planned_by_slot, begin_program),
        cmocka_unit_test_setup(latent_attention_caches_one_row, begin_program),
        cmocka_unit_test_setup(chunks_shrink_with_depth, begin_program),
        cmocka_unit_test(sequences_read_what_they_wrote_and_never_lack_a_window_page),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
