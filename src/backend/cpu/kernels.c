#include "backend/cpu/kernels.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>

static bool has_f16c(void) {
    unsigned a = 0, b = 0, c = 0, d = 0;
    return __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C);
}

/* The built-in also checks that the system saves the wide registers. */
static bool has_avx2(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && has_f16c();
}

static bool has_avx512(void) {
    return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
           __builtin_cpu_supports("avx512vnni");
}
#elif defined(__aarch64__)
#include <sys/auxv.h>

static bool has_dot_products(void) {
    return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
}
#endif

static bool always(void) {
    return true;
}

const kernel_set kernel_sets[] = {
#if defined(__x86_64__)
    {"avx512", has_avx512, &avx512_kernels},
    {"avx2", has_avx2, &avx2_kernels},
#elif defined(__aarch64__)
    {"neon", has_dot_products, &neon_kernels},
#endif
    {"portable", always, &portable_kernels},
};

const size_t n_kernel_sets = COUNT(kernel_sets);

static status refuse_name(const char *name, diag *d) {
    char names[64] = "";
    for (size_t i = 0; i < n_kernel_sets; i++) {
        size_t used = strlen(names);
        snprintf(names + used, sizeof names - used, "%s%s", i ? ", " : "", kernel_sets[i].name);
    }
    return fail(d, ERR_INPUT, "KEEL_CPU is \"%.40s\"; unset it, or use one of: %s", name, names);
}

status choose_kernel_set(const kernel_set **chosen, diag *d) {
    const char *cap = getenv("KEEL_CPU");
    bool allowed = !cap || !*cap;
    for (size_t i = 0; i < n_kernel_sets; i++) {
        allowed = allowed || strcmp(cap, kernel_sets[i].name) == 0;
        if (allowed && kernel_sets[i].runs_here()) {
            *chosen = &kernel_sets[i];
            return OK;
        }
    }
    return refuse_name(cap ? cap : "", d);
}
