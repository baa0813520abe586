/* Picks the command, by the program's name or its first argument, and prints its error. */
#include "base/host.h"
#include "base/log.h"
#include "base/watchdog.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/ranks.h"
#include "ranks/ranks.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#define SETTINGS_BYTES (32 * MIB) /* only what the arguments fill is ever touched */

static void print_commands(void) {
    puts("usage: keel COMMAND [options]\n\n"
         "Runs GGUF language models, with llama.cpp's flags and HTTP API.\n");
    for (size_t i = 0; i < n_commands; i++)
        printf("  %-12s%s\n", commands[i]->name, commands[i]->summary);
    puts("\nTry:  keel run -hf HuggingFaceTB/SmolLM2-135M-Instruct\n"
         "keel COMMAND --help lists a command's options.");
}

/* Launchers read the number in the first line. */
static void print_version(void) {
    printf("version: %u (%s)\nkeel %s\n", keel_build.number, keel_build.commit, keel_build.version);
}

/* Launchers take each line for a GPU, so the host has none. */
static void print_devices(arena *memory) {
    device_usage found[ENGINE_MAX_DEVICES];
    uint32_t count = engine_devices(found), shown = 0;
    puts("Available devices:");
    for (const device_usage *device = found; device < found + count; device++) {
        if (strcmp(device->name, "CPU") == 0 || strcmp(device->name, "Reference") == 0)
            continue;
        printf("  %s: %s (%" PRIu64 " MiB, %" PRIu64 " MiB free)\n", device->name,
               output_line(memory, device->description), device->capacity_bytes / MIB,
               device->free_bytes / MIB);
        shown++;
    }
    if (!shown)
        puts("  (none)");
}

typedef struct {
    strbuf lines;
    unsigned count;
} cache_list;

static status add_to_cache_list(void *context, const char *name, diag *d) {
    (void)d;
    cache_list *list = context;
    strbuf_printf(&list->lines, "%4u. %s\n", ++list->count, name);
    return OK;
}

static status print_cache(arena *memory, diag *d) {
    cache_list list = {.lines.memory = memory};
    TRY(hub_each_cached(add_to_cache_list, &list, d));
    printf("number of models in cache: %u\n", list.count);
    output_text(stdout, strbuf_str(&list.lines));
    return OK;
}

static int report_failure(const diag *d) {
    fflush(stdout);
    log_set_level(LOG_ERROR);
    log_error("%s", d->text);
    return 1;
}

/* Anything tidier would wait for the call that is stuck. */
static void end_stalled(const diag *d) {
    _exit(d ? report_failure(d) : 1);
}

static status execute(const command *c, settings *s, diag *d) {
    log_set_level(settings_log_level(s));
    TRY(watchdog_start((uint32_t)s->stall_seconds, end_stalled, d));
    if (s->help) {
        help_print(c, s->program);
    } else if (s->version) {
        print_version();
    } else if (s->list_devices) {
        print_devices(s->memory);
    } else if (s->list_cache) {
        TRY(print_cache(s->memory, d));
    } else {
        TRY(run_on_ranks(c, s, end_stalled, d));
    }
    if (fflush(stdout) != 0 || ferror(stdout))
        return fail(d, ERR_IO, "cannot write to stdout: %s; send it elsewhere", strerror(errno));
    return OK;
}

/* Under mpirun, rank 0 prints the one error, whichever rank had it. */
static int conclude(status result, const diag *d) {
    int exit_code = result != OK && ranks_self() == 0 ? report_failure(d) : 0;
    diag left;
    return ranks_leave(result == OK ? NULL : d, &left) == OK ? exit_code : report_failure(&left);
}

static int start(const command *c, bool as_link, int argc, char *const *argv) {
    char program[32];
    snprintf(program, sizeof program, "%s%s", as_link ? "" : "keel ", as_link ? c->link : c->name);
    diag d;
    arena memory;
    if (arena_create(&memory, SETTINGS_BYTES, &d) != OK)
        return report_failure(&d);
    settings s = settings_defaults(c->id, program, &memory);
    int exit_code = 1;
    if (settings_parse(&s, argc, argv, &d) != OK)
        fprintf(stderr, "%s\n", d.text);
    else
        exit_code = conclude(execute(c, &s, &d), &d);
    arena_destroy(&memory);
    return exit_code;
}

static const command *find_command(const char *name) {
    for (size_t i = 0; i < n_commands; i++) {
        if (strcmp(name, commands[i]->name) == 0)
            return commands[i];
    }
    return NULL;
}

static int refuse_command(const char *name) {
    char names[128] = "";
    for (size_t i = 0, used = 0; i < n_commands; i++, used = strlen(names))
        snprintf(names + used, sizeof names - used, "%s%s", i ? ", " : "", commands[i]->name);
    log_error("unknown command '%.64s'; the commands are %s", name, names);
    return 1;
}

int main(int argc, char **argv) {
    /* A write past the limit on file sizes then fails with a message, and is cleared away. */
    sigaction(SIGXFSZ, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    host_save_address_space();
    for (size_t i = 0; argc > 0 && i < n_commands; i++) {
        if (commands[i]->link && strcmp(basename(argv[0]), commands[i]->link) == 0)
            return start(commands[i], true, argc - 1, argv + 1);
    }
    const char *first = argc > 1 ? argv[1] : "help";
    bool wants_help = strcmp(first, "help") == 0;
    if ((wants_help && argc <= 2) || strcmp(first, "-h") == 0 || strcmp(first, "--help") == 0) {
        print_commands();
        return 0;
    }
    /* A launcher that was pointed at keel itself passes the server's flags and no command. */
    if (first[0] == '-')
        return start(&serve_command, false, argc - 1, argv + 1);

    const char *name = wants_help ? argv[2] : first;
    const command *c = find_command(name);
    if (!c)
        return refuse_command(name);
    if (wants_help)
        return start(c, false, 1, (char *[]){"--help"});
    return start(c, false, argc - 2, argv + 2);
}
