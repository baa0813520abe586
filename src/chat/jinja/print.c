/* Python's str and repr. */
#include "base/chars.h"
#include "chat/jinja/value.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* The fewest digits that read back as the same number. */
static void print_float(vm *m, double x) {
    if (!isfinite(x)) {
        vm_printf(m, "%f", isnan(x) ? fabs(x) : x);
        return;
    }
    char text[32];
    int decimals = -1;
    do {
        vm_step(m, 16);
        snprintf(text, sizeof text, "%.*e", ++decimals, x);
    } while (decimals < 16 && strtod(text, NULL) != x);
    int exponent = (int)strtol(text + strcspn(text, "e") + 1, NULL, 10);
    if (exponent < -4 || exponent >= 16)
        vm_puts(m, text);
    else
        vm_printf(m, "%.*f", MAX(decimals - exponent, 1), x);
}

static void print_quoted(vm *m, str text) {
    bool has_single = memchr(text.data, '\'', text.length);
    bool has_double = memchr(text.data, '"', text.length);
    int32_t quote = has_single && !has_double ? '"' : '\'';
    vm_put_char(m, quote);
    for (size_t at = 0; at < text.length;) {
        int32_t c = chars_next(text, &at);
        if (c == quote || c == '\\')
            vm_printf(m, "\\%c", c);
        else if (c == '\n')
            vm_puts(m, "\\n");
        else if (c == '\r')
            vm_puts(m, "\\r");
        else if (c == '\t')
            vm_puts(m, "\\t");
        else if (chars_is_printable(c))
            vm_put_char(m, c);
        else if (c < 0x100)
            vm_printf(m, "\\x%02x", (unsigned)c);
        else
            vm_printf(m, c < 0x10000 ? "\\u%04x" : "\\U%08x", (unsigned)c);
    }
    vm_put_char(m, quote);
}

static void print_list(vm *m, value v) {
    bool tuple = v.kind == V_TUPLE;
    vm_puts(m, tuple ? "(" : "[");
    for (size_t i = 0; i < v.list.count; i++) {
        vm_puts(m, i ? ", " : "");
        value_print_repr(m, v.list.items[i]);
    }
    if (tuple && v.list.count == 1)
        vm_puts(m, ",");
    vm_puts(m, tuple ? ")" : "]");
}

static void print_dict(vm *m, const dict *d) {
    vm_puts(m, "{");
    for (size_t i = 0; i < d->count; i++) {
        vm_puts(m, i ? ", " : "");
        value_print_repr(m, d->entries[i].key);
        vm_puts(m, ": ");
        value_print_repr(m, d->entries[i].item);
    }
    vm_puts(m, "}");
}

void value_print_repr(vm *m, value v) {
    vm_enter(m);
    switch (v.kind) {
    case V_ABSENT:
    case V_UNDEFINED:
        vm_puts(m, "Undefined");
        break;
    case V_NONE:
        vm_puts(m, "None");
        break;
    case V_BOOL:
        vm_puts(m, v.integer ? "True" : "False");
        break;
    case V_INT:
        vm_printf(m, "%" PRId64, v.integer);
        break;
    case V_FLOAT:
        print_float(m, v.real);
        break;
    case V_STRING:
        print_quoted(m, v.text);
        break;
    case V_LIST:
    case V_TUPLE:
    case V_GENERATOR:
        print_list(m, v);
        break;
    case V_DICT:
        print_dict(m, v.dict);
        break;
    case V_NAMESPACE:
        vm_puts(m, "<Namespace ");
        print_dict(m, v.dict);
        vm_puts(m, ">");
        break;
    case V_LOOP:
        vm_printf(m, "<LoopContext %zu/%zu>", v.loop->index + 1, v.loop->items.count);
        break;
    case V_FUNCTION:
        vm_puts(m, "<function>");
        break;
    }
    vm_leave(m);
}

void value_print(vm *m, value v) {
    if (v.kind == V_STRING)
        vm_write(m, v.text);
    else if (v.kind != V_UNDEFINED && v.kind != V_ABSENT)
        value_print_repr(m, v);
}

void value_print_escaped(vm *m, value v) {
    static const char *const entities[128] = {
        ['&'] = "&amp;", ['<'] = "&lt;", ['>'] = "&gt;", ['"'] = "&#34;", ['\''] = "&#39;",
    };
    str text = value_text(m, v);
    for (size_t i = 0; i < text.length; i++) {
        uint8_t c = (uint8_t)text.data[i];
        if (!v.markup && c < COUNT(entities) && entities[c])
            vm_puts(m, entities[c]);
        else
            vm_write(m, str_cut(text, i, i + 1));
    }
}

str value_text(vm *m, value v) {
    if (v.kind == V_STRING)
        return value_need_string(m, v);
    size_t start = m->length;
    value_print(m, v);
    return vm_take(m, start);
}
