/* allocations.h: counts a test program's allocations. It replaces the C library's functions, so
 * only the program's own file may include it. */
#ifndef KEEL_TESTS_SUPPORT_ALLOCATIONS_H
#define KEEL_TESTS_SUPPORT_ALLOCATIONS_H

#include "base/sanitized.h"

#include <stdatomic.h>
#include <stdlib.h>

static atomic_uint allocations; /* by any thread */

#if SANITIZED
void __sanitizer_malloc_hook(const volatile void *memory, size_t bytes);

void __sanitizer_malloc_hook(const volatile void *memory, size_t bytes) {
    (void)memory;
    (void)bytes;
    allocations++;
}
#else
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t nmemb, size_t size);
void *__libc_realloc(void *ptr, size_t size);

void *malloc(size_t size) {
    allocations++;
    return __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size) {
    allocations++;
    return __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size) {
    allocations++;
    return __libc_realloc(ptr, size);
}
#endif

#endif
