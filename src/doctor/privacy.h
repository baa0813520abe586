/* privacy.h: makes text fit to publish. */
#ifndef KEEL_DOCTOR_PRIVACY_H
#define KEEL_DOCTOR_PRIVACY_H

#include "base/str.h"

/* Copies `text`, but writes "<private>" for each path outside the system's folders. The name of a
 * library at its end is kept. */
void hide_personal_paths(const char *text, strbuf *out);

/* The same for one whole path, which may hold any character. */
void hide_personal_path(str path, strbuf *out);

#endif
