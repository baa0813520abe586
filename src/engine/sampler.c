#include "engine/sampler.h"

#include "engine/repetition.h"

#include <float.h>
#include <string.h>

#define QUICK_LIST 2048    /* tokens: looking at so many costs about one pass over the logits */
#define MOST_LEADING_K 128 /* a row's leaders seldom have more of its best tokens */

void sampler_carve(sampler *s, carver *c, const tokenizer *t) {
    s->tokenizer = t;
    s->n_tokens = tokenizer_describe(t)->n_tokens;
    s->candidates = carve(c, s->n_tokens, sizeof *s->candidates);
    s->counts = carve(c, s->n_tokens, sizeof *s->counts);
    s->copy = carve(c, s->n_tokens, sizeof *s->copy);
    s->scratch = carve(c, s->n_tokens, sizeof *s->scratch);
    s->endings.ids = carve(c, s->n_tokens, sizeof(token_id));
    s->matcher = matcher_carve(c, t);
}

void sampler_init(sampler *s) {
    for (token_id token = 0; (uint32_t)token < s->n_tokens; token++) {
        if (tokenizer_ends_generation(s->tokenizer, token))
            s->endings.ids[s->endings.count++] = token;
    }
    matcher_init(s->matcher);
}

/* The samplers that have an effect, in their order */

typedef struct {
    const sampling *settings;
    token_list history;
    char kinds[MAX_SAMPLERS + 1];
    const char *filters; /* the kinds after the penalties that lead them */
    uint32_t first_k;    /* no token but so many of the best can matter; or 0 */
    bool is_adaptive;
} chain;

static bool is_penalty(char kind) {
    return kind == SAMPLER_PENALTIES || kind == SAMPLER_DRY;
}

static bool has_effect(const sampling *s, char kind) {
    switch (kind) {
    case SAMPLER_PENALTIES:
        return s->repeat_penalty != 1 || s->presence_penalty != 0 || s->frequency_penalty != 0;
    case SAMPLER_DRY:
        return s->dry_multiplier > 0 && s->dry_base >= 1;
    case SAMPLER_TOP_N_SIGMA:
        return s->top_n_sigma > 0;
    case SAMPLER_TOP_K:
        return s->top_k > 0;
    case SAMPLER_TYPICAL:
        return s->typical_p < 1;
    case SAMPLER_TOP_P:
        return s->top_p < 1;
    case SAMPLER_MIN_P:
        return s->min_p > 0;
    case SAMPLER_XTC:
        return s->xtc_probability > 0 && s->xtc_threshold <= 0.5f;
    case SAMPLER_INFILL: /* It may put an ending in, which a grammar could not refuse. */
        return !s->constraint;
    default:
        return kind == SAMPLER_TEMPERATURE;
    }
}

static void make_chain(chain *c, const sampling *s, token_list history) {
    *c = (chain){.settings = s, .history = history};
    const char *order = s->mirostat ? (const char[]){SAMPLER_TEMPERATURE, 0} : sampling_order(s);
    bool is_greedy = strchr(order, SAMPLER_TEMPERATURE) && !(s->temperature > 0) &&
                     (s->mirostat || !(s->dynatemp_range > 0));
    size_t n = 0;
    for (const char *kind = order; *kind; kind++) {
        if (has_effect(s, *kind) && (!is_greedy || is_penalty(*kind)))
            c->kinds[n++] = *kind;
    }
    for (c->filters = c->kinds; is_penalty(*c->filters);)
        c->filters++;
    c->first_k = is_greedy ? 1 : *c->filters == SAMPLER_TOP_K ? (uint32_t)s->top_k : 0;
    c->is_adaptive = strchr(order, SAMPLER_ADAPTIVE_P) && s->adaptive_target >= 0;
}

static void penalise(sampler *s, const chain *c, char kind, float *logits) {
    if (kind == SAMPLER_DRY)
        penalise_passages(c->settings, s->tokenizer, c->history, s->counts, logits);
    else
        penalise_tokens(c->settings, c->history, s->counts, logits);
}

static void penalise_list(sampler *s, const chain *c, char kind, shortlist *list) {
    shortlist_gather(list, -INFINITY);
    for (const candidate *item = list->items; item < list->items + list->count; item++)
        s->scratch[item->token] = item->logit / list->temperature;
    penalise(s, c, kind, s->scratch);
    for (candidate *item = list->items; item < list->items + list->count; item++)
        item->logit = fminf(fmaxf(s->scratch[item->token], -FLT_MAX / 2), FLT_MAX / 2);
    list->temperature = 1;
    shortlist_refresh(list);
}

static void filter(sampler *s, const chain *c, const char *kind, shortlist *list, rng *random) {
    const sampling *set = c->settings;
    switch (*kind) {
    case SAMPLER_TOP_N_SIGMA:
        keep_top_sigmas(list, set->top_n_sigma);
        break;
    case SAMPLER_TOP_K:
        keep_top_k(list, (uint32_t)set->top_k);
        break;
    case SAMPLER_TYPICAL:
        keep_typical(list, set->typical_p);
        break;
    case SAMPLER_TOP_P:
        keep_top_p(list, set->top_p, kind[1] == SAMPLER_MIN_P ? set->min_p : 0);
        break;
    case SAMPLER_MIN_P:
        keep_min_p(list, set->min_p);
        break;
    case SAMPLER_XTC:
        if (rng_unit(random) < set->xtc_probability)
            drop_top_choices(list, set->xtc_threshold);
        break;
    case SAMPLER_TEMPERATURE:
        if (set->dynatemp_range > 0 && !set->mirostat)
            apply_dynamic_temperature(list, set->temperature, set->dynatemp_range,
                                      set->dynatemp_exponent);
        else
            apply_temperature(list, set->temperature);
        break;
    case SAMPLER_INFILL:
        keep_sure_infill(list, s->tokenizer);
        break;
    default:
        penalise_list(s, c, *kind, list);
    }
}

/* The candidates begin with the `count` best of `logits`, in order. */
static token_id run_on_best(sampler *s, const chain *c, const float *logits, uint32_t count,
                            sampler_state *state) {
    shortlist *list = &s->drawn_from;
    *list = (shortlist){.row = c->first_k ? NULL : logits,
                        .n_row = s->n_tokens,
                        .items = s->candidates,
                        .count = count,
                        .temperature = 1,
                        .min_keep = c->settings->mirostat ? 0 : (uint32_t)c->settings->min_keep};
    if (list->count == 0)
        return NO_TOKEN;
    list->highest = list->items[0].logit;
    if (list->highest == INFINITY || (c->first_k == 1 && !*c->filters)) {
        list->count = 1;
        list->items[0].key = 1;
        return list->items[0].token;
    }
    for (const char *kind = c->filters; *kind; kind++)
        filter(s, c, kind, list, &state->random);
    if (c->settings->mirostat)
        return draw_mirostat(list, c->settings, state);
    return c->is_adaptive ? draw_adaptive(list, c->settings, state) : draw_by_weight(list, state);
}

static token_id run_filters(sampler *s, const chain *c, const float *logits, sampler_state *state) {
    uint32_t count = logits_top(logits, s->n_tokens, MAX(c->first_k, 1), s->candidates);
    return run_on_best(s, c, logits, count, state);
}

/* Constraints. As in llama.cpp, the samplers first choose freely, and only if the grammar refuses
 * their token do they choose again, among those that it allows. */

/* Where most tokens are allowed, the best k of them are likely to be among the best few. */
static bool allow_the_best(sampler *s, uint32_t k, const float *logits) {
    if (k == 0 || k > QUICK_LIST / 8)
        return false;
    uint32_t n = logits_top(logits, s->n_tokens, 4 * k + 64, s->candidates), allowed = 0;
    for (const candidate *item = s->candidates; item < s->candidates + n && allowed < k; item++) {
        if (matcher_allows(s->matcher, item->token)) {
            s->scratch[item->token] = item->logit;
            allowed++;
        }
    }
    return allowed == k;
}

static token_id pick_allowed(sampler *s, const chain *c, const float *logits,
                             sampler_state *state) {
    logits_ban_all(s->scratch, s->n_tokens);
    token_list allowed = {0};
    if (!matcher_list(s->matcher, QUICK_LIST, &allowed) &&
        (allow_the_best(s, c->first_k, logits) || !matcher_list(s->matcher, UINT32_MAX, &allowed)))
        allowed.count = 0;
    for (size_t i = 0; i < allowed.count; i++)
        s->scratch[allowed.ids[i]] = logits[allowed.ids[i]];
    token_id token = run_filters(s, c, s->scratch, state);

    /* A finished text ends, even if endings are banned. */
    for (size_t i = 0; i < s->endings.count && token == NO_TOKEN; i++) {
        if (matcher_allows(s->matcher, s->endings.ids[i]))
            token = s->endings.ids[i];
    }
    return token;
}

/* All that comes before the first filter. */
static void adjust(sampler *s, const chain *c, float *logits) {
    const sampling *settings = c->settings;
    for (size_t i = 0; i < settings->n_biases; i++)
        logits[settings->biases[i].token] += settings->biases[i].bias;
    for (size_t i = 0; settings->ignore_eos && i < s->endings.count; i++)
        logits[s->endings.ids[i]] = -INFINITY;
    for (const char *kind = c->kinds; kind < c->filters; kind++)
        penalise(s, c, *kind, logits);
}

token_id sampler_pick(sampler *s, const sampling *settings, token_list history,
                      sampler_state *state, float *logits) {
    chain c;
    make_chain(&c, settings, history);
    adjust(s, &c, logits);

    sampler_state before = *state;
    token_id token = run_filters(s, &c, logits, state);
    s->is_cornered = false;
    if (!settings->constraint || token == NO_TOKEN)
        return token;
    matcher_load(s->matcher, settings->constraint);
    if (!matcher_allows(s->matcher, token)) {
        before.random = state->random;
        *state = before;
        token = pick_allowed(s, &c, logits, state);
    }
    s->is_cornered = token == NO_TOKEN || !matcher_advance(s->matcher, token);
    return s->is_cornered ? NO_TOKEN : token;
}

/* Leaders */

static bool takes_leaders(const chain *c) {
    const sampling *set = c->settings;
    bool raises =
        set->repeat_penalty < 1 || set->presence_penalty < 0 || set->frequency_penalty < 0;
    for (size_t i = 0; i < set->n_biases; i++)
        raises |= set->biases[i].bias > 0;
    return c->first_k > 0 && c->first_k <= MOST_LEADING_K && !raises;
}

bool sampler_takes_leaders(const sampling *settings) {
    chain c;
    make_chain(&c, settings, (token_list){0});
    return takes_leaders(&c);
}

static uint32_t list_leaders(sampler *s, const row_leaders *leaders, float floor) {
    uint32_t count = 0;
    for (uint32_t column = 0; column < LEADER_COLUMNS; column++) {
        for (uint32_t rank = 0; leaders->ranks[rank][column].logit > floor; rank++) {
            leader found = leaders->ranks[rank][column];
            if (found.token < s->n_tokens)
                s->candidates[count++] = (candidate){
                    .token = (token_id)found.token, .logit = found.logit, .key = found.logit};
        }
    }
    return count;
}

/* Keeps those that stay above the floor. The rest of s->copy is adjusted too, but never read. */
static uint32_t adjust_leaders(sampler *s, const chain *c, uint32_t count, float floor) {
    if (c->settings->n_biases == 0 && !c->settings->ignore_eos && c->filters == c->kinds)
        return count;
    for (uint32_t i = 0; i < count; i++)
        s->copy[s->candidates[i].token] = s->candidates[i].logit;
    adjust(s, c, s->copy);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < count; i++) {
        token_id token = s->candidates[i].token;
        if (s->copy[token] > floor)
            s->candidates[kept++] =
                (candidate){.token = token, .logit = s->copy[token], .key = s->copy[token]};
    }
    return kept;
}

bool sampler_pick_leader(sampler *s, const sampling *settings, token_list history,
                         sampler_state *state, const row_leaders *leaders, token_id *token) {
    chain c;
    make_chain(&c, settings, history);
    if (!takes_leaders(&c))
        return false;
    float floor = leaders_floor(leaders);
    uint32_t count = adjust_leaders(s, &c, list_leaders(s, leaders, floor), floor);
    if (count < c.first_k)
        return false;

    sampler_state after = *state;
    *token = run_on_best(s, &c, NULL, candidates_top(s->candidates, count, c.first_k), &after);
    s->is_cornered = false;
    if (settings->constraint) {
        matcher_load(s->matcher, settings->constraint);
        if (!matcher_allows(s->matcher, *token))
            return false;
        s->is_cornered = !matcher_advance(s->matcher, *token);
        *token = s->is_cornered ? NO_TOKEN : *token;
    }
    *state = after;
    return true;
}

/* Always a finite number, since JSON has no other kind. */
static token_logprob score(const float *logits, token_id token, float highest, float log_mass) {
    if (highest == INFINITY)
        return (token_logprob){token, logits[token] == INFINITY ? 0 : -FLT_MAX};
    return (token_logprob){token, fmaxf(logits[token] - highest - log_mass, -FLT_MAX)};
}

static void score_draw(shortlist *list, uint32_t n_top, sampled *out) {
    double total = 0, chosen = 0;
    for (uint32_t i = 0; i < list->count; i++) {
        total += list->items[i].key;
        chosen += list->items[i].token == out->chosen.token ? list->items[i].key : 0;
    }
    out->chosen.logprob = chosen > 0 ? (float)log(chosen / total) : 0; /* else it was forced */
    uint32_t found = candidates_top(list->items, list->count, n_top);
    for (const candidate *c = list->items; c < list->items + found && c->key > 0; c++)
        out->top[out->n_top++] = (token_logprob){c->token, (float)log(c->key / total)};
}

void sampler_pick_scored(sampler *s, const sampling *settings, token_list history,
                         sampler_state *state, const float *logits, uint32_t n_top, sampled *out) {
    memcpy(s->copy, logits, s->n_tokens * sizeof *logits);
    *out = (sampled){.chosen.token = sampler_pick(s, settings, history, state, s->copy)};
    if (settings->scores_last) {
        score_draw(&s->drawn_from, n_top, out);
        return;
    }
    uint32_t found = logits_top(logits, s->n_tokens, MAX(n_top, 1), s->candidates);
    if (found == 0 || out->chosen.token == NO_TOKEN)
        return;
    float highest = s->candidates[0].logit;
    float log_mass = logf(logits_mass(logits, s->n_tokens, highest, 1));
    out->chosen = score(logits, out->chosen.token, highest, log_mass);
    out->n_top = MIN(found, n_top);
    for (uint32_t i = 0; i < out->n_top; i++)
        out->top[i] = score(logits, s->candidates[i].token, highest, log_mass);
}
