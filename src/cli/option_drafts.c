/* llama-server's flags for speculation. Its five kinds of n-gram drafts are one here. */
#include "cli/option.h"

#include <strings.h>

#define SPEC_TYPES "none|ngram-mod|ngram-simple|draft-simple|draft-mtp"

/* Launchers may name kinds that keel lacks, and those change only speed. */
static status add_types(const option *o, const char *text, settings *s, diag *d) {
    (void)o, (void)d;
    str type;
    const char *rest = option_lower_case(text, s->memory);
    while (option_next_word(&rest, ',', &type)) {
        if (str_starts_with(type, "ngram"))
            s->drafts.ngrams = true;
        else if (str_is(type, "draft-mtp") || str_is(type, "mtp"))
            s->drafts.mtp = true;
        else if (str_is(type, "none"))
            s->drafts.ngrams = s->drafts.mtp = false;
        else if (!str_is(type, "draft-simple"))
            s->unknown_draft_type = type;
    }
    return OK;
}

static status set_draft_model(const option *o, const char *text, settings *s, diag *d) {
    s->drafts.path = s->draft_repo = NULL;
    return set_text(o, text, s, d);
}

/* Drafts are as long as pays, so a limit beyond ours is no mistake. */
static status set_length(const option *o, const char *text, settings *s, diag *d) {
    int64_t tokens;
    TRY(option_read_integer(text, 0, INT32_MAX, &tokens, d));
    *(uint32_t *)((char *)s + o->field) = (uint32_t)MIN(tokens, MAX_DRAFT);
    return OK;
}

static status set_both_lengths(const option *o, const char *text, settings *s, diag *d) {
    TRY(set_length(o, text, s, d));
    s->drafts.ngram_most = s->drafts.most;
    return OK;
}

static status set_draft_layers(const option *o, const char *text, settings *s, diag *d) {
    settings own = {0};
    TRY(set_gpu_layers(o, text, &own, d));
    s->drafts.gpu_layers = own.gpu_layers < 0 ? ALL_LAYERS : (uint32_t)own.gpu_layers;
    return OK;
}

static status set_draft_device(const option *o, const char *text, settings *s, diag *d) {
    (void)o, (void)d;
    s->draft_on_host = strcasecmp(text, "none") == 0 || strcasecmp(text, "CPU") == 0;
    return OK;
}

#define DRAFT_CACHE(name) FIELD(set_cache_type, name), .choices = CACHE_TYPES

static const option rows[] = {
    {"--spec-default", NULL, NULL, CHATS,
     "draft tokens from earlier passages of the prompt and the answer", SWITCH(drafts.ngrams)},
    {"--spec-type", SPEC_TYPES, "LLAMA_ARG_SPEC_TYPE", CHATS,
     "kinds of drafts, with commas between them; draft-mtp uses the model's own MTP layers",
     .set = add_types},
    {"-md --model-draft --spec-draft-model", "FILE", "LLAMA_ARG_SPEC_DRAFT_MODEL", CHATS,
     "draft with this smaller model of the same vocabulary, or with these MTP layers",
     FIELD(set_draft_model, drafts.path)},
    {"-hfd -hfrd --hf-repo-draft --spec-draft-hf", "USER/REPO[:QUANT]",
     "LLAMA_ARG_SPEC_DRAFT_HF_REPO", CHATS, "the same, from Hugging Face",
     FIELD(set_draft_model, draft_repo)},
    {"--spec-draft-n-max", "N", "LLAMA_ARG_SPEC_DRAFT_N_MAX", CHATS,
     "the longest draft from a model or from MTP (default: 3)", FIELD(set_length, drafts.most)},
    {"--spec-draft-n-min --draft-min --draft-n-min", "N", "LLAMA_ARG_SPEC_DRAFT_N_MIN", CHATS,
     "the shortest (default: 0)", FIELD(set_length, drafts.least)},
    {"--spec-draft-p-min --draft-p-min", "P", "LLAMA_ARG_SPEC_DRAFT_P_MIN", CHATS,
     "end such a draft before a token of a lower probability (default: 0)",
     REAL(drafts.least_chance, 0, 1)},
    {"--spec-ngram-mod-n-max --spec-ngram-size-m --spec-ngram-simple-size-m", "N", NULL, CHATS,
     "the longest draft from n-grams (default: 15)", FIELD(set_length, drafts.ngram_most)},
    {"--spec-ngram-map-k-size-m --spec-ngram-map-k4v-size-m", "N", NULL, CHATS, "the same",
     FIELD(set_length, drafts.ngram_most)},
    {"--spec-ngram-mod-n-match --spec-ngram-size-n --spec-ngram-simple-size-n", "N", NULL, CHATS,
     "tokens that must match an earlier passage (default: 2)",
     INTEGER(drafts.least_match, 1, 1024)},
    {"--spec-ngram-map-k-size-n --spec-ngram-map-k4v-size-n", "N", NULL, CHATS, "the same",
     INTEGER(drafts.least_match, 1, 1024)},
    {"--draft-max --draft --draft-n", "N", "LLAMA_ARG_DRAFT_MAX", CHATS,
     "the longest draft of every kind", FIELD(set_both_lengths, drafts.most)},
    {"-ngld --gpu-layers-draft --n-gpu-layers-draft --spec-draft-ngl", "N",
     "LLAMA_ARG_N_GPU_LAYERS_DRAFT", CHATS, "the draft model's layers on the GPU (default: all)",
     .set = set_draft_layers},
    {"-devd --device-draft --spec-draft-device", "DEVICE", NULL, CHATS,
     "none keeps the draft model on the CPU; otherwise it is on the model's device",
     .set = set_draft_device},
    {"-cmoed --cpu-moe-draft --spec-draft-cpu-moe", NULL, "LLAMA_ARG_SPEC_DRAFT_CPU_MOE", CHATS,
     "keep the experts of the draft model or of MTP on the CPU",
     CONSTANT(drafts.host_expert_layers, ALL_LAYERS)},
    {"-ncmoed --n-cpu-moe-draft --spec-draft-n-cpu-moe --spec-draft-ncmoe", "N",
     "LLAMA_ARG_SPEC_DRAFT_N_CPU_MOE", CHATS, "the same for its first N layers",
     INTEGER(drafts.host_expert_layers, 0, INT32_MAX)},
    {"-ctkd --cache-type-k-draft --spec-draft-type-k", "TYPE", "LLAMA_ARG_SPEC_DRAFT_CACHE_TYPE_K",
     CHATS, "the type of its keys (default: f16)", DRAFT_CACHE(draft_key_type)},
    {"-ctvd --cache-type-v-draft --spec-draft-type-v", "TYPE", "LLAMA_ARG_SPEC_DRAFT_CACHE_TYPE_V",
     CHATS, "the type of its values (default: f16)", DRAFT_CACHE(draft_value_type)},
};

const option_group options_for_drafts = {"Speculation", ACTS, rows, COUNT(rows)};
