#include "convert/recipe.h"

#include "convert/convert.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#define QUANTIZATION_VERSION 2 /* of the block layouts */

static const quant_recipe recipes[] = {
    {"Q4_0", 2, DTYPE_Q4_0, MIX_NONE},     {"Q4_1", 3, DTYPE_Q4_1, MIX_NONE},
    {"Q4_K_S", 14, DTYPE_Q4_K, MIX_SMALL}, {"Q4_K_M", 15, DTYPE_Q4_K, MIX_MEDIUM},
    {"Q4_K", 15, DTYPE_Q4_K, MIX_MEDIUM}, /* another name for the one above */
    {"Q5_0", 8, DTYPE_Q5_0, MIX_NONE},     {"Q5_1", 9, DTYPE_Q5_1, MIX_NONE},
    {"Q5_K_S", 16, DTYPE_Q5_K, MIX_NONE},  {"Q5_K_M", 17, DTYPE_Q5_K, MIX_MEDIUM},
    {"Q5_K", 17, DTYPE_Q5_K, MIX_MEDIUM}, /* likewise */
    {"Q6_K", 18, DTYPE_Q6_K, MIX_NONE},    {"Q8_0", 7, DTYPE_Q8_0, MIX_NONE},
    {"F16", 1, DTYPE_F16, MIX_NONE},       {"BF16", 32, DTYPE_BF16, MIX_NONE},
    {"F32", 0, DTYPE_F32, MIX_NONE},
};

const char *quantize_recipe_name(size_t i) {
    return i < COUNT(recipes) ? recipes[i].name : NULL;
}

static const quant_recipe *recipe_named(const char *name) {
    for (size_t i = 0; i < COUNT(recipes); i++) {
        char number[16];
        snprintf(number, sizeof number, "%u", recipes[i].file_type);
        if (strcasecmp(name, recipes[i].name) == 0 || strcmp(name, number) == 0)
            return &recipes[i];
    }
    return NULL;
}

const char *quantize_known_type(const char *text) {
    const quant_recipe *recipe = recipe_named(text);
    return recipe ? recipe->name : NULL;
}

status recipe_find(const char *name, const quant_recipe **recipe, diag *d) {
    *recipe = recipe_named(name);
    if (*recipe)
        return OK;
    diag_set(d, ERR_INPUT, "keel does not write the type \"%.40s\"; use one of", name);
    for (size_t i = 0; i < COUNT(recipes); i++)
        diag_set(d, ERR_INPUT, "%s%s %s", d->text, i ? "," : "", recipes[i].name);
    return ERR_INPUT;
}

void recipe_put_keys(const quant_recipe *r, gguf_writer *w) {
    gguf_put_u32(w, "general.file_type", r->file_type);
    gguf_put_u32(w, "general.quantization_version", QUANTIZATION_VERSION);
}

/* The N of "blk.N.attn_v.weight". */
static int64_t layer_of(str name) {
    int64_t layer = 0;
    for (size_t i = strlen("blk."); i < MIN(name.length, 12); i++) {
        if (!isdigit((unsigned char)name.data[i]))
            break;
        layer = 10 * layer + (name.data[i] - '0');
    }
    return layer;
}

static bool makes_values(str name) {
    return str_ends_with(name, ".attn_v.weight") || str_ends_with(name, ".attn_qkv.weight") ||
           str_ends_with(name, ".attn_kv_b.weight");
}

/* A dense one, a shared expert's, or a stack of the experts'. */
static bool projects_down(str name) {
    return str_contains(name, ".ffn_down") && str_ends_with(name, ".weight");
}

/* The whole model, as the choice for one tensor sees it. */
typedef struct {
    const quant_recipe *recipe;
    const recipe_model *model;
    const recode_job *jobs;
    size_t n_jobs;
    const char *output_name;
} chooser;

typedef struct {
    int64_t index, count;
} place;

/* Where a tensor comes among those of its kind. In a hybrid, not every layer has one. */
static place place_among(const chooser *c, str name, bool (*is_of_kind)(str)) {
    place found = {0, 0};
    for (const recode_job *job = c->jobs; job < c->jobs + c->n_jobs; job++) {
        if (is_of_kind(job->name)) {
            found.index += layer_of(job->name) < layer_of(name);
            found.count++;
        }
    }
    return found;
}

/* The first and the last eighth of the layers, and every third one between them. */
static bool is_favoured(int64_t layer, int64_t layers) {
    int64_t first = layers / 8, last = layers * 7 / 8;
    return layer < first || layer >= last || (layer - first) % 3 == 2;
}

/* Its value projections are so small a part of it that more bits for them cost next to nothing. */
static bool is_70b(const recipe_model *model) {
    bool is_llama = str_is(model->architecture, "llama");
    return model->layers == 80 &&
           (is_llama ? model->shares_heads : str_is(model->architecture, "qwen2"));
}

static dtype value_type(const chooser *c, str name) {
    const quant_recipe *r = c->recipe;
    place at = place_among(c, name, makes_values);
    if (r->mix == MIX_MEDIUM && is_favoured(at.index, at.count))
        return DTYPE_Q6_K;
    if ((r->mix == MIX_SMALL && at.index < 4) || (r->base == DTYPE_Q4_K && is_70b(c->model)))
        return DTYPE_Q5_K;
    return r->base;
}

static dtype down_type(const chooser *c, str name) {
    const quant_recipe *r = c->recipe;
    int64_t layer =
        c->model->experts > 1 ? layer_of(name) : place_among(c, name, projects_down).index;
    if (r->mix == MIX_MEDIUM && is_favoured(layer, c->model->layers))
        return DTYPE_Q6_K;
    if (r->mix == MIX_SMALL && layer < c->model->layers / 8)
        return DTYPE_Q5_K;
    return r->base;
}

static dtype matrix_type(const chooser *c, str name) {
    dtype base = c->recipe->base;
    if (str_is(name, c->output_name))
        return base == DTYPE_Q8_0 ? DTYPE_Q8_0 : DTYPE_Q6_K;
    /* llama-quantize takes eight experts for Mixtral, whose attention is cheap to keep precise. */
    if (c->model->experts == 8) {
        if (makes_values(name) || str_ends_with(name, ".attn_k.weight"))
            return DTYPE_Q8_0;
        if (base == DTYPE_Q4_K && str_ends_with(name, ".attn_output.weight"))
            return DTYPE_Q5_K;
    }
    if (makes_values(name))
        return value_type(c, name);
    return projects_down(name) ? down_type(c, name) : base;
}

/* A type that is at least as precise, and whose blocks divide the row. */
static dtype fit_to_row(dtype type, uint64_t row_values) {
    if (row_values % dtype_block_values(type) == 0)
        return type;
    if (row_values % 32 != 0)
        return DTYPE_F16;
    if (type == DTYPE_Q4_K)
        return DTYPE_Q5_0;
    return type == DTYPE_Q5_K ? DTYPE_Q5_1 : DTYPE_Q8_0;
}

/* Routers and convolutions are tiny, and a rounded router picks other experts. */
static bool keeps_its_type(const recode_job *job) {
    bool is_matrix = recode_values(job) > job->dims[0];
    return !is_matrix || !str_ends_with(job->name, "weight") ||
           str_ends_with(job->name, "_norm.weight") ||
           str_ends_with(job->name, ".ffn_gate_inp.weight") ||
           str_contains(job->name, ".ssm_conv1d");
}

void recipe_apply(const quant_recipe *r, const recipe_model *model, recode_job *jobs,
                  size_t n_jobs) {
    chooser c = {r, model, jobs, n_jobs, "token_embd.weight"};
    for (size_t i = 0; i < n_jobs; i++) {
        if (str_is(jobs[i].name, "output.weight"))
            c.output_name = "output.weight";
    }
    bool is_float = dtype_block_values(r->base) == 1;
    for (recode_job *job = jobs; job < jobs + n_jobs; job++) {
        if (!keeps_its_type(job))
            job->to = is_float ? r->base : fit_to_row(matrix_type(&c, job->name), job->dims[0]);
    }
}
