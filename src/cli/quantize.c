#include "cli/command.h"
#include "cli/option.h"
#include "cli/output.h"
#include "convert/convert.h"

static bool is_number(const char *text) {
    return *text && !text[strspn(text, "0123456789")];
}

/* Beside the input, under the name that llama-quantize gives it. */
static const char *default_output(const char *input, const char *type, arena *memory) {
    const char *known = quantize_known_type(type);
    strbuf path = {.memory = memory};
    strbuf_add(&path, (str){input, (size_t)(basename(input) - input)});
    strbuf_printf(&path, "ggml-model-%s.gguf", known ? known : type);
    return strbuf_str(&path).data;
}

static status quantize(settings *s, diag *d) {
    const char *const *words = s->operands.items;
    size_t count = s->operands.count;
    if (count < 2 || count > 4)
        return fail(d, ERR_INPUT,
                    "expected a file and a type; write %s IN.gguf [OUT.gguf] TYPE [THREADS]",
                    s->program);
    /* Types have numbers too, so of three words only the second tells which one was left out. */
    bool second_is_type = quantize_known_type(words[1]) || is_number(words[1]);
    bool has_output = count == 4 || (count == 3 && !second_is_type);
    size_t type_at = has_output ? 2 : 1;

    int64_t threads = 0;
    if (count > type_at + 1 && option_read_integer(words[type_at + 1], 0, 1024, &threads, d) != OK)
        return fail(d, ERR_INPUT, "bad number of threads: %s", d->text);
    const char *output = has_output ? words[1] : default_output(words[0], words[1], s->memory);
    TRY(quantize_file(words[0], output, words[type_at], (uint32_t)threads, d));
    puts(output_line(s->memory, output));
    return OK;
}

static void print_types(void) {
    fputs("Without OUT.gguf, it writes ggml-model-TYPE.gguf beside the input.\nTypes:", stdout);
    for (size_t i = 0; quantize_recipe_name(i); i++)
        printf(" %s", quantize_recipe_name(i));
    putchar('\n');
}

const command quantize_command = {
    .id = QUANTIZE,
    .name = "quantize",
    .link = "llama-quantize",
    .operands = "IN.gguf [OUT.gguf] TYPE [THREADS]",
    .summary = "Writes a smaller copy of a GGUF file.",
    .run = quantize,
    .more_help = print_types,
};
