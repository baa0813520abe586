/* Man pages: keel(1), and one for each command. */
#include "cli/generate/generate.h"

#include <ctype.h>
#include <stdio.h>

static void print_roff(str text) {
    for (size_t i = 0; i < text.length; i++) {
        if (text.data[i] == '\\')
            fputs("\\e", stdout);
        else
            print_escaped((str){text.data + i, 1}, "-");
    }
}

/* A full stop or a quote at the start would make it a request. */
static void print_line(const char *text) {
    fputs("\\&", stdout);
    print_roff(str_from(text));
    putchar('\n');
}

static void print_capitals(const char *text) {
    for (; *text; text++)
        putchar(toupper((unsigned char)*text));
}

static void print_title(const char *name) {
    printf(".TH KEEL%s", *name ? "-" : "");
    print_capitals(name);
    printf(" 1 \"\" \"keel %s\"\n.SH NAME\n", keel_build.version);
}

void print_overview_page(void) {
    print_title("");
    puts("keel \\- runs GGUF language models\n"
         ".SH SYNOPSIS\n.B keel\n.I command\n.RI [ options ]\n"
         ".SH DESCRIPTION\n"
         "keel runs language models on AMD and NVIDIA GPUs and on the CPU, with the flags\n"
         "and the HTTP API of llama.cpp. Before it reads a weight it knows its peak memory.\n"
         "It takes that, or refuses and names settings that fit.\n"
         ".PP\nFlags with no command before them start the server.\n"
         ".SH COMMANDS");
    for (size_t i = 0; i < n_commands; i++) {
        printf(".TP\n.BR keel\\-%s (1)\n", commands[i]->name);
        print_line(commands[i]->summary);
    }
    puts(".SH FILES\nThe last two are under the prefix that keel is installed in.\n"
         ".TP\n.IR /etc/llama.cpp/config.ini \", \" ~/.config/llama.cpp/config.ini\n"
         "Defaults for options. A variable beats them, and a flag beats a variable.\n"
         ".TP\n.I lib/keel/llama\nLinks with the names of llama.cpp's programs, for launchers.\n"
         ".TP\n.I share/doc/keel\nThe manual.\n"
         ".SH EXIT STATUS\n0 on success, and otherwise 1, after one line on stderr.\n"
         ".SH EXAMPLES\n.nf");
    print_line("keel doctor");
    print_line("keel run -hf HuggingFaceTB/SmolLM2-135M-Instruct");
    print_line("keel serve -m model.gguf -c 16k --port 8080");
    puts(".fi");
}

static void print_option(const option *o, unsigned command_id) {
    puts(".TP");
    str flag;
    const char *separator = "";
    for (const char *rest = o->flags; next_flag(&rest, &flag); separator = ", ") {
        printf("%s\\fB", separator);
        print_roff(flag);
        fputs("\\fR", stdout);
    }
    if (o->value) {
        fputs(" \\fI", stdout);
        print_roff(str_from(o->value));
        fputs("\\fR", stdout);
    }
    putchar('\n');
    print_line(o->help);
    if (o->variable && (command_id & USERS))
        printf(".br\nVariable:\n.B %s\n", o->variable);
}

void print_command_page(const command *c) {
    print_title(c->name);
    printf("keel\\-%s \\- ", c->name);
    print_roff(str_from(c->summary));
    printf("\n.SH SYNOPSIS\n.B keel %s\n", c->name);
    print_line(c->operands);
    puts(".SH OPTIONS");
    const option_group *titled = NULL;
    for (option_walk walk = {.command = c}; walk_on(&walk); titled = walk.group) {
        if (walk.group != titled)
            printf(".SS \"%s\"\n", walk.group->title);
        print_option(walk.option, c->id);
    }
    printf(".SH SEE ALSO\n.BR keel (1),\nand\n.BR \"keel %s \\-\\-help\" ,\n"
           "which also lists any flags that are accepted and have no effect.\n",
           c->name);
}
