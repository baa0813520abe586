/* card_json.h: a GPU, as the reports of doctor and top both give it. */
#ifndef KEEL_DOCTOR_CARD_JSON_H
#define KEEL_DOCTOR_CARD_JSON_H

#include "base/cards.h"
#include "base/json.h"

/* In the bound arena. What the kernel does not say has no key. */
json_t *card_json(const card_info *c);

#endif
