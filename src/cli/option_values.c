/* Reads values of the general kinds: switches, numbers, words and lists. Nothing is guessed: a
 * value is taken whole, or refused. */
#include "cli/option.h"
#include "cli/user_file.h"

#include <ctype.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define MAX_LIST_ITEMS 4096
#define MAX_TEXT_FILE_BYTES MIB

static void *field_of(const option *o, settings *s) {
    return (char *)s + o->field;
}

/* The place of `text` among "a|b|c", in any case, or -1. */
static int32_t find_choice(const char *choices, const char *text) {
    str word;
    for (int32_t i = 0; option_next_word(&choices, '|', &word); i++) {
        if (word.length == strlen(text) && strncasecmp(word.data, text, word.length) == 0)
            return i;
    }
    return -1;
}

bool option_read_switch(const char *text, int32_t *value) {
    if (find_choice("on|enabled|true|1", text) >= 0)
        *value = 1;
    else if (find_choice("off|disabled|false|0", text) >= 0)
        *value = 0;
    else if (find_choice("auto|-1", text) >= 0)
        *value = AUTO;
    else
        return false;
    return true;
}

status option_read_on(const char *text, bool *on, diag *d) {
    int32_t value;
    if (!option_read_switch(text, &value) || value == AUTO)
        return fail(d, ERR_INPUT, "expected on or off, not '%.64s'", text);
    *on = value;
    return OK;
}

const char *option_lower_case(const char *text, arena *memory) {
    strbuf lower = {.memory = memory};
    for (const char *c = text; *c; c++)
        strbuf_putc(&lower, (char)tolower((unsigned char)*c));
    return lower.failed ? text : strbuf_str(&lower).data;
}

/* Takes a number off the front of `*text`. One too large for any option saturates. */
static bool take_integer(const char **text, int64_t *value) {
    if (!isdigit((unsigned char)(*text)[**text == '-']))
        return false;
    char *end;
    *value = strtoll(*text, &end, 10);
    if (*end == 'k' || *end == 'K') {
        *value = MAX(MIN(*value, (int64_t)UINT32_MAX), INT32_MIN) * 1024;
        end++;
    }
    *text = end;
    return true;
}

status option_read_integer(const char *text, int64_t min, int64_t max, int64_t *value, diag *d) {
    const char *rest = text;
    if (!take_integer(&rest, value) || *rest || *value < min || *value > max)
        return fail(d, ERR_INPUT,
                    "expected a whole number from %" PRId64 " to %" PRId64 ", not '%.64s'", min,
                    max, text);
    return OK;
}

bool option_read_real(const char *text, double *value) {
    char *end;
    *value = strtod(text, &end);
    return end != text && !*end && isfinite(*value);
}

void *option_grow(arena *memory, const void *items, size_t count, size_t item_bytes, diag *d) {
    if (count >= MAX_LIST_ITEMS) {
        diag_set(d, ERR_INPUT, "there are over %d values; give fewer", MAX_LIST_ITEMS);
        return NULL;
    }
    /* Room doubles, so an array is full when its count is a power of two. */
    if (count & (count - 1))
        return (void *)items;
    void *grown =
        arena_grow(memory, (void *)items, count * item_bytes, MAX(2 * count, 1) * item_bytes);
    if (!grown)
        diag_set(d, ERR_MEMORY, "the arguments are too long; give fewer");
    return grown;
}

static status add_text(string_list *list, str text, arena *memory, diag *d) {
    const char **items = option_grow(memory, list->items, list->count, sizeof *items, d);
    if (!items)
        return d->code;
    items[list->count] = arena_string(memory, text.data, text.length);
    if (!items[list->count])
        return fail(d, ERR_MEMORY, "the arguments are too long; give fewer");
    *list = (string_list){items, list->count + 1};
    return OK;
}

typedef struct {
    int64_t first, last, step, factor;
} range;

/* False if `part` does not have the form of a number or a range. */
static bool read_range(str part, range *r) {
    const char *rest = part.data;
    *r = (range){.step = 1, .factor = 1};
    if (!take_integer(&rest, &r->first))
        return false;
    r->last = r->first;
    if (*rest == '-') {
        rest++;
        if (!take_integer(&rest, &r->last))
            return false;
        char sign = *rest;
        if (sign == '+' || sign == '*') {
            rest++;
            r->step = 0;
            if (!take_integer(&rest, sign == '+' ? &r->step : &r->factor))
                return false;
        }
    }
    int64_t largest = MAX(MAX(r->first, r->last), MAX(r->step, r->factor));
    int64_t smallest = MIN(MIN(r->first, r->last), MIN(r->step, r->factor));
    return rest == part.data + part.length && largest <= INT32_MAX && smallest >= INT32_MIN;
}

static status add_range(string_list *list, str part, const range *r, arena *memory, diag *d) {
    if (r->last < r->first || r->factor < 1 || r->first * r->factor + r->step <= r->first)
        return fail(d, ERR_INPUT,
                    "the range '%.*s' does not rise; write it like 1-8, 0-64+16 or 1-64*2",
                    STR_ARG(part));
    for (int64_t value = r->first; value <= r->last; value = value * r->factor + r->step) {
        char digits[24];
        snprintf(digits, sizeof digits, "%" PRId64, value);
        TRY(add_text(list, str_from(digits), memory, d));
    }
    return OK;
}

status option_split(const char *text, bool ranges, arena *memory, string_list *list, diag *d) {
    for (str part; option_next_word(&text, ',', &part);) {
        part = trim_space(part);
        range r;
        if (!part.length)
            return fail(d, ERR_INPUT, "a value is empty; give values with one comma between them");
        if (ranges && read_range(part, &r))
            TRY(add_range(list, part, &r, memory, d));
        else
            TRY(add_text(list, part, memory, d));
    }
    return OK;
}

status set_switch(const option *o, const char *text, settings *s, diag *d) {
    (void)d;
    *(bool *)field_of(o, s) = text[0] == '1';
    return OK;
}

status set_tristate(const option *o, const char *text, settings *s, diag *d) {
    if (!option_read_switch(text, field_of(o, s)))
        return fail(d, ERR_INPUT, "expected on, off or auto, not '%.64s'", text);
    return OK;
}

status set_integer(const option *o, const char *text, settings *s, diag *d) {
    int64_t value;
    TRY(option_read_integer(text, (int64_t)o->min, (int64_t)o->max, &value, d));
    *(uint32_t *)field_of(o, s) = (uint32_t)value; /* the same bits, if the field is signed */
    return OK;
}

status set_real(const option *o, const char *text, settings *s, diag *d) {
    double value;
    if (option_read_real(text, &value) && value >= o->min && value <= o->max) {
        *(float *)field_of(o, s) = (float)value;
        return OK;
    }
    if (o->max == FLT_MAX)
        return fail(d, ERR_INPUT, "expected a number such as 0.5, not '%.64s'", text);
    return fail(d, ERR_INPUT, "expected a number from %g to %g, not '%.64s'", o->min, o->max, text);
}

/* 0, which stands for "unset", stays 0. */
status set_reciprocal(const option *o, const char *text, settings *s, diag *d) {
    TRY(set_real(o, text, s, d));
    float *value = field_of(o, s);
    *value = *value >= FLT_MIN ? 1 / *value : 0;
    return OK;
}

status set_text(const option *o, const char *text, settings *s, diag *d) {
    (void)d;
    *(const char **)field_of(o, s) = text;
    return OK;
}

status set_text_from_file(const option *o, const char *text, settings *s, diag *d) {
    str content;
    TRY(user_file_text(text, MAX_TEXT_FILE_BYTES, s->memory, &content, d));
    return set_text(o, content.data, s, d);
}

status set_template_from_file(const option *o, const char *text, settings *s, diag *d) {
    str content;
    TRY(user_file_setting(text, MAX_TEXT_FILE_BYTES, s->memory, &content, d));
    if (content.length == 0)
        return fail(d, ERR_INPUT, "%s is empty; name a Jinja file, or leave the flag out", text);
    return set_text(o, content.data, s, d);
}

status set_choice(const option *o, const char *text, settings *s, diag *d) {
    int32_t index = find_choice(o->choices, text);
    if (index < 0)
        return fail(d, ERR_INPUT, "expected one of %s, not '%.64s'", o->choices, text);
    *(int32_t *)field_of(o, s) = index;
    return OK;
}

/* "Off" undoes what the switch did, and leaves a value that another option gave. */
status set_constant(const option *o, const char *text, settings *s, diag *d) {
    (void)d;
    int32_t *value = field_of(o, s), constant = (int32_t)o->min;
    if (text[0] == '1') {
        *value = constant;
    } else if (*value == constant) {
        settings usual = settings_defaults(s->command, s->program, s->memory);
        *value = *(int32_t *)field_of(o, &usual);
    }
    return OK;
}

status set_anything(const option *o, const char *text, settings *s, diag *d) {
    (void)o, (void)text, (void)s, (void)d;
    return OK;
}

status set_neutral(const option *o, const char *text, settings *s, diag *d) {
    (void)s;
    char plain[32];
    double value;
    if (option_read_real(text, &value)) {
        snprintf(plain, sizeof plain, "%.17g", value + 0.0); /* 0.00 and -0 are both 0 */
        text = plain;
    }
    if (find_choice(o->choices, text) < 0)
        return fail(d, ERR_UNSUPPORTED, "%s", o->help);
    return OK;
}

status add_texts(const option *o, const char *text, settings *s, diag *d) {
    return option_split(text, false, s->memory, field_of(o, s), d);
}

status set_texts(const option *o, const char *text, settings *s, diag *d) {
    *(string_list *)field_of(o, s) = (string_list){0};
    return add_texts(o, text, s, d);
}

static status add_lengths(number_list *list, string_list texts, arena *memory, diag *d) {
    for (size_t i = 0; i < texts.count; i++) {
        int64_t value;
        TRY(option_read_integer(texts.items[i], 0, MAX_TOKENS, &value, d));
        uint32_t *items = option_grow(memory, list->items, list->count, sizeof *items, d);
        if (!items)
            return d->code;
        items[list->count] = (uint32_t)value;
        *list = (number_list){items, list->count + 1};
    }
    return OK;
}

status add_numbers(const option *o, const char *text, settings *s, diag *d) {
    string_list texts = {0};
    TRY(option_split(text, true, s->memory, &texts, d));
    return add_lengths(field_of(o, s), texts, s->memory, d);
}

status add_pair(const option *o, const char *text, settings *s, diag *d) {
    string_list texts = {0};
    TRY(option_split(text, false, s->memory, &texts, d));
    if (texts.count != 2)
        return fail(d, ERR_INPUT, "expected two lengths such as 512,128, not '%.64s'", text);
    return add_lengths(field_of(o, s), texts, s->memory, d);
}

status add_keys_from_file(const option *o, const char *text, settings *s, diag *d) {
    (void)o;
    str content;
    TRY(user_file_setting(text, MAX_TEXT_FILE_BYTES, s->memory, &content, d));
    string_list *keys = &s->server.api_keys;
    size_t before = keys->count;
    str line;
    for (const char *rest = content.data; option_next_word(&rest, '\n', &line);) {
        line = trim_space(line);
        if (line.length && line.data[0] != '#')
            TRY(add_text(keys, line, s->memory, d));
    }
    /* Going on would leave open a server that the user meant to lock. */
    if (keys->count == before)
        return fail(d, ERR_INPUT, "%s holds no key; put one on each line", text);
    return OK;
}
