/* The variables that steer drivers. */
#include "doctor/exam.h"

#include "doctor/privacy.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define OVERRIDE "HSA_OVERRIDE_GFX_VERSION"

static bool is_reported(const char *name) {
    static const char *const secrets[] = {"KEY", "TOKEN", "SECRET", "PASS", "AUTH", "CRED"};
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

/* Chips run each other's code only if their names differ in the last digit alone. */
static void judge_override(exam *e, const char *value) {
    char *end = NULL, family[24];
    unsigned long major = strtoul(value, &end, 10);
    unsigned long minor = *end == '.' ? strtoul(end + 1, NULL, 10) : 0;
    snprintf(family, sizeof family, "gfx%u%x", (unsigned)major, (unsigned)minor);
    for (const card_info *c = e->cards; c < e->cards + e->n_cards; c++) {
        size_t length = strlen(family);
        if (c->chip[0] &&
            (strncmp(c->chip, family, length) != 0 || strlen(c->chip) != length + 1)) {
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
    for (const char *at = getenv(name); at && *at; at += *at == ':') {
        size_t length = strcspn(at, ":");
        const char *path = arena_string(e->memory, at, length);
        if (path && length && access(path, R_OK) != 0) {
            exam_problem(e, "missing-manifest",
                         "%s names a file that is not there, and hides Vulkan's other drivers; "
                         "correct or unset it",
                         name);
            return;
        }
        at += length;
    }
}

static void judge_variables(exam *e) {
    static const char *const hiders[] = {"CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES",
                                         "ROCR_VISIBLE_DEVICES", "GGML_VK_VISIBLE_DEVICES"};
    static const struct {
        const char *name, *instead;
    } idle[] = {
        {"GGML_VISIBLE_DEVICES", "use -dev, or GGML_VK_VISIBLE_DEVICES"},
        {"GGML_CUDA_ENABLE_UNIFIED_MEMORY", "unset it: keel puts what does not fit on the host"},
    };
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
    for (size_t i = 0; i < COUNT(idle); i++) {
        if (getenv(idle[i].name))
            exam_note(e, "idle-variable", "%s has no effect; %s", idle[i].name, idle[i].instead);
    }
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
