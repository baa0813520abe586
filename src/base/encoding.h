/* encoding.h: text as editors and shells save it. */
#ifndef KEEL_BASE_ENCODING_H
#define KEEL_BASE_ENCODING_H

#include "base/str.h"

/* Without UTF-8's byte order mark. */
str without_byte_order_mark(str text);

/* By its byte order mark. PowerShell's > writes such files. */
bool is_utf16(str text);

/* Makes a file's bytes UTF-8 text with no byte order mark; `memory` is needed only for UTF-16.
 * Fails if they hold a NUL, as no text does. */
MUST_USE status decode_text(const char *path, arena *memory, str *text, diag *d);

#endif
