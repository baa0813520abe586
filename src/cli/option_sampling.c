/* option_sampling.c: the flags for samplers and grammars. */
#include "cli/option.h"
#include "cli/user_file.h"

#define MAX_GRAMMAR_FILE_BYTES (4 * MIB)

static status add_sampler(sampling *to, str name, diag *d) {
    if (sampling_add_sampler(to, name))
        return OK;
    return fail(d, ERR_INPUT,
                "'%.*s' is not a sampler, or there are more than %d; use penalties, dry, "
                "top_n_sigma, top_k, typ_p, top_p, min_p, xtc, temperature, adaptive_p or infill",
                (int)MIN(name.length, 64), name.data, MAX_SAMPLERS);
}

/* Names, or one word of letters. */
static status set_order(const option *o, const char *text, settings *s, diag *d) {
    (void)o;
    sampling changed = s->sampling;
    changed.has_order = true;
    changed.order[0] = '\0';
    sampling trial = changed;
    bool in_letters = !strpbrk(text, ";,_-") && !sampling_add_sampler(&trial, str_from(text));
    while (*text) {
        size_t length = in_letters ? 1 : strcspn(text, ";,");
        TRY(add_sampler(&changed, trim_space((str){text, length}), d));
        text += length + strspn(text + length, ";,");
    }
    s->sampling = changed;
    return OK;
}

static status add_breaker(const option *o, const char *text, settings *s, diag *d) {
    (void)o;
    sampling *into = &s->sampling;
    bool is_none = strcmp(text, "none") == 0;
    if (is_none || into->dry_breakers == sampling_defaults().dry_breakers) {
        into->dry_breakers = NULL;
        into->n_dry_breakers = 0;
    }
    if (is_none)
        return OK;
    if (into->n_dry_breakers == MAX_DRY_BREAKERS || strlen(text) > MAX_DRY_BREAKER_BYTES)
        return fail(d, ERR_INPUT, "give at most %d breakers, of at most %d bytes each",
                    MAX_DRY_BREAKERS, MAX_DRY_BREAKER_BYTES);
    str *breakers =
        option_grow(s->memory, into->dry_breakers, into->n_dry_breakers, sizeof(str), d);
    if (!breakers)
        return d->code;
    breakers[into->n_dry_breakers++] = str_from(strcmp(text, "\\n") == 0 ? "\n" : text);
    into->dry_breakers = breakers;
    return OK;
}

/* With `min` set, the value names a file. */
static status read_source(const option *o, const char *text, settings *s, str *source, diag *d) {
    *source = str_from(text);
    return o->min > 0 ? user_file_setting(text, MAX_GRAMMAR_FILE_BYTES, s->memory, source, d) : OK;
}

static status set_grammar(const option *o, const char *text, settings *s, diag *d) {
    str gbnf;
    TRY(read_source(o, text, s, &gbnf, d));
    const char *flag = o->min > 0 ? "--grammar-file" : "--grammar";
    if (o->min > 0 && gbnf.length == 0)
        log_warn("%s is empty, so answers follow no grammar; name a GBNF file", text);
    s->grammar = (grammar_source){.field = gbnf.length ? flag : NULL, .gbnf = gbnf};
    return OK;
}

static status set_schema(const option *o, const char *text, settings *s, diag *d) {
    str source;
    TRY(read_source(o, text, s, &source, d));
    json_t *schema = NULL;
    arena *previous = json_bind(s->memory);
    status result = json_parse(source, "the schema", &schema, d);
    json_bind(previous);
    const char *flag = o->min > 0 ? "--json-schema-file" : "--json-schema";
    s->grammar = (grammar_source){.field = flag, .schema = schema};
    return result;
}

static const option rows[] = {
    {"--min-keep", "N", NULL, CHATS, "filters keep at least N tokens (default: 0)",
     INTEGER(sampling.min_keep, 0, INT32_MAX)},
    {"--top-nsigma --top-n-sigma", "N", NULL, CHATS,
     "keep logits within N standard deviations of the best (default: -1, off)",
     REAL(sampling.top_n_sigma, -1000, 1000)},
    {"--xtc-probability", "N", NULL, CHATS, "how often XTC drops the top choices (default: 0, off)",
     REAL(sampling.xtc_probability, 0, 1), .file_key = "general.sampling.xtc_probability"},
    {"--xtc-threshold", "N", NULL, CHATS, "the probability of a top choice (default: 0.1)",
     REAL(sampling.xtc_threshold, 0, 1), .file_key = "general.sampling.xtc_threshold"},
    {"--dynatemp-range", "N", NULL, CHATS,
     "vary the temperature this far either way, by the entropy (default: 0, off)",
     REAL(sampling.dynatemp_range, -1000, 1000)},
    {"--dynatemp-exp", "N", NULL, CHATS, "the power of the entropy that it follows (default: 1)",
     REAL(sampling.dynatemp_exponent, 0, 1000)},
    {"--dry-multiplier", "N", NULL, CHATS,
     "DRY's penalty for continuing a repeated passage (default: 0, off)",
     REAL(sampling.dry_multiplier, 0, 1000)},
    {"--dry-base", "N", NULL, CHATS, "its growth with each further token (default: 1.75)",
     REAL(sampling.dry_base, 0, 1000)},
    {"--dry-allowed-length", "N", NULL, CHATS, "the shortest passage that counts (default: 2)",
     INTEGER(sampling.dry_allowed_length, 0, INT32_MAX)},
    {"--dry-penalty-last-n", "N", NULL, CHATS, "how far back it looks; -1 is all (default: 64)",
     INTEGER(sampling.dry_last_n, -1, INT32_MAX)},
    {"--dry-sequence-breaker", "TEXT", NULL, CHATS,
     "ends a passage; may be repeated, or none (default: \\n : \" *)", .set = add_breaker},
    {"--mirostat", "N", NULL, CHATS,
     "1 or 2: Mirostat, in place of all but the temperature (default: 0, off)",
     INTEGER(sampling.mirostat, 0, 2), .file_key = "general.sampling.mirostat"},
    {"--mirostat-ent", "N", NULL, CHATS, "the surprise that it aims at, in bits (default: 5)",
     REAL(sampling.mirostat_tau, 0, 1000), .file_key = "general.sampling.mirostat_tau"},
    {"--mirostat-lr", "N", NULL, CHATS, "how fast it corrects (default: 0.1)",
     REAL(sampling.mirostat_eta, 0, 1000), .file_key = "general.sampling.mirostat_eta"},
    {"--adaptive-target", "N", NULL, CHATS,
     "the probability that adaptive_p aims at, if --samplers has it (default: -1, off)",
     REAL(sampling.adaptive_target, -1000, 1)},
    {"--adaptive-decay", "N", NULL, CHATS, "how slowly it forgets (default: 0.9)",
     REAL(sampling.adaptive_decay, 0, 0.99)},
    {"--samplers --sampler-seq --sampling-seq", "ORDER", NULL, CHATS,
     "their order, as top_k;min_p;temperature or as kmt (default: edskypmxt)", .set = set_order,
     .file_key = "general.sampling.sequence"},
    {"--grammar", "GBNF", NULL, CHATS, "constrain answers to a grammar", .set = set_grammar},
    {"--grammar-file", "FILE", NULL, CHATS, "the same, from a file", .set = set_grammar, .min = 1},
    {"-j --json-schema", "SCHEMA", NULL, CHATS,
     "constrain answers to a JSON Schema; {} is any object", .set = set_schema},
    {"-jf --json-schema-file", "FILE", NULL, CHATS, "the same, from a file", .set = set_schema,
     .min = 1},
};

const option_group options_for_sampling = {"More samplers, and grammars", ACTS, rows, COUNT(rows)};
