/* chat_setup.h: what a chat needs beside the engine. */
#ifndef KEEL_CLI_CHAT_SETUP_H
#define KEEL_CLI_CHAT_SETUP_H

#include "cli/settings.h"

typedef struct {
    chat_template *template; /* the caller frees it */
    const json_t *variables; /* in the settings' memory; or NULL */
} chat_setup;

/* Reads the header alone, so that a mistake shows before a long load and not after it. Compiles
 * the template and the grammar, checks the logit biases, and adopts the model's sampling defaults.
 */
MUST_USE status chat_setup_read(settings *s, const char *path, chat_setup *chat, diag *d);

#endif
