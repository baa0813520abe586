#include "convert/convert.h"
#include "cli/command.h"
#include "cli/output.h"

#include <stdlib.h>
#include <sys/stat.h>

/* NAME-TYPE.gguf, here or in the folder that the user gave as the output. */
static const char *choose_output(const settings *s, const char *folder, const char *output) {
    struct stat found;
    if (output && (stat(output, &found) != 0 || !S_ISDIR(found.st_mode)))
        return output;
    char real[PATH_MAX];
    strbuf path = {.memory = s->memory};
    if (output)
        strbuf_printf(&path, "%s/", output);
    strbuf_printf(&path, "%s-%s.gguf", basename(realpath(folder, real) ? real : folder),
                  quantize_known_type(s->output_type));
    return strbuf_str(&path).data;
}

static status convert(settings *s, diag *d) {
    if (s->operands.count < 1 || s->operands.count > (s->output ? 1 : 2))
        return fail(
            d, ERR_INPUT,
            "expected one folder and at most one output; write keel convert FOLDER [OUT.gguf]");
    if (!quantize_known_type(s->output_type))
        return fail(
            d, ERR_INPUT,
            "unknown --outtype '%.64s'; use f32, f16, bf16, or a type from keel quantize --help",
            s->output_type);
    const char *folder = s->operands.items[0];
    const char *output =
        choose_output(s, folder, s->operands.count == 2 ? s->operands.items[1] : s->output);
    TRY(convert_folder(folder, output, s->output_type, s->model_name, d));
    puts(output_line(s->memory, output));
    return OK;
}

const command convert_command = {
    .id = CONVERT,
    .name = "convert",
    .operands = "FOLDER [OUT.gguf] [options]",
    .summary = "Writes a Hugging Face folder of safetensors as a GGUF file.",
    .run = convert,
};
