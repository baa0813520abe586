/* The methods of Python's str. Positions count code points. */
#include "base/chars.h"
#include "chat/jinja/builtins.h"

#include <utf8proc.h>

#define SHARP_S 0xdf
#define CAPITAL_SIGMA 0x3a3
#define FINAL_SIGMA 0x3c2

static bool is_cased(int32_t c) {
    utf8proc_category_t category = utf8proc_category(c);
    return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LT;
}

static bool is_capital_after(int32_t previous, letter_case style) {
    switch (style) {
    case CASE_CAPITALIZE:
        return previous < 0;
    case CASE_TITLE:
        return previous < 0 || !is_cased(previous);
    case CASE_TITLE_FILTER:
        return previous < 0 || chars_is_space(previous) ||
               (previous > 0 && previous < 0x80 && strchr("-({[<", previous));
    default:
        return style == CASE_UPPER;
    }
}

str jinja_change_case(vm *m, str text, letter_case style) {
    size_t start = m->length;
    int32_t previous = -1;
    for (size_t at = 0; at < text.length;) {
        int32_t c = chars_next(text, &at);
        size_t ahead = at;
        if (style == CASE_UPPER && c == SHARP_S)
            vm_puts(m, "SS");
        else if (is_capital_after(previous, style))
            vm_put_char(m, utf8proc_toupper(c));
        else if (c == CAPITAL_SIGMA && previous >= 0 && is_cased(previous) &&
                 (at == text.length || !is_cased(chars_next(text, &ahead))))
            vm_put_char(m, FINAL_SIGMA);
        else
            vm_put_char(m, utf8proc_tolower(c));
        previous = c;
    }
    return vm_take(m, start);
}

value jinja_case(vm *m, const invocation *c) {
    return value_string(jinja_change_case(m, value_text(m, c->self), (letter_case)c->variant));
}

value jinja_strip(vm *m, const invocation *c) {
    str text = value_text(m, c->self);
    if (!value_is_given(c->args[0]))
        return value_string(chars_strip(text, NULL, (text_side)c->variant));
    str set = value_need_string(m, c->args[0]);
    vm_scan(m, sat_mul(text.length, set.length / 64));
    return value_string(chars_strip(text, &set, (text_side)c->variant));
}

/* A negative limit on replacements or splits means none. */
static uint64_t limit_from(vm *m, value v) {
    int64_t limit = value_int_or(m, v, -1);
    return limit < 0 ? UINT64_MAX : (uint64_t)limit;
}

value jinja_replace(vm *m, const invocation *c) {
    str text = value_text(m, c->self);
    str old = value_text(m, c->args[0]), replacement = value_text(m, c->args[1]);
    size_t start = m->length;
    uint64_t limit = limit_from(m, c->args[2]);
    for (uint64_t done = 0; done < limit; done++) {
        size_t at = str_find(text, old);
        if (old.length == 0 && done) /* the empty string lies between any two characters */
            at = text.length ? chars_offset(text, 1) : SIZE_MAX;
        if (at == SIZE_MAX)
            break;
        vm_write(m, str_cut(text, 0, at));
        vm_write(m, replacement);
        text = str_cut(text, at + old.length, text.length);
    }
    vm_write(m, text);
    return value_string(vm_take(m, start));
}

static size_t find_from(vm *m, str text, str part, text_side side) {
    if (side == SIDE_LEFT)
        return str_find(text, part);
    size_t at = str_find_last(text, part);
    vm_scan(m, sat_mul(text.length - (at == SIZE_MAX ? 0 : at), 1 + part.length / 16));
    return at;
}

/* The white space character nearest to one side, or a str with no data. */
static str find_space(str text, text_side side) {
    size_t at = side == SIDE_LEFT ? 0 : text.length;
    while (side == SIDE_LEFT ? at < text.length : at > 0) {
        size_t from = at;
        if (chars_is_space(side == SIDE_LEFT ? chars_next(text, &at) : chars_previous(text, &at)))
            return str_cut(text, MIN(from, at), MAX(from, at));
    }
    return (str){0};
}

static str find_gap(vm *m, str text, const str *separator, text_side side) {
    if (!separator)
        return find_space(text, side);
    size_t at = find_from(m, text, *separator, side);
    return at == SIZE_MAX ? (str){0} : str_cut(text, at, at + separator->length);
}

/* Counts the pieces, and stores them, from `side` inwards, if `pieces` is not NULL. */
static size_t cut_pieces(vm *m, str text, const str *separator, uint64_t limit, text_side side,
                         value *pieces) {
    for (size_t count = 0;; count++) {
        if (!separator)
            text = chars_strip(text, NULL, side);
        if (!separator && text.length == 0)
            return count;
        str gap = count < limit ? find_gap(m, text, separator, side) : (str){0};
        str piece = text;
        if (gap.data) {
            size_t at = (size_t)(gap.data - text.data);
            str before = str_cut(text, 0, at);
            str after = str_cut(text, at + gap.length, text.length);
            piece = side == SIDE_LEFT ? before : after;
            text = side == SIDE_LEFT ? after : before;
        }
        if (pieces)
            pieces[count] = value_string(piece);
        if (!gap.data)
            return count + 1;
    }
}

static str need_separator(vm *m, value v) {
    str separator = value_need_string(m, v);
    if (separator.length == 0)
        vm_fail(m, "the separator is empty");
    return separator;
}

static value split(vm *m, const invocation *c) {
    str text = value_need_string(m, c->self), given;
    const str *separator = NULL;
    if (value_is_given(c->args[0])) {
        given = need_separator(m, c->args[0]);
        separator = &given;
    }
    uint64_t limit = limit_from(m, c->args[1]);
    text_side side = (text_side)c->variant;
    size_t count = cut_pieces(m, text, separator, limit, side, NULL);
    value *pieces = vm_alloc(m, count, sizeof *pieces);
    cut_pieces(m, text, separator, limit, side, pieces);
    value list = value_sequence(V_LIST, pieces, count);
    return side == SIDE_LEFT ? list
                             : value_slice(m, list, value_none(), value_none(), value_int(-1));
}

static value partition(vm *m, const invocation *c) {
    str text = value_need_string(m, c->self), separator = need_separator(m, c->args[0]);
    size_t at = find_from(m, text, separator, (text_side)c->variant);
    if (at == SIZE_MAX) {
        at = c->variant == SIDE_LEFT ? text.length : 0;
        separator.length = 0;
    }
    value *parts = vm_alloc(m, 3, sizeof *parts);
    parts[0] = value_string(str_cut(text, 0, at));
    parts[1] = value_string(separator);
    parts[2] = value_string(str_cut(text, at + separator.length, text.length));
    return value_sequence(V_TUPLE, parts, 3);
}

static bool ends_line(int32_t c) {
    return (c >= '\n' && c <= '\r') || (c >= 0x1c && c <= 0x1e) || c == 0x85 || c == 0x2028 ||
           c == 0x2029;
}

static str next_line(str text, size_t *at, bool keep_end) {
    size_t start = *at;
    while (*at < text.length) {
        size_t end = *at;
        int32_t c = chars_next(text, at);
        if (c == '\r' && *at < text.length && text.data[*at] == '\n')
            ++*at;
        if (ends_line(c))
            return str_cut(text, start, keep_end ? *at : end);
    }
    return str_cut(text, start, *at);
}

value_list jinja_split_lines(vm *m, str text, bool keep_ends) {
    size_t count = 0;
    for (size_t at = 0; at < text.length; count++)
        next_line(text, &at, keep_ends);
    value *lines = vm_alloc(m, count, sizeof *lines);
    for (size_t i = 0, at = 0; i < count; i++)
        lines[i] = value_string(next_line(text, &at, keep_ends));
    return (value_list){lines, count};
}

static value splitlines(vm *m, const invocation *c) {
    str text = value_need_string(m, c->self);
    return (value){.kind = V_LIST, .list = jinja_split_lines(m, text, value_truth(c->args[0]))};
}

/* The part of the string between the optional arguments `start` and `end`. */
static str searched_part(vm *m, const invocation *c) {
    if (!value_is_given(c->args[1]) && !value_is_given(c->args[2]))
        return value_need_string(m, c->self);
    return value_slice(m, c->self, c->args[1], c->args[2], value_none()).text;
}

static bool has_at_side(str text, str affix, int side) {
    return side == SIDE_LEFT ? str_has_prefix(text, affix) : str_has_suffix(text, affix);
}

static value has_affix(vm *m, const invocation *c) {
    str text = searched_part(m, c);
    value_list choices = c->args[0].kind == V_TUPLE ? c->args[0].list : (value_list){c->args, 1};
    for (size_t i = 0; i < choices.count; i++) {
        if (has_at_side(text, value_need_string(m, choices.items[i]), c->variant))
            return value_bool(true);
    }
    return value_bool(false);
}

static value remove_affix(vm *m, const invocation *c) {
    str text = c->self.text, affix = value_need_string(m, c->args[0]);
    if (!has_at_side(text, affix, c->variant))
        return c->self;
    size_t from = c->variant == SIDE_LEFT ? affix.length : 0;
    return value_string(str_cut(text, from, from + text.length - affix.length));
}

static value find(vm *m, const invocation *c) {
    str part = searched_part(m, c);
    size_t at = find_from(m, part, value_need_string(m, c->args[0]), (text_side)c->variant);
    if (at == SIZE_MAX)
        return value_int(-1);
    size_t offset = (size_t)(part.data - c->self.text.data) + at;
    return value_int((int64_t)chars_count(str_cut(c->self.text, 0, offset)));
}

static value find_or_fail(vm *m, const invocation *c) {
    value index = find(m, c);
    if (index.integer < 0)
        vm_fail(m, "the substring was not found");
    return index;
}

static value count_occurrences(vm *m, const invocation *c) {
    str text = searched_part(m, c), part = value_need_string(m, c->args[0]);
    if (part.length == 0)
        return value_int((int64_t)chars_count(text) + 1);
    return value_int((int64_t)cut_pieces(m, text, &part, UINT64_MAX, SIDE_LEFT, NULL) - 1);
}

static value join(vm *m, const invocation *c) {
    value_list list = value_iterate(m, c->args[0]);
    size_t start = m->length;
    for (size_t i = 0; i < list.count; i++) {
        if (i)
            vm_write(m, c->self.text);
        vm_write(m, value_need_string(m, list.items[i]));
    }
    return value_string(vm_take(m, start));
}

static value format(vm *m, const invocation *c) {
    value_list arguments = {c->args, c->count};
    return value_string(
        value_format_braces(m, value_need_string(m, c->self), arguments, &c->keywords));
}

enum { CLASS_LETTER = 1, CLASS_DIGIT = 2, CLASS_SPACE = 4 };

static int class_of(int32_t c) {
    utf8proc_category_t category = utf8proc_category(c);
    if (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO)
        return CLASS_LETTER;
    if (category == UTF8PROC_CATEGORY_ND)
        return CLASS_DIGIT;
    return chars_is_space(c) ? CLASS_SPACE : 0;
}

static value is_of_class(vm *m, const invocation *c) {
    str text = value_need_string(m, c->self);
    bool all = text.length > 0;
    for (size_t at = 0; all && at < text.length;)
        all = class_of(chars_next(text, &at)) & c->variant;
    return value_bool(all);
}

static value is_ascii(vm *m, const invocation *c) {
    str text = value_need_string(m, c->self);
    return value_bool(chars_count(text) == text.length);
}

value jinja_count_words(vm *m, const invocation *c) {
    str text = value_text(m, c->self);
    vm_scan(m, text.length);
    int64_t count = 0;
    bool in_word = false;
    for (size_t at = 0; at < text.length;) {
        int32_t next = chars_next(text, &at);
        bool is_word = next == '_' || class_of(next) & (CLASS_LETTER | CLASS_DIGIT);
        count += is_word && !in_word;
        in_word = is_word;
    }
    return value_int(count);
}

value jinja_is_case(vm *m, const invocation *c) {
    str text = value_text(m, c->self);
    letter_case other = c->variant == CASE_LOWER ? CASE_UPPER : CASE_LOWER;
    return value_bool(str_equal(text, jinja_change_case(m, text, (letter_case)c->variant)) &&
                      !str_equal(text, jinja_change_case(m, text, other)));
}

const builtin jinja_string_methods[] = {
    {"strip", jinja_strip, SIDE_BOTH, 0, {"chars"}},
    {"lstrip", jinja_strip, SIDE_LEFT, 0, {"chars"}},
    {"rstrip", jinja_strip, SIDE_RIGHT, 0, {"chars"}},
    {"split", split, SIDE_LEFT, 0, {"sep", "maxsplit"}},
    {"rsplit", split, SIDE_RIGHT, 0, {"sep", "maxsplit"}},
    {"splitlines", splitlines, 0, 0, {"keepends"}},
    {"partition", partition, SIDE_LEFT, 1, {"sep"}},
    {"rpartition", partition, SIDE_RIGHT, 1, {"sep"}},
    {"startswith", has_affix, SIDE_LEFT, 1, {"prefix", "start", "end"}},
    {"endswith", has_affix, SIDE_RIGHT, 1, {"suffix", "start", "end"}},
    {"removeprefix", remove_affix, SIDE_LEFT, 1, {"prefix"}},
    {"removesuffix", remove_affix, SIDE_RIGHT, 1, {"suffix"}},
    {"find", find, SIDE_LEFT, 1, {"sub", "start", "end"}},
    {"rfind", find, SIDE_RIGHT, 1, {"sub", "start", "end"}},
    {"index", find_or_fail, SIDE_LEFT, 1, {"sub", "start", "end"}},
    {"rindex", find_or_fail, SIDE_RIGHT, 1, {"sub", "start", "end"}},
    {"count", count_occurrences, 0, 1, {"sub", "start", "end"}},
    {"replace", jinja_replace, 0, 2, {"old", "new", "count"}},
    {"join", join, 0, 1, {"iterable"}},
    {"format", format, 0, VARIADIC, {0}},
    {"ljust", jinja_pad, SIDE_RIGHT, 1, {"width", "fillchar"}},
    {"rjust", jinja_pad, SIDE_LEFT, 1, {"width", "fillchar"}},
    {"center", jinja_pad, SIDE_BOTH, 1, {"width", "fillchar"}},
    {"zfill", jinja_zero_fill, 0, 1, {"width"}},
    {"lower", jinja_case, CASE_LOWER, 0, {0}},
    {"upper", jinja_case, CASE_UPPER, 0, {0}},
    {"capitalize", jinja_case, CASE_CAPITALIZE, 0, {0}},
    {"title", jinja_case, CASE_TITLE, 0, {0}},
    {"islower", jinja_is_case, CASE_LOWER, 0, {0}},
    {"isupper", jinja_is_case, CASE_UPPER, 0, {0}},
    {"isalpha", is_of_class, CLASS_LETTER, 0, {0}},
    {"isdigit", is_of_class, CLASS_DIGIT, 0, {0}},
    {"isdecimal", is_of_class, CLASS_DIGIT, 0, {0}},
    {"isnumeric", is_of_class, CLASS_DIGIT, 0, {0}},
    {"isascii", is_ascii, 0, 0, {0}},
    {"isalnum", is_of_class, CLASS_LETTER | CLASS_DIGIT, 0, {0}},
    {"isspace", is_of_class, CLASS_SPACE, 0, {0}},
    {0},
};
