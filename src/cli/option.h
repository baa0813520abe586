/* option.h: the table of options. A row gives an option's flags, variable, help and meaning, and
 * names the commands that take it. The parser and the help know nothing else about options. */
#ifndef KEEL_CLI_OPTION_H
#define KEEL_CLI_OPTION_H

#include "cli/settings.h"

#define VARIABLE_PREFIX "LLAMA_ARG_"
#define CACHE_TYPES "f32|f16|bf16|q8_0|q5_1|q5_0|q4_1|q4_0|iq4_nl|turbo3"

/* Checks `text` and stores it. A switch gets "1" or "0". The error need not name the flag. */
typedef status option_setter(const option *o, const char *text, settings *s, diag *d);

struct option {
    /* Spellings, with spaces between them. Those after a "|" turn a switch off, and one that ends
     * in "*" stands for all that begin so. */
    const char *flags;
    const char *value;    /* its name in the help: NULL for a switch, in brackets if optional */
    const char *variable; /* or NULL */
    unsigned commands;
    const char *help; /* for an option that is refused, the remedy */

    option_setter *set;
    size_t field; /* an offset into the settings */
    double min, max;
    const char *choices; /* with "|" between them */

    const char *axis;     /* the benchmark takes a list of values, and reports them in this field */
    const char *file_key; /* the model file's own default */
};

typedef enum { ACTS, NO_EFFECT, REFUSED } option_effect;

typedef struct {
    const char *title;
    option_effect effect;
    const option *options;
    size_t count;
} option_group;

extern const option_group *const option_groups[]; /* ends with NULL */
extern const option_group options_for_loading, options_for_sampling, options_for_placement,
    options_for_reuse, options_for_drafts, options_for_router, options_for_machine,
    options_without_effect, options_refused;

/* Takes the next word off `rest`; false at its end. */
bool option_next_word(const char **rest, char separator, str *word);

/* Its place among words with spaces between them; SIZE_MAX if it is absent. */
size_t option_word_index(const char *words, str wanted);

/* Writes "did you mean X?" for the nearest flag of the command, or where to find them all. */
void option_suggest(const settings *s, const char *flag, char *hint, size_t hint_bytes);

typedef struct {
    const option_group *group;
    const option *option;
    bool negated;
} option_match;

/* Finds `flag` among the options of any of `commands`. */
bool option_find(const char *flag, unsigned commands, option_match *match);

/* The same for a flag without its dashes, or with LLAMA_ARG_ in their place and in capitals. */
bool option_from_words(const char *key, unsigned commands, option_match *match);

/* Turns a line of an INI file, whose key may also be a row's variable, into a flag and a value. */
bool option_from_key(const char *key, const char *value, unsigned commands, arena *memory,
                     stated_option *stated);

/* Acts on a value, which for a switch is on or off. `spelling` is the flag or the variable. */
MUST_USE status option_apply(settings *s, const option_match *match, const char *spelling,
                             const char *text, diag *d);

/* Reads on/off and their kin as 1, 0 or AUTO. */
bool option_read_switch(const char *text, int32_t *value);

/* The same for a switch that has no "auto". */
MUST_USE status option_read_on(const char *text, bool *on, diag *d);

/* A copy in small letters, since the words that options take may come in any case. */
const char *option_lower_case(const char *text, arena *memory);

/* Reads a whole number in [min, max]. A final "k" means 1024 times as much. */
MUST_USE status option_read_integer(const char *text, int64_t min, int64_t max, int64_t *value,
                                    diag *d);

/* False unless all of `text` is a finite number. */
bool option_read_real(const char *text, double *value);

/* Adds the parts of "a,b,c" to `list`. With `ranges`, a-b, a-b+step and a-b*factor are spelt out.
 */
MUST_USE status option_split(const char *text, bool ranges, arena *memory, string_list *list,
                             diag *d);

/* Makes room for one more item at the end of an array in the arena; NULL if there is none. */
void *option_grow(arena *memory, const void *items, size_t count, size_t item_bytes, diag *d);

option_setter set_switch, set_tristate, set_integer, set_real, set_reciprocal, set_text,
    set_text_from_file, set_template_from_file, set_choice, set_constant, set_anything, set_neutral,
    set_texts, add_texts, add_numbers, add_pair;
option_setter set_model, set_repo, set_device, set_gpu_layers, set_cache_type, set_slots,
    set_margin, set_template_kwargs, set_reasoning_format, add_logit_bias, add_keys_from_file,
    add_overrides;

/* The ends of rows. */
#define FIELD(setter, name) .set = (setter), .field = offsetof(settings, name)
#define SWITCH(name) FIELD(set_switch, name)
#define TRISTATE(name) FIELD(set_tristate, name)
#define TEXT(name) FIELD(set_text, name)
#define INTEGER(name, low, high) FIELD(set_integer, name), .min = (low), .max = (high)
#define REAL(name, low, high) FIELD(set_real, name), .min = (low), .max = (high)
#define CHOICE(name, words) FIELD(set_choice, name), .choices = (words)
#define CONSTANT(name, number) FIELD(set_constant, name), .min = (number)

#endif
