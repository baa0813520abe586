/* Filters and methods that pad, shorten or encode text. */
#include "base/chars.h"
#include "chat/jinja/builtins.h"

#include <ctype.h>

static int64_t missing_width(str text, int64_t width) {
    return MAX(width, (int64_t)chars_count(text)) - (int64_t)chars_count(text);
}

value jinja_pad(vm *m, const invocation *c) {
    str text = value_text(m, c->self);
    int64_t width = value_int_or(m, c->args[0], 80), padding = missing_width(text, width);
    str fill = c->args[1].kind == V_ABSENT ? str_from(" ") : value_need_string(m, c->args[1]);
    if (chars_count(fill) != 1)
        vm_fail(m, "the padding must be one character");
    int64_t before = c->variant == SIDE_LEFT ? padding : 0;
    if (c->variant == SIDE_BOTH) /* Python's rule for the odd one */
        before = padding / 2 + (padding % 2 && width % 2);
    size_t start = m->length;
    vm_repeat(m, fill, before);
    vm_write(m, text);
    vm_repeat(m, fill, padding - before);
    return value_string(vm_take(m, start));
}

value jinja_zero_fill(vm *m, const invocation *c) {
    str text = value_need_string(m, c->self);
    size_t sign = text.length && (text.data[0] == '-' || text.data[0] == '+'), start = m->length;
    vm_write(m, str_cut(text, 0, sign));
    vm_repeat(m, str_from("0"), missing_width(text, value_need_int(m, c->args[0])));
    vm_write(m, str_cut(text, sign, text.length));
    return value_string(vm_take(m, start));
}

value jinja_truncate(vm *m, const invocation *c) {
    str text = value_need_string(m, c->self);
    str end = c->args[2].kind == V_ABSENT ? str_from("...") : value_need_string(m, c->args[2]);
    int64_t length = value_int_or(m, c->args[0], 255), leeway = value_int_or(m, c->args[3], 5);
    if (length < (int64_t)chars_count(end) || leeway < 0)
        vm_fail(m, "'truncate' needs a length that holds its end, and no negative leeway");
    if ((int64_t)chars_count(text) - length <= leeway)
        return c->self;
    text.length = chars_offset(text, (size_t)length - chars_count(end));
    if (!value_truth(c->args[1]))
        text.length = MIN(text.length, str_find_last(text, str_from(" ")));
    return value_operate(m, BINARY_CONCAT, value_string(text), value_string(end));
}

static void write_quoted(vm *m, value v, bool in_query) {
    str text = value_text(m, v);
    vm_step(m, text.length);
    for (size_t i = 0; i < text.length; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        if (isalnum(byte) || (byte && strchr(in_query ? "_.-~" : "_.-~/", byte)))
            vm_put_char(m, byte);
        else if (byte == ' ' && in_query)
            vm_put_char(m, '+');
        else
            vm_printf(m, "%%%02X", byte);
    }
}

value jinja_url_encode(vm *m, const invocation *c) {
    size_t start = m->length;
    value_list pairs = {0};
    if (c->self.kind == V_DICT)
        pairs = dict_pairs(m, c->self);
    else if (value_is_list(c->self))
        pairs = c->self.list;
    else
        write_quoted(m, c->self, false);
    for (size_t i = 0; i < pairs.count; i++) {
        vm_puts(m, i ? "&" : "");
        write_quoted(m, value_item(m, pairs.items[i], value_int(0)), true);
        vm_puts(m, "=");
        write_quoted(m, value_item(m, pairs.items[i], value_int(1)), true);
    }
    return value_string(vm_take(m, start));
}
