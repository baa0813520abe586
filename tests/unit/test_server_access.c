#include "support/test.h"

#include "server/keys.h"
#include "server/origins.h"

static void only_a_whole_key_is_accepted(void **state) {
    (void)state;
    static const char *const items[] = {"first", "", "second"};
    string_list keys = {items, COUNT(items)};
    assert_true(key_is_accepted(keys, "Bearer first", NULL));
    assert_true(key_is_accepted(keys, "bearer second", NULL));
    assert_true(key_is_accepted(keys, "Bearer other", "second"));
    assert_true(key_is_accepted((string_list){0}, NULL, NULL));

    static const char *const wrong[] = {NULL, "", "Bearer ", "firs", "firstfirst", "First"};
    for (size_t i = 0; i < COUNT(wrong); i++)
        assert_false(key_is_accepted(keys, wrong[i], wrong[i]));
}

static void by_default_only_this_machine_may_call(void **state) {
    (void)state;
    static const struct {
        const char *origin, *host;
        bool allowed;
    } cases[] = {
        {NULL, "box:8080", true},
        {"http://localhost:3000", NULL, true},
        {"https://ui.localhost", NULL, true},
        {"http://127.0.0.2:1", NULL, true},
        {"http://[::1]:3000", NULL, true},
        {"vscode-webview://abc", NULL, true},
        {"http://192.0.2.7:8080", "192.0.2.7:8080", true},
        {"http://192.0.2.8:8080", "192.0.2.7:8080", false},
        {"http://site.example:8080", "site.example:8080", false},
        {"http://localhost.site.example", NULL, false},
        {"http://127.0.0.1.site.example", NULL, false},
        {"http://notlocalhost", NULL, false},
        {"null", NULL, false},
        {"", NULL, false},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        if (origin_is_allowed((string_list){0}, cases[i].origin, cases[i].host) != cases[i].allowed)
            test_fail("case %zu is judged wrongly", i);
    }
}

static void a_list_replaces_the_default(void **state) {
    (void)state;
    static const char *const items[] = {"https://ui.example", "localhost", "*"};
    assert_true(origin_is_allowed((string_list){items, 1}, "https://ui.example", NULL));
    assert_false(origin_is_allowed((string_list){items, 1}, "http://ui.example", NULL));
    assert_false(origin_is_allowed((string_list){items, 1}, "http://localhost", NULL));
    assert_true(origin_is_allowed((string_list){items, 2}, "http://localhost", NULL));
    assert_true(origin_is_allowed((string_list){items, 3}, "http://any.example", NULL));
}

static void only_names_that_no_site_can_take_are_trusted(void **state) {
    (void)state;
    static const char *const origins[] = {"https://ui.example:8443/", "localhost"};
    server_options options = {.host = "own.example", .cors_origins = {origins, COUNT(origins)}};
    static const char *const trusted[] = {
        NULL,        "192.0.2.7:8080",         "[2001:db8::1]:80", "a.localhost", "keel:8080",
        "box.local", "host.docker.internal:1", "OWN.example:8080", "ui.example"};
    for (size_t i = 0; i < COUNT(trusted); i++)
        assert_true(host_is_trusted(&options, trusted[i], NULL));

    static const char *const others[] = {"site.example:8080",
                                         "127.0.0.1.site.example",
                                         "box.local.site.example",
                                         "site.example.",
                                         "site.milan",
                                         "a.ui.example"};
    for (size_t i = 0; i < COUNT(others); i++) {
        assert_false(host_is_trusted(&options, others[i], "http://site.example/ui.example"));
        assert_true(host_is_trusted(&options, others[i], "https://ui.example/chat"));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_whole_key_is_accepted),
        cmocka_unit_test(by_default_only_this_machine_may_call),
        cmocka_unit_test(a_list_replaces_the_default),
        cmocka_unit_test(only_names_that_no_site_can_take_are_trusted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
