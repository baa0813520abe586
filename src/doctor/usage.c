#include "doctor/usage.h"

#include "base/card_use.h"
#include "base/host.h"
#include "base/sysfs.h"
#include "doctor/card_json.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* A plan is a file in memory that its process holds open. So it cannot go stale, needs no folder,
 * and is shown to just those who may see the process's use of GPUs. */
#define PLAN_FILE "keel-plan"
#define PLAN_LINK "memfd:" PLAN_FILE " (deleted)"
#define MAX_PLAN_BYTES (32 * KIB)

static int published = -1;

void usage_withdraw(void) {
    if (published >= 0)
        close(published);
    published = -1;
}

void usage_publish(const json_t *plan) {
    usage_withdraw();
    published = memfd_create(PLAN_FILE, MFD_CLOEXEC);
    if (published >= 0)
        json_dumpfd(plan, published, JSON_COMPACT);
}

typedef struct {
    card_info cards[MAX_CARDS];
    size_t n_cards;
    json_t *processes;
    int unreadable;
} sample;

static void read_plan(void *data, const char *folder, const char *name) {
    json_t **plan = data;
    char path[PATH_MAX], target[PATH_MAX] = "";
    snprintf(path, sizeof path, "%s/%s", folder, name);
    if (readlink(path, target, sizeof target - 1) < 0 || strcmp(basename(target), PLAN_LINK) != 0)
        return;
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return;
    char text[MAX_PLAN_BYTES];
    ssize_t length = read(fd, text, sizeof text);
    close(fd);
    json_error_t error;
    *plan = length > 0 ? json_load((str){text, (size_t)length}, 0, &error) : NULL;
}

/* The kernel cuts names short, even within a character. */
static json_t *process_name(const char *process) {
    char line[SYSFS_LINE_BYTES];
    const char *name = sysfs_field(process, "comm", "", line);
    str whole = str_from(name ? name : "");
    while (!is_utf8(whole))
        whole.length--;
    return json_stringn(whole.data, whole.length);
}

static void add_process(void *data, const char *folder, const char *name) {
    sample *s = data;
    uint64_t pid = sysfs_parse(name);
    if (pid > INT_MAX)
        return;
    char process[PATH_MAX];
    snprintf(process, sizeof process, "%s/%s", folder, name);
    uint64_t host_bytes = sat_mul(sysfs_count(process, "status", "VmRSS:"), KIB);
    card_use use[MAX_CARDS];
    /* The kernel's own threads have no memory, and are no loss. */
    if (!card_use_read((int)pid, s->cards, s->n_cards, use) && host_bytes)
        s->unreadable++;
    json_t *plan = NULL, *gpus = NULL;
    sysfs_each(process, "fd", read_plan, (void *)&plan);
    for (size_t i = 0; i < s->n_cards; i++) {
        if (!use[i].open)
            continue;
        gpus = gpus ? gpus : json_array();
        json_array_append_new(gpus, json_pack("{s:s, s:I, s:I}", "address", s->cards[i].pci_address,
                                              "vram_bytes", (json_int_t)use[i].vram_bytes,
                                              "gtt_bytes", (json_int_t)use[i].gtt_bytes));
    }
    if (gpus || plan)
        json_array_append_new(
            s->processes, json_pack("{s:I, s:o, s:I, s:o, s:o*}", "pid", (json_int_t)pid, "name",
                                    process_name(process), "host_bytes", (json_int_t)host_bytes,
                                    "gpus", gpus ? gpus : json_array(), "plan", plan));
}

static double gpu_bytes(const json_t *process) {
    const json_t *gpus = json_object_get(process, "gpus");
    double sum = 0;
    for (size_t i = 0; i < json_array_size(gpus); i++) {
        sum += json_number_value(json_object_get(json_array_get(gpus, i), "vram_bytes"));
        sum += json_number_value(json_object_get(json_array_get(gpus, i), "gtt_bytes"));
    }
    return sum;
}

/* keel first, so that a short window shows it, and then the largest. */
static bool comes_before(const json_t *a, const json_t *b) {
    bool a_is_keel = json_object_get(a, "plan"), b_is_keel = json_object_get(b, "plan");
    return a_is_keel != b_is_keel ? a_is_keel : gpu_bytes(a) > gpu_bytes(b);
}

static json_t *sorted(const json_t *processes) {
    json_t *list = json_array();
    for (size_t i = 0; i < json_array_size(processes); i++) {
        json_t *process = json_array_get(processes, i);
        size_t at = json_array_size(list);
        while (at > 0 && comes_before(process, json_array_get(list, at - 1)))
            at--;
        json_array_insert(list, at, process);
    }
    return list;
}

json_t *usage_sample(void) {
    sample s = {.processes = json_array()};
    s.n_cards = cards_list(s.cards);
    json_t *gpus = json_array();
    for (size_t i = 0; i < s.n_cards; i++)
        json_array_append_new(gpus, card_json(&s.cards[i]));
    sysfs_each(sysfs_root(), "proc", add_process, &s);
    uint64_t total = host_total_bytes(), available = host_available_bytes();
    return json_pack("{s:o, s:{s:I, s:I}, s:o, s:i}", "gpus", gpus, "host", "total_bytes",
                     (json_int_t)total, "used_bytes", (json_int_t)(total - MIN(total, available)),
                     "processes", sorted(s.processes), "unreadable", s.unreadable);
}
