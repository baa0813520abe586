/* apu.h: the setting that bounds how much of the machine's memory an AMD APU may use, and how to
 * raise it. Everything here is pure. */
#ifndef KEEL_BACKEND_APU_H
#define KEEL_BACKEND_APU_H

#include "base/common.h"

typedef enum {
    APU_NONE,      /* not an APU, or the kernel does not describe it */
    APU_GTT,       /* system memory, which the kernel's parameters cap */
    APU_CARVE_OUT, /* what the firmware set aside */
} apu_pool;

typedef struct {
    apu_pool pool;
    uint64_t limit_bytes; /* of that pool */
    uint64_t free_bytes;  /* all that the device could take if nothing else bounded it */
    uint64_t gtt_bytes;   /* the size of GTT */
    uint64_t ttm_bytes;   /* the cap on all GPUs' system memory; 0 if unknown */
    uint64_t page_bytes;  /* that cap's unit */
    const char *module;   /* whose parameter it is; a literal */
    bool gtt_follows_ttm; /* raising the cap raises the size of GTT too */
} apu_limit;

#define APU_ADVICE_BYTES 224

/* Writes what to change so that GTT holds `bytes`, as a clause that starts with a verb. */
void apu_gtt_advice(const apu_limit *limit, uint64_t bytes, char out[APU_ADVICE_BYTES]);

/* Writes what to change so that the device can take `need_bytes`, as a clause that starts with a
 * verb. False, and no text, if this limit is not in the way. */
bool apu_limit_advice(const apu_limit *limit, uint64_t need_bytes, char out[APU_ADVICE_BYTES]);

#endif
