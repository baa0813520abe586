#version 460
// Finds the leaders of backend/leaders.h. A warp takes a column, and workgroup y is the row.
#include "common.glsl"

ARGUMENTS(leaders_args);

const uint COLUMNS = 1024, RANKS = 3, LOADS = 8;

// A leader is its logit's bits and its token.
const uvec2 NONE = uvec2(0xff800000u, 0xffffffffu);
uvec2 mine[RANKS] = {NONE, NONE, NONE};

// Orders as the number does, with one zero. Drivers may assume that no float is infinite.
int order_of(uvec2 leader) {
    int size = int(leader.x & 0x7fffffffu);
    return int(leader.x) < 0 ? -size : size;
}

// Tokens come in rising order, so an equal one stays behind.
void admit(uvec2 newcomer) {
    if ((newcomer.x & 0x7fffffffu) > 0x7f800000u || newcomer.y >= a.width)
        newcomer = NONE;
    bool placed = false;
    UNROLL
    for (uint rank = 0; rank < RANKS; rank++) {
        placed = placed || order_of(newcomer) > order_of(mine[rank]);
        uvec2 displaced = mine[rank];
        mine[rank] = placed ? newcomer : displaced;
        newcomer = placed ? displaced : newcomer;
    }
}

uvec2 best_of_warp(uvec2 best) {
    UNROLL
    for (uint mask = 1; mask < LANES; mask *= 2) {
        uvec2 other = subgroupShuffleXor(best, mask);
        bool tied = order_of(other) == order_of(best);
        if (tied ? other.y < best.y : order_of(other) > order_of(best))
            best = other;
    }
    return best;
}

void main() {
    words logits = words(a.logits + uint64_t(gl_WorkGroupID.y) * a.width * 4);
    uint column = (gl_WorkGroupID.x * THREADS + thread_index()) / LANES;
    uint lane = thread_index() % LANES, stride = LANES * COLUMNS;
    for (uint at = column + lane * COLUMNS; at < a.width; at += LOADS * stride) {
        uint loaded[LOADS];
        UNROLL
        for (uint i = 0; i < LOADS; i++)
            loaded[i] = logits.at[min(at + i * stride, a.width - 1)];
        UNROLL
        for (uint i = 0; i < LOADS; i++)
            admit(uvec2(loaded[i], at + i * stride));
    }
    UNROLL
    for (uint rank = 0; rank < RANKS; rank++) {
        uvec2 best = best_of_warp(mine[0]);
        if (lane == 0)
            out_word_pairs(a.leaders).at[(gl_WorkGroupID.y * RANKS + rank) * COLUMNS + column] =
                best;
        if (best.y == mine[0].y)
            mine = uvec2[](mine[1], mine[2], NONE);
    }
}
