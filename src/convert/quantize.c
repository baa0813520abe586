#include "convert/convert.h"

#include "base/log.h"
#include "convert/recipe.h"
#include "convert/recode.h"
#include "format/shard_name.h"
#include "model/model.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

static bool same_file(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static status check_output(const gguf *file, const char *output, diag *d) {
    shard_name name = shard_name_parse(gguf_path(file));
    bool is_input = same_file(gguf_path(file), output);
    for (uint32_t number = 1; number <= name.count && !is_input; number++) {
        char path[PATH_MAX];
        shard_name_sibling(&name, number, path, sizeof path);
        is_input = same_file(path, output);
    }
    if (is_input)
        return fail(d, ERR_INPUT,
                    "%s is both the input and the output, so the original would be lost; name "
                    "another output",
                    output);
    return OK;
}

/* All but those that describe how the input is stored. */
static void copy_keys(const gguf *file, gguf_writer *w) {
    static const char *const stale[] = {
        "general.file_type", "general.quantization_version", "general.alignment", "split.no",
        "split.count",       "split.tensors.count",
    };
    size_t count;
    const gguf_value *values = gguf_values(file, &count);
    for (const gguf_value *v = values; v < values + count; v++) {
        bool keep = true;
        for (size_t i = 0; i < COUNT(stale); i++)
            keep = keep && !str_is(v->key, stale[i]);
        if (keep)
            gguf_put_value(w, v);
    }
}

static status read_tensor(const recode_job *job, uint64_t offset, void *out, size_t bytes,
                          diag *d) {
    size_t count;
    const gguf_tensor *tensors = gguf_tensors(job->source, &count);
    return gguf_read(job->source, &tensors[job->detail], offset, out, bytes, d);
}

static int64_t model_number(const gguf *file, str architecture, const char *name, int64_t absent) {
    char key[96];
    snprintf(key, sizeof key, "%.*s.%s", STR_ARG(architecture), name);
    int64_t value;
    return gguf_int(gguf_find(file, key), 0, &value) ? value : absent;
}

/* Other architectures have matrices that must stay in floats, and the recipes do not know them. */
static status check_architecture(const gguf *file, str name, diag *d) {
    if (model_has_architecture(name))
        return OK;
    return fail(d, ERR_UNSUPPORTED,
                "%s has architecture %.*s, which keel does not quantize; get a file that is "
                "already quantized, or use llama.cpp's llama-quantize",
                gguf_path(file), (int)MIN(name.length, 40), name.data);
}

static status read_traits(const gguf *file, recipe_model *traits, diag *d) {
    str name = str_from("(none)");
    gguf_string(gguf_find(file, "general.architecture"), &name);
    TRY(check_architecture(file, name, d));
    traits->experts = model_number(file, name, "expert_count", 0);
    traits->architecture = name;
    traits->layers = model_number(file, name, "block_count", 0);
    if (traits->layers < 1 || traits->layers > UINT16_MAX)
        return fail(d, ERR_FORMAT, "%s has no valid %.*s.block_count; download it again",
                    gguf_path(file), STR_ARG(name));
    int64_t heads = model_number(file, name, "attention.head_count", 0);
    traits->shares_heads = model_number(file, name, "attention.head_count_kv", heads) != heads;
    return OK;
}

static status check_sources(const gguf *file, const quant_recipe *r, const recode_job *jobs,
                            size_t n_jobs, diag *d) {
    size_t requantized = 0;
    for (const recode_job *job = jobs; job < jobs + n_jobs; job++) {
        if (job->to == job->from)
            continue;
        if (!dtype_supported(job->from))
            return fail(d, ERR_UNSUPPORTED,
                        "%s has weights of type %s, which keel does not read; start from the "
                        "model's F16 or BF16 file",
                        gguf_path(file), dtype_name(job->from));
        requantized += dtype_block_values(job->from) > 1;
    }
    if (requantized)
        log_warn("%zu tensors of %s are already quantized: the precision that they lost stays "
                 "lost, and rounding them again loses more; for the best %s, start from the "
                 "model's F16 or BF16 file",
                 requantized, gguf_path(file), r->name);
    return OK;
}

static status plan_jobs(const gguf *file, const quant_recipe *r, recode_job *jobs, diag *d) {
    size_t count;
    const gguf_tensor *tensors = gguf_tensors(file, &count);
    for (size_t i = 0; i < count; i++) {
        const gguf_tensor *t = &tensors[i];
        if (!dtype_in_files(t->type))
            return fail(d, ERR_UNSUPPORTED,
                        "%s: tensor %.*s has unknown type %u; start from the model's F16 or BF16 "
                        "file",
                        gguf_path(file), STR_ARG(t->name), (unsigned)t->type);
        jobs[i] = (recode_job){
            .name = t->name,
            .n_dims = t->n_dims,
            .from = t->type,
            .to = t->type,
            .read = read_tensor,
            .source = file,
            .detail = i,
        };
        memcpy(jobs[i].dims, t->dims, sizeof t->dims);
    }
    recipe_model traits;
    TRY(read_traits(file, &traits, d));
    recipe_apply(r, &traits, jobs, count);
    return check_sources(file, r, jobs, count, d);
}

static status write_file(const gguf *file, const char *output, const quant_recipe *r,
                         uint32_t threads, diag *d) {
    TRY(check_output(file, output, d));
    size_t count;
    gguf_tensors(file, &count);
    if (count == 0)
        return fail(d, ERR_FORMAT, "%s holds no tensors; give the file of a whole model",
                    gguf_path(file));
    recode_job *jobs = calloc(count, sizeof *jobs);
    if (!jobs)
        return fail(d, ERR_MEMORY, "no memory to quantize; close other programs");
    gguf_writer *w = NULL;
    status result = plan_jobs(file, r, jobs, d);
    if (result == OK)
        result = gguf_writer_open(output, &w, d);
    if (result == OK) {
        copy_keys(file, w);
        recipe_put_keys(r, w);
        result = recode_all(w, jobs, count, threads, d);
    }
    gguf_writer_close(w);
    free(jobs);
    return result;
}

status quantize_file(const char *input, const char *output, const char *recipe, uint32_t threads,
                     diag *d) {
    const quant_recipe *r;
    TRY(recipe_find(recipe, &r, d));
    gguf *file;
    TRY(gguf_open(input, &file, d));
    status result = write_file(file, output, r, threads, d);
    gguf_close(file);
    return result;
}
