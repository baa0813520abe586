/* failing_calls.h: fails each call of an emulated driver in turn, through the life of a device. */
#ifndef KEEL_TESTS_SUPPORT_FAILING_CALLS_H
#define KEEL_TESTS_SUPPORT_FAILING_CALLS_H

#include "backend/device.h"
#include "emulator/driver.h"

/* Asserts that each failure gives an error that has `words`, and leaks nothing. */
void fail_each_driver_call(const device_info *gpu, emulator_state *emulator, const char *words);

#endif
