/* picking.h: the operations of vector.h that the sets with a byte shuffle share. */
#ifndef KEEL_BACKEND_CPU_ISA_PICKING_H
#define KEEL_BACKEND_CPU_ISA_PICKING_H

#include "backend/cpu/kernel/vector.h"

/* One instruction each, of the including file's width. */
INLINE vint pick_bytes(const void *sixteen, vint indexes); /* a negative index picks zero */
INLINE vint shift_down(vint v, vint counts);

/* Each lane takes the byte with its number's low bits and, for the last four groups, the byte with
 * its two high bits. */
INLINE vfloat load_k_scales(const uint8_t packed[12], uint32_t first) {
    vint number = lane_numbers() + (int32_t)first;
    vint late = (number & 4) != 0, is_min = number >= 8;
    vint early_byte = (number & 3) + (is_min & 4);
    vint late_bytes = ((number & 3) + 8) | early_byte << 8;
    vint picks = (late & late_bytes) | (~late & (early_byte | 0x8000)) | (int32_t)0x80800000;
    vint bytes = pick_bytes(packed, picks);
    vint low_mask = 63 - (late & 48);
    vint low = shift_down(bytes, late & is_min & 4);
    return to_float((low & low_mask) | (bytes >> 10 & ~low_mask));
}

INLINE vint load_fields(const void *sixteen, vint at, uint32_t bits) {
    vint pairs = pick_bytes(sixteen, (at >> 3) * 0x101 + 0x100);
    return shift_down(pairs, at & 7) & ((1 << bits) - 1);
}

#endif
