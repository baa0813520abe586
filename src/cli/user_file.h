/* user_file.h: reads the files that flags name. The path "-" is stdin. */
#ifndef KEEL_CLI_USER_FILE_H
#define KEEL_CLI_USER_FILE_H

#include "base/str.h"

/* Reads a file of at most `limit` bytes, or a pipe, into `memory`, and puts a NUL after it. */
MUST_USE status user_file_bytes(const char *path, size_t limit, arena *memory, str *content,
                                diag *d);

/* The same for text as editors save it. It comes as UTF-8, with LF at the ends of its lines. */
MUST_USE status user_file_text(const char *path, size_t limit, arena *memory, str *content,
                               diag *d);

/* The same for text that is no prompt, and so cannot be a web page or an error message. */
MUST_USE status user_file_setting(const char *path, size_t limit, arena *memory, str *content,
                                  diag *d);

#endif
