/* product.h: products that share an input, with plain or stacked matrices (see product_args). */
#ifndef KEEL_BACKEND_VULKAN_PRODUCT_H
#define KEEL_BACKEND_VULKAN_PRODUCT_H

#include "backend/vulkan/recorder.h"

typedef struct {
    buffer_id weight, bias;
    uint64_t y;
} vulkan_part;

typedef struct {
    const op *op;           /* whose rows the tokens are */
    uint32_t matrices, fan; /* both 1 for a plain product */
    uint64_t choices;
    bool input_per_pair; /* not for each token */
    uint64_t x, norm, scratch;
    float eps;
    project_finish finish;
    float limit;
    uint32_t n_parts;
    vulkan_part parts[MAX_PARTS];
} vulkan_product;

void record_product(recorder *r, const vulkan_product *p);

/* Whether a product with one input this wide rounds it in shared memory, and so takes no scratch.
 */
bool vulkan_stages_input(const recorder *r, uint32_t width);

#endif
