/* card_use.h: what one process holds on one GPU, by the kernel's count. */
#ifndef KEEL_BASE_CARD_USE_H
#define KEEL_BASE_CARD_USE_H

#include "base/cards.h"

typedef struct {
    bool open; /* the process uses the card, though it may hold nothing there */
    uint64_t vram_bytes, gtt_bytes;
} card_use;

/* Fills one entry of `use` for each card. Returns false if the process's descriptors cannot be
 * read, as another user's cannot; what ROCm holds is still filled in. */
bool card_use_read(int pid, const card_info *cards, size_t n_cards, card_use *use);

#endif
