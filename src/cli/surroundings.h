/* surroundings.h: the options that come from config.ini and from the environment. */
#ifndef KEEL_CLI_SURROUNDINGS_H
#define KEEL_CLI_SURROUNDINGS_H

#include "cli/settings.h"

/* Applies the system's file, then the user's, then the variables. On failure `d` holds the whole
 * line to print. */
MUST_USE status surroundings_read(settings *s, diag *d);

#endif
