#version 460
// Chooses each token's experts. One workgroup a token: every expert counts those that beat it.
#include "common.glsl"

ARGUMENTS(route_args);

shared float scores[MAX_MATRICES];
shared uint keys[MAX_MATRICES], chosen[MAX_CHOICES];

// Orders as the number does. Unlike that, it also gives NaN a place, so every rank is taken.
uint key_of(float value) {
    uint bits = floatBitsToUint(value);
    return bits > 0x80000000u ? ~bits : bits | 0x80000000u;
}

// A thread's experts wait in `scores` and `keys`, so that memory is asked only once.
void load_logits(floats logits) {
    for (uint e = thread_index(); e < a.experts; e += THREADS) {
        scores[e] = logits.at[e];
        keys[e] = optional_word(a.bias, e, 0u);
    }
}

void find_scores() {
    float peak = LOWEST, total = 0;
    if (a.sigmoid == 0) {
        for (uint e = thread_index(); e < a.experts; e += THREADS)
            peak = max(peak, scores[e]);
        peak = workgroup_max(peak);
        for (uint e = thread_index(); e < a.experts; e += THREADS)
            total += exp(scores[e] - peak);
        total = workgroup_sum(total);
    }
    for (uint e = thread_index(); e < ceil_div(a.experts, 16) * 16; e += THREADS) {
        scores[e] = a.sigmoid != 0 ? sigmoid(scores[e]) : exp(scores[e] - peak) / total;
        keys[e] = e < a.experts ? key_of(scores[e] + uintBitsToFloat(keys[e])) : 0;
    }
}

uint rank_of(uint e) {
    uint key = keys[e], rank = 0;
    for (uint first = 0; first < a.experts && rank < a.used; first += 16) {
        UNROLL
        for (uint i = 0; i < 16; i++)
            rank += uint(first + i < e ? keys[first + i] >= key : keys[first + i] > key);
    }
    return rank;
}

void main() {
    uint token = gl_WorkGroupID.x, place = thread_index(), n_tokens = COUNT_OF(a);
    load_logits(floats(a.logits + token * a.experts * 4));
    if (token >= n_tokens)
        return;
    find_scores();
    barrier();
    for (uint e = thread_index(); e < a.experts; e += THREADS) {
        uint rank = rank_of(e);
        if (rank < a.used)
            chosen[rank] = e;
    }
    barrier();
    float weight = place < a.used ? scores[chosen[place]] : 0;
    if (a.renormalise != 0)
        weight /= max(workgroup_sum(weight), a.min_sum);
    if (place < a.used) {
        out_words(a.choices).at[token * a.used + place] = chosen[place];
        out_floats(a.weights).at[token * a.used + place] = weight * a.scale;
    }
}
