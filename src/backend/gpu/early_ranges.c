/* Chooses the weights that a mat-vec asks for while the kernel before it ends: the first rows of
 * each plane (codec/forms.h). */
#include "backend/gpu/codec/forms.h"
#include "backend/gpu/launch.h"

#define EARLY_BYTES (8 * MIB) /* about what arrives in that time */
#define PIECE 16u             /* to which a prefetch is aligned */

typedef struct {
    project_args *args;
    uint32_t count;
    double share; /* of the rows */
} range_list;

/* Returns where the next plane starts. */
static uint64_t add_plane(range_list *list, const part_args *part, uint64_t at,
                          uint64_t row_bytes) {
    uint64_t matrix_bytes = row_bytes * part->rows;
    uint64_t each = (uint64_t)((double)matrix_bytes * list->share) / list->args->blocks;
    bool aligned = at % PIECE == 0 && matrix_bytes % PIECE == 0 && matrix_bytes <= UINT32_MAX;
    if (aligned && each >= 8 * PIECE && list->count < EARLY_RANGES)
        list->args->early[list->count++] =
            (early_range){as_argument((uintptr_t)part->weight.data + at),
                          (uint32_t)(each / PIECE * PIECE), (uint32_t)matrix_bytes};
    return at + row_bytes * part->weight.rows;
}

static uint64_t add_records(range_list *list, const part_args *part, uint64_t at, uint32_t per_row,
                            uint32_t bytes) {
    for (uint32_t piece = PIECE; bytes > 0; bytes -= piece) {
        while (piece > bytes)
            piece /= 2;
        at = add_plane(list, part, at, (uint64_t)per_row * piece);
    }
    return at;
}

void choose_early_ranges(project_args *a, uint32_t matrices) {
    const part_args *end = a->parts;
    uint64_t bytes = 0;
    for (; end < a->parts + KERNEL_PARTS && end->rows > 0; end++)
        bytes += dtype_bytes(end->weight.type, a->width) * end->rows * matrices;
    range_list list = {a, .share = MIN((double)EARLY_BYTES / (double)bytes, 1)};
    for (const part_args *part = a->parts; part < end; part++) {
        weight_form form = form_of_type(part->weight.type);
        if (form.own_bytes == 0) {
            add_plane(&list, part, 0, dtype_bytes(part->weight.type, a->width));
            continue;
        }
        uint64_t blocks = add_records(&list, part, 0, a->width / GROUP, form.own_bytes);
        add_records(&list, part, blocks, a->width / GROUP / 8, form.block_bytes);
    }
}
