#include "fuzz.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define MEMORY_BYTES (4 * MIB)

void fuzz_broken(const char *promise, const char *file, int line) {
    fprintf(stderr, "%s:%d: it is not true that %s\n", file, line, promise);
    abort();
}

arena *fuzz_arena(size_t salt) {
    static _Alignas(16) uint8_t block[MEMORY_BYTES];
    static arena memory;
    size_t bytes = salt % 8 ? sizeof block : 16 * (salt * 997 % 4096);
    memory = arena_over(block + sizeof block - bytes, bytes); /* where ASan guards its end */
    json_bind(&memory);
    return &memory;
}

str fuzz_next_part(str *rest) {
    const char *feed = memchr(rest->data, '\f', rest->length);
    str part = {rest->data, feed ? (size_t)(feed - rest->data) : rest->length};
    size_t taken = part.length + (feed != NULL);
    *rest = (str){rest->data + taken, rest->length - taken};
    return part;
}

void fuzz_write(const char *path, str bytes, uint64_t length) {
    unlink(path); /* A file that is cut and written again would be flushed to the disk. */
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    REQUIRE(fd >= 0 && write(fd, bytes.data, bytes.length) == (ssize_t)bytes.length);
    REQUIRE(length <= bytes.length || ftruncate(fd, (off_t)length) == 0);
    close(fd);
}
