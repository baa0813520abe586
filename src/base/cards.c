#include "base/cards.h"

#include "base/sysfs.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PCI_DEVICES "sys/bus/pci/devices"
#define KFD_NODES "sys/devices/virtual/kfd/kfd/topology/nodes"

enum { PCI_CLASS_DISPLAY = 0x03, PCI_CLASS_ACCELERATOR = 0x12 };

static uint32_t read_hex(const char *folder, const char *name) {
    char line[SYSFS_LINE_BYTES];
    const char *text = sysfs_field(folder, name, "", line);
    return text ? (uint32_t)strtoul(text, NULL, 16) : 0;
}

/* Only an ioctl has the driver's own flag, so this goes by the chip. */
static bool is_apu(const char *chip) {
    static const char *const prefixes[] = {"gfx902",  "gfx909",  "gfx90c",  "gfx1013", "gfx1033",
                                           "gfx1035", "gfx1036", "gfx1037", "gfx1103", "gfx115"};
    for (size_t i = 0; i < COUNT(prefixes); i++) {
        if (strncmp(chip, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    }
    return false;
}

static uint32_t property(const char *node, const char *key) {
    return (uint32_t)sysfs_count(node, "properties", key);
}

static void match_kfd_node(void *data, const char *nodes, const char *name) {
    card_info *c = data;
    char node[PATH_MAX];
    snprintf(node, sizeof node, "%s/%s", nodes, name);
    uint32_t simds = property(node, "simd_count "), at = property(node, "location_id ");
    char address[32];
    snprintf(address, sizeof address, "%04x:%02x:%02x.%x", property(node, "domain "), at >> 8,
             (at >> 3) & 31, at & 7);
    if (!simds || strcmp(address, c->pci_address) != 0)
        return;
    uint32_t target = property(node, "gfx_target_version ");
    uint32_t simds_per_unit = property(node, "simd_per_cu ");
    if (target)
        snprintf(c->chip, sizeof c->chip, "gfx%u%x%x", target / 10000, target / 100 % 100,
                 target % 100);
    c->apu = is_apu(c->chip) || property(node, "cpu_cores_count ") > 0;
    c->kfd_id = (uint32_t)sysfs_count(node, "gpu_id", "");
    c->compute_units = simds / MAX(simds_per_unit, 1);
}

static void match_render_node(void *data, const char *folder, const char *name) {
    (void)folder;
    card_info *c = data;
    if (strncmp(name, "renderD", strlen("renderD")) == 0)
        snprintf(c->render_node, sizeof c->render_node, "%s", name);
}

static bool read_card(const char *address, card_info *c) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/" PCI_DEVICES "/%s", sysfs_root(), address);
    uint32_t kind = read_hex(folder, "class") >> 16;
    if (kind != PCI_CLASS_DISPLAY && kind != PCI_CLASS_ACCELERATOR)
        return false;
    uint64_t busy = sysfs_number(folder, "gpu_busy_percent", "");
    *c = (card_info){
        .vendor = read_hex(folder, "vendor"),
        .product = read_hex(folder, "device"),
        .vram = {sysfs_count(folder, "mem_info_vram_total", ""),
                 sysfs_count(folder, "mem_info_vram_used", "")},
        .gtt = {sysfs_count(folder, "mem_info_gtt_total", ""),
                sysfs_count(folder, "mem_info_gtt_used", "")},
        .busy_percent = busy <= 100 ? (int)busy : -1,
    };
    char line[SYSFS_LINE_BYTES];
    const char *driver = sysfs_field(folder, "uevent", "DRIVER=", line);
    snprintf(c->driver, sizeof c->driver, "%s", driver ? driver : "");
    snprintf(c->pci_address, sizeof c->pci_address, "%s", address);
    sysfs_each(folder, "drm", match_render_node, c);
    if (c->vendor == PCI_VENDOR_AMD)
        sysfs_each(sysfs_root(), KFD_NODES, match_kfd_node, c);
    return true;
}

typedef struct {
    card_info *cards;
    size_t count;
} listing;

static void add_card(void *data, const char *folder, const char *address) {
    (void)folder;
    listing *list = data;
    if (list->count < MAX_CARDS && read_card(address, &list->cards[list->count]))
        list->count++;
}

size_t cards_list(card_info cards[MAX_CARDS]) {
    listing list = {cards, 0};
    sysfs_each(sysfs_root(), PCI_DEVICES, add_card, &list);
    return list.count;
}

bool card_at(const char *pci_address, card_info *out) {
    char address[sizeof out->pci_address] = "";
    for (size_t i = 0; pci_address[i] && i + 1 < sizeof address; i++)
        address[i] = (char)tolower((unsigned char)pci_address[i]);
    return read_card(address, out);
}

card_limits card_limits_read(void) {
    /* Beside AMD's own module, the kernel's may be loaded for another maker's GPU. */
    static const char *const modules[] = {"amdttm", "ttm"};
    uint64_t gttsize_mib = sysfs_count(sysfs_root(), "sys/module/amdgpu/parameters/gttsize", "");
    card_limits limits = {
        .page_bytes = (uint64_t)getpagesize(),
        .gttsize_bytes = sat_mul(gttsize_mib, MIB),
    };
    for (size_t i = 0; i < COUNT(modules) && !limits.module; i++) {
        char name[64];
        snprintf(name, sizeof name, "sys/module/%s/parameters/pages_limit", modules[i]);
        uint64_t pages = sysfs_number(sysfs_root(), name, "");
        if (pages != SYSFS_UNKNOWN) {
            limits.module = modules[i];
            limits.limit_bytes = sat_mul(pages, limits.page_bytes);
        }
    }
    return limits;
}
