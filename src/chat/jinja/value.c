#include "chat/jinja/value.h"

#include "base/chars.h"

static value array_from_json(vm *m, const json_t *array) {
    size_t count = json_array_size(array);
    value *items = vm_alloc(m, count, sizeof *items);
    for (size_t i = 0; i < count; i++)
        items[i] = value_from_json(m, json_array_get(array, i));
    return value_sequence(V_LIST, items, count);
}

static value object_from_json(vm *m, const json_t *object) {
    dict *d = dict_new(m, json_object_size(object));
    const char *key;
    json_t *item;
    json_object_foreach((json_t *)object, key, item) {
        d->entries[d->count++] =
            (dict_entry){value_string(str_from(key)), value_from_json(m, item)};
    }
    return value_dict(d);
}

value value_from_json(vm *m, const json_t *json) {
    if (json_is_string(json))
        return value_string(json_str(json));
    if (json_is_integer(json))
        return value_int(json_integer_value(json));
    if (json_is_real(json))
        return value_float(json_real_value(json));
    if (json_is_boolean(json))
        return value_bool(json_is_true(json));
    if (json_is_null(json))
        return value_none();
    vm_enter(m);
    value v = json_is_array(json) ? array_from_json(m, json) : object_from_json(m, json);
    vm_leave(m);
    return v;
}

const char *value_type_name(value v) {
    static const char *const names[] = {
        [V_ABSENT] = "nothing",  [V_UNDEFINED] = "an undefined value",
        [V_NONE] = "none",       [V_BOOL] = "a boolean",
        [V_INT] = "an integer",  [V_FLOAT] = "a float",
        [V_STRING] = "a string", [V_LIST] = "a list",
        [V_TUPLE] = "a tuple",   [V_GENERATOR] = "a generator",
        [V_DICT] = "a mapping",  [V_NAMESPACE] = "a namespace",
        [V_LOOP] = "a loop",     [V_FUNCTION] = "a function",
    };
    return names[v.kind];
}

void value_reject(vm *m, value v, const char *wanted) {
    if (v.kind == V_UNDEFINED && v.text.length)
        vm_fail(m, "'%.*s' is undefined", STR_ARG(v.text));
    vm_fail(m, "expected %s, but got %s", wanted, value_type_name(v));
}

str value_need_string(vm *m, value v) {
    if (v.kind != V_STRING)
        value_reject(m, v, "a string");
    vm_scan(m, v.text.length); /* whoever asks is about to read it */
    return v.text;
}

int64_t value_need_int(vm *m, value v) {
    if (!value_is_whole(v))
        value_reject(m, v, "an integer");
    return v.integer;
}

double value_need_number(vm *m, value v) {
    if (!value_is_number(v))
        value_reject(m, v, "a number");
    return v.kind == V_FLOAT ? v.real : (double)v.integer;
}

int64_t value_int_or(vm *m, value v, int64_t fallback) {
    return value_is_given(v) ? value_need_int(m, v) : fallback;
}

bool value_truth(value v) {
    switch (v.kind) {
    case V_ABSENT:
    case V_UNDEFINED:
    case V_NONE:
        return false;
    case V_BOOL:
    case V_INT:
        return v.integer != 0;
    case V_FLOAT:
        return v.real != 0;
    case V_STRING:
        return v.text.length > 0;
    case V_LIST:
    case V_TUPLE:
        return v.list.count > 0;
    case V_DICT:
        return v.dict->count > 0;
    default:
        return true;
    }
}

/* How many items at the start of two lists are equal. */
static size_t common_items(vm *m, value_list a, value_list b) {
    vm_enter(m);
    size_t same = 0;
    while (same < MIN(a.count, b.count) && value_equal(m, a.items[same], b.items[same]))
        same++;
    vm_leave(m);
    return same;
}

static bool dicts_equal(vm *m, const dict *a, const dict *b) {
    vm_enter(m);
    bool equal = a->count == b->count;
    for (size_t i = 0; equal && i < a->count; i++) {
        const value *other = dict_find(m, b, a->entries[i].key);
        equal = other && value_equal(m, a->entries[i].item, *other);
    }
    vm_leave(m);
    return equal;
}

bool value_equal(vm *m, value a, value b) {
    vm_step(m, 1);
    if (value_is_whole(a) && value_is_whole(b))
        return a.integer == b.integer;
    if (value_is_number(a) && value_is_number(b))
        return value_need_number(m, a) == value_need_number(m, b);
    if (a.kind != b.kind)
        return false;
    if (value_is_list(a))
        return a.list.count == b.list.count && common_items(m, a.list, b.list) == a.list.count;
    switch (a.kind) {
    case V_STRING:
        return a.text.length == b.text.length && str_equal(value_need_string(m, a), b.text);
    case V_DICT:
        return dicts_equal(m, a.dict, b.dict);
    case V_NAMESPACE:
        return a.dict == b.dict;
    case V_LOOP:
        return a.loop == b.loop;
    case V_FUNCTION:
        return a.function == b.function;
    default:
        return true;
    }
}

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

int value_order(vm *m, value a, value b) {
    vm_step(m, 1);
    if (value_is_whole(a) && value_is_whole(b))
        return ORDER(a.integer, b.integer);
    if (value_is_number(a) && value_is_number(b))
        return ORDER(value_need_number(m, a), value_need_number(m, b));
    if (a.kind == V_STRING && b.kind == V_STRING) {
        /* The order of UTF-8 bytes is that of code points. */
        size_t shared = MIN(a.text.length, b.text.length);
        vm_scan(m, shared);
        int order = memcmp(a.text.data, b.text.data, shared);
        return order ? order : ORDER(a.text.length, b.text.length);
    }
    if (!value_is_list(a) || a.kind != b.kind)
        vm_fail(m, "cannot compare %s with %s", value_type_name(a), value_type_name(b));
    size_t same = common_items(m, a.list, b.list);
    if (same == MIN(a.list.count, b.list.count))
        return ORDER(a.list.count, b.list.count);
    vm_enter(m);
    int order = value_order(m, a.list.items[same], b.list.items[same]);
    vm_leave(m);
    return order;
}

size_t value_length(vm *m, value v) {
    if (value_is_list(v))
        return v.list.count;
    if (v.kind == V_STRING)
        return chars_count(value_need_string(m, v));
    if (v.kind == V_DICT)
        return v.dict->count;
    if (v.kind != V_UNDEFINED)
        value_reject(m, v, "a string, a list or a mapping");
    return 0;
}

value_list value_iterate(vm *m, value v) {
    if (value_is_list(v))
        return v.list;
    size_t count = value_length(m, v);
    value *items = vm_alloc(m, count, sizeof *items);
    for (size_t i = 0, at = 0; i < count; i++) {
        if (v.kind == V_DICT) {
            items[i] = v.dict->entries[i].key;
        } else {
            size_t start = at;
            chars_next(v.text, &at);
            items[i] = value_string(str_cut(v.text, start, at));
        }
    }
    return (value_list){items, count};
}

/* A merge sort, since qsort is not stable, may call malloc and must not be left by longjmp. */
static void sort_indices(vm *m, const value *keys, bool reverse, size_t *order, size_t *spare,
                         size_t count) {
    if (count < 2)
        return;
    size_t half = count / 2;
    sort_indices(m, keys, reverse, order, spare, half);
    sort_indices(m, keys, reverse, order + half, spare, count - half);
    memcpy(spare, order, half * sizeof *order);
    for (size_t left = 0, right = half, out = 0; left < half; out++) {
        int sign = right < count ? value_order(m, keys[order[right]], keys[spare[left]]) : 0;
        bool right_first = reverse ? sign > 0 : sign < 0;
        order[out] = right_first ? order[right++] : spare[left++];
    }
}

value_list value_sort(vm *m, value_list items, const value *keys, bool reverse) {
    size_t *order = vm_alloc(m, items.count, 2 * sizeof *order);
    for (size_t i = 0; i < items.count; i++)
        order[i] = i;
    sort_indices(m, keys, reverse, order, order + items.count, items.count);
    value *sorted = vm_alloc(m, items.count, sizeof *sorted);
    for (size_t i = 0; i < items.count; i++)
        sorted[i] = items.items[order[i]];
    return (value_list){sorted, items.count};
}

dict *dict_new(vm *m, size_t capacity) {
    dict *d = vm_alloc(m, 1, sizeof *d);
    d->entries = vm_alloc(m, capacity, sizeof *d->entries);
    d->capacity = capacity;
    return d;
}

value *dict_find(vm *m, const dict *d, value key) {
    for (size_t i = 0; i < d->count; i++) {
        const value *other = &d->entries[i].key;
        bool unlike = key.kind == V_STRING && other->kind == V_STRING &&
                      key.text.length != other->text.length;
        if (!unlike && value_equal(m, *other, key)) {
            vm_scan(m, i);
            return &d->entries[i].item;
        }
    }
    vm_scan(m, d->count);
    return NULL;
}

void dict_set(vm *m, dict *d, value key, value item) {
    value *existing = dict_find(m, d, key);
    if (existing) {
        *existing = item;
        return;
    }
    if (d->count == d->capacity) {
        d->capacity = 2 * d->capacity + 2;
        dict_entry *entries = vm_alloc(m, d->capacity, sizeof *entries);
        if (d->count)
            memcpy(entries, d->entries, d->count * sizeof *entries);
        d->entries = entries;
    }
    d->entries[d->count++] = (dict_entry){key, item};
}

value_list dict_pairs(vm *m, value mapping) {
    if (mapping.kind != V_DICT)
        value_reject(m, mapping, "a mapping");
    const dict *d = mapping.dict;
    value *pairs = vm_alloc(m, d->count, 3 * sizeof *pairs);
    for (size_t i = 0; i < d->count; i++) {
        value *pair = pairs + d->count + 2 * i;
        pair[0] = d->entries[i].key;
        pair[1] = d->entries[i].item;
        pairs[i] = value_sequence(V_TUPLE, pair, 2);
    }
    return (value_list){pairs, d->count};
}
