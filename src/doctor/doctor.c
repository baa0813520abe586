#include "doctor/exam.h"

static status no_room(diag *d) {
    return fail(d, ERR_MEMORY, "the report is too large; shorten LD_LIBRARY_PATH");
}

status doctor_examine(const doctor_options *options, arena *memory, json_t *report, diag *d) {
    exam *e = arena_alloc(memory, sizeof *e);
    if (!e)
        return no_room(d);
    *e = (exam){.options = options, .memory = memory, .report = report, .findings = json_array()};
    if (options->only)
        TRY(check_name_exists(options->only, d));
    examine_system(e);
    examine_cards(e);
    examine_variables(e);
    examine_libraries(e);
    examine_nodes(e);
    TRY(examine_drivers(e, d));
    for (exam_device *dev = e->devices; options->full && dev < e->devices + e->n_devices; dev++) {
        if (!dev->sound)
            continue;
        examine_kernels(e, dev);
        if (dev->sound)
            examine_speed(e, dev);
    }
    compare_speeds(e);
    exam_add(e, "findings", e->findings);
    return memory->exhausted ? no_room(d) : OK;
}
