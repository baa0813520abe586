/* log.h: whole lines to stderr, from any thread. Levels are numbered as llama-server's -lv. */
#ifndef KEEL_BASE_LOG_H
#define KEEL_BASE_LOG_H

#include "base/diag.h"

typedef enum { LOG_OFF, LOG_ERROR, LOG_WARN, LOG_INFO, LOG_DEBUG } log_level;

/* These are for start-up, before other threads exist. */
void log_set_level(log_level level);
void log_set_speaker(const char *words); /* that begin every line; borrowed */
MUST_USE status log_copy_to_file(const char *path, diag *d);

log_level log_get_level(void);
bool log_enabled(log_level level);
void log_line(log_level level, const char *format, ...) PRINTF_LIKE(2, 3);

#define log_error(...) log_line(LOG_ERROR, __VA_ARGS__)
#define log_warn(...) log_line(LOG_WARN, __VA_ARGS__)
#define log_info(...) log_line(LOG_INFO, __VA_ARGS__)
#define log_debug(...) log_line(LOG_DEBUG, __VA_ARGS__)

#endif
