#include "doctor/privacy.h"

static bool is_public(str path) {
    static const char *const folders[] = {
        "/usr", "/lib", "/lib64", "/etc", "/dev", "/sys", "/nix/store", "/run/opengl-driver",
    };
    /* Users have folders among the system's too, such as NixOS's /etc/profiles/per-user. */
    static const char *const personal[] = {"/..", "/home/", "/per-user/", "/dev/shm/"};
    for (size_t i = 0; i < COUNT(personal); i++) {
        if (str_contains(path, personal[i]))
            return false;
    }
    for (size_t i = 0; i < COUNT(folders); i++) {
        size_t length = strlen(folders[i]);
        if (path.length >= length && memcmp(path.data, folders[i], length) == 0 &&
            (path.length == length || path.data[length] == '/'))
            return true;
    }
    static const char *const vendors[] = {"/opt/rocm", "/opt/amdgpu", "/opt/cuda"};
    for (size_t i = 0; i < COUNT(vendors); i++) {
        size_t length = strlen(vendors[i]);
        if (path.length >= length && memcmp(path.data, vendors[i], length) == 0)
            return true;
    }
    return false;
}

void hide_personal_path(str path, strbuf *out) {
    const char *slash = memrchr(path.data, '/', path.length);
    if (!slash || is_public(path)) {
        strbuf_add(out, path);
        return;
    }
    strbuf_puts(out, "<private>");
    str name = {slash, path.length - (size_t)(slash - path.data)};
    if (str_contains(name, "/lib") && str_contains(name, ".so"))
        strbuf_add(out, name);
}

/* Folders may have spaces in their names, so a path runs to the end of the word that holds its last
 * slash, short of a colon, a semicolon or another path. */
static size_t path_length(const char *path) {
    size_t last_slash = 0;
    for (size_t i = 0; path[i] && !strchr(":;", path[i]); i++) {
        if (path[i] == '/' && i > 0 && strchr(" (,", path[i - 1]))
            break;
        if (path[i] == '/')
            last_slash = i;
    }
    return last_slash + strcspn(path + last_slash, " :;,)`\"'");
}

void hide_personal_paths(const char *text, strbuf *out) {
    for (const char *at = text; *at;) {
        bool starts_word = at == text || strchr(" :;,=([`\"'", at[-1]);
        bool starts_path = at[0] == '/' || (strchr("~.", at[0]) && at[1] && strchr("./", at[1]));
        if (starts_word && starts_path) {
            str path = {at, path_length(at)};
            hide_personal_path(path, out);
            at += MAX(path.length, 1);
        } else {
            strbuf_putc(out, *at++);
        }
    }
}
