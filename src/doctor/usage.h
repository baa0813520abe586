/* usage.h: who holds how much of each GPU at this moment. It loads no driver. */
#ifndef KEEL_DOCTOR_USAGE_H
#define KEEL_DOCTOR_USAGE_H

#include "base/json.h"

/* The object that `keel top --json` prints, in the bound arena. */
json_t *usage_sample(void);

/* Shows this process's plan to usage_sample in others, in place of any earlier one, until it is
 * withdrawn. A failure costs only that. For the main thread. */
void usage_publish(const json_t *plan);
void usage_withdraw(void);

#endif
