#include "chat/jinja/lexer.h"

#include "base/chars.h"

static char peek(const lexer *l, size_t ahead) {
    if (l->at + ahead >= l->source.length)
        return 0;
    return l->source.data[l->at + ahead];
}

static str rest(const lexer *l) {
    return str_cut(l->source, l->at, l->source.length);
}

static lexeme take(lexer *l, lexeme_kind kind, size_t length) {
    lexeme t = {kind, l->line, str_cut(l->source, l->at, l->at + length)};
    for (size_t i = 0; i < length; i++)
        l->line += t.text.data[i] == '\n';
    l->at += length;
    return t;
}

static void skip(lexer *l, size_t length) {
    take(l, LEX_TEXT, length);
}

static void skip_space(lexer *l) {
    skip(l, rest(l).length - chars_strip(rest(l), NULL, SIDE_LEFT).length);
}

static lexeme error_at(uint32_t line, const char *message) {
    return (lexeme){LEX_ERROR, line, str_from(message)};
}

static bool is_sign(char c) {
    return c == '-' || c == '+';
}

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool is_name_part(char c) {
    return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

/* Passes the end of a tag, such as "-%}", and the white space that goes with it. */
static bool skip_closer(lexer *l, char closer) {
    char sign = peek(l, 0);
    size_t signs = sign == '-' || (sign == '+' && closer != '}');
    if (peek(l, signs) != closer || peek(l, signs + 1) != '}')
        return false;
    skip(l, signs + 2);
    if (sign == '-')
        skip_space(l);
    else if (!signs && closer != '}' && peek(l, 0) == '\n')
        skip(l, 1);
    return true;
}

/* Passes "{% word", if that comes next. */
static bool skip_block_start(lexer *l, const char *word) {
    if (peek(l, 0) != '{' || peek(l, 1) != '%')
        return false;
    skip(l, 2 + (size_t)is_sign(peek(l, 2)));
    skip_space(l);
    if (!str_starts_with(rest(l), word))
        return false;
    skip(l, strlen(word));
    skip_space(l);
    return true;
}

/* Takes the text up to a tag, less the white space that the tag strips. */
static lexeme take_text(lexer *l, size_t length) {
    bool starts_line = l->at == 0 || l->source.data[l->at - 1] == '\n';
    lexeme t = take(l, LEX_TEXT, length);
    if (peek(l, 2) == '-') {
        t.text = chars_strip(t.text, NULL, SIDE_RIGHT);
    } else if (peek(l, 0) && peek(l, 1) != '{' && peek(l, 2) != '+') {
        const char *newline = memrchr(t.text.data, '\n', length);
        size_t line_start = newline ? (size_t)(newline - t.text.data) + 1 : 0;
        str indent = str_cut(t.text, line_start, length);
        if ((newline || starts_line) && chars_strip(indent, NULL, SIDE_LEFT).length == 0)
            t.text.length = line_start;
    }
    return t;
}

/* Called at the end of the tag {% raw %}, which keeps the newline after it. */
static lexeme take_raw(lexer *l) {
    uint32_t line = l->line;
    if (str_starts_with(rest(l), "%}"))
        skip(l, 2);
    else if (!skip_closer(l, '%'))
        return error_at(line, "expected '%}' after 'raw'");
    for (lexer scan = *l; scan.at < scan.source.length; skip(&scan, 1)) {
        lexer after = scan;
        if (skip_block_start(&after, "endraw") && skip_closer(&after, '%')) {
            lexeme t = take_text(l, scan.at - l->at);
            *l = after;
            return t;
        }
    }
    return error_at(line, "'raw' has no 'endraw'");
}

static lexeme take_comment(lexer *l) {
    lexeme nothing = take(l, LEX_TEXT, 0);
    skip(l, 2 + (size_t)is_sign(peek(l, 2)));
    while (!skip_closer(l, '#')) {
        if (rest(l).length == 0)
            return error_at(nothing.line, "a comment has no closing '#}'");
        skip(l, 1);
    }
    return nothing;
}

static bool is_opener(const lexer *l, size_t ahead) {
    char second = peek(l, ahead + 1);
    return peek(l, ahead) == '{' && (second == '{' || second == '%' || second == '#');
}

static lexeme next_outside_tag(lexer *l) {
    size_t length = 0;
    while (length < rest(l).length && !is_opener(l, length))
        length++;
    if (length)
        return take_text(l, length);
    if (peek(l, 1) == '#')
        return take_comment(l);
    lexer raw = *l;
    if (skip_block_start(&raw, "raw") && !is_name_part(peek(&raw, 0))) {
        *l = raw;
        return take_raw(l);
    }
    bool output = peek(l, 1) == '{';
    l->closer = output ? '}' : '%';
    return take(l, output ? LEX_OPEN_OUTPUT : LEX_OPEN_BLOCK, 2 + (size_t)is_sign(peek(l, 2)));
}

static lexeme take_string(lexer *l) {
    for (size_t length = 1; length < rest(l).length; length++) {
        if (peek(l, length) == '\\') {
            length++;
        } else if (peek(l, length) == peek(l, 0)) {
            lexeme t = take(l, LEX_STRING, length + 1);
            t.text = str_cut(t.text, 1, length);
            return t;
        }
    }
    return error_at(l->line, "a string has no closing quote");
}

static size_t end_of_digits(const lexer *l, size_t from) {
    while (is_digit(peek(l, from)) || (peek(l, from) == '_' && is_digit(peek(l, from + 1))))
        from++;
    return from;
}

static lexeme take_number(lexer *l) {
    size_t whole = end_of_digits(l, 0);
    if (l->source.data[l->at - 1] == '.') /* as in pairs.0.1 */
        return take(l, LEX_INTEGER, whole);
    size_t length = whole;
    if (peek(l, length) == '.' && is_digit(peek(l, length + 1)))
        length = end_of_digits(l, length + 1);
    size_t exponent = length + 1 + (size_t)is_sign(peek(l, length + 1));
    if ((peek(l, length) == 'e' || peek(l, length) == 'E') && is_digit(peek(l, exponent)))
        length = end_of_digits(l, exponent);
    return take(l, length > whole ? LEX_FLOAT : LEX_INTEGER, length);
}

static lexeme take_symbol(lexer *l) {
    static const char *const pairs[] = {"//", "**", "==", "!=", "<=", ">="};
    for (size_t i = 0; i < COUNT(pairs); i++) {
        if (str_starts_with(rest(l), pairs[i]))
            return take(l, LEX_SYMBOL, 2);
    }
    if (peek(l, 0) == '{')
        l->braces++;
    else if (peek(l, 0) == '}' && l->braces)
        l->braces--;
    return take(l, LEX_SYMBOL, chars_offset(rest(l), 1));
}

lexeme lexer_next(lexer *l) {
    if (l->closer)
        skip_space(l);
    if (rest(l).length == 0)
        return take(l, LEX_END, 0);
    if (!l->closer)
        return next_outside_tag(l);

    uint32_t line = l->line;
    if (!l->braces && skip_closer(l, l->closer)) {
        str text = str_from(l->closer == '}' ? "}}" : "%}");
        l->closer = 0;
        return (lexeme){LEX_CLOSE, line, text};
    }
    if (peek(l, 0) == '"' || peek(l, 0) == '\'')
        return take_string(l);
    if (is_digit(peek(l, 0)))
        return take_number(l);
    size_t length = 0;
    while (is_name_part(peek(l, length)))
        length++;
    return length ? take(l, LEX_NAME, length) : take_symbol(l);
}
