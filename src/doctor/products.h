/* products.h: times what a model spends most of its time on, without a model. */
#ifndef KEEL_DOCTOR_PRODUCTS_H
#define KEEL_DOCTOR_PRODUCTS_H

#include "backend/device.h"

#define TIMED_TYPE DTYPE_Q4_K

/* Runs `tokens` through a chain of normed square products, and gives weights times tokens a second.
 * The chain grows to 432 MiB, beyond any cache, unless the device is too slow or too small. */
MUST_USE status time_products(const device_info *info, uint32_t tokens, double *rate, diag *d);

#endif
