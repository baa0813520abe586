#include "backend/leaders.h"

#include <math.h>

void find_leaders(const float *logits, uint32_t n, row_leaders *out) {
    for (uint32_t rank = 0; rank < LEADER_RANKS; rank++) {
        for (uint32_t column = 0; column < LEADER_COLUMNS; column++)
            out->ranks[rank][column] = (leader){-INFINITY, NO_LEADER};
    }
    for (uint32_t token = 0; token < n; token++) {
        uint32_t column = token % LEADER_COLUMNS, rank = LEADER_RANKS;
        for (; rank > 0 && logits[token] > out->ranks[rank - 1][column].logit; rank--) {
            if (rank < LEADER_RANKS)
                out->ranks[rank][column] = out->ranks[rank - 1][column];
        }
        if (rank < LEADER_RANKS)
            out->ranks[rank][column] = (leader){logits[token], token};
    }
}

static leader best_of_rank(const leader *rank) {
    leader best = rank[0];
    for (const leader *l = rank + 1; l < rank + LEADER_COLUMNS; l++) {
        if (l->logit > best.logit || (l->logit == best.logit && l->token < best.token))
            best = *l;
    }
    return best;
}

leader first_leader(const row_leaders *l) {
    return best_of_rank(l->ranks[0]);
}

float leaders_floor(const row_leaders *l) {
    return best_of_rank(l->ranks[LEADER_RANKS - 1]).logit;
}
