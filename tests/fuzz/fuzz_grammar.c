/* GBNF. What follows a form feed is a pattern that triggers it. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    grammar_builder b = fuzz_builder(size);
    str rest = {(const char *)data, size};
    str gbnf = fuzz_next_part(&rest);
    diag d;
    expr root = EXPR_NEVER;
    status result = grammar_gbnf(&b, gbnf, "input", &root, &d);
    if (result == OK && gbnf.length < size) {
        grammar_trigger trigger = {(trigger_kind)(size % 3), rest};
        result = grammar_lazy(&b, &trigger, 1, root, "input", &root, &d);
    }
    if (result == OK)
        fuzz_walk(&b, root, size);
    return 0;
}
