/* Prints the report of doctor/doctor.h, as it is or for people. */
#include "doctor/doctor.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/shown.h"

#include <strings.h>

#define MAX_FAILURES_SHOWN 10

static void print_system(arena *m, const json_t *report) {
    const json_t *keel = json_object_get(report, "keel");
    const json_t *system = json_object_get(report, "system");
    printf("keel     %s (%s)\n", shown_text(m, keel, "version"), shown_text(m, keel, "commit"));
    printf("system   %s, kernel %s, %s\n", shown_text(m, system, "name"),
           shown_text(m, system, "kernel"), shown_text(m, system, "architecture"));
    printf("memory   %s, of which %s are available\n",
           shown_size(system, "memory_total_bytes").text,
           shown_size(system, "memory_available_bytes").text);
    const json_t *limits = json_object_get(report, "limits");
    if (shown_number(limits, "ttm_limit_bytes") > 0)
        printf("         GPUs may hold %s of it (%s.pages_limit)\n",
               shown_size(limits, "ttm_limit_bytes").text, shown_text(m, limits, "ttm_module"));
    if (shown_number(limits, "gttsize_bytes") > 0)
        printf("         amdgpu.gttsize is %s\n", shown_size(limits, "gttsize_bytes").text);
}

static void print_gpu(arena *m, const json_t *gpu) {
    const char *driver = shown_text(m, gpu, "driver");
    printf("  %s  %s [%s], %s%s\n", shown_text(m, gpu, "address"), shown_card(m, gpu),
           shown_text(m, gpu, "id"), *driver ? "driven by " : "with no driver", driver);
    if (!json_object_get(gpu, "vram_total_bytes"))
        return;
    printf("    VRAM %s of %s in use%s\n", shown_size(gpu, "vram_used_bytes").text,
           shown_size(gpu, "vram_total_bytes").text,
           json_is_true(json_object_get(gpu, "apu")) ? " (the BIOS's carve-out)" : "");
    printf("    GTT  %s of %s in use\n", shown_size(gpu, "gtt_used_bytes").text,
           shown_size(gpu, "gtt_total_bytes").text);
}

static void print_node(arena *m, const json_t *node) {
    const char *error = shown_text(m, node, "error");
    printf("  %s: %s\n", shown_text(m, node, "path"), *error ? error : "opens");
}

static void print_backend(arena *m, const json_t *backend) {
    printf("  %s: %s\n", shown_text(m, backend, "name"), shown_text(m, backend, "state"));
}

static void print_manifest(arena *m, const json_t *name) {
    printf("  Vulkan driver %s\n", output_line(m, json_str(name).data));
}

static void print_runtime(arena *m, const json_t *runtime) {
    printf("  ROCm runtime %s%s: %s\n", shown_text(m, runtime, "path"),
           json_is_true(json_object_get(runtime, "bundled")) ? " (bundled)" : "",
           shown_text(m, runtime, "state"));
}

static void print_library(arena *m, const json_t *path) {
    printf("    loads %s\n", output_line(m, json_str(path).data));
}

static void print_checks(arena *m, const json_t *checks) {
    printf("    kernels: %.0f checks passed, %.0f failed, %.0f skipped, %.0f not run\n",
           shown_number(checks, "passed"), shown_number(checks, "failed"),
           shown_number(checks, "skipped"), shown_number(checks, "not_run"));
    const json_t *failures = json_object_get(checks, "failures");
    size_t count = json_array_size(failures);
    for (size_t i = 0; i < MIN(count, MAX_FAILURES_SHOWN); i++)
        printf("      %s: %s\n", shown_text(m, json_array_get(failures, i), "name"),
               shown_text(m, json_array_get(failures, i), "why"));
    if (count > MAX_FAILURES_SHOWN)
        printf("      and %zu more, which --json lists\n", count - MAX_FAILURES_SHOWN);
}

static void print_device(arena *m, const json_t *device) {
    const char *driver = shown_text(m, device, "driver"), *trial = shown_text(m, device, "trial");
    const char *address = shown_text(m, device, "address");
    printf("  %s: %s%s%s, %s of %s free\n", shown_text(m, device, "name"),
           shown_text(m, device, "description"), *address ? " at " : "", address,
           shown_size(device, "free_bytes").text, shown_size(device, "total_bytes").text);
    if (*trial)
        printf("    %s its trial%s%s\n", trial, *driver ? " with " : "", driver);
    shown_each(m, device, "libraries", print_library);
    const json_t *checks = json_object_get(device, "checks");
    if (checks)
        print_checks(m, checks);
    const json_t *speed = json_object_get(device, "speed");
    if (speed)
        printf("    speed: memory %.4g GB/s, generating %.4g GB/s, prompts %.4g TFLOP/s\n",
               shown_number(speed, "bandwidth_gbs"), shown_number(speed, "generating_gbs"),
               shown_number(speed, "prompt_tflops"));
}

static void print_advice(arena *m, const json_t *advice) {
    printf("\nUse -dev %s%s: %s.\n", shown_text(m, advice, "device"),
           json_is_true(json_object_get(advice, "default")) ? ", the default for its card" : "",
           shown_text(m, advice, "why"));
}

static void print_finding(arena *m, const json_t *finding) {
    bool is_problem = strcmp(shown_text(m, finding, "kind"), "problem") == 0;
    printf("\n%-8s %s\n%-8s %s\n", is_problem ? "PROBLEM" : "note", shown_text(m, finding, "what"),
           is_problem ? "  fix" : "", shown_text(m, finding, "fix"));
}

static void print_report(arena *m, json_t *report) {
    print_system(m, report);
    puts("\nGPUs");
    if (!shown_each(m, report, "gpus", print_gpu))
        puts("  the kernel lists none");
    shown_each(m, report, "nodes", print_node);
    puts("\nDrivers");
    shown_each(m, report, "backends", print_backend);
    shown_each(m, report, "vulkan_drivers", print_manifest);
    shown_each(m, report, "rocm_runtimes", print_runtime);
    puts("\nDevices");
    shown_each(m, report, "devices", print_device);
    json_t *variables = json_object_get(report, "variables");
    if (json_object_size(variables))
        puts("\nVariables");
    for (void *at = json_object_iter(variables); at; at = json_object_iter_next(variables, at)) {
        const char *name = json_object_iter_key(at);
        printf("  %s=%s\n", output_line(m, name), shown_text(m, variables, name));
    }
    shown_each(m, report, "findings", print_finding);
    shown_each(m, report, "advice", print_advice);
}

static size_t count_problems(const json_t *report) {
    const json_t *findings = json_object_get(report, "findings");
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(findings); i++)
        count += str_is(json_str(json_object_get(json_array_get(findings, i), "kind")), "problem");
    return count;
}

static status examine(settings *s, diag *d) {
    doctor_options options = s->doctor;
    options.full |= options.only != NULL;
    if (options.device && strcasecmp(options.device, "none") == 0)
        options.device = "CPU";
    json_t *report = json_pack("{s:{s:s, s:s}}", "keel", "version", keel_build.version, "commit",
                               keel_build.commit);
    TRY(doctor_examine(&options, s->memory, report, d));
    size_t problems = count_problems(report);
    if (s->json) {
        json_dumpf(report, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(4));
        putchar('\n');
    } else {
        print_report(s->memory, report);
        if (!problems)
            puts("\nNo problems found.");
    }
    if (problems)
        return fail(d, ERR_DEVICE, "found %zu problem%s; the report gives the fix", problems,
                    problems > 1 ? "s" : "");
    return OK;
}

static status doctor(settings *s, diag *d) {
    if (s->operands.count)
        return fail(d, ERR_INPUT, "keel doctor takes only flags; see keel doctor --help");
    arena *previous = json_bind(s->memory);
    status result = examine(s, d);
    json_bind(previous);
    return result;
}

const command doctor_command = {
    .id = DOCTOR,
    .name = "doctor",
    .operands = "[--full] [--json] [options]",
    .summary = "Checks this machine's GPUs and drivers, and gives each problem's fix.",
    .run = doctor,
};
