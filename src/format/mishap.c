#include "format/mishap.h"

#include "base/encoding.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

/* `prefixes` ends with NULL. Case does not matter. */
static bool begins_with_any(str text, const char *const *prefixes) {
    for (; *prefixes; prefixes++) {
        size_t length = strlen(*prefixes);
        if (text.length >= length && strncasecmp(text.data, *prefixes, length) == 0)
            return true;
    }
    return false;
}

status mishap_by_contents(const char *path, str start, diag *d) {
    static const char *const pointers[] = {"version https://git-lfs", NULL};
    static const char *const pages[] = {"<!doctype", "<html", "<head>", "<body", "<?xml", NULL};
    static const char *const messages[] = {"{\"error\"",      "Entry not found", "Invalid username",
                                           "Access to ",      "404: Not Found",  "Not Found",
                                           "Found. Redirect", "Temporary Redir", NULL};
    static const char zeros[MISHAP_START_BYTES];
    if (start.length >= sizeof zeros && memcmp(start.data, zeros, sizeof zeros) == 0)
        return fail(d, ERR_FORMAT,
                    "%s begins with zeros, as an unfinished download does; let that finish, or "
                    "download it again",
                    path);
    str text = trim_space(without_byte_order_mark(start));
    if (begins_with_any(text, pointers))
        return fail(
            d, ERR_FORMAT,
            "%s is a Git LFS pointer, not the file itself; run `git lfs pull` in its folder", path);
    if (begins_with_any(text, pages))
        return fail(d, ERR_FORMAT,
                    "%s is a web page (HTML), not the file itself; download from its direct link "
                    "(on Hugging Face, /resolve/ in place of /blob/)",
                    path);
    if (begins_with_any(text, messages))
        return fail(d, ERR_FORMAT,
                    "%s holds a server's error message or redirect, not the file itself; read it, "
                    "then download again (curl needs -L)",
                    path);
    return OK;
}

static bool has_companion(const char *path, const char *ending) {
    char companion[PATH_MAX];
    return snprintf(companion, sizeof companion, "%s%s", path, ending) < PATH_MAX &&
           access(companion, F_OK) == 0;
}

status mishap_in_progress(const char *path, diag *d) {
    if (!has_companion(path, ".aria2"))
        return OK;
    return fail(d, ERR_FORMAT,
                "%s is an unfinished download, by the .aria2 file beside it; let aria2c finish, or "
                "delete that file if the download is whole",
                path);
}

status mishap_by_name(const char *path, diag *d) {
    static const char *const partial[] = {".part", ".crdownload", ".incomplete",
                                          ".downloadInProgress"};
    for (size_t i = 0; i < COUNT(partial); i++) {
        if (has_companion(path, partial[i]))
            return fail(d, ERR_FORMAT,
                        "%s is an unfinished download, by the %s file beside it; let it finish",
                        path, partial[i]);
    }
    if (access(path, F_OK) == 0) {
        if (fnmatch("*.gguf.part[0-9]*of[0-9]*", path, 0) == 0 ||
            fnmatch("*.gguf-split-[a-z]", path, 0) == 0)
            return fail(d, ERR_FORMAT,
                        "%s is one piece of a file that was cut up; join all the pieces in order "
                        "with `cat`",
                        path);
        return OK;
    }
    struct stat info;
    if (lstat(path, &info) == 0)
        return fail(d, ERR_IO,
                    "%s is a link to a file that is gone; mount its disk, or download it again",
                    path);
    if (path[0] && strchr("~\"'", path[0]))
        return fail(d, ERR_IO, "there is no file %s; write the path in full, without ~ or quotes",
                    path);
    return OK;
}
