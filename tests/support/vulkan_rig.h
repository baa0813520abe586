/* vulkan_rig.h: the first Vulkan device, which is lavapipe where there is no GPU, under the
 * validation layer with its synchronisation checks. */
#ifndef KEEL_TESTS_SUPPORT_VULKAN_RIG_H
#define KEEL_TESTS_SUPPORT_VULKAN_RIG_H

#include "backend/device.h"

/* Once, before any test. NULL if there is no device. */
const device_info *find_vulkan(void);

/* Both skip the test if what they name is missing. */
const device_info *need_vulkan(void);
void need_validation(void);

/* What was logged since the last call, which includes what the layer said. */
const char *new_log_text(void);

/* A test's teardown: fails it if anything was logged. */
int expect_silence(void **state);

#define SILENT_TEST(name) cmocka_unit_test_teardown(name, expect_silence)

/* Makes the second count an open device's submissions: those since its last call. */
void count_submissions(device *dev);
uint32_t new_submissions(void);

/* All of `main`, in a build without Vulkan. */
int skip_vulkan_tests(void);

#endif
