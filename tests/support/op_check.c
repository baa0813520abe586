#include "support/test.h"

#include "support/op_check.h"

#include <stdlib.h>

static void end_test(void *context, const diag *why) {
    (void)context;
    if (why->code != ERR_UNSUPPORTED)
        test_fail("%s", why->text);
    print_message("skipped: %s\n", why->text);
    skip();
}

op_rig *rig_open(const device_info *info) {
    op_rig *rig = NULL;
    diag d;
    assert_ok(rig_create(info, &rig, &d));
    rig_on_trouble(rig, end_test, NULL);
    return rig;
}

/* cmocka hands a test one pointer, so the group's settings live here. */
static struct {
    const device_info *info;
    op_rig *rig;
    bool large;
} suite;

static void run_check(void **state) {
    const op_check *check = *state;
    if (!suite.info)
        skip();
    if (!suite.rig)
        suite.rig = rig_open(suite.info);
    check->run(suite.rig, check, suite.large);
}

static bool is_in_share(size_t number) {
    const char *share = getenv("KEEL_TEST_SHARE");
    if (!share)
        return true;
    char *slash;
    size_t mine = strtoul(share, &slash, 10), shares = *slash ? strtoul(slash + 1, NULL, 10) : 0;
    return shares == 0 || number % shares == mine;
}

int check_all_ops(const char *group, const device_info *info, bool large) {
    static op_check checks[MAX_OP_CHECKS];
    static struct CMUnitTest tests[MAX_OP_CHECKS];
    size_t offered = op_checks_list(checks), count = 0;
    for (size_t i = 0; i < offered; i++) {
        if (is_in_share(i))
            tests[count++] = (struct CMUnitTest){
                .name = checks[i].name, .test_func = run_check, .initial_state = &checks[i]};
    }
    suite.info = info;
    suite.large = large;
    int failures = _cmocka_run_group_tests(group, tests, count, NULL, NULL);
    rig_close(suite.rig);
    suite.rig = NULL;
    return failures;
}
