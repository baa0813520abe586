#include "server/origins.h"

#include "base/web.h"

#include <arpa/inet.h>
#include <strings.h>

typedef enum { HOST_NAME, HOST_ADDRESS, HOST_LOOPBACK } host_kind;

/* Takes "name", "name:port" or "[address]:port", perhaps with a path. */
static str host_name(const char *authority) {
    bool bracketed = authority[0] == '[';
    const char *start = authority + bracketed;
    return (str){start, strcspn(start, bracketed ? "]" : ":/")};
}

static host_kind classify(const char *authority) {
    str name = host_name(authority);
    char host[256] = {0};
    if (name.length >= sizeof host)
        return HOST_NAME;
    memcpy(host, name.data, name.length);

    struct in6_addr v6;
    if (inet_pton(AF_INET6, host, &v6) == 1)
        return IN6_IS_ADDR_LOOPBACK(&v6) ? HOST_LOOPBACK : HOST_ADDRESS;
    uint8_t v4[4];
    if (inet_pton(AF_INET, host, v4) == 1)
        return v4[0] == 127 ? HOST_LOOPBACK : HOST_ADDRESS;
    const char *dot = strrchr(host, '.');
    return strcasecmp(dot ? dot + 1 : host, "localhost") == 0 ? HOST_LOOPBACK : HOST_NAME;
}

static const char *web_authority(const char *origin) {
    const char *authority = after_prefix(origin, "http://");
    return authority ? authority : after_prefix(origin, "https://");
}

static bool is_local(const char *origin) {
    /* Desktop programs that are built on a browser; no web page can have these origins. */
    static const char *const programs[] = {"app://", "tauri://", "vscode-file://",
                                           "vscode-webview://"};
    for (size_t i = 0; i < COUNT(programs); i++) {
        if (after_prefix(origin, programs[i]))
            return true;
    }
    const char *authority = web_authority(origin);
    return authority && classify(authority) == HOST_LOOPBACK;
}

bool origin_is_same(const char *origin, const char *host) {
    const char *authority = web_authority(origin);
    return authority && host && strcasecmp(authority, host) == 0;
}

/* A name proves nothing here, since any site can point its own at this machine. */
static bool is_this_server(const char *origin, const char *host) {
    return origin_is_same(origin, host) && classify(host) != HOST_NAME;
}

/* An address that was copied from a browser ends in a slash, and an origin never does. */
static bool names_origin(const char *entry, const char *origin) {
    const char *rest = after_prefix(entry, origin);
    return rest && (!*rest || strcmp(rest, "/") == 0);
}

bool origin_is_allowed(string_list allowed, const char *origin, const char *host) {
    if (!origin || is_this_server(origin, host))
        return true;
    bool locals = allowed.count == 0;
    for (size_t i = 0; i < allowed.count; i++) {
        const char *entry = allowed.items[i];
        if (strcmp(entry, "*") == 0 || names_origin(entry, origin))
            return true;
        locals |= strcmp(entry, "localhost") == 0;
    }
    return locals && is_local(origin);
}

static bool same_name(str a, str b) {
    return a.length == b.length && strncasecmp(a.data, b.data, a.length) == 0;
}

/* Nobody can register these, nor a name of one word, such as a container's. */
static bool is_private(str name) {
    static const char *const endings[] = {".local", ".internal", ".home.arpa", ".localdomain",
                                          ".lan"};
    for (size_t i = 0; i < COUNT(endings); i++) {
        size_t length = MIN(strlen(endings[i]), name.length);
        if (same_name((str){name.data + name.length - length, length}, str_from(endings[i])))
            return true;
    }
    return !memchr(name.data, '.', name.length);
}

/* Ports do not count, since a proxy may drop or change them. */
static bool is_listed(string_list origins, const char *authority) {
    for (size_t i = 0; authority && i < origins.count; i++) {
        const char *listed = web_authority(origins.items[i]);
        if (strcmp(origins.items[i], "*") == 0 ||
            (listed && same_name(host_name(listed), host_name(authority))))
            return true;
    }
    return false;
}

bool host_is_trusted(const server_options *options, const char *host, const char *referer) {
    if (!host || classify(host) != HOST_NAME)
        return true;
    str name = host_name(host);
    return is_private(name) || same_name(name, str_from(options->host)) ||
           is_listed(options->cors_origins, host) ||
           is_listed(options->cors_origins, web_authority(referer));
}

bool referer_is_allowed(string_list allowed, const char *referer, const char *host) {
    const char *authority = web_authority(referer);
    if (authority && host && same_name(host_name(authority), host_name(host)))
        return true;
    return origin_is_allowed(allowed, referer, host) || is_listed(allowed, authority);
}
