/* schema.c: from demands to rules. It makes the choices of "anyOf" and "oneOf" one at a time, then
 * hands each type of value that is left to its own file. */
#include "text/schema/schema.h"

#define BUCKETS 512

/* Equal demands share a rule, which is what ends a schema's recursion. */
struct known_value {
    demands all;
    expr rule;
    known_value *same_hash, *next_pending;
};

static bool are_equal(const demands *a, const demands *b) {
    return a->types == b->types && a->n_parts == b->n_parts && a->n_choices == b->n_choices &&
           memcmp(a->parts, b->parts, a->n_parts * sizeof(json_t *)) == 0 &&
           memcmp(a->choices, b->choices, a->n_choices * sizeof *a->choices) == 0;
}

expr schema_value(schema_compiler *s, const demands *all) {
    if (!all->types)
        return EXPR_NEVER;
    if ((all->n_parts == 0 && all->types == ANY_TYPE) || !schema_step(s))
        return s->json.value;
    uint64_t hash = 0;
    for (uint32_t i = 0; i < all->n_parts; i++)
        hash = (hash + (uintptr_t)all->parts[i]) * 0x9e3779b97f4a7c15u;
    known_value **bucket = &s->buckets[(hash >> 40) % BUCKETS];
    for (const known_value *known = *bucket; known; known = known->same_hash) {
        if (are_equal(&known->all, all))
            return known->rule;
    }
    if (++s->n_known > MAX_VALUES) {
        schema_refuse(s, s->document, NULL, "it has too many parts, or combinations of them");
        return s->json.value;
    }
    known_value *added = builder_array(s->b, 1, sizeof *added);
    if (!added)
        return EXPR_NEVER;
    *added = (known_value){*all, grammar_rule(s->b), *bucket, s->pending};
    *bucket = s->pending = added;
    return added->rule;
}

/* Listed values */

static expr listed_value(schema_compiler *s, const demands *all, const json_t *list, size_t index) {
    const json_t *value = json_array_get(list, index);
    s->listed_at = index;
    verdict found = judge_value(s, all, value);
    const char *keyword = demands_find(all, "const") ? "const" : "enum";
    if (found == UNDECIDED)
        schema_refuse(s, demands_find(all, keyword), keyword,
                      "its values cannot be checked against the keywords beside it");
    return found == INVALID ? EXPR_NEVER : json_constant(s->b, value);
}

size_t schema_listed(schema_compiler *s, const demands *all, grammar_member *out, size_t room) {
    const json_t *list = demands_listed(s, all);
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(list) && json_array_size(list) <= room; i++) {
        bool is_repeated = false;
        for (size_t k = 0; k < i; k++)
            is_repeated |= judge_same(json_array_get(list, i), json_array_get(list, k));
        if (!is_repeated)
            out[count++] = (grammar_member){.text = listed_value(s, all, list, i)};
    }
    return count;
}

/* What a value must not be */

/* A key that `other` requires and we do not. One that we never declared costs nothing to omit. */
static const char *key_to_omit(schema_compiler *s, const demands *all, const json_t *other,
                               bool even_if_declared) {
    demands theirs = demands_of(s, other);
    for (uint32_t i = 0; i < theirs.n_parts; i++) {
        const json_t *names = json_object_get(theirs.parts[i], "required");
        for (size_t k = 0; k < json_array_size(names) && schema_step(s); k++) {
            const char *name = json_string_value(json_array_get(names, k));
            if (name && !demands_require(s, all, name) &&
                (even_if_declared || !demands_declare(all, name)))
                return name;
        }
    }
    return NULL;
}

/* The values of one type that are being made. */
typedef struct {
    unsigned type;   /* 0 once none is left */
    json_t *omitted; /* keys, for objects; or NULL */
} value_kind;

static bool avoid(schema_compiler *s, const demands *all, value_kind *kind, const json_t *other) {
    if (judge_apart(s, all, kind->type, other))
        return true;
    if (judge_covered(s, kind->type, other)) {
        kind->type = 0;
        return true;
    }
    const char *key = kind->type == TYPE_OBJECT ? key_to_omit(s, all, other, false) : NULL;
    if (!key && kind->type == TYPE_OBJECT)
        key = key_to_omit(s, all, other, true);
    if (key && !kind->omitted)
        kind->omitted = json_object();
    s->b->failed |= key && json_object_set(kind->omitted, key, json_true()) != 0;
    return key != NULL;
}

static void avoid_all(schema_compiler *s, const demands *all, value_kind *kind) {
    for (uint32_t i = 0; i < all->n_parts; i++) {
        const json_t *banned = json_object_get(all->parts[i], "not");
        if (banned && !avoid(s, all, kind, banned))
            schema_refuse(s, all->parts[i], "not", "it can only rule out types and required keys");
    }
    for (const choice_made *c = all->choices; c < all->choices + all->n_choices; c++) {
        if (s->lenient || c->branches != json_object_get(c->owner, "oneOf"))
            continue;
        for (size_t i = 0; i < json_array_size(c->branches) && schema_step(s); i++) {
            if (i != c->taken && !avoid(s, all, kind, json_array_get(c->branches, i)))
                schema_refuse(s, c->owner, "oneOf",
                              "a value could match two of its branches, which anyOf would allow");
        }
    }
}

/* Types */

static expr value_of_type(schema_compiler *s, const demands *all, unsigned type) {
    value_kind kind = {.type = type};
    avoid_all(s, all, &kind);
    switch (kind.type) {
    case 0:
        return EXPR_NEVER;
    case TYPE_NULL:
        return json_word(s->b, "null");
    case TYPE_BOOLEAN:
        return grammar_or(s->b, json_word(s->b, "true"), json_word(s->b, "false"));
    case TYPE_STRING:
        return schema_string(s, all);
    case TYPE_ARRAY:
        return schema_array(s, all);
    case TYPE_OBJECT:
        return schema_object(s, all, kind.omitted);
    default:
        return schema_number(s, all, kind.type == TYPE_INTEGER);
    }
}

static expr value_of_any_type(schema_compiler *s, const demands *all) {
    static const unsigned kinds[] = {TYPE_OBJECT, TYPE_ARRAY,   TYPE_STRING,
                                     TYPE_NUMBER, TYPE_BOOLEAN, TYPE_NULL};
    /* Who writes "properties" and no "type" wants an object, though a number would be valid. */
    bool implies_type = !demands_find(all, "type") && demands_concern(all, all->types);
    expr any = EXPR_NEVER;
    for (size_t i = 0; i < COUNT(kinds); i++) {
        unsigned type = all->types & kinds[i];
        if (type && (!implies_type || demands_concern(all, type)))
            any = grammar_or(s->b, any, value_of_type(s, all, type));
    }
    return any;
}

/* Choices */

static choice_made open_choice(schema_compiler *s, const demands *all) {
    for (uint32_t i = 0; i < 2 * all->n_parts; i++) {
        const char *keyword = i % 2 ? "oneOf" : "anyOf";
        const json_t *branches = schema_keyword(s, all->parts[i / 2], keyword, JSON_ARRAY);
        if (!branches || demands_chose(all, branches))
            continue;
        if (all->n_choices < MAX_CHOICES_MADE)
            return (choice_made){.owner = all->parts[i / 2], .branches = branches};
        schema_refuse(s, all->parts[i / 2], keyword, "too many choices hold for one value");
    }
    return (choice_made){0};
}

static expr define_value(schema_compiler *s, const demands *all) {
    static const char *const beyond[] = {"if", "$dynamicRef", "$recursiveRef", NULL};
    schema_refuse_all(s, all, beyond);
    expr any = EXPR_NEVER;
    const json_t *list = demands_listed(s, all);
    for (size_t i = 0; i < json_array_size(list) && schema_step(s); i++)
        any = grammar_or(s->b, any, listed_value(s, all, list, i));
    if (list)
        return any;

    choice_made choice = open_choice(s, all);
    if (!choice.branches)
        return value_of_any_type(s, all);
    for (; choice.taken < json_array_size(choice.branches) && schema_step(s); choice.taken++) {
        demands branch = *all;
        branch.choices[branch.n_choices++] = choice;
        demands_add(s, &branch, json_array_get(choice.branches, choice.taken));
        any = grammar_or(s->b, any, schema_value(s, &branch));
    }
    return any;
}

status grammar_schema(grammar_builder *b, const json_t *schema, const json_t *document,
                      unsigned flags, const char *name, expr *out, diag *d) {
    schema_compiler s = {.b = b,
                         .json = json_syntax_of(b),
                         .document = document,
                         .lenient = flags & SCHEMA_LENIENT,
                         .name = name,
                         .d = d,
                         .buckets = builder_array(b, BUCKETS, sizeof(known_value *))};
    arena *previous = json_bind(b->memory);
    demands all = demands_of(&s, schema);
    if (flags & SCHEMA_NO_STRINGS)
        all.types &= ~(unsigned)TYPE_STRING;
    if (flags & SCHEMA_ONLY_OBJECTS)
        all.types &= TYPE_OBJECT;
    *out = grammar_rule(b);
    grammar_define(b, *out, schema_value(&s, &all));
    while (s.pending) {
        const known_value *next = s.pending;
        s.pending = next->next_pending;
        grammar_define(b, next->rule,
                       schema_step(&s) ? define_value(&s, &next->all) : s.json.value);
    }
    json_bind(previous);
    if (b->json)
        b->json->steps += s.steps;
    TRY(builder_check(b, name, d));
    return s.status;
}
