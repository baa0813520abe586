/* What each back end finds, and how its devices fare in the start-up trial. */
#include "doctor/exam.h"

#include "backend/gpu/hip_search.h"
#include "backend/registry.h"
#include "backend/trial.h"
#include "base/child.h"

#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define MAX_LIBRARIES 12

typedef struct {
    device_info info;
    char paths[MAX_LIBRARIES][512];
    size_t count;
} library_list;

/* A file's real name has the library's version. */
static int add_library(struct dl_phdr_info *library, size_t size, void *data) {
    static const char *const stems[] = {"libvulkan",    "amdvlk",        "libGLX_nvidia",
                                        "libcuda",      "libamdhip64",   "libhsa-runtime",
                                        "libamd_comgr", "libdrm_amdgpu", "libstdc++"};
    (void)size;
    library_list *list = data;
    const char *name = basename(library->dlpi_name);
    char path[PATH_MAX];
    for (size_t i = 0; i < COUNT(stems) && list->count < MAX_LIBRARIES; i++) {
        if (strncmp(name, stems[i], strlen(stems[i])) == 0 && realpath(library->dlpi_name, path))
            snprintf(list->paths[list->count++], sizeof list->paths[0], "%s", path);
    }
    return 0;
}

static status list_libraries(void *data, diag *d) {
    library_list *list = data;
    device *dev = NULL;
    child_begin_phase(WORKING_TIMES, NULL);
    TRY(device_open(&list->info, &dev, d));
    dl_iterate_phdr(add_library, list);
    device_close(dev);
    return OK;
}

static status try_gpu(exam *e, exam_device *dev, diag *d) {
    TRY(trial_run(&dev->info, d));
    dev->info.needs_trial = false;
    library_list loaded = {.info = dev->info};
    TRY(exam_call(dev, list_libraries, &loaded, sizeof loaded, d));
    json_t *paths = json_array();
    for (size_t i = 0; i < loaded.count; i++)
        json_array_append_new(paths, exam_text(e, "%s", loaded.paths[i]));
    json_object_set_new(dev->entry, "libraries", paths);
    return OK;
}

static void examine_device(exam *e, exam_device *dev) {
    const device_info *info = &dev->info;
    dev->entry =
        json_pack("{s:s, s:o, s:o, s:s, s:I, s:I}", "name", info->name, "description",
                  exam_text(e, "%s", info->description), "driver", exam_text(e, "%s", info->driver),
                  "address", info->pci_address, "total_bytes", exam_number(info->total_bytes),
                  "free_bytes", exam_number(info->free_bytes));
    dev->sound = true;
    if (!info->needs_trial)
        return;
    diag d;
    dev->sound = try_gpu(e, dev, &d) == OK;
    json_object_set_new(dev->entry, "trial", json_string(dev->sound ? "passed" : "failed"));
    if (!dev->sound)
        exam_problem(e, "trial", "%s failed its trial: %s", info->name, d.text);
}

/* An error's cause alone: remedies go with the findings. */
static json_t *state_text(exam *e, const char *text) {
    return exam_text(e, "%.*s", (int)strcspn(text, ";"), text);
}

static void examine_backend(exam *e, json_t *list, const char *name) {
    strbuf found = {.memory = e->memory};
    for (const exam_device *dev = e->devices; dev < e->devices + e->n_devices; dev++) {
        if (strcmp(dev->info.backend->name, name) == 0)
            strbuf_printf(&found, "%s %s%s", found.length ? "," : "finds", dev->info.name,
                          dev->info.only_if_named ? " (software)" : "");
    }
    const diag *trouble = registry_trouble(name);
    const char *state = trouble ? trouble->text : "this build of keel lacks it";
    if (found.length)
        state = found.data;
    json_array_append_new(list,
                          json_pack("{s:s, s:o}", "name", name, "state", state_text(e, state)));
    if (trouble && trouble->code != OK && trouble->code != ERR_UNSUPPORTED)
        exam_problem(e, "driver", "%s", trouble->text);
}

static void examine_runtimes(exam *e) {
    json_t *list = exam_add(e, "rocm_runtimes", json_array());
#ifdef KEEL_WITH_HIP
    hip_runtime runtimes[HIP_MAX_RUNTIMES];
    uint32_t count = hip_find_runtimes(runtimes);
    for (const hip_runtime *r = runtimes; r < runtimes + count; r++) {
        const diag *outcome = trial_outcome(r->path);
        const char *state = outcome && outcome->code == OK ? "works" : "not tried";
        if (outcome && outcome->code != OK)
            state = outcome->text;
        json_array_append_new(list,
                              json_pack("{s:o, s:b, s:o}", "path", exam_text(e, "%s", r->path),
                                        "bundled", r->is_bundled, "state", state_text(e, state)));
    }
#else
    (void)list;
#endif
}

/* A driver that does not say where its GPU is may mean any. */
static bool is_listed(const exam *e, const card_info *c) {
    for (const exam_device *dev = e->devices; dev < e->devices + e->n_devices; dev++) {
        const device_info *info = &dev->info;
        if (info->backend != &cpu_backend && !info->only_if_named &&
            (!info->pci_address[0] || strcmp(info->pci_address, c->pci_address) == 0))
            return true;
    }
    return false;
}

static void judge_absent_cards(exam *e) {
    for (const card_info *c = e->cards; c < e->cards + e->n_cards; c++) {
        bool is_amd = strcmp(c->driver, "amdgpu") == 0;
        if (e->denied || is_listed(e, c) || (!is_amd && strcmp(c->driver, "nvidia") != 0))
            continue;
        const char *hider = is_amd ? "GGML_VK_VISIBLE_DEVICES" : "CUDA_VISIBLE_DEVICES";
        if (getenv(hider)) {
            exam_note(e, "unreached", "keel does not see the GPU at %s; to use it, unset %s",
                      c->pci_address, hider);
            continue;
        }
        exam_problem(e, "unreached", "no driver offers keel the GPU at %s; %s", c->pci_address,
                     is_amd ? "install or update mesa-vulkan-drivers and libvulkan1 (Arch: "
                              "vulkan-radeon, NixOS: hardware.graphics.enable), or ROCm"
                            : "install the libcuda that goes with its kernel driver");
    }
}

static bool is_wanted(const exam *e, const device_info *info) {
    if (e->options->device)
        return strcasecmp(e->options->device, info->name) == 0;
    return info->backend == &cpu_backend || !info->only_if_named;
}

status examine_drivers(exam *e, diag *d) {
    static const char *const backends[] = {"CUDA", "Vulkan", "ROCm"};
    device_info found[MAX_DEVICES];
    e->n_devices = device_list(found, NULL);
    for (uint32_t i = 0; i < e->n_devices; i++)
        e->devices[i].info = found[i];
    json_t *list = exam_add(e, "backends", json_array());
    for (size_t i = 0; i < COUNT(backends); i++)
        examine_backend(e, list, backends[i]);

    list = exam_add(e, "devices", json_array());
    for (exam_device *dev = e->devices; dev < e->devices + e->n_devices; dev++) {
        if (is_wanted(e, &dev->info)) {
            examine_device(e, dev);
            json_array_append_new(list, dev->entry);
        }
    }
    if (json_array_size(list) == 0)
        return fail(d, ERR_INPUT, "there is no device named '%.64s'; leave out --device to see all",
                    e->options->device);
    examine_runtimes(e);
    judge_absent_cards(e);
    return OK;
}
