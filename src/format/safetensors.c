#include "format/safetensors.h"

#include "format/mishap.h"

#include <assert.h>

#define SINGLE_FILE "model.safetensors"
#define INDEX_FILE "model.safetensors.index.json"
#define MAX_HEADER (100 * MIB) /* the format's own limit */

typedef struct {
    json_t *entries;
    uint64_t data_start;
} header;

static status read_header(const model_folder *folder, const input_file *file, header *h, diag *d) {
    char start[MISHAP_START_BYTES] = {0};
    size_t bytes = MIN(file->size, sizeof start);
    TRY(input_read(file, 0, start, bytes, d));
    TRY(mishap_by_contents(file->path, (str){start, bytes}, d));
    uint64_t length;
    memcpy(&length, start, sizeof length);
    if (length > MAX_HEADER || (bytes > sizeof length && start[sizeof length] != '{'))
        return fail(d, ERR_FORMAT, "%s is not a safetensors file; download it again", file->path);
    h->data_start = sizeof length + length;
    if (h->data_start > file->size)
        return fail(d, ERR_FORMAT, "%s is truncated: it ends inside its header; download it again",
                    file->path);
    char *text = folder_array(folder, length, 1, d);
    if (!text)
        return ERR_MEMORY;
    TRY(input_read(file, sizeof length, text, length, d));
    TRY(folder_parse(folder, (str){text, length}, file->path, &h->entries, d));
    json_object_del(h->entries, "__metadata__");
    return OK;
}

static void parse_type(const json_t *name, safetensor *t) {
    t->type_name = json_str(name);
    t->is_float = dtype_from_name(t->type_name.data, &t->type) && dtype_supported(t->type) &&
                  dtype_block_values(t->type) == 1;
}

static bool parse_entry(const json_t *entry, uint64_t data_start, safetensor *t) {
    const json_t *shape = json_object_get(entry, "shape");
    if (!json_is_array(shape) || json_array_size(shape) > SAFETENSORS_MAX_DIMS)
        return false;
    t->n_dims = (uint32_t)json_array_size(shape);
    uint64_t values = 1;
    for (uint32_t i = 0; i < t->n_dims; i++) {
        if (!json_whole(json_array_get(shape, i), UINT64_MAX, &t->shape[i]))
            return false;
        values = sat_mul(values, t->shape[i]);
    }
    const json_t *range = json_object_get(entry, "data_offsets");
    uint64_t begin, end;
    if (!json_whole(json_array_get(range, 1), UINT64_MAX, &end) ||
        !json_whole(json_array_get(range, 0), end, &begin))
        return false;
    t->offset = data_start + begin;
    t->bytes = end - begin;
    parse_type(json_object_get(entry, "dtype"), t);
    return t->is_float ? t->bytes == dtype_bytes(t->type, values) : t->type_name.length > 0;
}

static status add_tensors(safetensors *s, const input_file *file, const header *h, diag *d) {
    uint64_t end = 0, bytes = 0;
    const char *name;
    json_t *entry;
    json_object_foreach(h->entries, name, entry) {
        safetensor *t = &s->tensors[s->n_tensors++];
        *t = (safetensor){.name = str_from(name), .file = file};
        if (!parse_entry(entry, h->data_start, t))
            return fail(d, ERR_FORMAT,
                        "%s is damaged: the type, shape and offsets of tensor %.80s do not agree; "
                        "download it again",
                        file->path, name);
        end = MAX(end, t->offset + t->bytes);
        bytes = sat_add(bytes, t->bytes);
    }
    if (end && end - h->data_start != bytes)
        return fail(d, ERR_FORMAT,
                    "%s is damaged: its tensors overlap or leave gaps; download it again",
                    file->path);
    return end <= file->size ? OK : input_truncated(file, end, d);
}

/* Adds the files that the index names to the keys of `names`. */
static status list_shards(const model_folder *folder, json_t *names, diag *d) {
    json_t *index, *file;
    const char *tensor;
    TRY(folder_json(folder, INDEX_FILE, &index, d));
    json_object_foreach(json_object_get(index, "weight_map"), tensor, file) {
        str name = json_str(file);
        if (name.length == 0 || strcspn(name.data, "/") != name.length || str_is(name, ".."))
            return fail(d, ERR_FORMAT,
                        INDEX_FILE " in %s puts %.80s in \"%.80s\", which is not a file of that "
                                   "folder; download it again",
                        folder->path, tensor, name.data);
        json_object_set(names, name.data, json_true());
    }
    if (json_object_size(names) == 0)
        return fail(d, ERR_FORMAT, INDEX_FILE " in %s lists no tensors; download it again",
                    folder->path);
    return OK;
}

static status list_files(const model_folder *folder, json_t *names, diag *d) {
    if (folder_has(folder, SINGLE_FILE)) {
        json_object_set(names, SINGLE_FILE, json_true());
        return OK;
    }
    if (folder_has(folder, INDEX_FILE))
        return list_shards(folder, names, d);
    if (folder_has(folder, "pytorch_model.bin") ||
        folder_has(folder, "pytorch_model.bin.index.json"))
        return fail(d, ERR_UNSUPPORTED,
                    "%s has PyTorch .bin weights, which keel does not read; get the model's "
                    "safetensors files",
                    folder->path);
    return fail(d, ERR_FORMAT,
                "%s has neither " SINGLE_FILE " nor " INDEX_FILE "; download the weights too",
                folder->path);
}

static status open_file(const model_folder *folder, const char *name, input_file *file, header *h,
                        diag *d) {
    if (!folder_has(folder, name))
        return fail(d, ERR_FORMAT, "%s lacks the shard %s; download it too", folder->path, name);
    const char *path;
    TRY(folder_path(folder, name, &path, d));
    TRY(input_open(file, path, d));
    return read_header(folder, file, h, d);
}

static status index_tensors(const model_folder *folder, safetensors *s, diag *d) {
    if (!names_build(&s->names, s->tensors, s->n_tensors, sizeof *s->tensors))
        return fail(d, ERR_MEMORY, "no memory to index %s; close other programs", folder->path);
    const str *twice = names_duplicate(&s->names);
    if (twice)
        return fail(d, ERR_FORMAT, "two shards in %s hold tensor %.80s; download them again",
                    folder->path, twice->data);
    return OK;
}

status safetensors_open(const model_folder *folder, safetensors *s, diag *d) {
    *s = (safetensors){0};
    json_t *names = json_object(), *unused;
    TRY(list_files(folder, names, d));
    header *headers = folder_array(folder, json_object_size(names), sizeof *headers, d);
    s->files = folder_array(folder, json_object_size(names), sizeof *s->files, d);
    if (!headers || !s->files)
        return ERR_MEMORY;

    size_t n_tensors = 0;
    const char *name;
    json_object_foreach(names, name, unused) {
        size_t i = s->n_files++;
        TRY(open_file(folder, name, &s->files[i], &headers[i], d));
        n_tensors += json_object_size(headers[i].entries);
    }
    s->tensors = folder_array(folder, n_tensors, sizeof *s->tensors, d);
    if (!s->tensors)
        return ERR_MEMORY;
    for (size_t i = 0; i < s->n_files; i++)
        TRY(add_tensors(s, &s->files[i], &headers[i], d));
    return index_tensors(folder, s, d);
}

void safetensors_close(safetensors *s) {
    for (size_t i = 0; i < s->n_files; i++)
        input_close(&s->files[i]);
    names_free(&s->names);
    *s = (safetensors){0};
}

const safetensor *safetensors_find(const safetensors *s, const char *name) {
    return names_find(&s->names, str_from(name));
}

status safetensors_read(const safetensor *t, uint64_t offset, void *out, size_t bytes, diag *d) {
    assert(sat_add(offset, bytes) <= t->bytes);
    return input_read(t->file, t->offset + offset, out, bytes, d);
}
