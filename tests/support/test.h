/* test.h: cmocka, and what every unit test needs beside it. */
#ifndef KEEL_TESTS_SUPPORT_TEST_H
#define KEEL_TESTS_SUPPORT_TEST_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

/* cmocka has a fail() of its own, so this header comes before keel's. */
#undef fail
#undef fail_msg
#include "base/diag.h"

_Noreturn void test_fail_at(const char *file, int line, const char *format, ...) PRINTF_LIKE(3, 4);
#define test_fail(...) test_fail_at(__FILE__, __LINE__, __VA_ARGS__)

/* Both expect a `diag d` in scope, which the call fills. */
#define assert_ok(call)                                                                            \
    do {                                                                                           \
        if ((call) != OK)                                                                          \
            test_fail("%s: %s", #call, d.text);                                                    \
    } while (0)

#define assert_fails(call, expected_code, words)                                                   \
    do {                                                                                           \
        assert_int_equal((call), (expected_code));                                                 \
        if (!strstr(d.text, (words)))                                                              \
            test_fail("\"%s\" lacks \"%s\"", d.text, (words));                                     \
    } while (0)

#endif
