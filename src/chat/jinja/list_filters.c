/* Filters for lists and mappings. */
#include "chat/jinja/builtins.h"

static value path_step(str part) {
    int64_t index = 0;
    for (size_t i = 0; i < part.length; i++) {
        if (part.data[i] < '0' || part.data[i] > '9' || i > 9)
            return value_string(part);
        index = index * 10 + (part.data[i] - '0');
    }
    return part.length ? value_int(index) : value_string(part);
}

/* Follows an `attribute` argument such as "function.name" or 0, if there is one. */
static value follow(vm *m, value item, value path) {
    if (path.kind != V_STRING)
        return value_is_given(path) ? value_item(m, item, path) : item;
    str rest = value_need_string(m, path);
    for (size_t dot; (dot = str_find(rest, str_from("."))) != SIZE_MAX;) {
        item = value_item(m, item, path_step(str_cut(rest, 0, dot)));
        rest = str_cut(rest, dot + 1, rest.length);
    }
    return value_item(m, item, path_step(rest));
}

/* What each item is compared by. */
static value *sort_keys(vm *m, value_list list, value case_sensitive, value path) {
    value *keys = vm_alloc(m, list.count, sizeof *keys);
    for (size_t i = 0; i < list.count; i++) {
        keys[i] = follow(m, list.items[i], path);
        if (keys[i].kind == V_STRING && !value_truth(case_sensitive))
            keys[i].text = jinja_change_case(m, keys[i].text, CASE_LOWER);
    }
    return keys;
}

static value length(vm *m, const invocation *c) {
    return value_int((int64_t)value_length(m, c->self));
}

static value to_list(vm *m, const invocation *c) {
    return (value){.kind = V_LIST, .list = value_iterate(m, c->self)};
}

static value end_item(vm *m, const invocation *c) {
    return value_item(m, c->self.kind == V_STRING ? c->self : to_list(m, c), value_int(c->variant));
}

static value reverse(vm *m, const invocation *c) {
    value all = c->self;
    if (all.kind != V_STRING)
        all = (value){.kind = V_GENERATOR, .list = value_iterate(m, all)};
    return value_slice(m, all, value_none(), value_none(), value_int(-1));
}

static value join(vm *m, const invocation *c) {
    value_list list = value_iterate(m, c->self);
    size_t start = m->length;
    for (size_t i = 0; i < list.count; i++) {
        if (i)
            value_print(m, c->args[0]);
        value_print(m, follow(m, list.items[i], c->args[1]));
        vm_step(m, 1);
    }
    return value_string(vm_take(m, start));
}

static value pairs(vm *m, const invocation *c) {
    bool undefined = c->self.kind == V_UNDEFINED;
    return (value){.kind = V_GENERATOR,
                   .list = undefined ? value_iterate(m, c->self) : dict_pairs(m, c->self)};
}

static value sort(vm *m, const invocation *c) {
    value_list list = value_iterate(m, c->self);
    const value *keys = sort_keys(m, list, c->args[1], c->args[2]);
    return (value){.kind = V_LIST, .list = value_sort(m, list, keys, value_truth(c->args[0]))};
}

static value dictsort(vm *m, const invocation *c) {
    value_list list = dict_pairs(m, c->self);
    str by = value_is_given(c->args[1]) ? value_text(m, c->args[1]) : str_from("key");
    if (!str_is(by, "key") && !str_is(by, "value"))
        vm_fail(m, "'dictsort' sorts by 'key' or by 'value'");
    const value *keys = sort_keys(m, list, c->args[0], value_int(str_is(by, "value")));
    return (value){.kind = V_LIST, .list = value_sort(m, list, keys, value_truth(c->args[2]))};
}

static value unique(vm *m, const invocation *c) {
    value_list list = value_iterate(m, c->self);
    const value *keys = sort_keys(m, list, c->args[0], c->args[1]);
    dict *seen = dict_new(m, list.count);
    value *items = vm_alloc(m, list.count, sizeof *items);
    for (size_t i = 0; i < list.count; i++) {
        if (!dict_find(m, seen, keys[i])) {
            items[seen->count] = list.items[i];
            dict_set(m, seen, keys[i], value_none());
        }
    }
    return value_sequence(V_GENERATOR, items, seen->count);
}

/* A list of these items, then of `filler` until there are `count`, if it is given. */
static value filled(vm *m, value_list part, value filler, size_t count) {
    count = value_is_given(filler) ? count : part.count;
    value *items = vm_alloc(m, count, sizeof *items);
    for (size_t i = 0; i < count; i++)
        items[i] = i < part.count ? part.items[i] : filler;
    return value_sequence(V_LIST, items, count);
}

static size_t positive(vm *m, value v) {
    if (value_need_int(m, v) < 1)
        vm_fail(m, "expected a count of 1 or more");
    return (size_t)v.integer;
}

static value batch(vm *m, const invocation *c) {
    value_list list = value_iterate(m, c->self);
    size_t size = positive(m, c->args[0]), count = div_up(list.count, size);
    value *rows = vm_alloc(m, count, sizeof *rows);
    for (size_t i = 0; i < count; i++) {
        value_list part = {list.items + i * size, MIN(size, list.count - i * size)};
        rows[i] = filled(m, part, c->args[1], size);
    }
    return value_sequence(V_GENERATOR, rows, count);
}

static value slices(vm *m, const invocation *c) {
    value_list list = value_iterate(m, c->self);
    size_t count = positive(m, c->args[0]), size = list.count / count, at = 0;
    value *columns = vm_alloc(m, count, sizeof *columns);
    for (size_t i = 0; i < count; i++) {
        size_t taken = size + (i < list.count % count);
        columns[i] =
            filled(m, (value_list){taken ? list.items + at : NULL, taken}, c->args[1], size + 1);
        at += taken;
    }
    return value_sequence(V_GENERATOR, columns, count);
}

static value group_by(vm *m, const invocation *c) {
    value_list list = value_iterate(m, c->self);
    list = value_sort(m, list, sort_keys(m, list, c->args[1], c->args[0]), false);
    const value *keys = sort_keys(m, list, c->args[1], c->args[0]);
    value *groups = vm_alloc(m, list.count, sizeof *groups);
    size_t count = 0;
    for (size_t from = 0, to = 0; from < list.count; from = to) {
        for (to++; to < list.count && value_equal(m, keys[from], keys[to]);)
            to++;
        value *pair = vm_alloc(m, 2, sizeof *pair);
        pair[0] = follow(m, list.items[from], c->args[0]);
        pair[1] = value_sequence(V_LIST, list.items + from, to - from);
        groups[count++] = value_sequence(V_TUPLE, pair, 2);
    }
    return value_sequence(V_LIST, groups, count);
}

static value extreme(vm *m, const invocation *c) {
    value_list list = value_iterate(m, c->self);
    const value *keys = sort_keys(m, list, c->args[0], c->args[1]);
    size_t best = 0;
    for (size_t i = 1; i < list.count; i++) {
        if (value_truth(value_operate(m, (binary_op)c->variant, keys[i], keys[best])))
            best = i;
    }
    return list.count ? list.items[best] : value_undefined(str_from(""));
}

static value sum(vm *m, const invocation *c) {
    value_list list = value_iterate(m, c->self);
    value total = c->args[1].kind == V_ABSENT ? value_int(0) : c->args[1];
    vm_step(m, list.count);
    for (size_t i = 0; i < list.count; i++)
        total = value_operate(m, BINARY_ADD, total, follow(m, list.items[i], c->args[0]));
    return total;
}

/* `map` and `select` take anything false, none included, as an empty list. */
static value_list items_if_true(vm *m, value v) {
    return value_truth(v) ? value_iterate(m, v) : (value_list){0};
}

/* Runs the filter or test that argument `at` names on `item`, with the arguments after it. */
static value delegate(vm *m, const invocation *c, size_t at, bool is_test, value item) {
    str name = value_need_string(m, c->args[at]);
    const builtin *b = is_test ? builtin_find(jinja_tests, name) : builtin_find_filter(name);
    if (!b)
        builtin_unknown(m, is_test, name);
    invocation inner = {item, c->args + at + 1, c->count - at - 1, c->keywords, 0};
    return builtin_call(m, b, &inner);
}

static value map(vm *m, const invocation *c) {
    const value *path = dict_find(m, &c->keywords, value_string(str_from("attribute")));
    const value *fallback = dict_find(m, &c->keywords, value_string(str_from("default")));
    if (c->count == 0 && !path)
        vm_fail(m, "'map' needs a filter or an attribute");
    value_list list = items_if_true(m, c->self);
    value *items = vm_alloc(m, list.count, sizeof *items);
    for (size_t i = 0; i < list.count; i++) {
        if (c->count) {
            items[i] = delegate(m, c, 0, false, list.items[i]);
            continue;
        }
        items[i] = follow(m, list.items[i], *path);
        if (items[i].kind == V_UNDEFINED && fallback && value_is_given(*fallback))
            items[i] = *fallback;
    }
    return value_sequence(V_GENERATOR, items, list.count);
}

enum { CHOOSE_PASSING = 1, CHOOSE_BY_ATTRIBUTE = 2 };

static value choose(vm *m, const invocation *c) {
    bool wanted = c->variant & CHOOSE_PASSING;
    size_t test_at = c->variant & CHOOSE_BY_ATTRIBUTE ? 1 : 0;
    if (c->count < test_at)
        vm_fail(m, "'selectattr' and 'rejectattr' need the name of an attribute");
    value_list list = items_if_true(m, c->self);
    value *items = vm_alloc(m, list.count, sizeof *items);
    size_t count = 0;
    for (size_t i = 0; i < list.count; i++) {
        value tested = test_at ? follow(m, list.items[i], c->args[0]) : list.items[i];
        if (c->count > test_at)
            tested = delegate(m, c, test_at, true, tested);
        if (value_truth(tested) == wanted)
            items[count++] = list.items[i];
    }
    return value_sequence(V_GENERATOR, items, count);
}

const builtin jinja_list_filters[] = {
    {"length", length, 0, 0, {0}},
    {"count", length, 0, 0, {0}},
    {"list", to_list, 0, 0, {0}},
    {"first", end_item, 0, 0, {0}},
    {"last", end_item, -1, 0, {0}},
    {"reverse", reverse, 0, 0, {0}},
    {"join", join, 0, 0, {"d", "attribute"}},
    {"items", pairs, 0, 0, {0}},
    {"sort", sort, 0, 0, {"reverse", "case_sensitive", "attribute"}},
    {"dictsort", dictsort, 0, 0, {"case_sensitive", "by", "reverse"}},
    {"unique", unique, 0, 0, {"case_sensitive", "attribute"}},
    {"batch", batch, 0, 1, {"linecount", "fill_with"}},
    {"slice", slices, 0, 1, {"slices", "fill_with"}},
    {"groupby", group_by, 0, 1, {"attribute", "case_sensitive"}},
    {"min", extreme, BINARY_LESS, 0, {"case_sensitive", "attribute"}},
    {"max", extreme, BINARY_GREATER, 0, {"case_sensitive", "attribute"}},
    {"sum", sum, 0, 0, {"attribute", "start"}},
    {"map", map, 0, VARIADIC, {0}},
    {"select", choose, CHOOSE_PASSING, VARIADIC, {0}},
    {"reject", choose, 0, VARIADIC, {0}},
    {"selectattr", choose, CHOOSE_PASSING | CHOOSE_BY_ATTRIBUTE, VARIADIC, {0}},
    {"rejectattr", choose, CHOOSE_BY_ATTRIBUTE, VARIADIC, {0}},
    {0},
};
