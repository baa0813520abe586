/* Measures a device, and says which of a card's drivers to use. */
#include "doctor/exam.h"

#include "backend/bandwidth.h"
#include "base/child.h"
#include "base/log.h"
#include "doctor/products.h"

#define PROMPT_TOKENS 512
#define CLEARLY 1.05 /* a smaller lead may be noise */

typedef struct {
    device_info info;
    double bandwidth, generating_rate, prompt_rate;
} measures;

static status measure(void *data, diag *d) {
    measures *m = data;
    child_begin_phase(WORKING_TIMES, NULL);
    TRY(device_bandwidth(&m->info, &m->bandwidth, d));
    child_begin_phase(WORKING_TIMES, NULL);
    TRY(time_products(&m->info, 1, &m->generating_rate, d));
    child_begin_phase(WORKING_TIMES, NULL);
    return time_products(&m->info, PROMPT_TOKENS, &m->prompt_rate, d);
}

void examine_speed(exam *e, exam_device *dev) {
    log_info("%s: measuring", dev->info.name);
    measures m = {.info = dev->info};
    diag d;
    if (exam_call(dev, measure, &m, sizeof m, &d) != OK) {
        exam_problem(e, "speed", "%s could not be measured: %s", dev->info.name, d.text);
        return;
    }
    dev->generating_rate = m.generating_rate;
    dev->prompt_rate = m.prompt_rate;
    double weight_bytes = (double)dtype_block_bytes(TIMED_TYPE) / dtype_block_values(TIMED_TYPE);
    json_object_set_new(dev->entry, "speed",
                        json_pack("{s:f, s:f, s:f}", "bandwidth_gbs", m.bandwidth / 1e9,
                                  "generating_gbs", m.generating_rate * weight_bytes / 1e9,
                                  "prompt_tflops", 2 * m.prompt_rate / 1e12));
}

/* Generating decides, since most of a chat's time goes there; then prompts; then the default. */
static bool beats(const exam_device *other, const exam_device *usual) {
    if (other->generating_rate > usual->generating_rate * CLEARLY)
        return true;
    return other->generating_rate * CLEARLY >= usual->generating_rate &&
           other->prompt_rate > usual->prompt_rate * CLEARLY;
}

static json_t *advise(exam *e, const exam_device *usual, const exam_device *other) {
    bool is_usual_out = usual->generating_rate == 0;
    const exam_device *best = beats(other, usual) ? other : usual;
    const exam_device *rest = best == usual ? other : usual;
    json_t *why = NULL;
    if (is_usual_out || other->generating_rate == 0)
        why = exam_text(e, "%s has a problem", rest->info.name);
    else
        why = exam_text(e, "it generates at %.2f times the speed of %s, and reads prompts at %.2f",
                        best->generating_rate / rest->generating_rate, rest->info.name,
                        best->prompt_rate / rest->prompt_rate);
    return json_pack("{s:s, s:b, s:o}", "device", best->info.name, "default", best == usual, "why",
                     why);
}

void compare_speeds(exam *e) {
    json_t *list = exam_add(e, "advice", json_array());
    const exam_device *end = e->devices + e->n_devices;
    for (const exam_device *usual = e->devices; usual < end; usual++) {
        for (const exam_device *other = usual + 1; other < end; other++) {
            if (usual->entry && other->entry && device_same_card(&usual->info, &other->info) &&
                usual->generating_rate + other->generating_rate > 0)
                json_array_append_new(list, advise(e, usual, other));
        }
    }
}
