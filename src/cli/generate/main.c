/* keel-generate FOLDER writes the man pages to FOLDER/man1, and the shells' completions. */
#include "cli/generate/generate.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

bool walk_on(option_walk *walk) {
    for (; option_groups[walk->group_at]; walk->group_at++, walk->row_at = 0) {
        walk->group = option_groups[walk->group_at];
        while (walk->group->effect == ACTS && walk->row_at < walk->group->count) {
            walk->option = &walk->group->options[walk->row_at++];
            if (walk->option->help && (walk->option->commands & walk->command->id))
                return true;
        }
    }
    return false;
}

bool next_flag(const char **rest, str *flag) {
    while (option_next_word(rest, ' ', flag)) {
        if (!str_is(*flag, "|") && flag->data[flag->length - 1] != '*')
            return true;
    }
    return false;
}

void print_escaped(str text, const char *special) {
    for (size_t i = 0; i < text.length; i++) {
        if (strchr(special, text.data[i]))
            putchar('\\');
        putchar(text.data[i]);
    }
}

static void finish_file(void) {
    if (fflush(stdout) != 0 || ferror(stdout)) {
        perror("keel-generate");
        exit(1);
    }
}

static void begin_file(const char *folder, const char *name) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    finish_file();
    if (!freopen(path, "w", stdout)) {
        perror(path);
        exit(1);
    }
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: keel-generate FOLDER\n", stderr);
        return 1;
    }
    begin_file(argv[1], "man1/keel.1");
    print_overview_page();
    for (size_t i = 0; i < n_commands; i++) {
        char name[64];
        snprintf(name, sizeof name, "man1/keel-%s.1", commands[i]->name);
        begin_file(argv[1], name);
        print_command_page(commands[i]);
    }
    begin_file(argv[1], "keel.bash");
    print_bash_completion();
    begin_file(argv[1], "_keel");
    print_zsh_completion();
    begin_file(argv[1], "keel.fish");
    print_fish_completion();
    finish_file();
    return 0;
}
