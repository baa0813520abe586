/* The `tojson` filter of transformers, which is Python's json.dumps and escapes no HTML. */
#include "base/chars.h"
#include "chat/jinja/builtins.h"

#include <math.h>

typedef struct {
    bool ascii_only, sort_keys, indented;
    str indent, comma, colon;
} json_style;

static void write_value(vm *m, value v, const json_style *style, int64_t level);

static void write_escape(vm *m, int32_t c) {
    static const char letters[128] = {
        ['"'] = '"',  ['\\'] = '\\', ['\n'] = 'n', ['\r'] = 'r',
        ['\t'] = 't', ['\b'] = 'b',  ['\f'] = 'f',
    };
    unsigned code = (unsigned)c;
    if (code < sizeof letters && letters[code])
        vm_printf(m, "\\%c", letters[code]);
    else if (code < 0x10000)
        vm_printf(m, "\\u%04x", code);
    else
        vm_printf(m, "\\u%04x\\u%04x", 0xd800 + ((code - 0x10000) >> 10), 0xdc00 + (code & 0x3ff));
}

static void write_string(vm *m, str text, const json_style *style) {
    vm_puts(m, "\"");
    size_t written = 0;
    for (size_t at = 0; at < text.length;) {
        size_t start = at;
        int32_t c = chars_next(text, &at);
        if (c < ' ' || c == '"' || c == '\\' || (c > '~' && style->ascii_only)) {
            vm_write(m, str_cut(text, written, start));
            write_escape(m, c);
            written = at;
        }
    }
    vm_write(m, str_cut(text, written, text.length));
    vm_puts(m, "\"");
}

static void write_break(vm *m, const json_style *style, int64_t level) {
    if (style->indented) {
        vm_puts(m, "\n");
        vm_repeat(m, style->indent, level);
    }
}

static void write_key(vm *m, value key, const json_style *style) {
    if (key.kind != V_STRING && key.kind != V_NONE && !value_is_number(key))
        value_reject(m, key, "a string as a JSON key");
    const char *quote = key.kind == V_STRING ? "" : "\"";
    vm_puts(m, quote);
    write_value(m, key, style, 0);
    vm_puts(m, quote);
    vm_write(m, style->colon);
}

static void write_container(vm *m, value v, const json_style *style, int64_t level) {
    bool object = v.kind == V_DICT;
    value_list items = object ? dict_pairs(m, v) : v.list;
    if (object && style->sort_keys)
        items = value_sort(m, items, value_iterate(m, v).items, false);
    vm_puts(m, object ? "{" : "[");
    for (size_t i = 0; i < items.count; i++) {
        if (i)
            vm_write(m, style->comma);
        write_break(m, style, level + 1);
        value item = items.items[i];
        if (object)
            write_key(m, item.list.items[0], style);
        write_value(m, object ? item.list.items[1] : item, style, level + 1);
    }
    if (items.count)
        write_break(m, style, level);
    vm_puts(m, object ? "}" : "]");
}

static void write_value(vm *m, value v, const json_style *style, int64_t level) {
    vm_enter(m);
    if (v.kind == V_NONE)
        vm_puts(m, "null");
    else if (v.kind == V_BOOL)
        vm_puts(m, v.integer ? "true" : "false");
    else if (v.kind == V_FLOAT && isnan(v.real))
        vm_puts(m, "NaN");
    else if (v.kind == V_FLOAT && isinf(v.real))
        vm_puts(m, v.real < 0 ? "-Infinity" : "Infinity");
    else if (value_is_number(v))
        value_print(m, v);
    else if (v.kind == V_STRING)
        write_string(m, v.text, style);
    else if (v.kind == V_DICT || value_is_list(v))
        write_container(m, v, style, level);
    else
        value_reject(m, v, "a value that JSON can hold");
    vm_leave(m);
}

value jinja_tojson(vm *m, const invocation *c) {
    value indent = c->args[1], separators = c->args[2];
    json_style style = {
        .ascii_only = value_truth(c->args[0]),
        .sort_keys = value_truth(c->args[3]),
        .indented = value_is_given(indent),
        .indent = jinja_indentation(m, indent, 0),
        .comma = str_from(value_is_given(indent) ? "," : ", "),
        .colon = str_from(": "),
    };
    if (value_is_given(separators)) {
        value_list pair = value_iterate(m, separators);
        if (pair.count != 2)
            vm_fail(m, "tojson needs two separators, but got %zu", pair.count);
        style.comma = value_need_string(m, pair.items[0]);
        style.colon = value_need_string(m, pair.items[1]);
    }
    size_t start = m->length;
    vm_span span = vm_begin(m);
    write_value(m, c->self, &style, 0);
    vm_end(m, span);
    return value_string(vm_take(m, start));
}
