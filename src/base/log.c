#include "base/log.h"

#include "base/line.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static log_level threshold = LOG_INFO;
static FILE *copy;
static const char *speaker = "";

void log_set_level(log_level level) {
    threshold = level;
}

log_level log_get_level(void) {
    return threshold;
}

void log_set_speaker(const char *words) {
    speaker = words;
}

status log_copy_to_file(const char *path, diag *d) {
    copy = fopen(path, "we");
    if (!copy)
        return fail(d, ERR_IO, "cannot write the log to %s: %s; choose another --log-file", path,
                    strerror(errno));
    return OK;
}

bool log_enabled(log_level level) {
    return level <= threshold;
}

void log_line(log_level level, const char *format, ...) {
    if (!log_enabled(level))
        return;
    char text[1024];
    va_list args;
    va_start(args, format);
    line_format(text, sizeof text, format, args);
    va_end(args);
    const char *prefix = "";
    if (level == LOG_ERROR)
        prefix = "error: ";
    else if (level == LOG_WARN)
        prefix = "warning: ";
    fprintf(stderr, "%s%s%s\n", prefix, speaker, text);
    if (copy) {
        fprintf(copy, "%s%s%s\n", prefix, speaker, text);
        fflush(copy);
    }
}
