/* leaders.h: the highest logits of a row, found on the device, so that the rest need not travel.
 *
 * Tokens are dealt into columns, token % LEADER_COLUMNS, and each column keeps its highest few. So
 * every logit above the highest of the last rank is among them. That covers the 40 highest of a row
 * about 99 times in 100. Freestanding, since GPU kernels include it too. */
#ifndef KEEL_BACKEND_LEADERS_H
#define KEEL_BACKEND_LEADERS_H

#include <stdint.h>

#define LEADER_COLUMNS 1024u
#define LEADER_RANKS 3u
#define LEADER_ROWS 32u /* that a device finds at once */
#define NO_LEADER 0xffffffffu

/* Of equal logits the lower token leads. NaN and minus infinity never do; a place that stays empty
 * has minus infinity and NO_LEADER. */
typedef struct {
    float logit;
    uint32_t token;
} leader;

typedef struct {
    leader ranks[LEADER_RANKS][LEADER_COLUMNS];
} row_leaders;

/* What a device is to find. */
void find_leaders(const float *logits, uint32_t n, row_leaders *out);

leader first_leader(const row_leaders *l);

/* Every logit above this is a leader. */
float leaders_floor(const row_leaders *l);

#endif
