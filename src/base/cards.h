/* cards.h: the machine's GPUs as the kernel describes them, with no driver library loaded. Every
 * call reads afresh under sysfs_root(), and none fails: what cannot be read is 0 or empty. */
#ifndef KEEL_BASE_CARDS_H
#define KEEL_BASE_CARDS_H

#include "base/common.h"

#define MAX_CARDS 32

enum { PCI_VENDOR_AMD = 0x1002, PCI_VENDOR_NVIDIA = 0x10de, PCI_VENDOR_INTEL = 0x8086 };

typedef struct {
    uint64_t total_bytes, used_bytes;
} card_pool;

typedef struct {
    char pci_address[16]; /* "0000:c5:00.0" */
    uint32_t vendor, product;
    char driver[32];      /* the kernel's, such as "amdgpu"; empty if none is bound */
    char render_node[16]; /* "renderD128" */

    /* From amdgpu. On an APU `vram` is the BIOS's carve-out. `gtt` is system memory. */
    card_pool vram, gtt;
    int busy_percent; /* -1 if the driver does not say */

    /* From the KFD topology, which is what ROCm sees. An override does not change it. */
    char chip[16]; /* "gfx1151"; empty if ROCm has no node for the card */
    bool apu;
    uint32_t kfd_id, compute_units;
} card_info;

/* Fills `cards` in the order of their addresses, and returns how many there are. */
size_t cards_list(card_info cards[MAX_CARDS]);

/* The GPU at a PCI address, written in either case; false if there is none. */
bool card_at(const char *pci_address, card_info *out);

static inline uint64_t card_pool_free(card_pool pool) {
    return pool.total_bytes - MIN(pool.total_bytes, pool.used_bytes);
}

/* The kernel's cap on the system memory that all GPUs together may hold. */
typedef struct {
    const char *module;     /* "ttm", or "amdttm" with AMD's DKMS driver; NULL without either */
    uint64_t limit_bytes;   /* pages_limit */
    uint64_t page_bytes;    /* the unit of pages_limit */
    uint64_t gttsize_bytes; /* amdgpu.gttsize, which sets the size of GTT instead; 0 if unset */
} card_limits;

card_limits card_limits_read(void);

#endif
