/* From a step's outputs to tokens. Where the device finds each row's leaders, only those travel,
 * and a whole row is fetched for a choice that they cannot settle. */
#include "engine/scheduler.h"

static bool needs_whole_row(const job_request *r) {
    return r->logprobs || !sampler_takes_leaders(&r->sampling);
}

void outputs_plan(scheduler *s) {
    uint32_t all = 0, whole = 0;
    for (const slot_work *w = s->work; w < s->work + s->n_work; w++) {
        uint32_t outputs = w->has_output + w->draft.length;
        all += outputs;
        whole += needs_whole_row(&w->slot->job->request) ? outputs : 0;
    }
    s->by_leaders = 2 * whole < all;
}

status outputs_run(scheduler *s, diag *d) {
    s->by_leaders &= pipeline_finds_leaders(s->pipeline, s->step);
    /* Queueing a step of several stages may take as long as running it. */
    if (!s->by_leaders || s->pipeline->plan->n_main_stages > 1)
        jobs_wake_readers(s);
    if (!s->by_leaders)
        return pipeline_run(s->pipeline, s->step, s->logits, d);
    TRY(pipeline_queue(s->pipeline, s->step, d));
    jobs_wake_readers(s);
    return pipeline_read_leaders(s->pipeline, s->step, s->leaders, d);
}

static void fetch_row(scheduler *s, uint32_t output, float *logits) {
    diag d;
    pthread_mutex_unlock(&s->lock);
    status result = pipeline_read_output(s->pipeline, s->step, output, logits, &d);
    pthread_mutex_lock(&s->lock);
    if (result != OK)
        jobs_break_down(s, &d);
}

bool outputs_sample(scheduler *s, slot *place, uint32_t output, sampled *out) {
    job *j = place->job;
    const job_request *r = &j->request;
    token_list history = {place->tokens, place->n_tokens};
    float *logits = s->logits + (size_t)output * s->n_vocab;
    *out = (sampled){0};
    if (s->by_leaders) {
        if (!r->logprobs && sampler_pick_leader(&s->sampler, &r->sampling, history, &j->sampler,
                                                &s->leaders[output], &out->chosen.token))
            return true;
        fetch_row(s, output, logits);
        if (!place->job)
            return false;
    }
    if (r->logprobs)
        sampler_pick_scored(&s->sampler, &r->sampling, history, &j->sampler, logits,
                            r->top_logprobs, out);
    else
        out->chosen.token = sampler_pick(&s->sampler, &r->sampling, history, &j->sampler, logits);
    return true;
}
