/* custom_text.h: takes a custom tool's text, the first string value, out of arguments that arrive
 * in parts. */
#ifndef KEEL_SERVER_RESPONSES_CUSTOM_TEXT_H
#define KEEL_SERVER_RESPONSES_CUSTOM_TEXT_H

#include "base/str.h"

typedef struct {
    enum { INPUT_BEFORE, INPUT_KEY, INPUT_NEXT, INPUT_INSIDE, INPUT_AFTER } place;
    char escape[6]; /* as much of one as has come */
    uint8_t escape_length;
    int32_t high_surrogate; /* that waits for its other half; or 0 */
} custom_reader;

#define INPUT_SLACK_BYTES 8 /* what an escape that began in an earlier part can add */

/* `out` has room for the part and the slack. */
str custom_text(custom_reader *reader, str part, char *out);

#endif
