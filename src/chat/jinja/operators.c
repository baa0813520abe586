/* Python's operators. Integers have 64 bits, and an overflow is an error. */
#include "chat/jinja/value.h"

#include <math.h>

static int64_t checked(vm *m, binary_op op, int64_t a, int64_t b) {
    int64_t result;
    bool overflow;
    if (op == BINARY_ADD)
        overflow = __builtin_add_overflow(a, b, &result);
    else if (op == BINARY_SUBTRACT)
        overflow = __builtin_sub_overflow(a, b, &result);
    else
        overflow = __builtin_mul_overflow(a, b, &result);
    if (overflow)
        vm_fail(m, "an integer overflows 64 bits");
    return result;
}

static int64_t power(vm *m, int64_t base, int64_t exponent) {
    int64_t result = 1;
    for (; exponent; exponent /= 2) {
        if (exponent % 2)
            result = checked(m, BINARY_MULTIPLY, result, base);
        if (exponent > 1)
            base = checked(m, BINARY_MULTIPLY, base, base);
    }
    return result;
}

static int64_t integer_arithmetic(vm *m, binary_op op, int64_t a, int64_t b) {
    if (op == BINARY_POWER)
        return power(m, a, b);
    if (op != BINARY_FLOOR_DIVIDE && op != BINARY_MODULO)
        return checked(m, op, a, b);
    if (b == 0)
        vm_fail(m, "division by zero");
    if (b == -1) /* INT64_MIN / -1 traps */
        return op == BINARY_MODULO ? 0 : checked(m, BINARY_SUBTRACT, 0, a);
    bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    if (op == BINARY_MODULO)
        return a % b + (rounded_up ? b : 0);
    return a / b - rounded_up;
}

static double real_arithmetic(vm *m, binary_op op, double a, double b) {
    switch (op) {
    case BINARY_ADD:
        return a + b;
    case BINARY_SUBTRACT:
        return a - b;
    case BINARY_MULTIPLY:
        return a * b;
    case BINARY_POWER:
        return pow(a, b);
    default:
        break;
    }
    if (b == 0)
        vm_fail(m, "division by zero");
    if (op == BINARY_DIVIDE)
        return a / b;
    double remainder = fmod(a, b);
    if (remainder != 0 && (remainder < 0) != (b < 0))
        remainder += b;
    return op == BINARY_MODULO ? copysign(remainder, b) : round((a - remainder) / b);
}

static value concatenate(vm *m, value a, value b, bool markup) {
    size_t start = m->length;
    void (*print)(vm *, value) = markup ? value_print_escaped : value_print;
    print(m, a);
    print(m, b);
    return (value){.kind = V_STRING, .markup = markup, .text = vm_take(m, start)};
}

static value join_lists(vm *m, value a, value b) {
    size_t count = a.list.count + b.list.count;
    value *items = vm_alloc(m, count, sizeof *items);
    for (size_t i = 0; i < count; i++)
        items[i] = i < a.list.count ? a.list.items[i] : b.list.items[i - a.list.count];
    return value_sequence(a.kind, items, count);
}

static value repeat(vm *m, value v, int64_t times) {
    if (v.kind == V_STRING) {
        size_t start = m->length;
        vm_repeat(m, v.text, times);
        return value_string(vm_take(m, start));
    }
    size_t count = sat_mul(v.list.count, (uint64_t)MAX(times, 0));
    value *items = vm_alloc(m, count, sizeof *items);
    for (size_t i = 0; v.list.count && i < count; i++)
        items[i] = v.list.items[i % v.list.count];
    return value_sequence(v.kind, items, count);
}

static bool is_repeatable(value v) {
    return v.kind == V_STRING || value_is_list(v);
}

static value arithmetic(vm *m, binary_op op, value a, value b) {
    if (value_is_whole(a) && value_is_whole(b) && op != BINARY_DIVIDE &&
        !(op == BINARY_POWER && b.integer < 0))
        return value_int(integer_arithmetic(m, op, a.integer, b.integer));
    if (value_is_number(a) && value_is_number(b))
        return value_float(
            real_arithmetic(m, op, value_need_number(m, a), value_need_number(m, b)));
    if (op == BINARY_ADD && a.kind == V_STRING && b.kind == V_STRING)
        return concatenate(m, a, b, a.markup || b.markup);
    if (op == BINARY_ADD && value_is_list(a) && a.kind == b.kind)
        return join_lists(m, a, b);
    if (op == BINARY_MULTIPLY && is_repeatable(a) && value_is_whole(b))
        return repeat(m, a, b.integer);
    if (op == BINARY_MULTIPLY && value_is_whole(a) && is_repeatable(b))
        return repeat(m, b, a.integer);
    if (op == BINARY_MODULO && a.kind == V_STRING)
        return value_string(value_format_percent(m, a.text, b));
    if (a.kind == V_UNDEFINED || b.kind == V_UNDEFINED)
        value_reject(m, a.kind == V_UNDEFINED ? a : b, "an operand");
    static const char *const symbols[] = {"+", "-", "*", "/", "//", "%", "**"};
    vm_fail(m, "cannot apply '%s' to %s and %s", symbols[MIN(op, BINARY_POWER)], value_type_name(a),
            value_type_name(b));
}

static bool contains(vm *m, value whole, value part) {
    if (whole.kind == V_STRING)
        return str_find(value_need_string(m, whole), value_need_string(m, part)) != SIZE_MAX;
    if (whole.kind == V_DICT)
        return dict_find(m, whole.dict, part) != NULL;
    value_list list = value_iterate(m, whole);
    for (size_t i = 0; i < list.count; i++) {
        if (value_equal(m, list.items[i], part))
            return true;
    }
    return false;
}

value value_operate(vm *m, binary_op op, value a, value b) {
    switch (op) {
    case BINARY_CONCAT:
        return concatenate(m, a, b, false);
    case BINARY_EQUAL:
        return value_bool(value_equal(m, a, b));
    case BINARY_NOT_EQUAL:
        return value_bool(!value_equal(m, a, b));
    case BINARY_LESS:
        return value_bool(value_order(m, a, b) < 0);
    case BINARY_LESS_EQUAL:
        return value_bool(value_order(m, a, b) <= 0);
    case BINARY_GREATER:
        return value_bool(value_order(m, a, b) > 0);
    case BINARY_GREATER_EQUAL:
        return value_bool(value_order(m, a, b) >= 0);
    case BINARY_IN:
        return value_bool(contains(m, b, a));
    case BINARY_NOT_IN:
        return value_bool(!contains(m, b, a));
    default:
        return arithmetic(m, op, a, b);
    }
}

value value_negate(vm *m, value v) {
    if (value_is_whole(v))
        return value_int(checked(m, BINARY_SUBTRACT, 0, v.integer));
    return value_float(-value_need_number(m, v));
}
