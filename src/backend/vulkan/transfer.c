/* Moving bytes to, from and within a device. Small pieces share a submission. */
#include "backend/vulkan/context.h"

#include <string.h>

#define ZEROED_AT_ONCE (256 * MIB) /* few enough for any GPU's watchdog */

status vulkan_zero(vulkan_device *dev, uint32_t block, uint64_t bytes, diag *d) {
    for (uint64_t at = 0; at < bytes; at += ZEROED_AT_ONCE) {
        vulkan_slot *slot;
        TRY(vulkan_claim(dev, 0, &slot, NULL, d));
        dev->vk.CmdFillBuffer(slot->commands, dev->blocks[block].buffer, at,
                              MIN(bytes - at, ZEROED_AT_ONCE), 0);
        TRY(vulkan_flush(dev, NULL, d));
    }
    return OK;
}

status vulkan_copy(device *base, address to, address from, uint64_t bytes, diag *d) {
    vulkan_device *dev = vulkan_of(base);
    if (bytes == 0)
        return OK;
    vulkan_slot *slot;
    TRY(vulkan_claim(dev, 0, &slot, NULL, d));
    dev->vk.CmdCopyBuffer(slot->commands, dev->blocks[from.block].buffer,
                          dev->blocks[to.block].buffer, 1,
                          &(VkBufferCopy){from.offset, to.offset, bytes});
    return OK;
}

status vulkan_upload_piece(vulkan_device *dev, address to, byte_source from, uint64_t offset,
                           uint64_t bytes, diag *d) {
    vulkan_slot *slot;
    uint64_t staged;
    TRY(vulkan_claim(dev, bytes, &slot, &staged, d));
    TRY(from.read(from.context, offset, (char *)slot->staging.mapped + staged, bytes, d));
    dev->vk.CmdCopyBuffer(slot->commands, slot->staging.buffer, dev->blocks[to.block].buffer, 1,
                          &(VkBufferCopy){staged, to.offset, bytes});
    return OK;
}

status vulkan_upload(device *base, address to, byte_source from, uint64_t bytes, diag *d) {
    for (uint64_t at = 0; at < bytes; at += VULKAN_SLOT_BYTES)
        TRY(vulkan_upload_piece(vulkan_of(base), (address){to.block, to.offset + at}, from, at,
                                MIN(bytes - at, VULKAN_SLOT_BYTES), d));
    return OK;
}

/* Downloads that are recorded in one slot, and where their bytes go from there. */
typedef struct {
    struct {
        const void *staged;
        void *host;
        uint64_t bytes;
    } all[VULKAN_SLOT_COMMANDS];
    uint32_t count;
} arrivals;

static status collect(vulkan_device *dev, arrivals *due, diag *d) {
    TRY(vulkan_wait(dev, d));
    for (uint32_t i = 0; i < due->count; i++)
        memcpy(due->all[i].host, due->all[i].staged, due->all[i].bytes);
    due->count = 0;
    return OK;
}

static status send_for(vulkan_device *dev, device_piece piece, arrivals *due, diag *d) {
    if (due->count == VULKAN_SLOT_COMMANDS ||
        (due->count > 0 && !vulkan_has_room(dev, piece.bytes)))
        TRY(collect(dev, due, d));
    vulkan_slot *slot;
    uint64_t staged;
    TRY(vulkan_claim(dev, piece.bytes, &slot, &staged, d));
    dev->vk.CmdCopyBuffer(slot->commands, dev->blocks[piece.at.block].buffer, slot->staging.buffer,
                          1, &(VkBufferCopy){piece.at.offset, staged, piece.bytes});
    due->all[due->count].staged = (char *)slot->staging.mapped + staged;
    due->all[due->count].host = piece.host;
    due->all[due->count++].bytes = piece.bytes;
    return OK;
}

status vulkan_gather_pieces(device *base, const device_piece *pieces, size_t n, diag *d) {
    arrivals due = {.count = 0};
    for (const device_piece *p = pieces; p < pieces + n; p++) {
        for (uint64_t at = 0; at < p->bytes; at += VULKAN_SLOT_BYTES) {
            device_piece part = {{p->at.block, p->at.offset + at},
                                 (char *)p->host + at,
                                 MIN(p->bytes - at, VULKAN_SLOT_BYTES)};
            TRY(send_for(vulkan_of(base), part, &due, d));
        }
    }
    return collect(vulkan_of(base), &due, d);
}

status vulkan_download(device *base, void *out, address from, uint64_t bytes, diag *d) {
    return vulkan_gather_pieces(base, &(device_piece){from, out, bytes}, 1, d);
}
