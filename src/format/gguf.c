#include "format/gguf.h"

#include "format/gguf_shard.h"

#include <assert.h>
#include <stdlib.h>

struct gguf {
    gguf_shards shards;
    gguf_tensor *tensors; /* of all shards */
    name_index tensor_names;
    gguf_overrides overrides;
    read_ahead *ahead; /* of a second handle, which owns nothing */
};

/* The shard that holds a byte. `*offset` then counts from that shard's start. */
static const gguf_shard *shard_at(const gguf *file, uint64_t *offset) {
    const gguf_shard *shard = file->shards.items;
    for (size_t i = 1; i < file->shards.count && *offset >= shard->input.size; i++, shard++)
        *offset -= shard->input.size;
    return shard;
}

static status refuse_duplicate(const gguf *file, str name, diag *d) {
    const gguf_shard *earlier = NULL, *later = file->shards.items;
    for (size_t i = 0; i < file->shards.n_tensors; i++) {
        if (!str_equal(file->tensors[i].name, name))
            continue;
        uint64_t offset = file->tensors[i].offset;
        later = shard_at(file, &offset);
        if (!earlier)
            earlier = later;
    }
    if (!earlier || earlier == later)
        return gguf_damaged(&later->input, d, "tensor %.*s appears twice", NAME_ARG(name));
    return fail(d, ERR_FORMAT,
                "%s repeats tensor %.*s of shard %td, so they were not made together; download all "
                "shards from one source",
                later->path, NAME_ARG(name), earlier - file->shards.items + 1);
}

static status join_tensors(gguf *file, diag *d) {
    const gguf_shards *all = &file->shards;
    file->tensors = calloc(all->n_tensors + 1, sizeof *file->tensors);
    if (!file->tensors)
        return fail_opening(d, gguf_path(file));
    gguf_tensor *next = file->tensors;
    uint64_t start = 0;
    for (const gguf_shard *shard = all->items; shard < all->items + all->count; shard++) {
        for (size_t i = 0; i < shard->header.n_tensors; i++, next++) {
            *next = shard->header.tensors[i];
            next->offset += start;
        }
        start += shard->input.size;
    }
    if (!names_build(&file->tensor_names, file->tensors, all->n_tensors, sizeof *file->tensors))
        return fail_opening(d, gguf_path(file));
    const str *twice = names_duplicate(&file->tensor_names);
    return twice ? refuse_duplicate(file, *twice, d) : OK;
}

status gguf_open(const char *path, gguf **file, diag *d) {
    *file = NULL;
    gguf *opened = calloc(1, sizeof *opened);
    if (!opened)
        return fail_opening(d, path);
    status result = gguf_shards_open(path, &opened->shards, d);
    if (result == OK)
        result = join_tensors(opened, d);
    if (result == OK)
        *file = opened;
    else
        gguf_close(opened);
    return result;
}

void gguf_close(gguf *file) {
    if (file && !file->ahead) {
        names_free(&file->tensor_names);
        free(file->tensors);
        gguf_shards_close(&file->shards);
    }
    free(file);
}

void gguf_override(gguf *file, gguf_overrides overrides) {
    file->overrides = overrides;
}

const char *gguf_path(const gguf *file) {
    return file->shards.items->path;
}

size_t gguf_shard_count(const gguf *file) {
    return file->shards.count;
}

uint64_t gguf_host_bytes(const gguf *file) {
    const gguf_shards *all = &file->shards;
    uint64_t bytes = sizeof *file + (all->n_tensors + 1) * (sizeof(gguf_tensor) + sizeof(str *));
    for (const gguf_shard *shard = all->items; shard < all->items + all->count; shard++) {
        const gguf_header *h = &shard->header;
        bytes += sizeof *shard + strlen(shard->path) + 1 + h->length +
                 (h->n_values + 1) * (sizeof(gguf_value) + sizeof(str *)) +
                 (h->n_tensors + 1) * sizeof(gguf_tensor);
    }
    return bytes;
}

const gguf_value *gguf_values(const gguf *file, size_t *count) {
    *count = file->shards.items->header.n_values;
    return file->shards.items->header.values;
}

const gguf_tensor *gguf_tensors(const gguf *file, size_t *count) {
    *count = file->shards.n_tensors;
    return file->tensors;
}

const gguf_value *gguf_find(const gguf *file, const char *key) {
    for (size_t i = file->overrides.count; i-- > 0;) {
        if (str_is(file->overrides.values[i].key, key))
            return &file->overrides.values[i];
    }
    return names_find(&file->shards.items->keys, str_from(key));
}

const gguf_tensor *gguf_find_tensor(const gguf *file, const char *name) {
    return names_find(&file->tensor_names, str_from(name));
}

status gguf_read(const gguf *file, const gguf_tensor *t, uint64_t offset, void *out, size_t bytes,
                 diag *d) {
    assert(sat_add(offset, bytes) <= t->bytes);
    uint64_t start = t->offset;
    const gguf_shard *shard = shard_at(file, &start);
    if (file->ahead)
        return read_ahead_take(file->ahead, &shard->input, start + offset, out, bytes, d);
    return input_read(&shard->input, start + offset, out, bytes, d);
}

status gguf_through(const gguf *file, read_ahead *ahead, gguf **second, diag *d) {
    *second = malloc(sizeof **second);
    if (!*second)
        return fail_opening(d, gguf_path(file));
    **second = *file;
    (*second)->ahead = ahead;
    return OK;
}

void gguf_announce(const gguf *second, const gguf_tensor *t, uint64_t offset, uint64_t bytes) {
    assert(sat_add(offset, bytes) <= t->bytes);
    uint64_t start = t->offset;
    const gguf_shard *shard = shard_at(second, &start);
    read_ahead_announce(second->ahead, &shard->input, start + offset, bytes);
}
