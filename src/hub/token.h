/* token.h: the user's token for the hub. No message quotes it. */
#ifndef KEEL_HUB_TOKEN_H
#define KEEL_HUB_TOKEN_H

#include "base/diag.h"

#define MAX_TOKEN_BYTES 1024

/* Takes `given` (which may be NULL), else HF_TOKEN, else what `hf auth login` saved. The result is
 * safe in a header, and empty if there is none. */
MUST_USE status token_find(const char *given, char token[MAX_TOKEN_BYTES + 1], diag *d);

#endif
