/* Finds the leaders of backend/leaders.h. A warp takes a column, and block y is the row. */
#include "backend/gpu/kernels/lanes.h"

#define LOADS 8u /* that a lane has in flight */
#define NONE ((leader){-__builtin_inff(), NO_LEADER})

/* Tokens come in rising order, so an equal one stays behind. */
INLINE void admit(leader *mine, leader newcomer) {
    bool placed = false;
    UNROLL
    for (uint32_t rank = 0; rank < LEADER_RANKS; rank++) {
        placed |= newcomer.logit > mine[rank].logit;
        leader displaced = mine[rank];
        mine[rank] = placed ? newcomer : displaced;
        newcomer = placed ? displaced : newcomer;
    }
}

INLINE leader best_of_warp(leader best) {
    UNROLL
    for (uint32_t mask = 1; mask < WARP; mask *= 2) {
        leader other = {shuffle_xor(best.logit, mask), shuffle_xor_bits(best.token, mask)};
        if (other.logit > best.logit || (other.logit == best.logit && other.token < best.token))
            best = other;
    }
    return best;
}

KERNEL(leaders, ROW_THREADS, 1, leaders_args) {
    const float *logits = a.logits + (size_t)block_y() * a.width;
    uint32_t column = block_x() * (ROW_THREADS / WARP) + warp_index();
    uint32_t stride = WARP * LEADER_COLUMNS;
    leader mine[LEADER_RANKS] = {NONE, NONE, NONE};
    for (uint32_t at = column + lane_index() * LEADER_COLUMNS; at < a.width; at += LOADS * stride) {
        float loaded[LOADS];
        UNROLL
        for (uint32_t i = 0; i < LOADS; i++)
            loaded[i] = logits[least(at + i * stride, a.width - 1)];
        UNROLL
        for (uint32_t i = 0; i < LOADS; i++)
            admit(mine, at + i * stride < a.width ? (leader){loaded[i], at + i * stride} : NONE);
    }
    UNROLL
    for (uint32_t rank = 0; rank < LEADER_RANKS; rank++) {
        leader best = best_of_warp(mine[0]);
        if (lane_index() == 0)
            a.out[block_y()].ranks[rank][column] = best;
        if (best.token == mine[0].token) {
            mine[0] = mine[1];
            mine[1] = mine[2];
            mine[2] = NONE;
        }
    }
}
