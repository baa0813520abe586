/* encoding.h: UTF-8, and text as editors and shells save it. */
#ifndef KEEL_BASE_ENCODING_H
#define KEEL_BASE_ENCODING_H

#include "base/str.h"

/* The length of the character at `at`, or 0 if none starts there. */
size_t utf8_read(str text, size_t at, int32_t *code);

/* The length of the longest prefix that is valid UTF-8. */
size_t utf8_valid_prefix(str text);

/* The length of the longest prefix in which no valid character starts. */
size_t utf8_invalid_prefix(str text);

/* Without UTF-8's byte order mark. */
str without_byte_order_mark(str text);

/* By its byte order mark. PowerShell's > writes such files. */
bool is_utf16(str text);

/* Makes a file's bytes UTF-8 text with no byte order mark; `memory` is needed only for UTF-16.
 * Fails if they hold a NUL, as no text does. */
MUST_USE status decode_text(const char *path, arena *memory, str *text, diag *d);

#endif
