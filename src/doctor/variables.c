/* The variables that steer drivers. */
#include "doctor/exam.h"

#include "doctor/privacy.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define OVERRIDE "HSA_OVERRIDE_GFX_VERSION"

static bool is_reported(const char *name) {
    /* The service's KEEL_ARGS may hold --api-key. */
    static const char *const secrets[] = {"KEY", "TOKEN", "SECRET", "PASS", "AUTH", "CRED", "ARGS"};
    static const char *const prefixes[] = {
        "HSA_",  "HIP_",          "ROCR_",     "ROCM_",           "AMD_",
        "GPU_",  "RADV_",         "VK_",       "MESA_",           "GGML_",
        "KEEL_", "CUDA_VISIBLE_", "DRI_PRIME", "LD_LIBRARY_PATH", "LD_PRELOAD"};
    for (size_t i = 0; i < COUNT(secrets); i++) {
        if (strstr(name, secrets[i]))
            return false;
    }
    for (size_t i = 0; i < COUNT(prefixes); i++) {
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return is_utf8(str_from(name));
    }
    return false;
}

/* Here it is known where each path ends, whatever its folders are called. */
static json_t *value_text(exam *e, const char *value) {
    if (e->options->show_paths)
        return exam_text(e, "%s", value);
    strbuf shown = {.memory = e->memory};
    for (const char *at = value; *at;) {
        str path = {at, strcspn(at, ":")};
        hide_personal_path(path, &shown);
        at += path.length;
        if (*at)
            strbuf_putc(&shown, *at++);
    }
    return exam_text(e, "%s", strbuf_str(&shown).data);
}

/* From gfx11 on a generation is one family. Before it, only the last digit may differ. */
static bool is_of_family(const char *chip, const char *version) {
    char *end = NULL, family[24];
    unsigned major = (unsigned)strtoul(version, &end, 10);
    unsigned minor = *end == '.' ? (unsigned)strtoul(end + 1, NULL, 10) : 0;
    if (major >= 11)
        snprintf(family, sizeof family, "gfx%u??", major);
    else
        snprintf(family, sizeof family, "gfx%u%x?", major, minor);
    return fnmatch(family, chip, 0) == 0;
}

static void judge_override(exam *e, const char *value) {
    for (const card_info *c = e->cards; c < e->cards + e->n_cards; c++) {
        if (c->chip[0] && !is_of_family(c->chip, value)) {
            exam_problem(e, "override-foreign",
                         OVERRIDE " makes ROCm run another family's code on the %s at %s, which "
                                  "can crash or miscalculate; unset it, since keel needs none",
                         c->chip, c->pci_address);
            return;
        }
    }
    exam_note(e, "override",
              OVERRIDE " is set, which keel does not need; unset it, unless another "
                       "program does");
}

static void judge_manifests(exam *e, const char *name) {
    const char *value = getenv(name);
    char *rest = value ? arena_string(e->memory, value, strlen(value)) : NULL;
    while (rest) {
        const char *path = strsep(&rest, ":");
        /* The loader looks for a bare name in its own folders. */
        if (strchr(path, '/') && access(path, R_OK) != 0) {
            exam_problem(e, "missing-manifest",
                         "%s names a file that is not there, and hides Vulkan's other drivers; "
                         "correct or unset it",
                         name);
            return;
        }
    }
}

static void note_idle(exam *e, const char *name, const char *instead) {
    if (getenv(name))
        exam_note(e, "idle-variable", "%s has no effect; %s", name, instead);
}

static void judge_variables(exam *e) {
    static const char *const hiders[] = {"CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES",
                                         "ROCR_VISIBLE_DEVICES", "GGML_VK_VISIBLE_DEVICES"};
    const char *override = getenv(OVERRIDE);
    if (override && *override)
        judge_override(e, override);
    judge_manifests(e, "VK_ICD_FILENAMES");
    judge_manifests(e, "VK_DRIVER_FILES");
    for (size_t i = 0; i < COUNT(hiders); i++) {
        if (getenv(hiders[i]))
            exam_note(e, "hidden-devices", "%s may hide GPUs; unset it if one is missing",
                      hiders[i]);
    }
    const char *cuda = getenv("CUDA_VISIBLE_DEVICES");
    if (!cuda || *cuda) /* Beside an empty one, it picks HIP's cards. */
        note_idle(e, "GGML_VISIBLE_DEVICES", "use -dev, or GGML_VK_VISIBLE_DEVICES");
    note_idle(e, "GGML_CUDA_ENABLE_UNIFIED_MEMORY",
              "unset it: keel puts what does not fit on the host");
}

void examine_variables(exam *e) {
    json_t *variables = exam_add(e, "variables", json_object());
    for (char **assignment = environ; assignment && *assignment; assignment++) {
        const char *equals = strchr(*assignment, '=');
        if (!equals)
            continue;
        const char *name = arena_string(e->memory, *assignment, (size_t)(equals - *assignment));
        if (name && is_reported(name))
            json_object_set_new(variables, name, value_text(e, equals + 1));
    }
    judge_variables(e);
}
