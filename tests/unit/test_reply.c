/* The parser of replies. Each text is read whole and in pieces, which must give the same. */
#include "support/test.h"

#include "base/chars.h"
#include "base/rng.h"
#include "chat/reply_form.h"

static arena memory;

static const char tools_text[] =
    "[{\"function\":{\"name\":\"get\"}},"
    " {\"function\":{\"name\":\"get_all\",\"parameters\":{"
    "  \"$defs\":{\"N\":{\"type\":\"integer\"}},\"properties\":{"
    "  \"s\":{\"type\":\"string\"},\"n\":{\"$ref\":\"#/$defs/N\"},\"b\":{\"type\":\"boolean\"},"
    "  \"a\":{\"type\":\"array\"},\"e\":{\"enum\":[\"1\",\"2\"]},"
    "  \"m\":{\"anyOf\":[{\"type\":\"string\"},{\"type\":\"null\"}]}}}}}]";

static reply_form form_of(const char *syntax, const char *thinking) {
    reply_form form = {.calls = call_syntaxes,
                       .thoughts = find_thought_syntax(str_from(thinking)),
                       .parallel = true};
    while (strcmp(form.calls->name, syntax) != 0)
        form.calls++;
    diag d;
    json_t *tools;
    assert_ok(json_parse(str_from(tools_text), "the tools", &tools, &d));
    form.tools = tools;
    return form;
}

/* The parts in a row, with a sign wherever their kind changes: R: C: @name A: */
static const char *read_in_pieces(const reply_rules *rules, str text, size_t piece_bytes) {
    static const char *const signs[] = {"|R:", "|C:", "|@", "|A:"};
    reply_parser *p = arena_alloc(&memory, reply_parser_bytes());
    strbuf out = {.memory = &memory};
    reply_start(p, rules);
    uint32_t n_calls = 0;
    int last_kind = -1;
    for (size_t at = 0, end = 0; at <= text.length; at = MAX(end, at + 1)) {
        while (end < text.length && end - at < piece_bytes)
            chars_next(text, &end);
        reply_feed(p, str_cut(text, at, end), at == text.length);
        for (reply_part part; reply_next(p, &part); last_kind = (int)part.kind) {
            assert_in_range(part.text.length, 1, MAX_PART_BYTES);
            assert_true(is_utf8(part.text));
            if (part.kind == PART_CALL)
                assert_int_equal(part.call, n_calls++);
            if (part.kind == PART_ARGUMENTS)
                assert_int_equal(part.call, n_calls - 1);
            if ((int)part.kind != last_kind || part.kind == PART_CALL)
                strbuf_puts(&out, signs[part.kind]);
            strbuf_add(&out, part.text);
        }
    }
    assert_false(out.failed);
    return strbuf_str(&out).data;
}

static const char *read_reply(const reply_form *form, bool is_guarded, str text) {
    const reply_rules *rules = reply_rules_make(form, is_guarded, &memory);
    const char *whole = read_in_pieces(rules, text, SIZE_MAX);
    assert_string_equal(read_in_pieces(rules, text, text.length < 4096 ? 1 : 61), whole);
    assert_string_equal(read_in_pieces(rules, text, text.length < 4096 ? 7 : 5000), whole);
    return whole;
}

static void expect(const reply_form *form, const char *text, const char *parts) {
    assert_string_equal(read_reply(form, false, str_from(text)), parts);
    assert_string_equal(read_reply(form, true, str_from(text)), parts);
}

static void expect_text(const reply_form *form, const char *text) {
    assert_string_equal(read_reply(form, false, str_from(text)) + strlen("|C:"), text);
}

#define HERMES(name, arguments)                                                                    \
    "<tool_call>\n{\"name\": \"" name "\", \"arguments\": " arguments "}\n</tool_call>"
#define XML(parameters) "<tool_call>\n<function=get_all>\n" parameters "</function>\n</tool_call>"
#define PARAMETER(key, value) "<parameter=" key ">\n" value "\n</parameter>\n"

static void reasoning_loses_nothing(void **state) {
    (void)state;
    reply_form form = form_of("hermes", "<think>");
    expect(&form, "<think>a <b", "|R:a <b");
    expect(&form, "<think>a </thin", "|R:a </thin");
    expect(&form, "<thin", "|C:<thin");
    expect(&form, "\n<think>\né 🦀\n</think>\n\n1 < 2 \n", "|R:é 🦀|C:1 < 2 \n");
    expect(&form, " Say <think>a</think>", "|C: Say <think>a</think>");
    expect(&form, "<think>" HERMES("get", "{}") "</think>", "|R:" HERMES("get", "{}"));
    form.opening = OPENING_IN_REASONING;
    expect(&form, "a</think>b</think>", "|R:a|C:b</think>");
    form.opening = OPENING_AMID_REASONING;
    expect(&form, " a</think>b", "|R: a|C:b");
    form.opening = OPENING_AMID_CONTENT;
    expect(&form, " <think>a", "|C: <think>a");
}

static void reasoning_may_stay_in_the_content(void **state) {
    (void)state;
    reply_form form = form_of("hermes", "<think>");
    form.format = REASONING_INLINE;
    expect(&form, "<think>\na</think>\n\nb" HERMES("get", "{}"),
           "|C:<think>\na</think>\n\nb|@get|A:{}");
    form.opening = OPENING_IN_REASONING;
    expect(&form, "a</think>b", "|C:<think>a</think>b");
    form.format = REASONING_BOTH;
    expect(&form, "a</think>b", "|C:<think>|R:a|C:a</think>b");
}

static void calls_follow_a_sentence(void **state) {
    (void)state;
    reply_form form = form_of("hermes", "<think>");
    const char *two = "So.\n" HERMES("get_all", "{\"s\": \"</tool_call>}\"}") HERMES("get", "{}");
    expect(&form, two, "|C:So.|@get_all|A:{\"s\": \"</tool_call>}\"}|@get|A:{}");
    expect(&form, HERMES("get", "{}") "\nDone.", "|@get|A:{}|C:Done.");
    form.choice = CHOICE_NONE;
    expect_text(&form, two);
    form.choice = CHOICE_AUTO;
    form.parallel = false;
    expect(&form, HERMES("get", "{}") HERMES("get", "{}"), "|@get|A:{}|C:" HERMES("get", "{}"));
}

static void what_does_not_parse_is_text(void **state) {
    (void)state;
    reply_form form = form_of("hermes", "<think>");
    expect_text(&form, HERMES("unknown", "{}"));
    expect_text(&form, HERMES("get", "{\"a\": 01}"));
    expect_text(&form, HERMES("get", "{'a': 1}"));
    expect_text(&form, HERMES("get", "[]"));
    expect_text(&form, "a <tool_call>{\"name\": \"get\", \"arguments\": {\"a\": ");
    form = form_of("qwen-xml", "<think>");
    expect_text(&form, XML("<parameter=s>\nnever closed"));
    form = form_of("llama", "<think>");
    expect_text(&form, "{\"name\": \"Ann\", \"parameters\": {}}");
}

static void a_guarded_call_streams_before_it_ends(void **state) {
    (void)state;
    reply_form form = form_of("qwen-xml", "<think>");
    str cut_off = str_from("<tool_call>\n<function=get_all>\n<parameter=s>\nabc");
    assert_string_equal(read_reply(&form, true, cut_off), "|@get_all|A:{\"s\":\"abc");
}

static void the_schema_types_bare_values(void **state) {
    (void)state;
    reply_form form = form_of("qwen-xml", "<think>");
    expect(&form, XML(PARAMETER("s", "12") PARAMETER("n", "12") PARAMETER("e", "1")),
           "|@get_all|A:{\"s\":\"12\",\"n\":12,\"e\":\"1\"}");
    expect(&form, XML(PARAMETER("b", "True") PARAMETER("a", "[\"</parameter>\"]")),
           "|@get_all|A:{\"b\":true,\"a\":[\"</parameter>\"]}");
    expect(&form, XML(PARAMETER("m", "null") PARAMETER("m", "nullable") PARAMETER("x", "{}")),
           "|@get_all|A:{\"m\":null,\"m\":\"nullable\",\"x\":{}}");
    expect(&form, XML(PARAMETER("s", "\n  \"a\\\"\t\x01 <b>\n") PARAMETER("s", "")),
           "|@get_all|A:{\"s\":\"\\n  \\\"a\\\\\\\"\\t\\u0001 <b>\\n\",\"s\":\"\"}");
    expect(&form, XML(""), "|@get_all|A:{}");
    expect(&form, XML(PARAMETER("n", "many") PARAMETER("a", "[oops")),
           "|@get_all|A:{\"n\":\"many\",\"a\":\"[oops\"}");

    form = form_of("gemma", "<|channel>thought");
    expect(&form,
           "<|channel>thought\nHm\n<channel|>"
           "<|tool_call>call:get_all{a:[<|\"|>\"},<|\"|>,{k:-1.5}],b:true}<tool_call|>",
           "|R:Hm|@get_all|A:{\"a\":[\"\\\"},\",{\"k\":-1.5}],\"b\":true}");
}

#define ANALYSIS "<|channel|>analysis<|message|>"
#define NEXT "<|end|><|start|>assistant"

static void harmony_is_a_series_of_messages(void **state) {
    (void)state;
    reply_form form = form_of("harmony", ANALYSIS);
    expect(&form, ANALYSIS "Hm" NEXT "<|channel|>final<|message|>Hi", "|R:Hm|C:Hi");
    expect(&form, "<|channel|>final <|constrain|>json<|message|>{}", "|C:{}");
    expect(&form, ANALYSIS "Hm" NEXT " to=functions.get<|channel|>commentary json<|message|>{}",
           "|R:Hm|@get|A:{}");
    expect(&form,
           "<|channel|>commentary<|message|>Wait" NEXT
           "<|channel|>commentary to=functions.get_all <|constrain|>json<|message|>{}",
           "|C:Wait|@get_all|A:{}");
}

static void long_arguments_pass_through_the_window(void **state) {
    (void)state;
    strbuf list = {.memory = &memory};
    for (int i = 0; i < 5000; i++)
        strbuf_printf(&list, "%d,", i);
    strbuf text = {.memory = &memory}, parts = {.memory = &memory};
    strbuf_printf(&text, XML(PARAMETER("s", "é%s") PARAMETER("a", "[%s0]")), list.data, list.data);
    strbuf_printf(&parts, "|@get_all|A:{\"s\":\"é%s\",\"a\":[%s0]}", list.data, list.data);
    reply_form form = form_of("qwen-xml", "<think>");
    expect(&form, text.data, parts.data);
}

static void write_call(const call_syntax *s, strbuf *out) {
    pattern_write(s->call, out);
    strbuf_puts(out, "get_all");
    pattern_write(s->arguments, out);
    if (s->style == ARGUMENTS_TAGS) {
        pattern_write(s->key, out);
        strbuf_puts(out, "n");
        pattern_write(s->value, out);
        strbuf_puts(out, "7");
        pattern_write(s->value_end, out);
    } else {
        strbuf_puts(out, s->style == ARGUMENTS_GEMMA ? "{n:7}" : "{\"n\":7}");
    }
    pattern_write(s->end, out);
}

static str sample_reply(const call_syntax *s) {
    strbuf text = {.memory = &memory};
    strbuf_puts(&text, "<think>Hm</think>So.");
    pattern_write(s->open, &text);
    write_call(s, &text);
    pattern_write(s->between ? s->between : "", &text);
    write_call(s, &text);
    pattern_write(s->close, &text);
    return strbuf_str(&text);
}

static void every_syntax_reads_its_own_calls(void **state) {
    (void)state;
    for (const call_syntax *s = call_syntaxes; s->name; s++) {
        reply_form form = form_of(s->name, "<think>");
        expect(&form, sample_reply(s).data,
               "|R:Hm|C:So.|@get_all|A:{\"n\":7}|@get_all|A:{\"n\":7}");
    }
}

/* Stretches of a good reply, shuffled. Without a grammar, a call that is announced is whole. */
static void damaged_replies_read_alike_however_they_are_cut(void **state) {
    (void)state;
    rng random = {1};
    for (const call_syntax *s = call_syntaxes; s->name; s++) {
        arena_rewind(&memory, 0);
        reply_form form = form_of(s->name, "<think>");
        str good = sample_reply(s);
        for (int round = 0; round < 40; round++) {
            strbuf text = {.memory = &memory};
            size_t length = chars_count(good), from = 0;
            for (int stretch = 0; stretch < 3; stretch++) {
                size_t to = from + rng_below(&random, (uint32_t)(length - from + 1));
                strbuf_add(&text, str_cut(good, chars_offset(good, from), chars_offset(good, to)));
                from = rng_below(&random, (uint32_t)length);
            }
            read_reply(&form, true, strbuf_str(&text));
            const char *arguments = strstr(read_reply(&form, false, strbuf_str(&text)), "|A:");
            json_error_t error;
            if (arguments && !json_load(str_from(arguments + 3), JSON_DISABLE_EOF_CHECK, &error))
                test_fail("%s gave %s", text.data, arguments);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reasoning_loses_nothing),
        cmocka_unit_test(reasoning_may_stay_in_the_content),
        cmocka_unit_test(calls_follow_a_sentence),
        cmocka_unit_test(what_does_not_parse_is_text),
        cmocka_unit_test(a_guarded_call_streams_before_it_ends),
        cmocka_unit_test(the_schema_types_bare_values),
        cmocka_unit_test(harmony_is_a_series_of_messages),
        cmocka_unit_test(long_arguments_pass_through_the_window),
        cmocka_unit_test(every_syntax_reads_its_own_calls),
        cmocka_unit_test(damaged_replies_read_alike_however_they_are_cut),
    };
    diag d;
    if (arena_create(&memory, 32 * MIB, &d) != OK)
        return 1;
    json_bind(&memory);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    arena_destroy(&memory);
    return failed;
}
