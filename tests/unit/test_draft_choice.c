/* Finding passages to draft from, and how long drafts get. */
#include "support/test.h"

#include "base/rng.h"
#include "engine/draft_choice.h"

static const draft_cost cheap = {.first = 0.1f, .token = 0.05f}, dear = {.token = 0.4f};

static text_match slowly_found(token_list text, uint32_t least) {
    text_match best = {0};
    for (uint32_t next = 1; next < text.count; next++) {
        uint32_t length = 0;
        while (length < MIN(next, LONGEST_MATCH) &&
               text.ids[next - 1 - length] == text.ids[text.count - 1 - length])
            length++;
        if (length >= MAX(least, best.length))
            best = (text_match){next, length};
    }
    return best;
}

static void the_longest_and_latest_passage_is_found(void **state) {
    (void)state;
    rng random = {1};
    token_id ids[200];
    for (uint32_t round = 0; round < 2000; round++) {
        token_list text = {ids, 1 + rng_below(&random, COUNT(ids))};
        uint32_t letters = 1 + round % 40, least = 1 + round % 3;
        for (uint32_t i = 0; i < text.count; i++)
            ids[i] = (token_id)rng_below(&random, letters);
        text_match expected = slowly_found(text, least), found = find_match(text, least);
        assert_int_equal(found.length, expected.length);
        assert_int_equal(found.next, expected.next);
    }
}

static void longer_matches_and_cheaper_rows_give_longer_drafts(void **state) {
    (void)state;
    const draft_record fresh = {0};
    const text_match brief = {9, 2}, whole = {99, LONGEST_MATCH};
    assert_int_equal(choose_from_match(&fresh, (text_match){0}, cheap, 15).length, 0);
    assert_int_equal(choose_from_match(&fresh, brief, dear, 15).length, 0);
    assert_in_range(choose_from_match(&fresh, brief, cheap, 15).length, 1, 3);
    assert_in_range(choose_from_match(&fresh, whole, dear, 15).length, 4, 8);
    assert_int_equal(choose_from_match(&fresh, whole, cheap, 15).length, 15);
}

static void matches_that_mislead_are_dropped_until_they_hold_again(void **state) {
    (void)state;
    draft_record record = {0};
    const text_match match = {0, 4};
    token_id wrong[] = {1, 2}, right[] = {1, 1};
    for (int i = 0; i < 20; i++)
        learn_from_match(&record, match, (token_list){wrong, 2}, 1);
    assert_int_equal(choose_from_match(&record, match, cheap, 15).length, 0);
    for (int i = 0; i < 5; i++)
        learn_from_match(&record, match, (token_list){right, 2}, 1);
    assert_true(choose_from_match(&record, match, cheap, 15).length > 0);
}

static uint32_t tokens_drafted(draft_record *record, uint32_t steps, bool right) {
    uint32_t total = 0;
    for (uint32_t i = 0; i < steps; i++) {
        uint32_t length = choose_from_network(record, dear, 3).length;
        learn_from_network(record, length, right ? length : 0);
        total += length;
    }
    return total;
}

static void a_network_that_misses_is_tried_rarely_and_comes_back(void **state) {
    (void)state;
    draft_record record = {0};
    assert_in_range(tokens_drafted(&record, 200, false), 2, 12);
    assert_in_range(tokens_drafted(&record, 1000, false), 5, 10);
    tokens_drafted(&record, 250, true);
    assert_int_equal(tokens_drafted(&record, 10, true), 30);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_longest_and_latest_passage_is_found),
        cmocka_unit_test(longer_matches_and_cheaper_rows_give_longer_drafts),
        cmocka_unit_test(matches_that_mislead_are_dropped_until_they_hold_again),
        cmocka_unit_test(a_network_that_misses_is_tried_rarely_and_comes_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
