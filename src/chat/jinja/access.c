/* a.b, a[b] and a[b:c:d]. As in Jinja, a dot prefers methods and brackets prefer items, and each
 * falls back on the other. */
#include "base/chars.h"
#include "chat/jinja/builtins.h"

static value loop_attribute(const loop_state *loop, str name) {
    int64_t index = (int64_t)loop->index, count = (int64_t)loop->items.count;
    if (str_is(name, "index0"))
        return value_int(index);
    if (str_is(name, "index"))
        return value_int(index + 1);
    if (str_is(name, "first"))
        return value_bool(index == 0);
    if (str_is(name, "last"))
        return value_bool(index + 1 == count);
    if (str_is(name, "length"))
        return value_int(count);
    if (str_is(name, "revindex"))
        return value_int(count - index);
    if (str_is(name, "revindex0"))
        return value_int(count - index - 1);
    if (str_is(name, "previtem") && index > 0)
        return loop->items.items[index - 1];
    if (str_is(name, "nextitem") && index + 1 < count)
        return loop->items.items[index + 1];
    if (str_is(name, "depth"))
        return value_int(loop->depth + 1);
    if (str_is(name, "depth0"))
        return value_int(loop->depth);
    return value_undefined(name);
}

static const builtin *find_method(value v, str name) {
    switch (v.kind) {
    case V_STRING:
        return builtin_find(jinja_string_methods, name);
    case V_LIST:
    case V_TUPLE:
        return builtin_find(jinja_list_methods, name);
    case V_DICT:
        return builtin_find(jinja_dict_methods, name);
    case V_LOOP:
        return builtin_find(jinja_loop_methods, name);
    default:
        return NULL;
    }
}

value value_attribute(vm *m, value v, str name) {
    if (v.kind == V_UNDEFINED)
        value_reject(m, v, "something with attributes");
    const builtin *method = find_method(v, name);
    if (method)
        return builtin_bind(m, method, v);
    if (v.kind == V_LOOP)
        return loop_attribute(v.loop, name);
    const value *found = NULL;
    if (v.kind == V_DICT || v.kind == V_NAMESPACE)
        found = dict_find(m, v.dict, value_string(name));
    return found ? *found : value_undefined(name);
}

static value substring(value v, size_t first, size_t count) {
    str tail = str_cut(v.text, chars_offset(v.text, first), v.text.length);
    return value_string(str_cut(tail, 0, chars_offset(tail, count)));
}

value value_item(vm *m, value v, value key) {
    if (v.kind == V_UNDEFINED)
        value_reject(m, v, "something with items");
    const value *found = v.kind == V_DICT ? dict_find(m, v.dict, key) : NULL;
    if (found)
        return *found;
    if (key.kind == V_STRING)
        return value_attribute(m, v, key.text);
    if (value_is_whole(key) && (v.kind == V_STRING || value_is_list(v))) {
        int64_t count = (int64_t)value_length(m, v);
        int64_t index = key.integer < 0 ? key.integer + count : key.integer;
        if (index >= 0 && index < count)
            return v.kind == V_STRING ? substring(v, (size_t)index, 1) : v.list.items[index];
    }
    return value_undefined(str_from(""));
}

/* Going backwards, a slice's bounds run from length - 1 down to -1. */
static int64_t slice_bound(vm *m, value bound, int64_t length, bool backwards, bool is_start) {
    int64_t low = backwards ? -1 : 0, high = length + low;
    if (!value_is_given(bound))
        return is_start == backwards ? high : low;
    int64_t index = value_need_int(m, bound);
    return index < 0 ? MAX(index + length, low) : MIN(index, high);
}

value value_slice(vm *m, value v, value start, value stop, value step) {
    if (v.kind != V_STRING && !value_is_list(v))
        value_reject(m, v, "a string or a list to slice");
    int64_t length = (int64_t)value_length(m, v);
    int64_t stride = value_int_or(m, step, 1);
    if (stride == 0)
        vm_fail(m, "a slice's step cannot be zero");
    bool backwards = stride < 0;
    int64_t first = slice_bound(m, start, length, backwards, true);
    int64_t end = slice_bound(m, stop, length, backwards, false);
    int64_t distance = backwards ? first - end : end - first;
    uint64_t pace = backwards ? 0 - (uint64_t)stride : (uint64_t)stride;
    size_t count = distance > 0 ? div_up((uint64_t)distance, pace) : 0;

    if (stride == 1 && v.kind == V_STRING)
        return substring(v, (size_t)first, count);
    if (stride == 1 && count)
        return value_sequence(v.kind, v.list.items + first, count);
    value_list all = value_iterate(m, v);
    value *items = vm_alloc(m, count, sizeof *items);
    for (size_t i = 0; i < count; i++)
        items[i] = all.items[first + (int64_t)i * stride];
    if (v.kind != V_STRING)
        return value_sequence(v.kind, items, count);
    size_t mark = m->length;
    for (size_t i = 0; i < count; i++)
        vm_write(m, items[i].text);
    return value_string(vm_take(m, mark));
}
