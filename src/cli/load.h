/* load.h: the steps from settings to a loaded model that the commands share. */
#ifndef KEEL_CLI_LOAD_H
#define KEEL_CLI_LOAD_H

#include "cli/chat_setup.h"

/* Finds the model, downloading it if need be, and turns the settings into options for one
 * sequence and no jobs. They point to `path`. */
MUST_USE status load_options(const settings *s, char path[PATH_MAX], engine_options *options,
                             diag *d);

server_options load_http_options(const settings *s);

/* load_options for the server. `keel plan` and `keel serve` both call it, and so cannot differ. */
MUST_USE status load_server_options(const settings *s, char path[PATH_MAX], server_options *http,
                                    engine_options *options, diag *d);

/* Fails unless the model is one that keel runs, and fits. It reads the header alone. */
MUST_USE status load_check(const settings *s, engine_options *options, diag *d);

/* engine_open and engine_close. In between, `keel top` shows the plan. */
MUST_USE status load_engine(const engine_options *options, engine **e, diag *d);
void unload_engine(engine *e); /* takes NULL too */

/* chat_setup_read, which also adds the memory of what it compiles to `options`. */
MUST_USE status load_chat(settings *s, engine_options *options, chat_setup *chat, diag *d);

#endif
