/* The drivers that are installed, and the copies that a launcher puts in front of them. */
#include "doctor/exam.h"

#include "backend/gpu/hip_search.h"
#include "base/sysfs.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const system_folders[] = {
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib64",
    "/usr/lib",
    "/run/opengl-driver/lib",
    "/opt/rocm/lib",
    "/usr/lib/wsl/lib",
};

/* Drivers, and what they load that must be as new as they are. */
static const char *const driver_parts[] = {
    "libamdhip64.so", "libhsa-runtime64.so", "libamd_comgr.so", "libdrm_amdgpu.so",
    "libdrm.so",      "libvulkan.so",        "libcuda.so",      "libstdc++.so",
};

typedef struct {
    const char *stem;
    struct stat file;
    bool found;
} search;

static void match_library(void *data, const char *folder, const char *name) {
    search *s = data;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    if (!s->found && strncmp(name, s->stem, strlen(s->stem)) == 0)
        s->found = stat(path, &s->file) == 0;
}

/* Whether the folder has this library, and the system has only others of that name. */
static bool shadows(const char *folder, const char *stem) {
    search own = {.stem = stem};
    sysfs_each(folder, ".", match_library, &own);
    bool system_has_one = false;
    for (size_t i = 0; own.found && i < COUNT(system_folders); i++) {
        search system = {.stem = stem};
        sysfs_each(sysfs_root(), system_folders[i] + 1, match_library, &system);
        if (system.found && system.file.st_ino == own.file.st_ino &&
            system.file.st_dev == own.file.st_dev)
            return false;
        system_has_one |= system.found;
    }
    return system_has_one;
}

static void judge_folder(exam *e, const char *folder, unsigned place) {
    strbuf names = {.memory = e->memory};
    for (size_t i = 0; i < COUNT(driver_parts); i++) {
        if (shadows(folder, driver_parts[i]))
            strbuf_printf(&names, "%s%s", names.length ? ", " : "", driver_parts[i]);
    }
    if (names.length)
        exam_note(e, "shadowed-libraries",
                  "folder %u of LD_LIBRARY_PATH puts its own %s before the system's; if a driver "
                  "fails, start keel without that folder: it needs none of a launcher's libraries",
                  place, names.data);
}

static void add_manifest(void *data, const char *folder, const char *name) {
    (void)folder;
    exam *e = data;
    json_array_append_new(json_object_get(e->report, "vulkan_drivers"), exam_text(e, "%s", name));
}

void examine_libraries(exam *e) {
    static const char *const manifest_folders[] = {
        "usr/share/vulkan/icd.d", "usr/local/share/vulkan/icd.d", "etc/vulkan/icd.d",
        "run/opengl-driver/share/vulkan/icd.d"};
    exam_add(e, "vulkan_drivers", json_array());
    for (size_t i = 0; i < COUNT(manifest_folders); i++)
        sysfs_each(sysfs_root(), manifest_folders[i], add_manifest, e);

    unsigned place = 1;
    for (const char *at = getenv("LD_LIBRARY_PATH"); at && *at; at += *at != '\0', place++) {
        size_t length = strcspn(at, ":;");
        const char *folder = length ? arena_string(e->memory, at, length) : ".";
        if (folder)
            judge_folder(e, folder, place);
        at += length;
    }
#ifdef KEEL_WITH_HIP
    hip_runtime runtimes[HIP_MAX_RUNTIMES];
    e->has_rocm = hip_find_runtimes(runtimes) > 0;
#endif
}
