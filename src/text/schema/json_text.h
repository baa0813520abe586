/* json_text.h: expressions for the pieces of JSON. They know nothing of schemas. */
#ifndef KEEL_TEXT_SCHEMA_JSON_TEXT_H
#define KEEL_TEXT_SCHEMA_JSON_TEXT_H

#include "text/grammar/regex.h"

/* Made once for a builder, and shared. */
typedef struct json_syntax {
    expr space; /* limited, so that a model cannot write it for ever */
    expr comma, colon, quote;
    expr beyond_ascii; /* one character, in UTF-8 */
    expr character;    /* of a string, in any spelling */
    expr string, integer, number, value;
    uint64_t steps; /* that the schemas so far have taken */
} json_syntax;

json_syntax json_syntax_of(grammar_builder *b);

expr json_word(grammar_builder *b, const char *text);
expr json_quoted(grammar_builder *b, expr inside);

/* A character of a string. Unless the set has them all, only what must be is escaped. */
character_speller json_character;

/* Exactly this value, without white space; and a string with this text. */
expr json_constant(grammar_builder *b, const json_t *value);
expr json_name(grammar_builder *b, str name);

/* Any string but the keys of the object. */
expr json_other_name(grammar_builder *b, const json_t *names);

/* So many items, with commas between them. */
expr json_list(grammar_builder *b, expr item, count_range count);

/* `brackets` is "[]" or "{}". `inside` is optional if `may_be_empty`. */
expr json_brackets(grammar_builder *b, const char *brackets, expr inside, bool may_be_empty);

/* numbers.c */

#define MAX_PLACES 15
#define MAX_MODULUS 100

typedef struct {
    long double min, max; /* infinite for no limit */
    bool min_excluded, max_excluded;
    uint32_t places;  /* the most digits after the point */
    uint32_t zeros;   /* the last digits that must be 0, if there are no places */
    uint32_t modulus; /* the digits before those, as a whole number, are a multiple of this */
} number_range;

/* Written without an exponent, and no larger than INT64_MAX. */
expr json_number_in(grammar_builder *b, const number_range *numbers);

#endif
