#include "server/keys.h"

#include "base/web.h"

/* The work depends only on the length of what the client sent. */
static bool same_key(str given, str key) {
    if (!key.length)
        return false;
    volatile size_t difference = given.length ^ key.length;
    for (size_t i = 0; i < given.length; i++)
        difference |= (unsigned char)(given.data[i] ^ key.data[i % key.length]);
    return difference == 0;
}

static bool is_key(string_list keys, const char *given) {
    if (!given)
        return false;
    bool found = false;
    for (size_t i = 0; i < keys.count; i++)
        found |= same_key(str_from(given), str_from(keys.items[i]));
    return found;
}

bool key_is_accepted(string_list keys, const char *authorization, const char *api_key) {
    if (!keys.count)
        return true;
    const char *bearer = after_prefix(authorization, "Bearer ");
    return is_key(keys, bearer ? bearer : authorization) || is_key(keys, api_key);
}
