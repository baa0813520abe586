/* command.h: the commands, one a file. Each runs on the main thread, prints its results to stdout,
 * and leaves its error for main() to print. */
#ifndef KEEL_CLI_COMMAND_H
#define KEEL_CLI_COMMAND_H

#include "cli/settings.h"

typedef struct {
    unsigned id;
    const char *name;
    const char *link;     /* the llama.cpp program that it stands in for, or NULL */
    const char *operands; /* for the usage line */
    const char *summary;
    status (*run)(settings *s, diag *d);
    void (*more_help)(void); /* or NULL */
} command;

extern const command serve_command, plan_command, run_command, bench_command, perplexity_command,
    convert_command, quantize_command, doctor_command, top_command;

extern const command *const commands[]; /* in the order of the help */
extern const size_t n_commands;

/* Lets `keel top` show the plan of a model that has been loaded. */
void plan_publish(const engine *e, const engine_options *options);

/* Prints a command's help in the form that launchers parse: a flag counts if it starts a line. */
void help_print(const command *c, const char *program);

/* Made by the build. */
typedef struct {
    const char *version;
    const char *commit;
    unsigned number; /* of commits */
} build_info;

extern const build_info keel_build;

#endif
