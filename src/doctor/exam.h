/* exam.h: what the parts of an examination share. Each adds its keys to the report. */
#ifndef KEEL_DOCTOR_EXAM_H
#define KEEL_DOCTOR_EXAM_H

#include "backend/device.h"
#include "base/cards.h"
#include "doctor/doctor.h"

typedef struct {
    device_info info;
    json_t *entry;                       /* in the report; NULL if it is not examined */
    bool sound;                          /* it has passed all that it was put to */
    double generating_rate, prompt_rate; /* in weights a second; 0 until it is timed */
} exam_device;

typedef struct {
    const doctor_options *options;
    arena *memory;
    json_t *report, *findings;
    card_info cards[MAX_CARDS];
    size_t n_cards;
    exam_device devices[MAX_DEVICES];
    uint32_t n_devices;
    bool has_rocm; /* a runtime is installed */
    bool denied;   /* a device node cannot be opened, which explains a GPU that is absent */
} exam;

/* A string for the report. All text goes through here, which takes personal paths out. */
json_t *exam_text(exam *e, const char *format, ...) PRINTF_LIKE(2, 3);

/* Puts a new object or array into the report under `key`, and returns it. */
json_t *exam_add(exam *e, const char *key, json_t *part);

static inline json_int_t exam_number(uint64_t number) {
    return (json_int_t)MIN(number, (uint64_t)INT64_MAX);
}

/* A problem stops or slows keel; a note is worth knowing. The text has the form of keel's errors,
 * "what is wrong; what to do". `id` is for scripts. */
void exam_problem(exam *e, const char *id, const char *format, ...) PRINTF_LIKE(3, 4);
void exam_note(exam *e, const char *id, const char *format, ...) PRINTF_LIKE(3, 4);

/* Fails unless some check of kernels has `part` in its name. */
MUST_USE status check_name_exists(const char *part, diag *d);

/* The parts, in the order in which they run. */
void examine_system(exam *e);
void examine_cards(exam *e);
void examine_variables(exam *e);
void examine_libraries(exam *e);
void examine_nodes(exam *e);
MUST_USE status examine_drivers(exam *e, diag *d);
void examine_kernels(exam *e, exam_device *dev);
void examine_speed(exam *e, exam_device *dev);
void compare_speeds(exam *e);

/* How often the usual patience with a driver a child needs, if it may compile or compute. */
#define WORKING_TIMES 40

/* child_call, for work on a device that has passed its trial. */
MUST_USE status exam_call(const exam_device *dev, status (*work)(void *data, diag *d), void *data,
                          size_t bytes, diag *d);

#endif
