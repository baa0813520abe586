/* Says why a shape does not fit, and finds settings that do. */
#include "plan/fit.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define LEAST_ADVISED_BATCH 64u
#define ADVISABLE (ON_BOTH | WITH_SLACK)

typedef struct {
    char text[192];
    size_t length;
} remedies;

PRINTF_LIKE(2, 3) static void add_remedy(remedies *list, const char *format, ...) {
    char remedy[48];
    va_list args;
    va_start(args, format);
    vsnprintf(remedy, sizeof remedy, format, args);
    va_end(args);
    snprintf(list->text + list->length, sizeof list->text - list->length, "%s%s",
             list->length ? ", or " : "", remedy);
    list->length = strlen(list->text);
}

static bool is_advisable(const planner *pl, plan_shape wanted) {
    return fits(pl, squeeze(pl, wanted), ADVISABLE);
}

static void advise_batch(const planner *pl, plan_shape shape, remedies *list) {
    for (shape.batch = shape.limits.rows / 2; shape.batch >= LEAST_ADVISED_BATCH;
         shape.batch /= 2) {
        if (is_advisable(pl, shape)) {
            add_remedy(list, "-ub %u", shape.batch);
            return;
        }
    }
}

/* The most precise that fits. */
static void advise_cache_type(const planner *pl, plan_shape shape, remedies *list) {
    static const dtype smaller[] = {DTYPE_F16, DTYPE_Q8_0, DTYPE_Q5_1, DTYPE_Q4_0};
    for (size_t i = 0; i < COUNT(smaller); i++) {
        shape.key_type = shape.value_type = smaller[i];
        if (is_advisable(pl, shape)) {
            add_remedy(list, "-ctk %s -ctv %s", dtype_name(smaller[i]), dtype_name(smaller[i]));
            return;
        }
    }
}

/* It leaves room for streaming, if anything does. */
static bool find_placement(const planner *pl, plan_shape *shape,
                           plan_shape (*spill)(const planner *, plan_shape, unsigned)) {
    plan_shape plain = *shape;
    plain.streams = false;
    *shape = spill(pl, *shape, 0);
    if (fits(pl, *shape, ADVISABLE))
        return true;
    *shape = spill(pl, plain, 0);
    return fits(pl, *shape, ADVISABLE);
}

static void advise_placement(const planner *pl, plan_shape shape, remedies *list) {
    shape.host_embedding = !pl->plan->tied;
    plan_shape other = shape;
    if (pl->plan->has_experts && find_placement(pl, &other, spill_experts))
        add_remedy(list, "--n-cpu-moe %u", other.host_expert_layers);
    shape.gpu_layers = pl->plan->layers;
    if (find_placement(pl, &shape, spill_layers))
        add_remedy(list, "-ngl %u", shape.gpu_layers);
}

static void advise_split(const planner *pl, plan_shape shape, remedies *list) {
    plan_request by_memory = *pl->request;
    if (by_memory.n_gpus < 2 || splits_by_memory(&by_memory))
        return;
    plan_gpu gpus[PLAN_MAX_GPUS];
    for (uint32_t i = 0; i < by_memory.n_gpus; i++) {
        gpus[i] = by_memory.gpus[i];
        gpus[i].share = 0;
    }
    by_memory.gpus = gpus;
    if (is_advisable(&(planner){pl->plan, &by_memory}, shape))
        add_remedy(list, "no -ts");
}

/* Each remedy is enough by itself, and has been laid out to make sure. */
static remedies find_remedies(const planner *pl, plan_shape shape) {
    remedies list = {0};
    uint32_t context = largest_context(pl, shape, ADVISABLE);
    if (context > 0)
        add_remedy(&list, "-c %u", context);

    advise_cache_type(pl, shape, &list);
    advise_split(pl, shape, &list);
    if (pl->request->n_gpus > 0)
        advise_placement(pl, shape, &list);
    advise_batch(pl, shape, &list);
    if (list.length == 0)
        add_remedy(&list, "a smaller quantization or model");
    return list;
}

static uint32_t find_overfull(const planner *pl) {
    for (uint32_t i = 0; i < pl->plan->n_gpus; i++) {
        if (!device_fits(pl, i, 0))
            return i;
    }
    return PLAN_HOST;
}

/* Raising an APU's limit helps only if the RAM is there, and nothing else is in the way. */
static void advise_apu_limit(const planner *pl, uint32_t device_index) {
    plan *p = pl->plan;
    const plan_device *dev = &p->devices[device_index];
    if (device_index == PLAN_HOST || dev->limit_bytes < dev->info.free_bytes ||
        !device_fits(pl, PLAN_HOST, WITH_SLACK))
        return;
    char advice[APU_ADVICE_BYTES];
    if (apu_limit_advice(&dev->info.apu, plan_demand(p, device_index), advice))
        diag_set(&p->refusal, ERR_NO_FIT, "%s; or %s", p->refusal.text, advice);
}

static void explain(const planner *pl, const char *remedy) {
    plan *p = pl->plan;
    uint32_t device_index = find_overfull(pl);
    const plan_device *dev = &p->devices[device_index];
    const char *name = device_index == PLAN_HOST ? "CPU" : dev->info.name;
    const char *limit =
        dev->limit_bytes < dev->info.free_bytes ? "allowed by --gpu-memory" : "free";
    uint64_t bytes = plan_demand(p, device_index);
    if (bytes == UINT64_MAX || !steps_fit(p))
        diag_set(&p->refusal, ERR_NO_FIT,
                 "a context of %u in %u slots is too large to plan; use %s", p->shape.context,
                 p->shape.slots, remedy);
    else if (bytes > dev->limit_bytes) /* Rounded apart, so that they never print as equal. */
        diag_set(&p->refusal, ERR_NO_FIT,
                 "the model does not fit: with a context of %u it needs %" PRIu64
                 " MiB on %s, where %" PRIu64 " MiB are %s; use %s",
                 p->shape.context, div_up(bytes, MIB), name, dev->limit_bytes / MIB, limit, remedy);
    else
        diag_set(&p->refusal, ERR_NO_FIT,
                 "the model does not fit: %s allocates at most %" PRIu64
                 " MiB at a time, which is too little for %s; use %s",
                 name, dev->info.max_block_bytes / MIB, dev->oversized, remedy);
    advise_apu_limit(pl, device_index);
}

status refuse(const planner *pl, plan_shape wanted, diag *d) {
    remedies list = find_remedies(pl, wanted);
    TRY(try_shape(pl, squeeze(pl, wanted), d));
    explain(pl, list.text);
    return OK;
}
