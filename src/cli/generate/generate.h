/* generate.h: the files that the build makes from the table of options. Each goes to stdout. */
#ifndef KEEL_CLI_GENERATE_GENERATE_H
#define KEEL_CLI_GENERATE_GENERATE_H

#include "cli/command.h"
#include "cli/option.h"

/* Walks over the options of a command that do something. Start it as {c}. */
typedef struct {
    const command *command;
    size_t group_at, row_at;
    const option_group *group;
    const option *option;
} option_walk;

bool walk_on(option_walk *walk);

/* Takes the next spelling off `*rest`, which starts as an option's flags. */
bool next_flag(const char **rest, str *flag);

/* Prints `text`, with a backslash before each character that is in `special`. */
void print_escaped(str text, const char *special);

void print_overview_page(void);
void print_command_page(const command *c);
void print_bash_completion(void);
void print_zsh_completion(void);
void print_fish_completion(void);

#endif
