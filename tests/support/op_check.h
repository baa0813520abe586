/* op_check.h: the conformance suite of backend/check, as cmocka tests. */
#ifndef KEEL_TESTS_SUPPORT_OP_CHECK_H
#define KEEL_TESTS_SUPPORT_OP_CHECK_H

#include "backend/check/checks.h"

/* A rig that fails the test when it gives up, or skips it if the device lacks the op. */
op_rig *rig_open(const device_info *info);

/* Runs all of it as one cmocka group, and returns the number of failures. With `info` NULL every
 * test is shown as skipped. `large` adds the sizes of real models, too slow for emulators.
 * KEEL_TEST_SHARE=2/8 runs only the third of every eight tests. */
int check_all_ops(const char *group, const device_info *info, bool large);

#endif
