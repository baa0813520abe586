#include "cli/command.h"

const command *const commands[] = {
    &serve_command, &run_command,        &plan_command,    &bench_command,    &doctor_command,
    &top_command,   &perplexity_command, &convert_command, &quantize_command,
};

const size_t n_commands = COUNT(commands);
