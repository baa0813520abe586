/* report.h: the benchmark's results, in llama-bench's formats and with its fields. */
#ifndef KEEL_CLI_REPORT_H
#define KEEL_CLI_REPORT_H

#include "cli/settings.h"

#include <stdio.h>
#include <time.h>

#define REPORT_FORMATS "md|csv|json|jsonl|sql|none"

/* In that order. */
typedef enum {
    REPORT_MARKDOWN,
    REPORT_CSV,
    REPORT_JSON,
    REPORT_JSONL,
    REPORT_SQL,
    REPORT_NONE,
} report_format;

typedef struct {
    uint32_t prompt, generated, depth; /* of each user */
    uint32_t users;
} bench_test;

/* What one test measured. */
typedef struct {
    bench_test test;
    time_t started;
    const uint64_t *samples_ns; /* one for each repetition */
    uint64_t generating_ns;     /* the part of their sum that was not the prompt's */
    step_traffic traffic;       /* of a step of generation, at the mean depth */
    uint64_t peak_host_bytes, peak_gpu_bytes;
} bench_result;

typedef enum { FIELD_TEXT, FIELD_INTEGER, FIELD_BOOLEAN, FIELD_REAL } field_kind;

typedef struct {
    const char *name;
    field_kind kind;
    const char *usual;   /* for a setting: its value unless the user gives another */
    const char *heading; /* for a setting: its column in Markdown */
} report_field;

#define LLAMA_BENCH_FIELDS 41 /* those of its newer releases and our own follow them */
#define KEEL_BENCH_FIELDS 48  /* where the second table of the SQL report ends */
#define REPORT_FIELDS 51

extern const report_field report_fields[REPORT_FIELDS];

/* A result with everything known about it, as text. Booleans are "0" or "1". */
typedef struct {
    const settings *settings;
    const bench_result *result;
    const char *values[REPORT_FIELDS];
} report_row;

/* Under mpirun, a plan has other ranks' CPUs too. */
static inline bool usage_is_gpu(const device_usage *device) {
    return !strstr(device->name, "CPU");
}

/* The row's texts are in the settings' memory. */
report_row report_describe(const settings *s, const engine_info *info, const char *path,
                           const bench_result *result);

/* These take the name of one of report_fields. */
size_t report_field_index(const char *name);
const char *report_value(const report_row *row, const char *name);
double report_number(const report_row *row, const char *name);

/* Tokens a second in one repetition, of all users together. */
double report_speed(const bench_result *result, size_t repetition);

/* "pp512", "tg128 @ d4096" and so on. */
void report_test_name(bench_test test, char *name, size_t name_bytes);

/* Start one with `out` and `format` alone. It prints nothing until its first row. */
typedef struct {
    FILE *out;
    report_format format;
    size_t rows;
    bool has_column[REPORT_FIELDS];
    bool shows_gpu;
} report;

void report_add(report *r, const report_row *row);
void report_finish(report *r);

/* A table in Markdown, whose shares are of the time that the row's own runs took. */
void report_profile(FILE *out, const report_row *row, const profile_line *lines, size_t n_lines);

#endif
