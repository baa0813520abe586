/* A JSON Schema, strict and lenient. Whatever it is, an answer must be JSON. */
#include "fuzz.h"

static void check_json(const grammar_builder *b, str text) {
    json_error_t error;
    size_t flags = JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL;
    if (text.data && !json_load(text, flags, &error) && !b->memory->exhausted)
        REQUIRE(json_error_code(&error) == json_error_null_byte_in_key);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    for (unsigned flags = 0; flags <= SCHEMA_LENIENT; flags++) {
        grammar_builder b = fuzz_builder(size);
        diag d;
        json_t *schema = NULL;
        if (json_parse((str){(const char *)data, size}, "input", &schema, &d) != OK)
            break;
        expr root = EXPR_NEVER;
        if (grammar_schema(&b, schema, schema, flags, "input", &root, &d) == OK)
            check_json(&b, fuzz_walk(&b, root, size));
        else
            REQUIRE(flags != SCHEMA_LENIENT || b.failed);
    }
    return 0;
}
