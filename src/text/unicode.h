/* unicode.h: normalisation, in linear time and without malloc. */
#ifndef KEEL_TEXT_UNICODE_H
#define KEEL_TEXT_UNICODE_H

#include "base/str.h"

/* At least the length of the text in NFC, and at most three times its present length. */
size_t nfc_max_bytes(str text);

/* Replaces valid UTF-8 by its Normalization Form C. The result may lie in `memory`, where it takes
 * up to 3 bytes for each byte of text; 12 more are borrowed. False if they are not there. */
MUST_USE bool nfc_normalize(str *text, arena *memory);

#endif
