#include "server/report.h"

#include "base/clock.h"

#include <math.h>

static double ratio(double a, double b) {
    return b > 0 ? a / b : 0;
}

void write_timings(writer *w, const job_timings *t) {
    double prompt_ms = (double)t->prompt_ns / (double)MILLISECOND;
    double predicted_ms = (double)t->generate_ns / (double)MILLISECOND;
    begin_object(w, "timings");
    write_int(w, "cache_n", t->cached);
    write_int(w, "prompt_n", t->prompt);
    write_real(w, "prompt_ms", prompt_ms);
    write_real(w, "prompt_per_token_ms", ratio(prompt_ms, t->prompt));
    write_real(w, "prompt_per_second", ratio(1e3 * t->prompt, prompt_ms));
    write_int(w, "predicted_n", t->generated);
    write_real(w, "predicted_ms", predicted_ms);
    write_real(w, "predicted_per_token_ms", ratio(predicted_ms, t->generated));
    write_real(w, "predicted_per_second", ratio(1e3 * t->generated, predicted_ms));
    if (t->drafted > 0) {
        write_int(w, "draft_n", t->drafted);
        write_int(w, "draft_n_accepted", t->accepted);
    }
    end_object(w);
}

void write_event_extras(writer *w, const generation *g, const job_event *e) {
    if (e->kind == EVENT_PROGRESS) {
        begin_object(w, "prompt_progress");
        write_int(w, "total", (int64_t)g->prompt->tokens.count);
        write_int(w, "cache", e->timings.cached);
        write_int(w, "processed", (int64_t)e->timings.cached + e->timings.prompt);
        write_int(w, "time_ms", (int64_t)(e->timings.prompt_ns / MILLISECOND));
        end_object(w);
    }
    if (g->task.timings_per_token)
        write_timings(w, &e->timings);
}

static void write_candidate(writer *w, const generation *g, token_logprob candidate) {
    const tokenizer *vocabulary = g->service->info->tokenizer;
    /* The logits may be wider than the vocabulary. */
    bool known = (uint32_t)candidate.token < tokenizer_describe(vocabulary)->n_tokens;
    str piece = known ? tokenizer_piece(vocabulary, candidate.token) : (str){"", 0};
    write_int(w, "id", candidate.token);
    write_str(w, "token", piece);
    write_bytes(w, "bytes", piece);
    if (g->task.job.sampling.scores_last)
        write_real(w, "prob", expf(candidate.logprob));
    else
        write_real(w, "logprob", candidate.logprob);
}

static void write_logprob(writer *w, const generation *g, token_record token) {
    begin_object(w, NULL);
    write_candidate(w, g, token.chosen);
    begin_array(w, g->task.job.sampling.scores_last ? "top_probs" : "top_logprobs");
    for (uint32_t i = 0; i < token.n_top; i++) {
        begin_object(w, NULL);
        write_candidate(w, g, token.top[i]);
        end_object(w);
    }
    end_array(w);
    end_object(w);
}

void write_event_logprobs(writer *w, const char *key, const generation *g, const job_event *e) {
    begin_array(w, key);
    write_logprob(w, g, (token_record){e->chosen, e->top, e->n_top});
    end_array(w);
}

/* Returns whether there is an item to write at this step. */
static bool array_step(writer *w, const char *key, size_t step, size_t count) {
    if (step == 0)
        begin_array(w, key);
    if (step == count)
        end_array(w);
    return step < count;
}

bool recall_logprobs(writer *w, const char *key, const generation *g, size_t step) {
    if (!array_step(w, key, step, g->n_recorded))
        return false;
    write_logprob(w, g, recorded_token(g, step));
    return true;
}

bool recall_ids(writer *w, const char *key, const generation *g, size_t step) {
    if (!array_step(w, key, step, g->n_recorded))
        return false;
    write_int(w, NULL, recorded_token(g, step).chosen.token);
    return true;
}

static void write_more_sampling(writer *w, const sampling *s) {
    write_real(w, "dynatemp_range", s->dynatemp_range);
    write_real(w, "dynatemp_exponent", s->dynatemp_exponent);
    write_real(w, "top_n_sigma", s->top_n_sigma);
    write_real(w, "xtc_probability", s->xtc_probability);
    write_real(w, "xtc_threshold", s->xtc_threshold);
    write_real(w, "dry_multiplier", s->dry_multiplier);
    write_real(w, "dry_base", s->dry_base);
    write_int(w, "dry_allowed_length", s->dry_allowed_length);
    write_int(w, "dry_penalty_last_n", s->dry_last_n);
    write_int(w, "mirostat", s->mirostat);
    write_real(w, "mirostat_tau", s->mirostat_tau);
    write_real(w, "mirostat_eta", s->mirostat_eta);
    write_real(w, "adaptive_target", s->adaptive_target);
    write_real(w, "adaptive_decay", s->adaptive_decay);
    write_bool(w, "post_sampling_probs", s->scores_last);
    write_int(w, "min_keep", s->min_keep);
    begin_array(w, "samplers");
    for (const char *letter = sampling_order(s); *letter; letter++)
        write_text(w, NULL, sampler_name(*letter));
    end_array(w);
}

void write_sampling(writer *w, const sampling *s) {
    write_int(w, "seed", s->seed);
    write_real(w, "temperature", s->temperature);
    write_int(w, "top_k", s->top_k);
    write_real(w, "top_p", s->top_p);
    write_real(w, "min_p", s->min_p);
    write_real(w, "typical_p", s->typical_p);
    write_int(w, "repeat_last_n", s->repeat_last_n);
    write_real(w, "repeat_penalty", s->repeat_penalty);
    write_real(w, "presence_penalty", s->presence_penalty);
    write_real(w, "frequency_penalty", s->frequency_penalty);
    write_more_sampling(w, s);
    write_bool(w, "ignore_eos", s->ignore_eos);
}

void write_limits(writer *w, int32_t max_tokens, const context_shift *shift) {
    write_int(w, "max_tokens", max_tokens);
    write_int(w, "n_predict", max_tokens);
    write_int(w, "n_keep", shift->keep);
    write_int(w, "n_discard", shift->discard);
}

static void write_sampling_lists(writer *w, const sampling *s) {
    begin_array(w, "dry_sequence_breakers");
    for (size_t i = 0; i < s->n_dry_breakers; i++)
        write_str(w, NULL, s->dry_breakers[i]);
    end_array(w);
    begin_array(w, "logit_bias");
    for (size_t i = 0; i < s->n_biases; i++) {
        begin_object(w, NULL);
        write_int(w, "token", s->biases[i].token);
        write_real(w, "bias", s->biases[i].bias);
        end_object(w);
    }
    end_array(w);
}

void write_settings(writer *w, const char *key, const task *t) {
    begin_object(w, key);
    write_sampling(w, &t->job.sampling);
    write_sampling_lists(w, &t->job.sampling);
    begin_array(w, "stop");
    for (size_t i = 0; i < t->job.n_stops; i++)
        write_str(w, NULL, t->job.stops[i]);
    end_array(w);
    write_limits(w, t->job.max_tokens, &t->job.shift);
    write_int(w, "n_probs", t->job.top_logprobs);
    write_bool(w, "stream", t->stream);
    write_bool(w, "timings_per_token", t->timings_per_token);
    end_object(w);
}
