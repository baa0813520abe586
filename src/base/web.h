/* web.h: the text of URLs and HTTP headers, for the server and for downloads. */
#ifndef KEEL_BASE_WEB_H
#define KEEL_BASE_WEB_H

typedef struct {
    char text[sizeof "%00"];
} url_byte;

/* A byte as it stands in a URL's path or query. A slash stays one. */
url_byte url_escape(char c);

/* What follows `prefix`, in any case; NULL if `text` is NULL or does not begin so. */
const char *after_prefix(const char *text, const char *prefix);

/* The value of the header `name` (with its colon), or NULL if `line` is another. */
const char *header_value(const char *line, const char *name);

#endif
