/* parser.c: reasoning, content, and where calls begin.
 *
 * Every decision looks at most WINDOW_BYTES ahead, and waits until it has seen enough. So it comes
 * out the same however the text arrives. */
#include "base/chars.h"
#include "chat/reply/call.h"

#define WINDOW_BYTES (8 * KIB)

typedef enum { AT_START, IN_REASONING, IN_CONTENT, IN_CALL, AFTER_CALL } place;

struct reply_parser {
    const reply_rules *rules;
    reasoning_format format;
    place place;
    bool after_marker; /* white space here belongs to the marker */
    uint32_t n_calls;
    call_reader call;

    str input;
    bool is_last;
    size_t start, end; /* of what `held` has that is undecided */

    reply_part decided; /* and not yet given out; of any length */
    str echo;           /* reasoning that is to be given as content too */
    call_output arguments;
    char held[2 * WINDOW_BYTES];
};

size_t reply_parser_bytes(void) {
    return sizeof(reply_parser);
}

void reply_start(reply_parser *p, const reply_rules *rules) {
    static const place places[] = {[OPENING_FRESH] = AT_START,
                                   [OPENING_IN_REASONING] = IN_REASONING,
                                   [OPENING_AFTER_REASONING] = AT_START,
                                   [OPENING_AMID_CONTENT] = IN_CONTENT,
                                   [OPENING_AMID_REASONING] = IN_REASONING};
    memset(p, 0, offsetof(reply_parser, arguments));
    p->rules = rules;
    p->format = rules ? rules->format : REASONING_APART;
    p->place = rules ? places[rules->opening] : IN_CONTENT;
    p->after_marker = rules && (rules->opening == OPENING_IN_REASONING ||
                                rules->opening == OPENING_AFTER_REASONING);
    /* Whoever reads reasoning from the content needs the marker that the prompt wrote. */
    if (rules && rules->opening == OPENING_IN_REASONING && rules->format != REASONING_APART)
        p->decided = (reply_part){.kind = PART_CONTENT, .text = str_from(rules->thoughts->open)};
}

void reply_feed(reply_parser *p, str text, bool is_last) {
    p->input = text;
    p->is_last = is_last;
}

/* The window */

/* The longest start of the text that has whole characters and at most `most` bytes. */
static str whole_characters(str text, size_t most) {
    size_t length = MIN(text.length, most);
    while (length && length < text.length && (text.data[length] & 0xc0) == 0x80)
        length--;
    return (str){text.data, length};
}

static void take_input(reply_parser *p) {
    if (p->start > WINDOW_BYTES / 2) {
        memmove(p->held, p->held + p->start, p->end - p->start);
        p->end -= p->start;
        p->start = 0;
    }
    str taken = whole_characters(p->input, sizeof p->held - p->end);
    if (!taken.length)
        return;
    memcpy(p->held + p->end, taken.data, taken.length);
    p->end += taken.length;
    p->input = str_cut(p->input, taken.length, p->input.length);
}

static bool is_full(const reply_parser *p) {
    return p->end - p->start > WINDOW_BYTES;
}

static cursor window(const reply_parser *p) {
    str undecided = {p->held + p->start, p->end - p->start};
    return (cursor){whole_characters(undecided, WINDOW_BYTES), is_full(p) || !p->is_last, 0};
}

/* Decisions. Each function that returns a match has made one if it says MATCH_YES. */

static void give(reply_parser *p, part_kind kind, size_t length) {
    str text = {p->held + p->start, length};
    p->start += length;
    if (kind == PART_REASONING && p->format == REASONING_BOTH)
        p->echo = text;
    if (kind == PART_REASONING && p->format == REASONING_INLINE)
        kind = PART_CONTENT;
    p->decided = (reply_part){.kind = kind, .text = text};
}

static void pass_marker(reply_parser *p, size_t length, place next) {
    if (p->format == REASONING_APART || p->n_calls)
        p->start += length;
    else
        give(p, PART_CONTENT, length);
    p->place = next;
    p->after_marker = true;
}

static match find_marker(cursor *c, const char *marker) {
    cursor ahead = *c;
    NEED(marker ? match_pattern(&ahead, "~") : MATCH_NO);
    NEED(match_pattern(&ahead, marker));
    *c = ahead;
    return MATCH_YES;
}

/* Without a grammar, a call is announced only once it has proved whole, or filled the window. */
static match prove_call(const reply_parser *p, call_reader trial, cursor c) {
    call_output ignored;
    while (trial.state != CALL_DONE) {
        if (trial.state == CALL_END && !c.may_grow && c.at == c.text.length)
            break; /* Only the closing tag is missing. */
        ignored.length = 0;
        match step = call_step(&trial, &c, false, &ignored);
        if (step == MATCH_UNSURE && is_full(p))
            break;
        NEED(step);
    }
    return MATCH_YES;
}

/* What can interrupt text. */
typedef struct {
    place next;
    call_reader call; /* for IN_CALL */
} turn;

static match find_call(const reply_parser *p, const char *before, cursor *c, turn *found) {
    if (!p->rules->n_entries || p->n_calls >= p->rules->max_calls)
        return MATCH_NO;
    found->next = IN_CALL;
    cursor ahead = *c;
    match begun = call_begin(&found->call, p->rules, before, &ahead);
    if (begun == MATCH_NO && is_blank(c->text.data[c->at])) {
        NEED(match_pattern(&ahead, "~"));
        begun = call_begin(&found->call, p->rules, before, &ahead);
    }
    NEED(begun);
    if (!p->rules->is_guarded)
        NEED(prove_call(p, found->call, ahead));
    *c = ahead;
    return MATCH_YES;
}

static match find_turn(const reply_parser *p, cursor *c, turn *found) {
    const thought_syntax *s = p->rules->thoughts;
    found->next = IN_CONTENT;
    if (p->place == IN_REASONING)
        return find_marker(c, s->close);

    const char *const between_messages[] = {s->close, s->next, s->headers[0], s->headers[1]};
    for (size_t i = 0; s->next && i < COUNT(between_messages); i++) {
        match marker = match_pattern(c, between_messages[i]);
        if (marker != MATCH_NO)
            return marker;
    }
    found->next = IN_REASONING;
    match opened = s->next || p->place == AT_START ? find_marker(c, s->open) : MATCH_NO;
    return opened != MATCH_NO ? opened : find_call(p, p->rules->calls->open, c, found);
}

static void take_turn(reply_parser *p, const turn *t, size_t length) {
    if (t->next != IN_CALL) {
        pass_marker(p, length, t->next);
        return;
    }
    p->start += length;
    p->place = IN_CALL;
    p->call = t->call;
    p->decided = (reply_part){PART_CALL, entry_name(p->rules, t->call.tool), p->n_calls++};
}

static match read_text(reply_parser *p, cursor c) {
    turn next;
    match found = p->rules ? find_turn(p, &c, &next) : MATCH_NO;
    if (found == MATCH_YES)
        take_turn(p, &next, c.at);
    if (found != MATCH_NO)
        return found;
    if (p->after_marker && is_blank(c.text.data[0])) {
        pass_marker(p, 1, p->place);
        return MATCH_YES;
    }
    p->after_marker = false;
    if (p->place == AT_START)
        p->place = IN_CONTENT;

    /* A turn further on is judged again once it is first, with the whole window before it. */
    size_t length = 0;
    while (found == MATCH_NO && length < MIN(c.text.length, MAX_PART_BYTES)) {
        chars_next(c.text, &length);
        c.at = length;
        if (p->rules && length < c.text.length)
            found = find_turn(p, &c, &next);
    }
    give(p, p->place == IN_REASONING ? PART_REASONING : PART_CONTENT, length);
    return MATCH_YES;
}

static match read_call(reply_parser *p) {
    p->arguments.length = 0;
    match step = MATCH_YES;
    while (step == MATCH_YES && p->call.state != CALL_DONE &&
           p->arguments.length < MAX_PART_BYTES) {
        take_input(p);
        cursor c = window(p);
        step = call_step(&p->call, &c, is_full(p), &p->arguments);
        p->start += c.at;
    }
    str written = {p->arguments.data, p->arguments.length};
    p->decided = (reply_part){PART_ARGUMENTS, written, p->n_calls - 1};
    if (step == MATCH_NO || p->call.state == CALL_DONE) {
        p->place = step == MATCH_NO ? IN_CONTENT : AFTER_CALL;
        p->after_marker = true;
    }
    return step == MATCH_UNSURE && !written.length ? MATCH_UNSURE : MATCH_YES;
}

static match read_after_call(reply_parser *p, cursor c) {
    turn next;
    match found = find_call(p, p->rules->calls->between, &c, &next);
    if (found == MATCH_YES)
        take_turn(p, &next, c.at);
    if (found != MATCH_NO)
        return found;
    if (match_pattern(&c, p->rules->calls->close) == MATCH_UNSURE)
        return MATCH_UNSURE;
    pass_marker(p, c.at, IN_CONTENT);
    return MATCH_YES;
}

static bool decide(reply_parser *p) {
    take_input(p);
    if (p->place == IN_CALL)
        return read_call(p) == MATCH_YES;
    cursor c = window(p);
    if (!c.text.length)
        return false;
    return (p->place == AFTER_CALL ? read_after_call(p, c) : read_text(p, c)) == MATCH_YES;
}

bool reply_next(reply_parser *p, reply_part *part) {
    while (!p->decided.text.length) {
        if (p->echo.length) {
            p->decided = (reply_part){.kind = PART_CONTENT, .text = p->echo};
            p->echo.length = 0;
        } else if (!decide(p)) {
            return false;
        }
    }
    *part = p->decided;
    part->text = whole_characters(part->text, MAX_PART_BYTES);
    p->decided.text = str_cut(p->decided.text, part->text.length, p->decided.text.length);
    return true;
}
