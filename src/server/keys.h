/* keys.h: API keys. A header that is absent is NULL. */
#ifndef KEEL_SERVER_KEYS_H
#define KEEL_SERVER_KEYS_H

#include "base/str.h"

/* Takes the Authorization and X-Api-Key headers. Its time says nothing about any key. */
bool key_is_accepted(string_list keys, const char *authorization, const char *api_key);

#endif
