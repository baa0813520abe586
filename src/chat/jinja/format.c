/* "%5.2f" % x and "{:>5}".format(x). Both come to one description of a field. */
#include "base/chars.h"
#include "chat/jinja/value.h"

#include <inttypes.h>
#include <math.h>

#define MAX_DECIMALS 100
#define NO_PRECISION UINT64_MAX

typedef struct {
    str fill;
    char align;     /* one of < > ^ =, or 0 for what suits the value */
    char sign;      /* before a number that is not negative; or 0 */
    char separator; /* between thousands; or 0 */
    uint64_t width, precision;
    char type; /* or 0 */
} field;

/* Reads the digits at `*at`, if any. Huge numbers saturate. */
static uint64_t read_count(str text, size_t *at) {
    uint64_t count = 0;
    for (; *at < text.length && text.data[*at] >= '0' && text.data[*at] <= '9'; ++*at)
        count = sat_add(sat_mul(count, 10), (uint64_t)(text.data[*at] - '0'));
    return count;
}

/* Passes the next character and gives it, if it is in `set`; else 0. */
static char skip_any(str text, size_t *at, const char *set) {
    if (*at == text.length || !text.data[*at] || !strchr(set, text.data[*at]))
        return 0;
    return text.data[(*at)++];
}

/* Passes text up to a character in `set`, or the end. */
static str take_before(str text, size_t *at, const char *set) {
    size_t from = *at;
    while (*at < text.length && (!text.data[*at] || !strchr(set, text.data[*at])))
        ++*at;
    return str_cut(text, from, *at);
}

static value argument_at(vm *m, value_list arguments, uint64_t index) {
    if (index >= arguments.count)
        vm_fail(m, "the format has more fields than arguments");
    return arguments.items[index];
}

/* Writing a field */

static bool is_textual(const field *f, value v) {
    return f->type == 's' || f->type == 'r' || (!f->type && !value_is_number(v));
}

static void print_real(vm *m, const field *f, double x) {
    if (f->precision != NO_PRECISION && f->precision > MAX_DECIMALS)
        vm_fail(m, "a format may ask for %d decimals", MAX_DECIMALS);
    int decimals = f->precision == NO_PRECISION ? 6 : (int)f->precision;
    if (f->type == 'f')
        vm_printf(m, "%.*f", decimals, x);
    else if (f->type == '%')
        vm_printf(m, "%.*f%%", decimals, x * 100);
    else if (f->type == 'e')
        vm_printf(m, "%.*e", decimals, x);
    else if (f->type == 'g')
        vm_printf(m, "%.*g", decimals, x);
    else if (f->type == 'd' || f->type == 'i')
        vm_printf(m, "%.0f", trunc(x) + 0.0);
    else
        vm_fail(m, "the types of format are s, r, d, i, x, X, f, e, g and %%");
}

static str convert(vm *m, const field *f, value v) {
    size_t start = m->length;
    if (f->type == 'r') {
        value_print_repr(m, v);
    } else if (is_textual(f, v) || (!f->type && f->precision == NO_PRECISION)) {
        value_print(m, v);
    } else if ((f->type == 'd' || f->type == 'i') && value_is_whole(v)) {
        value_print(m, value_int(v.integer));
    } else if (f->type == 'x' || f->type == 'X') {
        int64_t whole = value_need_int(m, v);
        vm_puts(m, whole < 0 ? "-" : "");
        vm_printf(m, f->type == 'x' ? "%" PRIx64 : "%" PRIX64,
                  whole < 0 ? 0 - (uint64_t)whole : (uint64_t)whole);
    } else {
        print_real(m, f, value_need_number(m, v));
    }
    return vm_take(m, start);
}

/* The number's sign, then its digits in groups. */
static str dress_number(vm *m, const field *f, str number) {
    size_t start = m->length, at = 0;
    char sign = skip_any(number, &at, "-");
    if (sign || f->sign)
        vm_put_char(m, sign ? sign : f->sign);
    size_t first = at, point = at;
    read_count(number, &point);
    for (; at < number.length; at++) {
        if (f->separator && at > first && at < point && (point - at) % 3 == 0)
            vm_put_char(m, f->separator);
        vm_put_char(m, number.data[at]);
    }
    return vm_take(m, start);
}

static void write_field(vm *m, const field *f, value v) {
    bool textual = is_textual(f, v);
    str text = convert(m, f, v);
    if (textual)
        text.length = chars_offset(text, f->precision);
    else
        text = dress_number(m, f, text);
    int64_t padding = MAX((int64_t)MIN(f->width, INT32_MAX) - (int64_t)chars_count(text), 0);
    int64_t before = f->align == '^' ? padding / 2 : padding;
    if (f->align == '<' || (!f->align && textual))
        before = 0;
    size_t sign = 0;
    if (f->align == '=')
        skip_any(text, &sign, "-+ ");
    vm_write(m, str_cut(text, 0, sign));
    vm_repeat(m, f->fill, before);
    vm_write(m, str_cut(text, sign, text.length));
    vm_repeat(m, f->fill, padding - before);
}

static void read_sizes(str text, size_t *at, field *f) {
    f->width = read_count(text, at);
    f->separator = skip_any(text, at, ",_");
    f->precision = skip_any(text, at, ".") ? read_count(text, at) : NO_PRECISION;
}

/* With % */

static field read_percent_field(vm *m, str pattern, size_t *at) {
    field f = {.fill = str_from(" "), .align = '>'};
    bool zeros = false;
    for (char flag; (flag = skip_any(pattern, at, "-0+ "));) {
        zeros |= flag == '0';
        if (flag == '-')
            f.align = '<';
        else if (flag != '0')
            f.sign = flag;
    }
    read_sizes(pattern, at, &f);
    f.type = skip_any(pattern, at, "srdixXfeg");
    if (!f.type || f.separator)
        vm_fail(m, "the types of format are %%s, %%r, %%d, %%i, %%x, %%X, %%f, %%e and %%g");
    if (zeros && f.align == '>' && f.type != 's' && f.type != 'r') {
        f.fill = str_from("0");
        f.align = '=';
    }
    return f;
}

static value keyword_at(vm *m, const dict *keywords, str name) {
    const value *found = dict_find(m, keywords, value_string(name));
    if (!found)
        vm_fail(m, "the format's field '%.*s' has no argument", STR_ARG(name));
    return *found;
}

str value_format_percent(vm *m, str pattern, value arguments) {
    value_list list = arguments.kind == V_TUPLE ? arguments.list : (value_list){&arguments, 1};
    size_t start = m->length, used = 0;
    vm_scan(m, pattern.length);
    for (size_t at = 0; at < pattern.length;) {
        if (!skip_any(pattern, &at, "%") || (at < pattern.length && pattern.data[at] == '%')) {
            vm_put_char(m, chars_next(pattern, &at));
            continue;
        }
        bool is_named = arguments.kind == V_DICT && skip_any(pattern, &at, "(");
        value v = is_named ? keyword_at(m, arguments.dict, take_before(pattern, &at, ")"))
                           : argument_at(m, list, used++);
        skip_any(pattern, &at, is_named ? ")" : "");
        field f = read_percent_field(m, pattern, &at);
        write_field(m, &f, v);
    }
    if (used < list.count && arguments.kind != V_DICT)
        vm_fail(m, "the format has fewer fields than arguments");
    return vm_take(m, start);
}

/* With braces */

static field read_brace_field(vm *m, str text) {
    field f = {.fill = str_from(" ")};
    size_t after_fill = chars_offset(text, 1), at = after_fill;
    bool has_fill = (f.align = skip_any(text, &at, "<>^="));
    if (has_fill) {
        f.fill = str_cut(text, 0, after_fill);
    } else {
        at = 0;
        f.align = skip_any(text, &at, "<>^=");
    }
    f.sign = skip_any(text, &at, "+ ");
    if (skip_any(text, &at, "0") && !has_fill) {
        f.fill = str_from("0");
        if (!f.align)
            f.align = '=';
    }
    read_sizes(text, &at, &f);
    f.type = skip_any(text, &at, "sdxXfeg%");
    if (at < text.length)
        vm_fail(m, "keel does not know the format '%.*s'", STR_ARG(text));
    return f;
}

/* A number if the name is all digits. */
static value key_of(str name) {
    size_t digits = 0;
    uint64_t index = read_count(name, &digits);
    return digits == name.length ? value_int((int64_t)MIN(index, INT64_MAX)) : value_string(name);
}

/* Follows .name and [key], then acts on !r or !s. */
static value follow_field(vm *m, str text, size_t *at, value v) {
    for (char step; (step = skip_any(text, at, ".["));) {
        str name = take_before(text, at, step == '.' ? ".[!:" : "]");
        skip_any(text, at, "]");
        v = step == '.' ? value_attribute(m, v, name) : value_item(m, v, key_of(name));
    }
    if (!skip_any(text, at, "!"))
        return v;
    return value_string(convert(m, &(field){.type = skip_any(text, at, "rs")}, v));
}

str value_format_braces(vm *m, str pattern, value_list arguments, const dict *keywords) {
    size_t start = m->length, used = 0;
    vm_scan(m, pattern.length);
    for (size_t at = 0; at < pattern.length;) {
        int32_t c = chars_next(pattern, &at);
        if ((c != '{' && c != '}') || skip_any(pattern, &at, c == '{' ? "{" : "}")) {
            vm_put_char(m, c);
            continue;
        }
        str text = take_before(pattern, &at, "}");
        if (c == '}' || !skip_any(pattern, &at, "}"))
            vm_fail(m, "the format has a single '%c'", c);
        size_t in_text = 0;
        str name = take_before(text, &in_text, ".[!:");
        value key = name.length ? key_of(name) : value_int((int64_t)used++);
        value v = key.kind == V_INT ? argument_at(m, arguments, (uint64_t)key.integer)
                                    : keyword_at(m, keywords, name);
        v = follow_field(m, text, &in_text, v);
        skip_any(text, &in_text, ":");
        field f = read_brace_field(m, str_cut(text, in_text, text.length));
        write_field(m, &f, v);
    }
    return vm_take(m, start);
}
