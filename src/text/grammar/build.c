/* build.c: makes expressions, and folds those that are trivial. */
#include "text/grammar/node.h"

void *builder_array(grammar_builder *b, size_t count, size_t item_bytes) {
    void *array = b->failed ? NULL : arena_array(b->memory, count, item_bytes);
    b->failed = !array;
    return array;
}

bool builder_reserve(grammar_builder *b, void *array_pointer, uint32_t count, uint32_t *room,
                     size_t item_bytes) {
    if (b->failed || count < *room)
        return !b->failed;
    void *array = NULL;
    memcpy(&array, array_pointer, sizeof array);
    uint32_t larger = MAX(2 * *room, 8);
    array = arena_grow(b->memory, array, *room * item_bytes, larger * item_bytes);
    b->failed = !array;
    if (array) {
        memcpy(array_pointer, &array, sizeof array);
        *room = larger;
    }
    return !b->failed;
}

status builder_check(const grammar_builder *b, const char *name, diag *d) {
    if (!b->failed)
        return OK;
    if (b->n_nodes == MAX_NODES)
        return fail(d, ERR_INPUT, "'%s' makes a grammar of more than %d parts; simplify it", name,
                    MAX_NODES);
    return fail(d, ERR_MEMORY, "no memory for the grammar of '%s'; simplify it", name);
}

expr node_add(grammar_builder *b, expr_node node) {
    b->failed |= b->n_nodes == MAX_NODES;
    if (!b->chunks)
        b->chunks = builder_array(b, MAX_NODES / CHUNK_NODES, sizeof(expr_node *));
    if (!b->failed && b->n_nodes % CHUNK_NODES == 0)
        b->chunks[b->n_nodes / CHUNK_NODES] = builder_array(b, CHUNK_NODES, sizeof node);
    if (b->failed)
        return EXPR_NEVER;
    if (b->n_nodes == 0) {
        node_at(b, EXPR_EMPTY)->kind = NODE_EMPTY;
        b->n_nodes = EXPR_EMPTY + 1;
    }
    *node_at(b, b->n_nodes) = node;
    return b->n_nodes++;
}

expr node_bytes(grammar_builder *b, const byte_set *set, bool takes_control) {
    if (!(set->words[0] | set->words[1] | set->words[2] | set->words[3]) ||
        !builder_reserve(b, &b->sets, b->n_sets, &b->sets_room, sizeof *set))
        return EXPR_NEVER;
    b->sets[b->n_sets] = *set;
    return node_add(
        b, (expr_node){.kind = NODE_SET, .takes_control = takes_control, .a = b->n_sets++});
}

static expr literal(grammar_builder *b, str text, bool takes_control) {
    expr rest = EXPR_EMPTY;
    for (size_t i = text.length; i-- > 0 && rest != EXPR_NEVER;) {
        uint8_t byte = (uint8_t)text.data[i];
        expr_node node = {.kind = NODE_RANGE, .takes_control = takes_control, .a = byte, .b = byte};
        rest = grammar_then(b, node_add(b, node), rest);
    }
    return rest;
}

expr grammar_literal(grammar_builder *b, str text) {
    return literal(b, text, true);
}

expr node_visible(grammar_builder *b, str text) {
    return literal(b, text, false);
}

static expr token_range(grammar_builder *b, uint32_t first, uint32_t last) {
    return node_add(b, (expr_node){.kind = NODE_TOKENS, .a = first, .b = last});
}

expr grammar_other_token(grammar_builder *b, token_id token) {
    expr below = token > 0 ? token_range(b, 0, (uint32_t)token - 1) : EXPR_NEVER;
    return grammar_or(b, below, token_range(b, (uint32_t)token + 1, INT32_MAX));
}

expr grammar_then(grammar_builder *b, expr first, expr second) {
    if (first == EXPR_NEVER || second == EXPR_EMPTY)
        return first;
    if (second == EXPR_NEVER || first == EXPR_EMPTY)
        return second;
    return node_add(b, (expr_node){.kind = NODE_THEN, .a = first, .b = second});
}

expr grammar_or(grammar_builder *b, expr one, expr other) {
    if (one == EXPR_NEVER || one == other)
        return other;
    if (other == EXPR_NEVER)
        return one;
    return node_add(b, (expr_node){.kind = NODE_OR, .a = one, .b = other});
}

expr grammar_optional(grammar_builder *b, expr item) {
    return grammar_or(b, item, EXPR_EMPTY);
}

expr grammar_sequence(grammar_builder *b, const expr *items, size_t n) {
    expr rest = EXPR_EMPTY;
    while (n-- > 0)
        rest = grammar_then(b, items[n], rest);
    return rest;
}

expr grammar_repeat(grammar_builder *b, expr item, uint32_t min, uint32_t max) {
    if (min > max)
        return EXPR_NEVER;
    if (max == 0)
        return EXPR_EMPTY;
    if (max == 1 || item == EXPR_NEVER || item == EXPR_EMPTY)
        return min == 0 ? grammar_optional(b, item) : item;
    return node_add(b, (expr_node){.kind = NODE_REPEAT, .a = item, .b = min, .c = max});
}

expr grammar_rule(grammar_builder *b) {
    return node_add(b, (expr_node){.kind = NODE_RULE, .a = EXPR_NEVER});
}

void grammar_define(grammar_builder *b, expr rule, expr definition) {
    if (rule != EXPR_NEVER)
        node_at(b, rule)->a = definition;
}

static expr members_in_order(grammar_builder *b, const grammar_member *members, size_t n,
                             expr separator) {
    /* What follows from member i on, if none has been written yet, and if one has. */
    expr fresh = EXPR_NEVER, later = EXPR_EMPTY;
    for (size_t i = n; i-- > 0;) {
        expr taken = grammar_then(b, members[i].text, later);
        bool may_skip = !members[i].required;
        fresh = grammar_or(b, taken, may_skip ? fresh : EXPR_NEVER);
        later = grammar_or(b, grammar_then(b, separator, taken), may_skip ? later : EXPR_NEVER);
    }
    return fresh;
}

/* The matcher keeps a bit for each member, so this is no larger than a fixed order. */
static expr members_in_any_order(grammar_builder *b, const grammar_member *members, size_t n,
                                 expr separator) {
    expr first = EXPR_NEVER, later = EXPR_NEVER, needed = EXPR_EMPTY;
    uint32_t required = 0;
    for (size_t i = 0; i < n; i++) {
        expr once = node_add(b, (expr_node){.kind = NODE_ONCE, .a = 1u << i});
        first = grammar_or(b, first, grammar_then(b, once, members[i].text));
        later = grammar_or(b, later, GRAMMAR_SEQUENCE(b, once, separator, members[i].text));
        if (members[i].required) {
            required |= 1u << i;
            needed = grammar_then(b, needed, members[i].text);
        }
    }
    expr end = node_add(b, (expr_node){.kind = NODE_REQUIRE, .a = required});
    expr list = GRAMMAR_SEQUENCE(b, first, grammar_repeat(b, later, 0, UNBOUNDED), end);
    return node_add(b, (expr_node){.kind = NODE_MEMBERS, .a = list, .b = needed});
}

expr grammar_some_members(grammar_builder *b, const grammar_member *members, size_t n,
                          expr separator, bool any_order) {
    if (any_order && n > 1 && n <= ANY_ORDER_MEMBERS)
        return members_in_any_order(b, members, n, separator);
    return members_in_order(b, members, n, separator);
}

expr grammar_members(grammar_builder *b, const grammar_member *members, size_t n, expr separator,
                     bool any_order) {
    expr some = grammar_some_members(b, members, n, separator, any_order);
    for (size_t i = 0; i < n; i++) {
        if (members[i].required)
            return some;
    }
    return grammar_optional(b, some);
}
