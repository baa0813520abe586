/* Getting weights onto the device, in the layout of gpu/codec/forms.h. */
#include "backend/vulkan/context.h"
#include "backend/vulkan/tables.h"

#include <stdlib.h>
#include <string.h>

#define REPACK_THREADS 256

uint64_t vulkan_tables_bytes(void) {
    return DTYPE_LIMIT * sizeof(type_tables);
}

static address tables_of(dtype type) {
    return (address){VULKAN_TABLES_BLOCK, type * sizeof(type_tables)};
}

status vulkan_load_tables(vulkan_device *dev, dtype type, diag *d) {
    if (dev->has_tables[type])
        return OK;
    type_tables *tables = malloc(sizeof *tables);
    if (!tables)
        return fail(d, ERR_MEMORY, "no memory to set up %s; free some", dev->base.info.name);
    make_type_tables(type, tables);
    status result =
        vulkan_upload(&dev->base, tables_of(type), memory_source(tables), sizeof *tables, d);
    free(tables);
    dev->has_tables[type] = result == OK;
    return result;
}

uint64_t vulkan_levels_address(const vulkan_device *dev, dtype type) {
    return vulkan_address(dev, tables_of(type)) + offsetof(type_tables, levels);
}

vulkan_kernel vulkan_weight_kernel(shader_id shader, uint32_t threads, dtype type) {
    weight_form form = form_of_type(type);
    point_grid grid = grid_of(type);
    vulkan_kernel kernel = {shader,
                            threads,
                            .type = type,
                            .codes = form.codes,
                            .bits = form.bits,
                            .scales = form.scales,
                            .own_bytes = form.own_bytes,
                            .block_bytes = form.block_bytes,
                            .grid_values = grid.values,
                            .grid_bits = grid.bits};
    memcpy(&kernel.grid_unit, &grid.unit, sizeof grid.unit);
    return kernel;
}

vulkan_kernel vulkan_repack_kernel(dtype type) {
    return vulkan_weight_kernel(SHADER_repack, REPACK_THREADS, type);
}

/* Blocks go to the workspace as the file has them, and a shader rearranges them from there. */
static status write_quantised(vulkan_device *dev, const stage *s, buffer_id id, byte_source from,
                              diag *d) {
    const buffer *b = &s->program->buffers[id];
    uint64_t block_bytes = dtype_block_bytes(b->type), n_blocks = buffer_bytes(b) / block_bytes;
    uint64_t groups_each = dtype_block_values(b->type) / GROUP;
    uint64_t most = VULKAN_SLOT_BYTES / block_bytes;
    vulkan_kernel kernel = vulkan_repack_kernel(b->type);
    repack_args args = {.matrix = vulkan_address(dev, s->at[id]),
                        .blocks = vulkan_address(dev, s->workspace),
                        .map = vulkan_address(dev, tables_of(b->type)) + offsetof(type_tables, map),
                        .matrix_groups = (uint32_t)(n_blocks * groups_each)};
    for (uint64_t first = 0; first < n_blocks; first += most) {
        uint64_t count = MIN(n_blocks - first, most);
        args.first_group = (uint32_t)(first * groups_each);
        args.n_groups = (uint32_t)(count * groups_each);
        vulkan_slot *slot;
        TRY(vulkan_upload_piece(dev, s->workspace, from, first * block_bytes, count * block_bytes,
                                d));
        TRY(vulkan_claim(dev, 0, &slot, NULL, d));
        vulkan_use_pipeline(dev, slot->commands, &kernel, &args, sizeof args);
        dev->vk.CmdDispatchBase(slot->commands, 0, 0, 0,
                                (uint32_t)div_up(args.n_groups, REPACK_THREADS), 1, 1);
    }
    return OK;
}

status vulkan_write(runner *r, buffer_id id, uint64_t rows, byte_source from, diag *d) {
    vulkan_device *dev = vulkan_of(r->device);
    const buffer *b = &r->stage.program->buffers[id];
    if (b->role == BUFFER_MATRIX && dtype_block_values(b->type) > 1)
        return write_quantised(dev, &r->stage, id, from, d);
    return vulkan_upload(r->device, r->stage.at[id], from, rows * buffer_row_bytes(b), d);
}
