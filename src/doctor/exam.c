#include "doctor/exam.h"

#include "backend/trial.h"
#include "base/child.h"
#include "doctor/privacy.h"

#include <stdarg.h>
#include <stdio.h>

#define TEXT_BYTES 4096

static json_t *make_text(exam *e, char *text) {
    bool is_sound = is_utf8(str_from(text));
    for (char *c = text; !is_sound && *c; c++) {
        if ((unsigned char)*c > 127)
            *c = '?';
    }
    if (e->options->show_paths)
        return json_string(text);
    strbuf shown = {.memory = e->memory};
    hide_personal_paths(text, &shown);
    return json_string(strbuf_str(&shown).data);
}

json_t *exam_text(exam *e, const char *format, ...) {
    char text[TEXT_BYTES];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    return make_text(e, text);
}

json_t *exam_add(exam *e, const char *key, json_t *part) {
    json_object_set_new(e->report, key, part);
    return part;
}

PRINTF_LIKE(4, 0)
static void add_finding(exam *e, const char *kind, const char *id, const char *format,
                        va_list args) {
    char text[TEXT_BYTES];
    vsnprintf(text, sizeof text, format, args);
    char *fix = strstr(text, "; ");
    if (fix)
        *fix = '\0';
    json_array_append_new(e->findings,
                          json_pack("{s:s, s:s, s:o, s:o}", "kind", kind, "id", id, "what",
                                    make_text(e, text), "fix",
                                    exam_text(e, "%s", fix ? fix + 2 : "please report this")));
}

void exam_problem(exam *e, const char *id, const char *format, ...) {
    va_list args;
    va_start(args, format);
    add_finding(e, "problem", id, format, args);
    va_end(args);
}

void exam_note(exam *e, const char *id, const char *format, ...) {
    va_list args;
    va_start(args, format);
    add_finding(e, "note", id, format, args);
    va_end(args);
}

status exam_call(const exam_device *dev, child_work *work, void *data, size_t bytes, diag *d) {
    char who[64];
    snprintf(who, sizeof who, "the %s driver", dev->info.backend->name);
    return child_call(work, data, bytes, trial_patience_ms(), who, d);
}
