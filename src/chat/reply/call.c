#include "chat/reply/call.h"

#include "base/chars.h"

#include <stdio.h>

/* Up to the arguments */

static match peek(cursor c, const char *pattern) {
    return match_pattern(&c, pattern);
}

/* It looks past the name, since one tool's may begin with another's. */
static match match_name(cursor *c, const call_syntax *s, str name) {
    NEED(match_text(c, name));
    NEED(match_pattern(c, s->arguments));
    if (s->style != ARGUMENTS_TAGS) {
        NEED(match_pattern(c, "~"));
        return peek(*c, "{");
    }
    match key = peek(*c, s->key), end = peek(*c, s->end);
    return MAX(key, end);
}

match call_begin(call_reader *r, const reply_rules *rules, const char *before, cursor *c) {
    const call_syntax *s = rules->calls;
    cursor start = *c;
    NEED(match_pattern(&start, before));
    NEED(match_pattern(&start, s->call));
    for (uint32_t i = 0; i < rules->n_entries; i++) {
        cursor ahead = start;
        match found =
            rules->entries[i].kinds ? MATCH_NO : match_name(&ahead, s, entry_name(rules, i));
        if (found == MATCH_NO)
            continue;
        NEED(found);
        call_state state = s->style == ARGUMENTS_TAGS ? CALL_KEY : CALL_JSON;
        *r = (call_reader){.rules = rules, .tool = i, .state = state};
        *c = ahead;
        return MATCH_YES;
    }
    return MATCH_NO;
}

/* Writing */

static void put(call_output *out, str text) {
    memcpy(out->data + out->length, text.data, text.length);
    out->length += text.length;
}

static void put_text(call_output *out, const char *text) {
    put(out, str_from(text));
}

static void put_escaped(call_output *out, str text) {
    static const char plain[] = "\"\\\n\t\r", escaped[] = "\"\\ntr";
    for (size_t i = 0; i < text.length; i++) {
        char c = text.data[i], spelled[8];
        const char *known = c ? strchr(plain, c) : NULL;
        if (known)
            snprintf(spelled, sizeof spelled, "\\%c", escaped[known - plain]);
        else if ((unsigned char)c < ' ')
            snprintf(spelled, sizeof spelled, "\\u%04x", (unsigned)c);
        else
            memcpy(spelled, (char[]){c, 0}, 2);
        put_text(out, spelled);
    }
}

static void put_key(call_output *out, str key) {
    put_text(out, "\"");
    put_escaped(out, key);
    put_text(out, "\":");
}

/* Reading */

static match take_character(cursor *c, str *character) {
    if (c->at == c->text.length)
        return c->may_grow ? MATCH_UNSURE : MATCH_NO;
    size_t from = c->at;
    chars_next(c->text, &c->at);
    *character = str_cut(c->text, from, c->at);
    return MATCH_YES;
}

/* Takes text of at most `most` bytes, and the pattern that ends it. */
static match take_until(cursor *c, const char *pattern, size_t most, str *text) {
    for (size_t at = c->at; at <= c->text.length && at - c->at <= most; at++) {
        cursor end = {c->text, c->may_grow, at};
        match found = match_pattern(&end, pattern);
        if (found == MATCH_NO)
            continue;
        NEED(found);
        *text = str_cut(c->text, c->at, at);
        *c = end;
        return MATCH_YES;
    }
    return MATCH_NO;
}

/* Returns how many of the bytes could come next. */
static size_t scan_text(json_scanner *json, str text) {
    size_t n = 0;
    while (n < text.length && json_scan(json, text.data[n]))
        n++;
    return n;
}

static match read_json(call_reader *r, cursor *c, call_output *out) {
    const call_syntax *s = r->rules->calls;
    if (json_scan_is_whole(&r->json)) {
        bool is_tag = s->style == ARGUMENTS_TAGS;
        match ended = is_tag ? match_pattern(c, s->value_end) : MATCH_YES;
        if (ended == MATCH_YES)
            r->state = is_tag ? CALL_KEY : CALL_END;
        if (ended != MATCH_NO)
            return ended;
    }
    cursor ahead = *c;
    str character;
    NEED(take_character(&ahead, &character));
    if (!json_scan(&r->json, character.data[0]))
        return MATCH_NO;
    put(out, character);
    *c = ahead;
    return MATCH_YES;
}

static match read_bare_string(call_reader *r, cursor *c, call_output *out) {
    bool is_tag = r->rules->calls->style == ARGUMENTS_TAGS;
    match ended = match_pattern(c, is_tag ? r->rules->calls->value_end : GEMMA_QUOTE);
    if (ended == MATCH_NO) {
        str character;
        NEED(take_character(c, &character));
        put_escaped(out, character);
        return MATCH_YES;
    }
    NEED(ended);
    put_text(out, "\"");
    r->state = is_tag ? CALL_KEY : CALL_JSON;
    return MATCH_YES;
}

static match read_gemma(call_reader *r, cursor *c, call_output *out) {
    scan_state state = r->json.state;
    bool wants_key = state == SCAN_KEY || state == SCAN_FIRST_KEY;
    bool wants_value = state == SCAN_VALUE || state == SCAN_FIRST_ITEM;
    match quote = wants_key || wants_value ? match_pattern(c, GEMMA_QUOTE) : MATCH_NO;
    if (quote != MATCH_NO) {
        NEED(quote);
        scan_text(&r->json, str_from("\"\""));
        put_text(out, "\"");
        r->state = CALL_STRING;
        return MATCH_YES;
    }
    if (!wants_key || c->at == c->text.length || strchr(" \n\t\r\"}", c->text.data[c->at]))
        return read_json(r, c, out);
    str key;
    NEED(take_until(c, "~:", MAX_NAME_BYTES, &key));
    scan_text(&r->json, str_from("\"\":"));
    put_key(out, key);
    return MATCH_YES;
}

static match read_key(call_reader *r, cursor *c, call_output *out) {
    const call_syntax *s = r->rules->calls;
    cursor ahead = *c;
    match found = match_pattern(&ahead, s->key);
    if (found == MATCH_NO) {
        NEED(match_pattern(c, s->end));
        put_text(out, r->has_members ? "}" : "{}");
        r->state = CALL_DONE;
        return MATCH_YES;
    }
    NEED(found);
    str key;
    NEED(take_until(&ahead, s->value, MAX_NAME_BYTES, &key));
    put_text(out, r->has_members ? "," : "{");
    put_key(out, key);
    r->has_members = true;
    r->kinds = parameter_kinds(r->rules, r->tool, key);
    r->json = (json_scanner){0};
    r->state = CALL_VALUE;
    *c = ahead;
    return MATCH_YES;
}

/* The kind of value that JSON which starts with this byte is. */
static uint32_t kind_begun(char c) {
    if (c == '{' || c == '[')
        return c == '{' ? KIND_OBJECT : KIND_ARRAY;
    if (c == 't' || c == 'f')
        return KIND_BOOLEAN;
    if (c == 'n')
        return KIND_NULL;
    return c == '-' || (c >= '0' && c <= '9') ? KIND_NUMBER : 0;
}

/* Whether the value is JSON of a kind that the parameter may have, other than a string. */
static match is_json_value(const call_reader *r, cursor c, bool is_full) {
    NEED(match_pattern(&c, "~"));
    if (c.at == c.text.length || !(kind_begun(c.text.data[c.at]) & r->kinds))
        return MATCH_NO;
    json_scanner json = {0};
    for (; c.at < c.text.length; c.at++) {
        match ended = json_scan_is_whole(&json) ? peek(c, r->rules->calls->value_end) : MATCH_NO;
        if (ended != MATCH_NO)
            return is_full ? MATCH_YES : ended;
        if (!json_scan(&json, c.text.data[c.at]))
            return MATCH_NO;
    }
    if (is_full)
        return MATCH_YES;
    return c.may_grow ? MATCH_UNSURE : MATCH_NO;
}

/* Some templates print values as Python does, and their models have learnt it. */
static match read_python_word(call_reader *r, cursor *c, call_output *out) {
    static const char *const words[][2] = {{"True", "true"}, {"False", "false"}, {"None", "null"}};
    for (size_t i = 0; i < COUNT(words); i++) {
        cursor ahead = *c;
        bool fits = r->kinds & kind_begun(words[i][1][0]);
        match found = fits ? match_pattern(&ahead, words[i][0]) : MATCH_NO;
        if (found == MATCH_NO)
            continue;
        NEED(found);
        NEED(match_pattern(&ahead, r->rules->calls->value_end));
        put_text(out, words[i][1]);
        r->state = CALL_KEY;
        *c = ahead;
        return MATCH_YES;
    }
    return MATCH_NO;
}

static match begin_value(call_reader *r, cursor *c, bool is_full, call_output *out) {
    match word = read_python_word(r, c, out);
    if (word != MATCH_NO)
        return word;
    match is_json = r->kinds == KIND_STRING ? MATCH_NO : is_json_value(r, *c, is_full);
    if (is_json == MATCH_UNSURE)
        return MATCH_UNSURE;
    put_text(out, is_json == MATCH_YES ? "" : "\"");
    r->state = is_json == MATCH_YES ? CALL_JSON : CALL_STRING;
    return MATCH_YES;
}

match call_step(call_reader *r, cursor *c, bool is_full, call_output *out) {
    switch (r->state) {
    case CALL_JSON:
        if (r->rules->calls->style == ARGUMENTS_GEMMA)
            return read_gemma(r, c, out);
        return read_json(r, c, out);
    case CALL_KEY:
        return read_key(r, c, out);
    case CALL_VALUE:
        return begin_value(r, c, is_full, out);
    case CALL_STRING:
        return read_bare_string(r, c, out);
    default:
        NEED(match_pattern(c, r->rules->calls->end));
        r->state = CALL_DONE;
        return MATCH_YES;
    }
}
