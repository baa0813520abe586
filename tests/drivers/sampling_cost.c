/* sampling_cost VOCABULARY.gguf: the CPU time that choosing one token takes, as a Markdown table.
 *
 * A made-up model writes a JSON document. Its logits are normal noise, with the document's next
 * token far ahead. A model that resists puts a token that is never allowed further ahead still. */
#include "engine/sampler.h"

#include <stdio.h>
#include <time.h>

#define ROUNDS 20

static const char document[] =
    "{\n  \"title\": \"Why the harbour froze in the winter of 1947\",\n  \"year\": 1947,\n"
    "  \"tags\": [\"weather\", \"history\", \"shipping\"],\n  \"summary\": \"For six weeks an east "
    "wind held the temperature below freezing, and the ferries stayed at their moorings while "
    "people walked across the ice to the island, pulling sledges loaded with coal and bread.\",\n"
    "  \"sources\": [\n    {\"name\": \"The harbour master's log\", \"pages\": 212, \"checked\": "
    "true},\n"
    "    {\"name\": \"A letter from the lighthouse\", \"pages\": 3, \"checked\": false}\n  ]\n}";

static const char schema[] =
    "{\"properties\": {\"title\": {\"type\": \"string\", \"maxLength\": 100000},"
    "\"year\": {\"type\": \"integer\", \"minimum\": 1000, \"maximum\": 2100},"
    "\"tags\": {\"items\": {\"enum\": [\"weather\", \"history\", \"shipping\"]}, \"maxItems\": 8},"
    "\"summary\": {\"type\": \"string\", \"maxLength\": 100000}, \"sources\": {\"items\":"
    "{\"properties\": {\"name\": {\"type\": \"string\"}, \"pages\": {\"type\": \"integer\"},"
    "\"checked\": {\"type\": \"boolean\"}}}}}, \"required\": [\"title\", \"year\", \"summary\"]}";

typedef struct {
    sampler sampler;
    constraint *constraint;
    token_list tokens;
    token_id forbidden;
    float *noise, *logits;
    row_leaders leaders;
} bench;

static double cpu_microseconds(void) {
    struct timespec t;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
    return (double)t.tv_sec * 1e6 + (double)t.tv_nsec / 1e3;
}

typedef enum { BY_LEADERS, NO_GRAMMAR, COMPLIES, RESISTS, COLUMNS } column;

static status print_cost(bench *b, sampling settings, column kind, diag *d) {
    bool constrained = kind >= COMPLIES, resists = kind == RESISTS;
    settings.seed = 1;
    settings.constraint = constrained ? b->constraint : NULL;
    sampler_state state = sampler_state_start(&settings);
    double total = 0;
    for (size_t i = 0; i < ROUNDS * b->tokens.count; i++) {
        token_list history = {b->tokens.ids, i % b->tokens.count};
        token_id wanted = history.ids[history.count];
        if (history.count == 0)
            constraint_restart(b->constraint);
        memcpy(b->logits, b->noise, b->sampler.n_tokens * sizeof(float));
        b->logits[wanted] = 26;
        b->logits[b->forbidden] = resists ? 40 : 0;
        if (kind == BY_LEADERS)
            find_leaders(b->logits, b->sampler.n_tokens, &b->leaders);
        double began = cpu_microseconds();
        token_id token;
        if (kind != BY_LEADERS ||
            !sampler_pick_leader(&b->sampler, &settings, history, &state, &b->leaders, &token))
            token = sampler_pick(&b->sampler, &settings, history, &state, b->logits);
        total += cpu_microseconds() - began;
        if (constrained && token != wanted)
            return fail(d, ERR_INPUT, "token %zu of the document was not chosen", history.count);
    }
    printf(" %.0f |", total / (double)(ROUNDS * b->tokens.count));
    return OK;
}

static status print_table(bench *b, diag *d) {
    sampling rows[6];
    static const char *const names[COUNT(rows)] = {"Defaults",    "Temperature 0", "Top-k off",
                                                   "DRY and XTC", "Top-n-sigma 1", "Mirostat 2"};
    for (size_t i = 0; i < COUNT(rows); i++)
        rows[i] = sampling_defaults();
    rows[1].temperature = 0;
    rows[2].top_k = 0;
    rows[3].dry_multiplier = 0.8f;
    rows[3].xtc_probability = 0.5f;
    rows[4].top_n_sigma = 1;
    rows[5].mirostat = 2;
    printf(
        "Microseconds a token, for %u tokens in the vocabulary and %zu in the document\n\n"
        "| Samplers | From leaders | No grammar | Model complies | Model resists at every token |\n"
        "|---|---|---|---|---|\n",
        b->sampler.n_tokens, b->tokens.count);
    for (size_t i = 0; i < COUNT(rows); i++) {
        printf("| %s |", names[i]);
        for (column kind = 0; kind < COLUMNS; kind++)
            TRY(print_cost(b, rows[i], kind, d));
        putchar('\n');
    }
    return OK;
}

static status prepare(bench *b, const tokenizer *t, arena *memory, diag *d) {
    json_t *parsed = NULL;
    TRY(json_parse(str_from(schema), "the schema", &parsed, d));
    double began = cpu_microseconds();
    grammar_builder builder = {.memory = memory};
    expr root = EXPR_NEVER;
    TRY(grammar_schema(&builder, parsed, parsed, 0, "schema", &root, d));
    TRY(grammar_compile(&builder, root, "schema", &b->constraint, d));
    printf("Compiled in %.0f microseconds, to %zu bytes\n", cpu_microseconds() - began,
           constraint_bytes(b->constraint));

    token_list control = {0};
    TRY(tokenizer_encode(t, str_from(document), 0, memory, &b->tokens, d));
    TRY(tokenizer_encode(t, str_from("\x01"), 0, memory, &control, d));
    b->forbidden = control.ids[control.count - 1];
    b->noise = arena_array(memory, b->sampler.n_tokens, sizeof(float));
    b->logits = arena_array(memory, b->sampler.n_tokens, sizeof(float));
    rng random = {1};
    for (uint32_t i = 0; i < b->sampler.n_tokens; i++) {
        float radius = sqrtf(-2 * logf(1 - rng_unit(&random)));
        b->noise[i] = 2 * radius * cosf(2 * (float)M_PI * rng_unit(&random));
    }
    return OK;
}

static status measure(const tokenizer *t, carver *c, arena *memory, diag *d) {
    bench b = {0};
    sampler_carve(&b.sampler, c, t);
    TRY(carver_commit(c, d));
    sampler_carve(&b.sampler, c, t);
    sampler_init(&b.sampler);
    printf("The sampler holds %.1f MiB\n", (double)c->used / (double)MIB);
    TRY(arena_create(memory, 64 * MIB, d));
    json_bind(memory);
    TRY(prepare(&b, t, memory, d));
    return print_table(&b, d);
}

int main(int argc, char **argv) {
    if (argc != 2)
        return 2;
    diag d;
    gguf *file = NULL;
    tokenizer *t = NULL;
    carver c = {0};
    arena memory = {0};
    status result = gguf_open(argv[1], &file, &d);
    if (result == OK)
        result = tokenizer_load(file, &t, &d);
    gguf_close(file);
    if (result == OK)
        result = measure(t, &c, &memory, &d);
    arena_destroy(&memory);
    carver_free(&c);
    tokenizer_free(t);
    if (result != OK)
        fprintf(stderr, "%s\n", d.text);
    return result != OK;
}
