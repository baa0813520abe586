#include "base/card_use.h"

#include "base/sysfs.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#define GPU_NODES "/dev/dri/"
#define MAX_CLIENTS 64

typedef struct {
    const card_info *cards;
    size_t n_cards;
    card_use *use;
    uint64_t clients[MAX_CLIENTS];
    size_t n_clients;
    char fdinfo[PATH_MAX];
} tally;

/* A number of bytes, KiB or MiB. */
static uint64_t read_size(const char *folder, const char *name, const char *key) {
    char line[SYSFS_LINE_BYTES];
    const char *text = sysfs_field(folder, name, key, line);
    uint64_t number = sysfs_parse(text);
    if (!text || number == SYSFS_UNKNOWN)
        return 0;
    uint64_t unit = strstr(text, "MiB") ? MIB : 1;
    return sat_mul(number, strstr(text, "KiB") ? KIB : unit);
}

/* Older kernels have only the second name. */
static uint64_t read_pool(const char *folder, const char *name, const char *key,
                          const char *old_key) {
    uint64_t bytes = read_size(folder, name, key);
    return bytes ? bytes : read_size(folder, name, old_key);
}

/* Descriptors made by dup() show the same client's memory. Older kernels number each card's. */
static bool is_new_client(tally *t, size_t card, uint64_t id) {
    uint64_t client = sat_add(sat_mul(id, MAX_CARDS), card);
    for (size_t i = 0; i < t->n_clients; i++) {
        if (t->clients[i] == client)
            return false;
    }
    if (client != SYSFS_UNKNOWN && t->n_clients < MAX_CLIENTS)
        t->clients[t->n_clients++] = client;
    return true;
}

/* Far cheaper than reading each descriptor's file. */
static bool is_gpu_node(const char *links, const char *name) {
    char path[PATH_MAX], start[sizeof GPU_NODES] = "";
    snprintf(path, sizeof path, "%s/%s", links, name);
    return readlink(path, start, sizeof start - 1) > 0 && strcmp(start, GPU_NODES) == 0;
}

static void add_descriptor(void *data, const char *links, const char *name) {
    tally *t = data;
    if (!is_gpu_node(links, name))
        return;
    const char *folder = t->fdinfo;
    char line[SYSFS_LINE_BYTES];
    const char *address = sysfs_field(folder, name, "drm-pdev:", line);
    for (size_t i = 0; address && i < t->n_cards; i++) {
        if (strcmp(address, t->cards[i].pci_address) != 0 ||
            !is_new_client(t, i, sysfs_number(folder, name, "drm-client-id:")))
            continue;
        card_use *use = &t->use[i];
        use->open = true;
        use->vram_bytes += read_pool(folder, name, "drm-resident-vram", "drm-memory-vram");
        use->gtt_bytes += read_pool(folder, name, "drm-resident-gtt", "drm-memory-gtt");
    }
}

/* Some kernels leave ROCm's memory out of the descriptors, and others count it in both places.
 * KFD calls it VRAM even where an APU puts it in GTT. */
static void add_rocm(int pid, const card_info *c, card_use *use) {
    char name[96];
    snprintf(name, sizeof name, "sys/class/kfd/kfd/proc/%d/vram_%u", pid, c->kfd_id);
    uint64_t bytes = sysfs_number(sysfs_root(), name, "");
    if (bytes == SYSFS_UNKNOWN)
        return;
    use->open = true;
    uint64_t counted = sat_add(use->vram_bytes, use->gtt_bytes);
    bool in_gtt = c->apu && c->vram.total_bytes < c->gtt.total_bytes;
    *(in_gtt ? &use->gtt_bytes : &use->vram_bytes) += bytes - MIN(bytes, counted);
}

bool card_use_read(int pid, const card_info *cards, size_t n_cards, card_use *use) {
    memset(use, 0, n_cards * sizeof *use);
    tally t = {.cards = cards, .n_cards = n_cards, .use = use};
    char name[64];
    snprintf(name, sizeof name, "proc/%d/fd", pid);
    snprintf(t.fdinfo, sizeof t.fdinfo, "%s/%sinfo", sysfs_root(), name);
    bool readable = sysfs_each(sysfs_root(), name, add_descriptor, &t);
    for (size_t i = 0; i < n_cards; i++)
        add_rocm(pid, &cards[i], &use[i]);
    return readable;
}
