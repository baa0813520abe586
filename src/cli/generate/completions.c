/* Completions for bash, zsh and fish. Commands and flags are completed, and so are values that are
 * files, folders, devices or one of a few words. */
#include "cli/generate/generate.h"

#include <ctype.h>
#include <stdio.h>

#define LIST_DEVICES "keel --list-devices 2>/dev/null | sed -n \"s/^  \\([A-Za-z0-9]*\\):.*/\\1/p\""

typedef enum { NO_VALUE, ANY_TEXT, A_FILE, A_FOLDER, A_DEVICE, A_CHOICE } value_kind;

static const char *choices_of(const option *o) {
    return o->choices ? o->choices : o->value;
}

static value_kind kind_of(const option *o) {
    if (!o->value)
        return NO_VALUE;
    if (strstr(o->flags, "--device"))
        return A_DEVICE;
    if (strchr(choices_of(o), '|'))
        return A_CHOICE;
    if (strcmp(o->value, "DIR") == 0 || strcmp(o->value, "FOLDER") == 0)
        return A_FOLDER;
    return strcmp(o->value, "FILE") == 0 ? A_FILE : ANY_TEXT;
}

/* With spaces between them. */
static void print_choices(const option *o) {
    for (const char *c = choices_of(o); *c; c++) {
        if (*c == '|')
            putchar(' ');
        else if (isalnum((unsigned char)*c) || strchr("-_+.", *c))
            putchar(*c);
    }
}

static void print_flags(const option *o, const char *before, const char *between) {
    str flag;
    const char *separator = "";
    for (const char *rest = o->flags; next_flag(&rest, &flag); separator = between)
        printf("%s%s%.*s", separator, before, STR_ARG(flag));
}

static void print_bash_value(const command *c, const option *o) {
    value_kind kind = kind_of(o);
    if (kind == NO_VALUE)
        return;
    char before[32];
    snprintf(before, sizeof before, "%s:", c->name);
    fputs("    ", stdout);
    print_flags(o, before, " | ");
    if (kind == A_CHOICE) {
        fputs(") words='", stdout);
        print_choices(o);
        puts("' ;;");
    } else if (kind == A_DEVICE) {
        puts(") words=\"none $(" LIST_DEVICES ")\" ;;");
    } else if (kind == A_FOLDER) {
        puts(") compopt +o default -o dirnames 2>/dev/null; return ;;");
    } else {
        puts(kind == A_FILE ? ") return ;;" : ") compopt +o default 2>/dev/null; return ;;");
    }
}

void print_bash_completion(void) {
    puts("_keel() {\n"
         "    local word=$2 previous=$3 command=${COMP_WORDS[1]} words=\n"
         "    COMPREPLY=()\n"
         "    [[ $command != -* ]] || command=serve\n"
         "    case $command:$previous in");
    for (size_t i = 0; i < n_commands; i++) {
        for (option_walk walk = {.command = commands[i]}; walk_on(&walk);)
            print_bash_value(commands[i], walk.option);
    }
    puts("    esac\n"
         "    if [[ ! $words && $word == -* ]]; then\n"
         "        case $command in");
    for (size_t i = 0; i < n_commands; i++) {
        printf("        %s) words='", commands[i]->name);
        for (option_walk walk = {.command = commands[i]}; walk_on(&walk);)
            print_flags(walk.option, " ", "");
        puts("' ;;");
    }
    fputs("        esac\n"
          "    elif [[ $COMP_CWORD == 1 || $command == help ]]; then\n"
          "        words='help",
          stdout);
    for (size_t i = 0; i < n_commands; i++)
        printf(" %s", commands[i]->name);
    puts("'\n"
         "    fi\n"
         "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$word\")\n"
         "}\n"
         "complete -o default -F _keel keel");
}

/* Within single quotes, and within the brackets of a specification. */
static void print_zsh_text(const char *text) {
    for (; *text; text++) {
        if (*text == '\'')
            fputs("'\\''", stdout);
        else
            print_escaped((str){text, 1}, "[]:\\");
    }
}

static void print_zsh_option(const option *o) {
    static const char *const actions[] = {
        [ANY_TEXT] = " ",
        [A_FILE] = "_files",
        [A_FOLDER] = "_files -/",
        [A_DEVICE] = "_keel_devices",
    };
    value_kind kind = kind_of(o);
    str flag;
    for (const char *rest = o->flags; next_flag(&rest, &flag);) {
        printf("        '*%.*s[", STR_ARG(flag));
        print_zsh_text(o->help);
        putchar(']');
        if (kind != NO_VALUE)
            fputs(o->value[0] == '[' ? "::value:" : ":value:", stdout);
        if (kind == A_CHOICE) {
            putchar('(');
            print_choices(o);
            putchar(')');
        } else if (kind != NO_VALUE) {
            fputs(actions[kind], stdout);
        }
        puts("' \\");
    }
}

void print_zsh_completion(void) {
    puts("#compdef keel\n\n"
         "_keel_devices() {\n"
         "    compadd none $(" LIST_DEVICES ")\n"
         "}\n\n"
         "local command=$words[2]\n"
         "local -a commands=(");
    for (size_t i = 0; i < n_commands; i++) {
        printf("    '%s:", commands[i]->name);
        print_zsh_text(commands[i]->summary);
        puts("'");
    }
    puts(")\n"
         "if [[ $command == -* ]]; then\n"
         "    command=serve\n"
         "elif [[ $CURRENT == 2 || $command == help ]]; then\n"
         "    _describe command commands\n"
         "    return\n"
         "else\n"
         "    shift words\n"
         "    (( CURRENT-- ))\n"
         "fi\n"
         "case $command in");
    for (size_t i = 0; i < n_commands; i++) {
        printf("%s)\n    _arguments \\\n", commands[i]->name);
        for (option_walk walk = {.command = commands[i]}; walk_on(&walk);)
            print_zsh_option(walk.option);
        puts("        '*:file:_files' ;;");
    }
    puts("esac");
}

static void print_fish_description(const char *text) {
    fputs(" -d '", stdout);
    print_escaped(str_from(text), "'\\");
    puts("'");
}

static void print_fish_option(const command *c, const option *o) {
    static const char *const values[] = {
        [NO_VALUE] = "",
        [ANY_TEXT] = " -x",
        [A_FILE] = " -r -F",
        [A_FOLDER] = " -x -a '(__fish_complete_directories)'",
        [A_DEVICE] = " -x -a 'none (__keel_devices)'",
        [A_CHOICE] = " -x -a '",
    };
    printf("complete -c keel -n 'test (__keel_command) = %s'", c->name);
    str flag;
    for (const char *rest = o->flags; next_flag(&rest, &flag);) {
        int dashes = flag.data[1] == '-' ? 2 : 1;
        printf(" -%c %.*s", dashes == 2 ? 'l' : 'o', (int)flag.length - dashes, flag.data + dashes);
    }
    fputs(values[kind_of(o)], stdout);
    if (kind_of(o) == A_CHOICE) {
        print_choices(o);
        putchar('\'');
    }
    print_fish_description(o->help);
}

void print_fish_completion(void) {
    puts("function __keel_devices\n"
         "    " LIST_DEVICES "\n"
         "end\n\n"
         "function __keel_command\n"
         "    set -l words (commandline -opc) (commandline -ct | string match -- '-*') help\n"
         "    string replace -r -- '^-.*' serve $words[2]\n"
         "end\n");
    for (size_t i = 0; i < n_commands; i++) {
        printf("complete -c keel -n 'test (__keel_command) = help' -f -a %s", commands[i]->name);
        print_fish_description(commands[i]->summary);
        for (option_walk walk = {.command = commands[i]}; walk_on(&walk);)
            print_fish_option(commands[i], walk.option);
    }
}
