#include "base/web.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

url_byte url_escape(char c) {
    unsigned char byte = (unsigned char)c;
    url_byte escaped = {{c}};
    bool is_plain = byte < 0x80 && (isalnum(byte) || (byte && strchr("/-._~", byte)));
    if (!is_plain)
        snprintf(escaped.text, sizeof escaped.text, "%%%02X", byte);
    return escaped;
}

const char *after_prefix(const char *text, const char *prefix) {
    size_t length = strlen(prefix);
    return text && strncasecmp(text, prefix, length) == 0 ? text + length : NULL;
}

const char *header_value(const char *line, const char *name) {
    const char *value = after_prefix(line, name);
    return value ? value + strspn(value, " \t") : NULL;
}
