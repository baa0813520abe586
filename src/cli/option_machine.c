/* The options of the commands that look at the machine. */
#include "cli/option.h"

static const option rows[] = {
    {"--full", NULL, NULL, DOCTOR,
     "also check every kernel against the reference, and measure speed; takes minutes",
     SWITCH(doctor.full)},
    {"--only", "TEXT", NULL, DOCTOR,
     "like --full, with only the checks that have this in their names, such as q4_k",
     TEXT(doctor.only)},
    {"-dev --device", "NAME", NULL, DOCTOR, "try only this device (default: all)",
     TEXT(doctor.device)},
    {"--show-paths", NULL, NULL, DOCTOR, "leave personal paths in the report",
     SWITCH(doctor.show_paths)},
    {"--once", NULL, NULL, TOP, "print once and exit, as when stdout is no terminal",
     SWITCH(top.once)},
    {"-d --interval", "SECONDS", NULL, TOP, "the time between updates (default: 1)",
     REAL(top.interval_seconds, 0.1, 3600)},
    {"--json", NULL, NULL, DOCTOR | TOP, "print one report as JSON", SWITCH(json)},
};

const option_group options_for_machine = {"Reports", ACTS, rows, COUNT(rows)};
