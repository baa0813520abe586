/* chars.h: UTF-8 text as Python sees it, a code point at a time.
 * A byte that is not valid UTF-8 counts as one character. */
#ifndef KEEL_BASE_CHARS_H
#define KEEL_BASE_CHARS_H

#include "base/str.h"

typedef enum { SIDE_LEFT = 1, SIDE_RIGHT = 2, SIDE_BOTH = 3 } text_side;

/* Both return the character next to byte `*at`, and move `*at` past it. There must be one. */
int32_t chars_next(str text, size_t *at);
int32_t chars_previous(str text, size_t *at);

size_t chars_count(str text);
size_t chars_offset(str text, size_t index); /* the byte at which a character starts */

bool chars_is_space(int32_t c);
bool chars_is_printable(int32_t c);

/* Strips the characters in `set`, or white space if it is NULL. */
str chars_strip(str text, const str *set, text_side side);

#endif
