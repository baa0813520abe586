/* Filters for text, numbers and any value. Those for lists are in list_filters.c. */
#include "base/chars.h"
#include "chat/jinja/builtins.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static value to_string(vm *m, const invocation *c) {
    return c->self.kind == V_STRING ? c->self : value_string(value_text(m, c->self));
}

static value safe(vm *m, const invocation *c) {
    return (value){.kind = V_STRING, .markup = true, .text = value_text(m, c->self)};
}

static value escape(vm *m, const invocation *c) {
    size_t start = m->length;
    value_print_escaped(m, c->variant ? value_string(value_text(m, c->self)) : c->self);
    return (value){.kind = V_STRING, .markup = true, .text = vm_take(m, start)};
}

str jinja_indentation(vm *m, value width_or_text, int64_t fallback) {
    if (width_or_text.kind == V_STRING)
        return width_or_text.text;
    size_t start = m->length;
    vm_repeat(m, str_from(" "), value_int_or(m, width_or_text, fallback));
    return vm_take(m, start);
}

static value indent(vm *m, const invocation *c) {
    str prefix = jinja_indentation(m, c->args[0], 4);
    bool first = value_truth(c->args[1]), blank = value_truth(c->args[2]);
    value ended = value_operate(m, BINARY_ADD, c->self, value_string(str_from("\n")));
    value_list lines = jinja_split_lines(m, ended.text, false);
    size_t start = m->length;
    for (size_t i = 0; i < lines.count; i++) {
        str line = lines.items[i].text;
        vm_puts(m, i ? "\n" : "");
        if (i ? blank || line.length : first)
            vm_write(m, prefix);
        vm_write(m, line);
    }
    return value_string(vm_take(m, start));
}

static value format(vm *m, const invocation *c) {
    dict keywords = c->keywords;
    value arguments =
        keywords.count ? value_dict(&keywords) : value_sequence(V_TUPLE, c->args, c->count);
    return value_string(value_format_percent(m, value_text(m, c->self), arguments));
}

/* Unlike a dot, it never finds a mapping's items. */
static value attribute(vm *m, const invocation *c) {
    str name = value_need_string(m, c->args[0]);
    bool is_item = c->self.kind == V_DICT && !builtin_find(jinja_dict_methods, name);
    return is_item ? value_undefined(name) : value_attribute(m, c->self, name);
}

static value or_default(vm *m, const invocation *c) {
    (void)m;
    bool missing = value_truth(c->args[1]) ? !value_truth(c->self) : c->self.kind == V_UNDEFINED;
    if (!missing)
        return c->self;
    return c->args[0].kind == V_ABSENT ? value_string(str_from("")) : c->args[0];
}

/* The number that a value is or spells, else none. */
static value as_number(vm *m, value v) {
    if (v.kind == V_UNDEFINED)
        value_reject(m, v, "a number");
    if (v.kind != V_STRING)
        return value_is_number(v) ? v : value_none();
    str text = chars_strip(value_need_string(m, v), NULL, SIDE_BOTH);
    char digits[64] = {0}, *end;
    if (text.length == 0 || text.length >= sizeof digits)
        return value_none();
    memcpy(digits, text.data, text.length);
    errno = 0;
    int64_t integer = strtoll(digits, &end, 10);
    if (end == digits + text.length && errno == 0)
        return value_int(integer);
    double real = strtod(digits, &end);
    return end == digits + text.length && !strpbrk(digits, "xX") ? value_float(real) : value_none();
}

static value to_int(vm *m, const invocation *c) {
    value v = as_number(m, c->self);
    if (value_is_whole(v))
        return value_int(v.integer);
    if (v.kind == V_NONE || isnan(v.real))
        return c->args[0].kind == V_ABSENT ? value_int(0) : c->args[0];
    if (fabs(v.real) >= 0x1p63)
        vm_fail(m, "an integer overflows 64 bits");
    return value_int((int64_t)v.real);
}

static value to_float(vm *m, const invocation *c) {
    value v = as_number(m, c->self);
    if (v.kind == V_NONE)
        return c->args[0].kind == V_ABSENT ? value_float(0) : c->args[0];
    return value_float(value_need_number(m, v));
}

static value absolute(vm *m, const invocation *c) {
    return signbit(value_need_number(m, c->self)) ? value_negate(m, c->self) : c->self;
}

static value round_number(vm *m, const invocation *c) {
    double x = value_need_number(m, c->self);
    int64_t decimals = value_int_or(m, c->args[0], 0);
    if (decimals < 0 || decimals > 20)
        vm_fail(m, "'round' takes a precision from 0 to 20");
    str method = value_is_given(c->args[1]) ? value_text(m, c->args[1]) : str_from("common");
    double scale = pow(10, (double)decimals);
    if (str_is(method, "ceil"))
        return value_float(ceil(x * scale) / scale);
    if (str_is(method, "floor"))
        return value_float(floor(x * scale) / scale);
    if (!str_is(method, "common"))
        vm_fail(m, "'round' takes the method 'common', 'ceil' or 'floor'");
    if (value_is_whole(c->self))
        return c->self;
    char text[352]; /* Decimal digits round exactly, where scaling would round twice. */
    snprintf(text, sizeof text, "%.*f", (int)decimals, x);
    return value_float(strtod(text, NULL));
}

const builtin jinja_filters[] = {
    {"string", to_string, 0, 0, {0}},
    {"safe", safe, 0, 0, {0}},
    {"escape", escape, 0, 0, {0}},
    {"e", escape, 0, 0, {0}},
    {"forceescape", escape, 1, 0, {0}},
    {"urlencode", jinja_url_encode, 0, 0, {0}},
    {"center", jinja_pad, SIDE_BOTH, 0, {"width"}},
    {"truncate", jinja_truncate, 0, 0, {"length", "killwords", "end", "leeway"}},
    {"wordcount", jinja_count_words, 0, 0, {0}},
    {"attr", attribute, 0, 1, {"name"}},
    {"trim", jinja_strip, SIDE_BOTH, 0, {"chars"}},
    {"lower", jinja_case, CASE_LOWER, 0, {0}},
    {"upper", jinja_case, CASE_UPPER, 0, {0}},
    {"capitalize", jinja_case, CASE_CAPITALIZE, 0, {0}},
    {"title", jinja_case, CASE_TITLE_FILTER, 0, {0}},
    {"replace", jinja_replace, 0, 2, {"old", "new", "count"}},
    {"indent", indent, 0, 0, {"width", "first", "blank"}},
    {"format", format, 0, VARIADIC, {0}},
    {"tojson", jinja_tojson, 0, 0, {"ensure_ascii", "indent", "separators", "sort_keys"}},
    {"default", or_default, 0, 0, {"default_value", "boolean"}},
    {"d", or_default, 0, 0, {"default_value", "boolean"}},
    {"int", to_int, 0, 0, {"default"}},
    {"float", to_float, 0, 0, {"default"}},
    {"abs", absolute, 0, 0, {0}},
    {"round", round_number, 0, 0, {"precision", "method"}},
    {0},
};
