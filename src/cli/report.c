/* Prints rows in each format. Their texts hold no control characters, so only quotes need care. */
#include "cli/report.h"

#include "cli/command.h"
#include "cli/output.h"

#include <inttypes.h>
#include <stdlib.h>

/* Markdown */

typedef enum { HEADINGS, RULE, VALUES } table_line;

/* A negative width aligns to the left. */
static void print_cell(FILE *out, table_line line, const char *heading, int width,
                       const char *value) {
    if (line == RULE) {
        fputc(' ', out);
        for (int i = 1; i < abs(width); i++)
            fputc('-', out);
        fputs(width > 0 ? ": |" : "- |", out);
        return;
    }
    const char *text = line == HEADINGS ? heading : value;
    int padding = abs(width);
    for (const char *c = text; *c; c++)
        padding -= (*c & 0xc0) != 0x80 && padding > 0; /* characters, not bytes */
    fprintf(out, " %*s", width > 0 ? padding : 0, "");
    for (const char *c = text; *c; c++)
        fprintf(out, "%s%c", *c == '|' ? "\\" : "", *c);
    fprintf(out, "%*s |", width > 0 ? 0 : padding, "");
}

static void print_model_cells(FILE *out, table_line line, const report_row *row) {
    char text[32];
    double params = report_number(row, "model_n_params");
    snprintf(text, sizeof text, "%.2f %c", params / (params < 1e9 ? 1e6 : 1e9),
             params < 1e9 ? 'M' : 'B');
    print_cell(out, line, "model", -30, report_value(row, "model_type"));
    print_cell(out, line, "size", 10, output_size((uint64_t)report_number(row, "model_size")).text);
    print_cell(out, line, "params", 10, text);
    print_cell(out, line, "backend", -10, report_value(row, "backends"));
}

static void print_result_cells(const report *r, table_line line, const report_row *row) {
    const bench_result *result = row->result;
    char text[64];
    report_test_name(result->test, text, sizeof text);
    print_cell(r->out, line, "test", 15, text);
    snprintf(text, sizeof text, "%.2f ± %.2f", report_number(row, "avg_ts"),
             report_number(row, "stddev_ts"));
    print_cell(r->out, line, "t/s", 20, text);
    snprintf(text, sizeof text, "%.2f", report_number(row, "avg_gbs"));
    print_cell(r->out, line, "GB/s", 8, result->test.generated ? text : "-");
    print_cell(r->out, line, "peak RAM", 11, output_size(result->peak_host_bytes).text);
    if (r->shows_gpu)
        print_cell(r->out, line, "peak VRAM", 11, output_size(result->peak_gpu_bytes).text);
    double share = report_number(row, "bandwidth_share");
    snprintf(text, sizeof text, "%.1f%% of %.0f", 100 * share, report_number(row, "peak_gbs"));
    if (row->settings->bench.bandwidth)
        print_cell(r->out, line, "of peak GB/s", 14, share > 0 ? text : "-");
}

/* The field fit_target is the first GPU's margin alone, but the table can show them all. */
static const char *setting_text(const report_row *row, size_t i) {
    const char *name = report_fields[i].name;
    const axis *a = settings_axis(row->settings, name);
    return a && strcmp(name, "fit_target") == 0 ? a->values[a->at].text : row->values[i];
}

static void print_setting_cell(const report *r, table_line line, const report_row *row, size_t i) {
    const report_field *f = &report_fields[i];
    if (!r->has_column[i])
        return;
    int width = MAX((int)strlen(f->heading), f->kind == FIELD_TEXT ? 6 : 3);
    print_cell(r->out, line, f->heading, width, setting_text(row, i));
}

/* llama-bench's table has these in another order than its other formats. */
static const char *const first_settings[] = {"n_gpu_layers", "n_cpu_moe", "n_threads", "cpu_mask",
                                             "cpu_strict",   "poll",      "n_batch",   "n_ubatch",
                                             "type_k",       "type_v",    "main_gpu"};

static bool is_among_the_first(const char *name) {
    for (size_t i = 0; i < COUNT(first_settings); i++) {
        if (strcmp(first_settings[i], name) == 0)
            return true;
    }
    return false;
}

static void print_table_line(const report *r, table_line line, const report_row *row) {
    fputc('|', r->out);
    print_model_cells(r->out, line, row);
    for (size_t i = 0; i < COUNT(first_settings); i++)
        print_setting_cell(r, line, row, report_field_index(first_settings[i]));
    for (size_t i = 0; i < REPORT_FIELDS; i++) {
        if (!is_among_the_first(report_fields[i].name))
            print_setting_cell(r, line, row, i);
    }
    print_result_cells(r, line, row);
    fputc('\n', r->out);
}

/* A setting has a column if it varies or is not the usual one. */
static void choose_columns(report *r, const report_row *row) {
    const settings *s = row->settings;
    bool on_cpu = !*report_value(row, "gpu_info");
    const axis *layers = settings_axis(s, "n_gpu_layers"), *devices = settings_axis(s, "devices");
    r->shows_gpu = !on_cpu || (layers && layers->count > 1) || (devices && devices->count > 1);
    for (size_t i = 0; i < REPORT_FIELDS; i++) {
        const report_field *f = &report_fields[i];
        const axis *a = f->heading ? settings_axis(s, f->name) : NULL;
        r->has_column[i] = a && (a->count > 1 || strcmp(setting_text(row, i), f->usual) != 0);
    }
    r->has_column[report_field_index("n_gpu_layers")] = r->shows_gpu;
    r->has_column[report_field_index("n_threads")] |= on_cpu;
    r->has_column[report_field_index("n_parallel")] =
        s->bench.users.count > 1 || s->bench.users.items[0] > 1;
}

static void add_markdown(report *r, const report_row *row) {
    if (!r->rows) {
        choose_columns(r, row);
        print_table_line(r, HEADINGS, row);
        print_table_line(r, RULE, row);
    }
    print_table_line(r, VALUES, row);
}

/* CSV and SQL */

static void print_quoted(FILE *out, const char *text, char quote, char escape) {
    fputc(quote, out);
    for (const char *c = text; *c; c++) {
        if (*c == quote || *c == escape)
            fputc(escape, out);
        fputc(*c, out);
    }
    fputc(quote, out);
}

static void add_csv(const report *r, const report_row *row) {
    for (size_t i = 0; i < REPORT_FIELDS && !r->rows; i++)
        fprintf(r->out, "%s%c", report_fields[i].name, i + 1 < REPORT_FIELDS ? ',' : '\n');
    for (size_t i = 0; i < REPORT_FIELDS; i++) {
        print_quoted(r->out, row->values[i], '"', '"');
        fputc(i + 1 < REPORT_FIELDS ? ',' : '\n', r->out);
    }
}

static void print_sql_columns(FILE *out, size_t first, size_t end) {
    static const char *const types[] = {[FIELD_TEXT] = "TEXT",
                                        [FIELD_INTEGER] = "INTEGER",
                                        [FIELD_BOOLEAN] = "INTEGER",
                                        [FIELD_REAL] = "REAL"};
    for (size_t i = first; i < end; i++)
        fprintf(out, "  %s %s%s\n", report_fields[i].name, types[report_fields[i].kind],
                i + 1 < end ? "," : "\n);");
}

static void print_sql_values(FILE *out, const report_row *row, size_t first, size_t end) {
    for (size_t i = first; i < end; i++) {
        print_quoted(out, row->values[i], '\'', '\'');
        fputs(i + 1 < end ? ", " : ");\n", out);
    }
}

/* Users' databases have these tables already, so a table never gains a column. The first is one
 * that llama-bench can fill too, and the others refer to its rows. */
static const struct {
    const char *name;
    size_t first, end;
} added_tables[] = {{"keel_bench", LLAMA_BENCH_FIELDS, KEEL_BENCH_FIELDS},
                    {"keel_bench_load", KEEL_BENCH_FIELDS, REPORT_FIELDS}};

static void print_sql_tables(FILE *out) {
    fputs("CREATE TABLE IF NOT EXISTS llama_bench (\n", out);
    print_sql_columns(out, 0, LLAMA_BENCH_FIELDS);
    for (size_t t = 0; t < COUNT(added_tables); t++) {
        fprintf(out, "CREATE TABLE IF NOT EXISTS %s (\n  llama_bench_rowid INTEGER,\n",
                added_tables[t].name);
        print_sql_columns(out, added_tables[t].first, added_tables[t].end);
    }
}

static void add_sql(const report *r, const report_row *row) {
    if (!r->rows)
        print_sql_tables(r->out);
    fputs("INSERT INTO llama_bench (", r->out);
    for (size_t i = 0; i < LLAMA_BENCH_FIELDS; i++)
        fprintf(r->out, "%s%s", report_fields[i].name,
                i + 1 < LLAMA_BENCH_FIELDS ? ", " : ") VALUES (");
    print_sql_values(r->out, row, 0, LLAMA_BENCH_FIELDS);
    for (size_t t = 0; t < COUNT(added_tables); t++) {
        fprintf(r->out, "INSERT INTO %s VALUES ((SELECT max(rowid) FROM llama_bench), ",
                added_tables[t].name);
        print_sql_values(r->out, row, added_tables[t].first, added_tables[t].end);
    }
}

/* JSON */

static void print_json_members(FILE *out, const report_row *row, const char *separator) {
    for (size_t i = 0; i < REPORT_FIELDS; i++) {
        fprintf(out, "\"%s\": ", report_fields[i].name);
        if (report_fields[i].kind == FIELD_TEXT)
            print_quoted(out, row->values[i], '"', '\\');
        else if (report_fields[i].kind == FIELD_BOOLEAN)
            fputs(row->values[i][0] == '1' ? "true" : "false", out);
        else
            fputs(row->values[i], out);
        fputs(separator, out);
    }
    size_t repetitions = (size_t)row->settings->bench.repetitions;
    fputs("\"samples_ns\": [", out);
    for (size_t i = 0; i < repetitions; i++)
        fprintf(out, "%s%" PRIu64, i ? ", " : "", row->result->samples_ns[i]);
    fprintf(out, "]%s\"samples_ts\": [", separator);
    for (size_t i = 0; i < repetitions; i++)
        fprintf(out, "%s%f", i ? ", " : "", report_speed(row->result, i));
    fputc(']', out);
}

void report_add(report *r, const report_row *row) {
    switch (r->format) {
    case REPORT_MARKDOWN:
        add_markdown(r, row);
        break;
    case REPORT_CSV:
        add_csv(r, row);
        break;
    case REPORT_JSON:
        fprintf(r->out, "%c\n  {\n    ", r->rows ? ',' : '[');
        print_json_members(r->out, row, ",\n    ");
        fputs("\n  }", r->out);
        break;
    case REPORT_JSONL:
        fputc('{', r->out);
        print_json_members(r->out, row, ", ");
        fputs("}\n", r->out);
        break;
    case REPORT_SQL:
        add_sql(r, row);
        break;
    case REPORT_NONE:
        break;
    }
    r->rows++;
    fflush(r->out);
}

void report_finish(report *r) {
    if (r->rows && r->format == REPORT_MARKDOWN)
        fprintf(r->out, "\nbuild: %s (%u)\n", keel_build.commit, keel_build.number);
    if (r->rows && r->format == REPORT_JSON)
        fputs("\n]\n", r->out);
}
