#include "doctor/card_json.h"

#include <stdio.h>

static const char *maker_of(const card_info *c) {
    switch (c->vendor) {
    case PCI_VENDOR_AMD:
        return "AMD";
    case PCI_VENDOR_NVIDIA:
        return "NVIDIA";
    case PCI_VENDOR_INTEL:
        return "Intel";
    default:
        return "other";
    }
}

json_t *card_json(const card_info *c) {
    char id[24];
    snprintf(id, sizeof id, "%04x:%04x", c->vendor, c->product);
    json_t *entry = json_pack("{s:s, s:s, s:s, s:s*}", "address", c->pci_address, "maker",
                              maker_of(c), "id", id, "driver", c->driver[0] ? c->driver : NULL);
    if (c->chip[0])
        json_object_update_new(entry, json_pack("{s:s, s:b, s:i}", "chip", c->chip, "apu", c->apu,
                                                "compute_units", (int)c->compute_units));
    if (c->vram.total_bytes || c->gtt.total_bytes)
        json_object_update_new(entry, json_pack("{s:I, s:I, s:I, s:I}", "vram_total_bytes",
                                                (json_int_t)c->vram.total_bytes, "vram_used_bytes",
                                                (json_int_t)c->vram.used_bytes, "gtt_total_bytes",
                                                (json_int_t)c->gtt.total_bytes, "gtt_used_bytes",
                                                (json_int_t)c->gtt.used_bytes));
    if (c->busy_percent >= 0)
        json_object_set_new(entry, "busy_percent", json_integer(c->busy_percent));
    return entry;
}
