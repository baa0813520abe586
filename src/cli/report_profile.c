/* Prints where the time of one test went. */
#include "cli/report.h"

#include <inttypes.h>

static void print_line(FILE *out, const profile_line *line, double run_ns) {
    double ns = MAX(line->ns, 0); /* The cost of timing is taken off, and can outweigh an op. */
    fprintf(out, "| %-8s | %7" PRIu64 " | %10.2f | %10.3f | %5.1f%% |", line->device, line->calls,
            ns / (double)line->calls / 1e3, ns / 1e6, 100 * ns / run_ns);
    if (line->bytes > 0 && ns > 0)
        fprintf(out, " %8.1f |", line->bytes / ns);
    else
        fprintf(out, " %8s |", "-");
    if (line->bytes > 0 && ns > 0 && line->bandwidth > 0)
        fprintf(out, " %6.1f%% |", 100 * line->bytes / ns * 1e9 / line->bandwidth);
    else
        fprintf(out, " %7s |", "-");
    fprintf(out, " %s |\n", line->name);
}

void report_profile(FILE *out, const report_row *row, const profile_line *lines, size_t n_lines) {
    char name[64];
    report_test_name(row->result->test, name, sizeof name);
    fprintf(out, "\n%s, %s, npl %" PRIu32 ":\n\n", report_value(row, "model_type"), name,
            row->result->test.users);
    fputs("| device   |   calls |    µs each |         ms |  share |     GB/s | of peak | op |\n"
          "| -------- | ------: | ---------: | ---------: | -----: | -------: | ------: | -- |\n",
          out);
    double run_ns = report_number(row, "avg_ns"), rest_ns = run_ns;
    for (size_t i = 0; i < n_lines; i++) {
        print_line(out, &lines[i], run_ns);
        rest_ns -= lines[i].ns;
    }
    fprintf(out, "| %-8s | %7s | %10s | %10.3f | %5.1f%% | %8s | %7s | outside the ops |\n\n", "",
            "", "", rest_ns / 1e6, 100 * rest_ns / run_ns, "", "");
}
