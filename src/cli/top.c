/* Prints the samples of doctor/usage.h, once or again and again. */
#include "base/clock.h"
#include "cli/command.h"
#include "cli/shown.h"
#include "doctor/usage.h"

#include <sys/ioctl.h>
#include <unistd.h>

#define EVICTED_SHARE 0.1 /* of the planned buffers, missing from VRAM */

typedef struct {
    arena *memory;
    const json_t *sample;
    strbuf text;
} frame;

static double gib(const json_t *object, const char *key) {
    return shown_number(object, key) / GIB;
}

static void add_gpu(frame *f, const json_t *gpu) {
    const char *address = shown_text(f->memory, gpu, "address"), *name = shown_card(f->memory, gpu);
    strbuf_printf(&f->text, "%-13s %-16s", address, name);
    if (!json_object_get(gpu, "vram_total_bytes")) {
        strbuf_printf(&f->text, " its driver gives no totals%s\n",
                      strcmp(name, "NVIDIA") == 0 ? "; see nvidia-smi" : "");
        return;
    }
    strbuf_printf(&f->text, " VRAM %6.2f of %6.2f   GTT %6.2f of %6.2f",
                  gib(gpu, "vram_used_bytes"), gib(gpu, "vram_total_bytes"),
                  gib(gpu, "gtt_used_bytes"), gib(gpu, "gtt_total_bytes"));
    if (json_object_get(gpu, "busy_percent"))
        strbuf_printf(&f->text, " %3.0f%% busy", shown_number(gpu, "busy_percent"));
    strbuf_putc(&f->text, '\n');
}

static bool is_apu(const frame *f, const json_t *use) {
    const json_t *gpus = json_object_get(f->sample, "gpus");
    for (size_t i = 0; i < json_array_size(gpus); i++) {
        const json_t *gpu = json_array_get(gpus, i);
        if (json_equal(json_object_get(gpu, "address"), json_object_get(use, "address")))
            return json_is_true(json_object_get(gpu, "apu"));
    }
    return false;
}

/* Sets the kernel's count against the weights that the plan puts on GPUs. */
static void add_verdict(frame *f, const json_t *process, double planned_weights) {
    const json_t *uses = json_object_get(process, "gpus");
    double vram = 0, gtt = 0, shared = 0;
    for (size_t i = 0; i < json_array_size(uses); i++) {
        const json_t *use = json_array_get(uses, i);
        vram += gib(use, "vram_bytes");
        *(is_apu(f, use) ? &shared : &gtt) += gib(use, "gtt_bytes");
    }
    double least = planned_weights * (1 - EVICTED_SHARE);
    if (planned_weights > 0 && shared > vram)
        strbuf_puts(&f->text,
                    "  it is in GTT, which is this GPU's own memory, though monitors that "
                    "show only VRAM miss it\n");
    else if (vram + shared < least && vram + shared + gtt >= least)
        strbuf_puts(&f->text,
                    "  the driver has moved weights from VRAM to GTT, which is slow; close "
                    "other programs, or raise --fit-target\n");
}

static void add_plan(frame *f, const json_t *process, const json_t *plan) {
    const char *model = basename(shown_text(f->memory, plan, "model"));
    double gpu_layers = shown_number(plan, "n_gpu_layers"),
           experts = shown_number(plan, "n_cpu_moe");
    strbuf_printf(&f->text, "  %s: %.0f of %.0f layers on the GPU", model, gpu_layers,
                  shown_number(plan, "n_layers"));
    if (experts > 0)
        strbuf_printf(&f->text, ", but the experts of %.0f on the CPU", experts);
    strbuf_printf(&f->text, ", context %.0f\n", shown_number(plan, "n_ctx"));
    const json_t *devices = json_object_get(plan, "devices");
    double gpu_weights = 0, gpu_cache = 0, host_cache = 0;
    for (size_t i = 0; i < json_array_size(devices); i++) {
        const json_t *device = json_array_get(devices, i);
        const char *name = shown_text(f->memory, device, "name");
        double cache = gib(device, "kv_bytes") + gib(device, "state_bytes");
        strbuf_printf(&f->text, "  plan for %-8s %6.2f = weights %.2f + cache %.2f + other %.2f\n",
                      name, gib(device, "total_bytes"), gib(device, "weights_bytes"), cache,
                      gib(device, "scratch_bytes") + gib(device, "runtime_bytes"));
        if (strchr(name, '/')) /* Another rank's memory is not this process's. */
            continue;
        bool is_host = strcmp(name, "CPU") == 0;
        gpu_weights += is_host ? 0 : gib(device, "weights_bytes");
        *(is_host ? &host_cache : &gpu_cache) += cache;
    }
    if (gpu_layers > 1 && gpu_cache == 0 && host_cache > 0)
        strbuf_puts(&f->text, "  the cache is on the host, so attention runs on the CPU; leave out "
                              "--no-kv-offload\n");
    add_verdict(f, process, gpu_weights);
}

static void add_process(frame *f, const json_t *process) {
    const json_t *uses = json_object_get(process, "gpus"), *plan = json_object_get(process, "plan");
    const char *name = shown_text(f->memory, process, "name");
    strbuf_printf(&f->text, "%-8.0f %-16s %7.2f", shown_number(process, "pid"), name,
                  gib(process, "host_bytes"));
    for (size_t i = 0; i < json_array_size(uses); i++) {
        const json_t *use = json_array_get(uses, i);
        const char *address = shown_text(f->memory, use, "address");
        if (i > 0)
            strbuf_printf(&f->text, "\n%33s", "");
        strbuf_printf(&f->text, " %7.2f %7.2f  %s", gib(use, "vram_bytes"), gib(use, "gtt_bytes"),
                      address);
    }
    strbuf_putc(&f->text, '\n');
    if (plan)
        add_plan(f, process, plan);
}

static void add_all(frame *f) {
    const json_t *gpus = json_object_get(f->sample, "gpus");
    const json_t *host = json_object_get(f->sample, "host");
    const json_t *processes = json_object_get(f->sample, "processes");
    strbuf_puts(&f->text, "GiB in use\n");
    for (size_t i = 0; i < json_array_size(gpus); i++)
        add_gpu(f, json_array_get(gpus, i));
    strbuf_printf(&f->text, "%-30s RAM  %6.2f of %6.2f\n\n", "host", gib(host, "used_bytes"),
                  gib(host, "total_bytes"));
    strbuf_printf(&f->text, "%-8s %-16s %7s %7s %7s  %s\n", "PID", "PROGRAM", "RAM", "VRAM", "GTT",
                  "GPU");
    for (size_t i = 0; i < json_array_size(processes); i++)
        add_process(f, json_array_get(processes, i));
    if (shown_number(f->sample, "unreadable") > 0)
        strbuf_printf(&f->text,
                      "\n%.0f processes of other users are not counted; sudo shows them\n",
                      shown_number(f->sample, "unreadable"));
}

/* Overwrites the last frame, since clearing first would flicker. The terminal's modes are left
 * alone, so a signal needs no tidying up. */
static void draw(const char *text) {
    struct winsize window = {0};
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0 || !window.ws_row || !window.ws_col)
        window = (struct winsize){.ws_row = 24, .ws_col = 80};
    fputs("\033[H", stdout);
    for (size_t rows = 0; *text; text += *text == '\n') {
        size_t length = strcspn(text, "\n");
        rows += length / window.ws_col + 1;
        if (rows >= window.ws_row)
            break;
        printf("%.*s\033[K\n", (int)length, text);
        text += length;
    }
    fputs("\033[J", stdout);
}

static status show(const settings *s, bool live, diag *d) {
    frame f = {s->memory, usage_sample(), {.memory = s->memory}};
    if (!s->json)
        add_all(&f);
    if (s->memory->exhausted)
        return fail(d, ERR_MEMORY, "too many processes use GPUs to list them; end some");
    if (s->json) {
        json_dumpf(f.sample, stdout, JSON_INDENT(2));
        putchar('\n');
    } else if (live) {
        draw(f.text.data);
    } else {
        fputs(f.text.data, stdout);
    }
    return OK;
}

static status top(settings *s, diag *d) {
    if (s->operands.count)
        return fail(d, ERR_INPUT, "keel top takes only flags; see keel top --help");
    bool live = !s->top.once && !s->json && isatty(STDOUT_FILENO);
    arena *previous = json_bind(s->memory);
    size_t mark = s->memory->used;
    status result = show(s, live, d);
    while (live && result == OK && fflush(stdout) == 0) {
        struct timespec pause = clock_timespec((uint64_t)(s->top.interval_seconds * SECOND));
        nanosleep(&pause, NULL);
        arena_rewind(s->memory, mark);
        result = show(s, live, d);
    }
    json_bind(previous);
    return result;
}

const command top_command = {
    .id = TOP,
    .name = "top",
    .operands = "[--once] [--json] [options]",
    .summary = "Shows who holds GPU memory, beside the plan of each running keel.",
    .run = top,
};
