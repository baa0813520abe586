#include "base/diag.h"

#include "base/line.h"

#include <string.h>

void diag_set(diag *d, status code, const char *format, ...) {
    char text[sizeof d->text] = {0};
    va_list args;
    va_start(args, format);
    line_format(text, sizeof text, format, args);
    va_end(args);
    memcpy(d->text, text, sizeof text);
    d->code = code;
}
