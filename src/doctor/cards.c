/* The system, its GPUs and their memory, as the kernel describes them. */
#include "doctor/exam.h"

#include "backend/budget.h"
#include "backend/trial.h"
#include "base/child.h"
#include "base/host.h"
#include "base/sysfs.h"
#include "doctor/card_json.h"

#include <sys/utsname.h>

#define SYSTEM_BYTES (8 * GIB) /* what advice leaves to the rest of the system, at most */

void examine_system(exam *e) {
    char line[SYSFS_LINE_BYTES], kernel_line[SYSFS_LINE_BYTES], cpu[128];
    const char *name = sysfs_field(sysfs_root(), "etc/os-release", "PRETTY_NAME=", line);
    const char *kernel = sysfs_field(sysfs_root(), "proc/sys/kernel/osrelease", "", kernel_line);
    name = name ? name + (name[0] == '"') : "Linux";
    struct utsname machine = {0};
    uname(&machine);
    host_cpu_name(cpu, sizeof cpu);
    exam_add(e, "system",
             json_pack("{s:o, s:o, s:o, s:o, s:i, s:I, s:I}", "name",
                       exam_text(e, "%.*s", (int)strcspn(name, "\""), name), "kernel",
                       exam_text(e, "%s", kernel ? kernel : machine.release), "architecture",
                       exam_text(e, "%s", machine.machine), "cpu", exam_text(e, "%s", cpu), "cores",
                       (int)host_cores(), "memory_total_bytes", exam_number(host_total_bytes()),
                       "memory_available_bytes", exam_number(host_available_bytes())));
}

static void judge_driver(exam *e, const card_info *c) {
    bool is_amd = c->vendor == PCI_VENDOR_AMD;
    if (!is_amd && c->vendor != PCI_VENDOR_NVIDIA)
        return;
    if (!c->driver[0])
        exam_problem(e, "no-kernel-driver", "the GPU at %s has no kernel driver; %s",
                     c->pci_address,
                     is_amd ? "take nomodeset off the kernel's command line, install AMD's "
                              "firmware or a newer kernel, and see dmesg"
                            : "install NVIDIA's driver");
    else if (strcmp(c->driver, "vfio-pci") == 0)
        exam_note(e, "other-kernel-driver",
                  "the GPU at %s is set aside for a virtual machine; run keel there, or unbind it "
                  "from vfio-pci",
                  c->pci_address);
    else if (strcmp(c->driver, "radeon") == 0)
        exam_problem(e, "other-kernel-driver",
                     "the GPU at %s has the old radeon driver, which has no Vulkan; boot with "
                     "radeon.si_support=0 radeon.cik_support=0 amdgpu.si_support=1 "
                     "amdgpu.cik_support=1",
                     c->pci_address);
}

static void judge_gtt(exam *e, const card_info *c) {
    apu_limit limit = budget_gtt_limit(c);
    uint64_t ram = host_total_bytes();
    uint64_t wanted = (ram - MIN(SYSTEM_BYTES, ram / 4)) / GIB * GIB;
    if (sat_add(limit.limit_bytes, limit.limit_bytes / 8) >= wanted)
        return;
    char advice[APU_ADVICE_BYTES];
    apu_gtt_advice(&limit, wanted, advice);
    exam_note(e, "gtt-limit",
              "the GPU at %s may use only %.1f of %.1f GiB of system memory; for larger models, %s",
              c->pci_address, (double)limit.limit_bytes / GIB, (double)ram / GIB, advice);
}

static void judge_memory(exam *e, const card_info *c) {
    if (c->apu && c->vram.total_bytes < c->gtt.total_bytes) {
        exam_note(e, "weights-in-gtt",
                  "the GPU at %s keeps models in GTT, so monitors that show only VRAM miss them; "
                  "keel top shows both",
                  c->pci_address);
        judge_gtt(e, c);
    } else if (c->vram.used_bytes > c->vram.total_bytes / 4) {
        exam_note(e, "vram-in-use",
                  "other programs hold %.1f of the %.1f GiB of VRAM at %s; keel top names them",
                  (double)c->vram.used_bytes / GIB, (double)c->vram.total_bytes / GIB,
                  c->pci_address);
    }
}

/* Some of the files are answered by the GPU's firmware. */
static status list_cards(void *data, diag *d) {
    (void)d;
    exam *e = data;
    e->n_cards = cards_list(e->cards);
    return OK;
}

void examine_cards(exam *e) {
    diag d;
    if (child_call(list_cards, e, sizeof *e, trial_patience_ms(), "the kernel's driver", &d) != OK)
        exam_problem(e, "kernel-driver-stuck", "%s", d.text);
    card_limits limits = card_limits_read();
    json_t *list = exam_add(e, "gpus", json_array());
    for (const card_info *c = e->cards; c < e->cards + e->n_cards; c++) {
        json_array_append_new(list, card_json(c));
        judge_driver(e, c);
        judge_memory(e, c);
    }
    exam_add(e, "limits",
             json_pack("{s:s?, s:I, s:I}", "ttm_module", limits.module, "ttm_limit_bytes",
                       exam_number(limits.limit_bytes), "gttsize_bytes",
                       exam_number(limits.gttsize_bytes)));
}
