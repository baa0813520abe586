#include "engine/draft_choice.h"

#define LEAST_SPEED 1.03f /* a smaller gain is within the error of the costs */
#define GUESS_WEIGHT 3.0f /* in tries: how much a chance that is assumed at the start counts */
#define MATCH_MEMORY 0.97f
#define NETWORK_MEMORY 0.9f
#define NETWORK_GUESS 0.7f
#define SHORTEST_REST 4
#define LONGEST_REST 128
#define CHUNK 16

/* The longer a match, the likelier it is to go on. */
static const struct {
    uint32_t least;
    float guess;
} match_kinds[MATCH_KINDS] = {
    {1, 0.1f}, {2, 0.25f}, {3, 0.4f}, {4, 0.55f}, {8, 0.75f}, {16, 0.88f}, {LONGEST_MATCH, 0.95f}};

static float chance_of(tally t, float guess, float weight) {
    return (t.hits + guess * weight) / (t.tries + weight);
}

static void count_try(tally *t, bool hit, float memory) {
    *t = (tally){t->hits * memory + (hit ? 1.0f : 0.0f), t->tries * memory + 1};
}

/* Weighs drafts of one more token at a time. */
typedef struct {
    draft_cost cost;
    uint32_t length;
    float all_right, tokens; /* the chance of that, and how many a step would then give */
    draft_choice best;
} weighing;

static weighing start_weighing(draft_cost cost) {
    return (weighing){.cost = cost, .all_right = 1, .tokens = 1, .best.speed = 1};
}

static void weigh_token(weighing *w, float chance) {
    w->length++;
    w->all_right *= chance;
    w->tokens += w->all_right;
    float speed = w->tokens / (1 + w->cost.first + w->cost.token * (float)w->length);
    if (speed > MAX(w->best.speed, LEAST_SPEED))
        w->best = (draft_choice){w->length, speed};
}

/* N-grams */

/* The last position before `end` that has `token`, plus one; or 0. Whole chunks are passed over in
 * a loop that the compiler vectorises. */
static uint32_t after_last(const token_id *ids, uint32_t end, token_id token) {
    for (; end >= CHUNK; end -= CHUNK) {
        const token_id *chunk = ids + end - CHUNK;
        int32_t any = 0;
        for (int i = 0; i < CHUNK; i++)
            any |= -(int32_t)(chunk[i] == token);
        if (any)
            break;
    }
    while (end > 0 && ids[end - 1] != token)
        end--;
    return end;
}

text_match find_match(token_list text, uint32_t least) {
    const token_id *ids = text.ids;
    uint32_t n = (uint32_t)text.count, enough = MAX(least, LONGEST_MATCH);
    text_match best = {0};
    for (uint32_t next = n; next > 1 && best.length < enough;) {
        next = after_last(ids, next - 1, ids[n - 1]);
        uint32_t length = 0;
        while (length < MIN(next, enough) && ids[next - 1 - length] == ids[n - 1 - length])
            length++;
        if (length > best.length && length >= least)
            best = (text_match){next, length};
    }
    return best;
}

static uint32_t kind_of(uint32_t match_length) {
    uint32_t kind = MATCH_KINDS - 1;
    while (match_kinds[kind].least > match_length)
        kind--;
    return kind;
}

draft_choice choose_from_match(const draft_record *r, text_match match, draft_cost cost,
                               uint32_t most) {
    weighing w = start_weighing(cost);
    while (match.length > 0 && w.length < most) {
        uint32_t kind = kind_of(match.length + w.length);
        weigh_token(&w, chance_of(r->by_match[kind], match_kinds[kind].guess, GUESS_WEIGHT));
    }
    return w.best;
}

void learn_from_match(draft_record *r, text_match match, token_list text, uint32_t n) {
    const token_id *added = text.ids + text.count - n;
    bool hit = match.length > 0;
    for (uint32_t i = 0; i < n && hit; i++) {
        hit = text.ids[match.next + i] == added[i];
        count_try(&r->by_match[kind_of(match.length + i)], hit, MATCH_MEMORY);
    }
}

/* Networks */

draft_choice choose_from_network(draft_record *r, draft_cost cost, uint32_t most) {
    /* A network's only record is its drafts, so the guess must give way to them altogether. */
    float weight = MAX(GUESS_WEIGHT - r->network.tries / 2, 0);
    float chance = chance_of(r->network, NETWORK_GUESS, weight);
    weighing w = start_weighing(cost);
    while (w.length < most)
        weigh_token(&w, chance);
    if (w.best.length > 0 || most == 0 || r->rested++ < r->rest)
        return w.best;
    r->rested = 0;
    r->rest = MIN(MAX(2 * r->rest, SHORTEST_REST), LONGEST_REST);
    bool could_pay = 2 / (1 + cost.first + cost.token) > LEAST_SPEED;
    return (draft_choice){could_pay ? 1 : 0, 1};
}

void learn_from_network(draft_record *r, uint32_t drafted, uint32_t accepted) {
    for (uint32_t i = 0; i < drafted && i <= accepted; i++)
        count_try(&r->network, i < accepted, NETWORK_MEMORY);
    if (accepted > 0)
        r->rest /= 4;
}
