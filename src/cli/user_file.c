#include "cli/user_file.h"

#include "base/encoding.h"
#include "format/input.h"
#include "format/mishap.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static status read_all(int fd, const char *path, size_t limit, strbuf *content, diag *d) {
    char block[16384];
    for (ssize_t got; (got = read(fd, block, sizeof block)) != 0;) {
        if (got < 0 && errno == EINTR)
            continue;
        if (got < 0)
            return fail(d, ERR_IO, "cannot read %s: %s; name a readable file", path,
                        strerror(errno));
        strbuf_add(content, (str){block, (size_t)got});
        if (content->failed || content->length > limit)
            return fail(d, ERR_INPUT, "%s is over %zu MiB long; name a shorter file", path,
                        (size_t)(limit / MIB));
    }
    return OK;
}

status user_file_bytes(const char *path, size_t limit, arena *memory, str *content, diag *d) {
    bool from_stdin = strcmp(path, "-") == 0;
    int fd = from_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return input_unopenable(path, d);
    strbuf buffer = {.memory = memory};
    status result = read_all(fd, from_stdin ? "stdin" : path, limit, &buffer, d);
    if (!from_stdin)
        close(fd);
    *content = strbuf_str(&buffer);
    return result;
}

status user_file_text(const char *path, size_t limit, arena *memory, str *content, diag *d) {
    str raw;
    TRY(user_file_bytes(path, limit, memory, &raw, d));
    TRY(decode_text(path, memory, &raw, d));
    strbuf text = {.memory = memory};
    const char *rest = raw.data;
    for (const char *end; (end = strstr(rest, "\r\n")); rest = end + 1)
        strbuf_add(&text, (str){rest, (size_t)(end - rest)});
    strbuf_puts(&text, rest);
    if (text.failed)
        return fail(d, ERR_MEMORY, "there is no room to read %s; name fewer or shorter files",
                    path);
    if (!strchr(text.data, '\n')) { /* Its lines may end in CR alone. */
        for (char *c = text.data; (c = strchr(c, '\r'));)
            *c = '\n';
    }
    *content = strbuf_str(&text);
    return OK;
}

status user_file_setting(const char *path, size_t limit, arena *memory, str *content, diag *d) {
    TRY(user_file_text(path, limit, memory, content, d));
    return mishap_by_contents(path, *content, d);
}
