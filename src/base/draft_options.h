/* draft_options.h: what the user said about speculation. Zeros mean none of it. It is here because
 * the command line and the engine both need it. Lengths are in tokens. */
#ifndef KEEL_BASE_DRAFT_OPTIONS_H
#define KEEL_BASE_DRAFT_OPTIONS_H

#include "base/common.h"

#define MAX_DRAFT 64 /* in one draft */

typedef struct {
    bool ngrams;
    uint32_t ngram_most;
    uint32_t least_match; /* of the text's end with an earlier passage, for it to be drafted from */

    /* The network: a draft model, or MTP layers. */
    bool mtp;
    const char *path; /* of the draft model; with `mtp`, of a file that has only those layers */
    uint32_t most, least;
    float least_chance;          /* its draft ends before a token that it is less sure of */
    uint32_t gpu_layers;         /* the last ones, the head counting as one; the rest on the host */
    uint32_t host_expert_layers; /* the first ones */
} draft_options;

static inline draft_options draft_options_default(void) {
    return (draft_options){.ngram_most = 15, .least_match = 2, .most = 3, .gpu_layers = INT32_MAX};
}

#endif
