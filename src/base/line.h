/* line.h: formats a message. Messages quote files and requests, which must not forge other lines or
 * steer the terminal, so control characters become spaces. */
#ifndef KEEL_BASE_LINE_H
#define KEEL_BASE_LINE_H

#include "base/common.h"

#include <stdarg.h>
#include <stdio.h>

PRINTF_LIKE(3, 0)
static inline void line_format(char *text, size_t bytes, const char *format, va_list args) {
    vsnprintf(text, bytes, format, args);
    for (char *c = text; *c; c++) {
        if ((unsigned char)*c < ' ' || *c == 0x7f)
            *c = ' ';
    }
}

#endif
