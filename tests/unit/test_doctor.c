#include "support/test.h"

#include "doctor/exam.h"
#include "doctor/privacy.h"

#include <stdio.h>

static _Alignas(16) char room[64 * KIB];

static void personal_paths_are_hidden(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"/home/ann/app/lib/libamdhip64.so.7: bad", "<private>/libamdhip64.so.7: bad"},
        {"crashed (the driver is /home/ann/My App (2)/libx.so)",
         "crashed (the driver is <private>/libx.so)"},
        {"/usr/lib/libz.so needs /mnt/ann/libc.so.6, sadly",
         "/usr/lib/libz.so needs <private>/libc.so.6, sadly"},
        {"in /home/ann; unset it", "in <private>; unset it"},
        {"\"~/ann\": ../ann/x: ./ann", "\"<private>\": <private>: <private>"},
        {"/usr/../home/ann", "<private>"},
        {"/etc/profiles/per-user/ann/lib:/usr/home/ann", "<private>:<private>"},
        {"/usr/lib;/mnt/ann,/usr/lib,/mnt/ann", "/usr/lib;<private>,/usr/lib,<private>"},
        {"see `/mnt/ann`", "see `<private>`"},
        {"/library/ann:/opt/ann:/opt/rocm-6.4.1/lib", "<private>:<private>:/opt/rocm-6.4.1/lib"},
        {"q4_k/q8_0 at 3 GB/s ... and so on.", "q4_k/q8_0 at 3 GB/s ... and so on."},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        arena memory = arena_over(room, sizeof room);
        strbuf shown = {.memory = &memory};
        hide_personal_paths(cases[i][0], &shown);
        assert_string_equal(shown.data, cases[i][1]);
    }
}

typedef struct {
    double generating, prompt;
} rates;

/* The advice for one card under two drivers, with another card between them in the list. */
static const char *advice_for(rates vulkan, rates rocm) {
    static exam e;
    static char text[256];
    arena memory = arena_over(room, sizeof room);
    json_bind(&memory);
    json_t *entry = json_object();
    e = (exam){.options = &(doctor_options){0}, .memory = &memory, .report = json_object()};
    e.devices[e.n_devices++] = (exam_device){{.name = "Vulkan0", .pci_address = "0000:03:00.0"},
                                             entry,
                                             true,
                                             vulkan.generating,
                                             vulkan.prompt};
    e.devices[e.n_devices++] =
        (exam_device){{.name = "Vulkan1", .pci_address = "0000:04:00.0"}, entry, true, 900, 900};
    e.devices[e.n_devices++] = (exam_device){{.name = "ROCm0", .pci_address = "0000:03:00.0"},
                                             entry,
                                             true,
                                             rocm.generating,
                                             rocm.prompt};
    compare_speeds(&e);
    const json_t *list = json_object_get(e.report, "advice"), *advice = json_array_get(list, 0);
    assert_true(json_array_size(list) <= 1);
    snprintf(text, sizeof text, "%s: %s", json_str(json_object_get(advice, "device")).data,
             json_str(json_object_get(advice, "why")).data);
    json_bind(NULL);
    return advice ? text : "none";
}

static void the_faster_driver_is_advised(void **state) {
    (void)state;
    assert_string_equal(advice_for((rates){100, 100}, (rates){120, 50}),
                        "ROCm0: it generates at 1.20 times the speed of Vulkan0, and reads prompts "
                        "at 0.50");
    assert_string_equal(advice_for((rates){100, 100}, (rates){80, 200}),
                        "Vulkan0: it generates at 1.25 times the speed of ROCm0, and reads prompts "
                        "at 0.50");
    assert_memory_equal(advice_for((rates){100, 100}, (rates){98, 150}), "ROCm0", 5);
    assert_memory_equal(advice_for((rates){100, 100}, (rates){102, 102}), "Vulkan0", 7);
}

static void a_driver_with_a_problem_is_never_advised(void **state) {
    (void)state;
    assert_string_equal(advice_for((rates){0, 0}, (rates){1, 1}), "ROCm0: Vulkan0 has a problem");
    assert_string_equal(advice_for((rates){1, 1}, (rates){0, 0}), "Vulkan0: ROCm0 has a problem");
    assert_string_equal(advice_for((rates){0, 0}, (rates){0, 0}), "none");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(personal_paths_are_hidden),
        cmocka_unit_test(the_faster_driver_is_advised),
        cmocka_unit_test(a_driver_with_a_problem_is_never_advised),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
