#include "emulator/rocm_part.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

bool rocm_part_works(void) {
    static const char inside = 0;
    Dl_info self;
    if (!dladdr(&inside, &self))
        return false;
    char mark[PATH_MAX];
    int folder_length = (int)(strrchr(self.dli_fname, '/') - self.dli_fname);
    snprintf(mark, sizeof mark, "%.*s/broken", folder_length, self.dli_fname);
    return access(mark, F_OK) != 0;
}
