/* Reads the contents of matrices and vectors from the file. */
#include "model/builder.h"

#include <assert.h>

/* Units that are next to each other both in a buffer and in its tensor. */
typedef struct {
    uint64_t first; /* in the tensor */
    uint64_t count;
} stretch;

/* The longest stretch that begins at unit `at` of the buffer. A row is `row_units` units. */
static stretch locate(const buffer_source *source, uint64_t row_units, uint64_t at) {
    const row_map *map = source->maps;
    while (at >= row_units * map->run * map->runs) {
        at -= row_units * map->run * map->runs;
        map++;
        assert(map < source->maps + MAX_ROW_MAPS);
    }
    uint64_t run = row_units * map->run * (map->run == map->stride ? map->runs : 1);
    uint64_t first = row_units * (map->first + at / run * map->stride);
    return (stretch){first + at % run, run - at % run};
}

status model_read_matrix(const model *m, buffer_id id, uint64_t offset, void *out, size_t bytes,
                         diag *d) {
    const buffer_source *source = &m->sources[id];
    uint64_t row_bytes = buffer_row_bytes(&m->program.buffers[id]);
    for (size_t done = 0; done < bytes;) {
        stretch s = locate(source, row_bytes, offset + done);
        size_t piece = MIN(s.count, bytes - done);
        TRY(gguf_read(model_file_of(m, id), source->tensor, s.first, (char *)out + done, piece, d));
        done += piece;
    }
    return OK;
}

/* The stretch need not begin or end with a block. */
static status read_floats(const gguf *file, const gguf_tensor *t, stretch s, float *out, diag *d) {
    if (t->type == DTYPE_F32)
        return gguf_read(file, t, s.first * sizeof *out, out, s.count * sizeof *out, d);
    _Alignas(16) uint8_t blocks[DTYPE_MAX_BLOCK * sizeof(float)];
    float values[DTYPE_MAX_BLOCK];
    uint32_t block = dtype_block_values(t->type);
    for (uint64_t done = 0; done < s.count;) {
        uint64_t at = s.first + done, skipped = at % block;
        uint64_t wanted = MIN(s.count - done, DTYPE_MAX_BLOCK - skipped);
        uint64_t decoded = round_up(skipped + wanted, block);
        TRY(gguf_read(file, t, dtype_bytes(t->type, at - skipped), blocks,
                      dtype_bytes(t->type, decoded), d));
        dtype_decode(t->type, blocks, values, decoded);
        memcpy(out + done, values + skipped, wanted * sizeof *out);
        done += wanted;
    }
    return OK;
}

static status read_divisors(const gguf *file, const gguf_tensor *t, uint32_t pairs, float *out,
                            diag *d) {
    TRY(read_floats(file, t, (stretch){0, pairs}, out, d));
    for (uint32_t i = 0; i < pairs; i++) {
        if (!(out[i] > 0))
            return fail(d, ERR_FORMAT,
                        "%s: the tensor %.*s holds %g, but its values must be above "
                        "0; " CONVERT_AGAIN,
                        gguf_path(file), STR_ARG(t->name), out[i]);
    }
    return OK;
}

static status make_rope_table(const gguf *file, const rope_recipe *recipe, uint32_t pairs,
                              uint64_t *table, diag *d) {
    float divisors[MAX_HEAD_SIZE / 2] = {0};
    if (recipe->divisor)
        TRY(read_divisors(file, recipe->divisor, pairs, divisors, d));
    rope_fill_table(recipe, recipe->divisor ? divisors : NULL, pairs, table);
    return OK;
}

status model_read_vector(const model *m, buffer_id id, void *out, diag *d) {
    const buffer_source *source = &m->sources[id];
    uint32_t width = m->program.buffers[id].width;
    if (!source->tensor)
        return make_rope_table(model_file_of(m, id), &source->rope, width, out, d);
    for (uint64_t done = 0; done < width;) {
        stretch s = locate(source, 1, done);
        TRY(read_floats(model_file_of(m, id), source->tensor, s, (float *)out + done, d));
        done += s.count;
    }
    return OK;
}
